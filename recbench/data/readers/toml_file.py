"""Study files."""

import tomllib
from pathlib import Path
from typing import Any

from recbench.common import limits
from recbench.common.errors import InputError


def read_toml(path: Path | str) -> dict[str, Any]:
    """A TOML file's content. A byte-order mark and any kind of line end are accepted."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(limits.MAX_STUDY_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror})") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8") from None
    if len(text) > limits.MAX_STUDY_BYTES:
        megabytes = limits.MAX_STUDY_BYTES / 2**20
        raise InputError(f"{path} is above the limit of {megabytes:g} MiB for a study file")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a study file") from None
    except ValueError as error:
        raise InputError(_toml_problem(path, text, str(error))) from None


def _toml_problem(path: Path | str, text: str, message: str) -> str:
    lines = text.split("\n")
    cause, _, place = message.partition(" (at ")
    number = int(place.split()[1].rstrip(",")) if place.startswith("line") else len(lines)
    line = lines[number - 1].strip()
    hint = ""
    if set(line) & set("“”‘’"):
        hint = '; use straight quotes (")'
    elif "\u00a0" in lines[number - 1]:
        hint = "; replace the no-break spaces with plain ones"
    elif "\\" in line:
        hint = "; write paths with / or in 'single quotes'"
    shown = f" in {line!r:.80}" if line else ""
    return f"{path}, line {number}: not valid TOML ({cause[0].lower()}{cause[1:]}){shown}{hint}"
