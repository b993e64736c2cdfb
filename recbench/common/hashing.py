"""Content hashes of data, settings and code."""

import dataclasses
import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from recbench.common.bands import bands


def digest(*parts: Any) -> str:
    """A 32-digit hash of nested arrays, sparse matrices, dataclasses and plain values."""
    hasher = hashlib.sha256()
    _feed(hasher, parts)
    return hasher.hexdigest()[:32]


def _feed(hasher: Any, value: Any) -> None:
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
        hasher.update(repr(value.tolist()).encode())
    elif isinstance(value, np.ndarray):
        hasher.update(f"array{value.dtype.str}{value.shape}".encode())
        for band in bands(np.ascontiguousarray(value).ravel()):
            hasher.update(band.view(np.uint8))
    elif (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(value):  # slow to import
        matrix = value.tocsr().sorted_indices()
        indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
        _feed(hasher, ([int(side) for side in matrix.shape], indices, matrix.data))
    elif isinstance(value, BaseModel):
        _feed(hasher, dict(value))
    elif dataclasses.is_dataclass(value):
        _feed(hasher, {f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
    elif isinstance(value, Mapping):
        _feed(hasher, sorted(value.items(), key=lambda pair: pair[0]))
    elif isinstance(value, list | tuple):
        hasher.update(f"[{len(value)}".encode())
        for element in value:
            _feed(hasher, element)
    elif isinstance(value, np.generic):
        _feed(hasher, value.item())
    elif value is None or isinstance(value, str | bytes | int | float | Path):
        hasher.update(f"{value!r},".encode())
    else:
        raise TypeError(f"cannot hash the content of a {type(value).__name__}")
