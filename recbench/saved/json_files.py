"""JSON files that carry the format version and a checksum of their own bytes."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from recbench.common.errors import InputError
from recbench.saved.records import FORMAT_VERSION

_BLANK = "0" * 64
_NOT_FINITE = ("Infinity", "-Infinity", "NaN")


class Damaged(InputError):
    """A saved file is missing, or is not what was written."""


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_checksum(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_text(value: Any, indent: int | None = None) -> str:
    """Strict JSON: infinities and NaN are written as strings."""
    return to_json(value, indent=indent, inf_nan_mode="strings", fallback=_as_builtin).decode()


def with_infinities(value: Any) -> Any:
    """Settings read from `json_text`, with its strings for infinities and NaN as floats again."""
    if isinstance(value, dict):
        return {key: with_infinities(element) for key, element in value.items()}
    if isinstance(value, list):
        return [with_infinities(element) for element in value]
    return float(value) if value in _NOT_FINITE else value


def seal(content: Mapping[str, Any]) -> bytes:
    """The document's bytes. Its checksum is taken with zeros in the checksum's place."""
    text = json_text({"sha256": _BLANK, "format_version": FORMAT_VERSION, **content}, 1) + "\n"
    return text.replace(_BLANK, checksum(text.encode()), 1).encode()


def read_document(path: Path, *, verify: bool = True) -> dict[str, Any]:
    """The content of a sealed file; `InputError` if it is damaged or from a later release."""
    try:
        data = path.read_bytes()
        content = json.loads(data)
        refuse_newer(content["format_version"], path)
        if verify:
            stated = content["sha256"]
            if checksum(data.replace(stated.encode(), _BLANK.encode(), 1)) != stated:
                raise damaged(path)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise damaged(path) from None
    return content


def refuse_newer(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} is in format version {version}, and this recbench reads up to version"
            f" {FORMAT_VERSION}; install a newer recbench, or run the study again in another folder"
        )


def damaged(path: Path) -> Damaged:
    return Damaged(f"{path} is missing or damaged; run the study again to rebuild it")


def _as_builtin(value: Any) -> Any:
    # A plug-in's setting of some other type must not cost the user a finished fit.
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else repr(value)
