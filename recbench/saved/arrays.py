"""Nested dataclasses of arrays as JSON plus an .npz archive, with no pickle."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from recbench.hashing import digest


def pack(value: Any, types: Iterable[type]) -> tuple[Any, bytes]:
    """A JSON-ready description of `value`, and the archive of arrays to which it refers.

    Arrays are named by content, so that one which several parts share is stored once. An
    instance of a subclass of one of `types` is stored as that type.
    """
    kinds = tuple(types)
    arrays: dict[str, np.ndarray] = {}

    def store(array: np.ndarray) -> str:
        arrays[name := digest(array)] = array
        return name

    def describe(part: Any) -> Any:
        if isinstance(part, np.ndarray) and part.dtype.kind in "OUT":
            return {"texts": store(np.frombuffer(json.dumps(part.tolist()).encode(), np.uint8))}
        if isinstance(part, np.ndarray):
            return {"array": store(part)}
        if sparse.issparse(part):
            csr = part.tocsr()
            names = [store(array) for array in (csr.data, csr.indices, csr.indptr)]
            return {"csr": names, "shape": list(csr.shape)}
        if isinstance(part, tuple | list):
            return [describe(element) for element in part]
        for kind in kinds:
            if isinstance(part, kind):
                names = [field.name for field in dataclasses.fields(kind) if field.init]
                fields = {name: describe(getattr(part, name)) for name in names}
                return {"type": kind.__name__, "fields": fields}
        if isinstance(part, float | np.floating) and not np.isfinite(part):
            return {"float": str(part)}
        return part.item() if isinstance(part, np.generic) else part

    description = describe(value)
    buffer = io.BytesIO()
    # np.savez_compressed cannot set the level, and its default is slow on millions of ratings.
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return description, buffer.getvalue()


def unpack(description: Any, archive: bytes, types: Iterable[type]) -> Any:
    """The value that `pack` was given. No class outside `types` is ever built."""
    kinds = {kind.__name__: kind for kind in types}
    with np.load(io.BytesIO(archive), allow_pickle=False) as members:
        arrays = dict(members)

    def build(part: Any) -> Any:
        match part:
            case {"texts": name}:
                return np.array(json.loads(arrays[name].tobytes()), dtype=object)
            case {"array": name}:
                return arrays[name]
            case {"csr": names, "shape": shape}:
                return sparse.csr_array(tuple(arrays[name] for name in names), shape=tuple(shape))
            case {"type": name, "fields": fields}:
                return kinds[name](**{key: build(field) for key, field in fields.items()})
            case {"float": text}:
                return float(text)
            case list():
                return tuple(map(build, part))
        return part

    return build(description)
