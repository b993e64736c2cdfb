"""Nested dataclasses and predictors as JSON plus an .npz archive, with no pickle."""

import dataclasses
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO, Literal

import numpy as np
from scipy import sparse

from recbench.common.bands import bands
from recbench.common.credentials import without_secrets
from recbench.common.hashing import digest
from recbench.common.parameters import Parameters
from recbench.data.dataset import Rows, Side, Tags
from recbench.data.sequences import Sequences
from recbench.data.training import Training
from recbench.predictors.predictor import Predictor, is_built_in, saved_class

# Finds a predictor's or model's class by its name and, for a plug-in's, the name of its module.
FindClass = Callable[[str, str | None], Any]

_DATA_TYPES = (Training, Rows, Sequences, Side, Tags)  # which a predictor may hold
_SAMPLE_LENGTH = 1 << 14

# What reading an archive raises, by the place in it that is damaged.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(KeyError, TypeError, ValueError, SyntaxError, TokenError),
)


@dataclasses.dataclass(frozen=True)
class _InPieces:
    """An array that is never whole in memory."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    pieces: Callable[[], Iterable[np.ndarray]]


class NotSavable(TypeError):
    """Some part of the value has no saved form. The message, if any, is for the user."""


def packed_bytes(value: Any) -> int:
    """The size of the arrays that `pack` would write. `NotSavable` if it could not."""
    sizes: dict[int, int] = {}
    parts = []  # kept alive, so that no id is used twice

    def count(array: Any, columns: int | None = None) -> str:
        parts.append(array)
        sizes[id(array)] = array.dtype.itemsize * int(np.prod(array.shape, dtype=np.int64))
        return ""

    _describe(value, count)
    return sum(sizes.values())


def pack(value: Any, file: BinaryIO, *, compact: bool = True, mode: Literal["w", "a"] = "w") -> Any:
    """Write the arrays of `value` to `file`, and return a JSON-ready description of the rest.

    If `compact`, arrays are made smaller where that pays, and equal ones are stored once.
    """
    # np.savez_compressed cannot set the level, and its default is slow on millions of ratings.
    with zipfile.ZipFile(file, mode, zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        # It keeps each array alive, so that no id is used twice.
        stored = dict.fromkeys(name.removesuffix(".npy") for name in archive.namelist())

        def store(array: np.ndarray | _InPieces, columns: int | None = None) -> str:
            if isinstance(array, _InPieces):
                name = array.name
            else:
                name = digest(array) if compact else str(id(array))
            if compact and columns is not None and columns <= 1 << 16:
                # That saves as much as compressing would, and SciPy widens the indices again.
                name = f"{name}-16"
                array = _InPieces(name, np.dtype(np.uint16), array.shape, partial(_pieces, array))
            if name not in stored:
                stored[name] = array
                entry = f"{name}.npy"
                how = entry if compact and _compresses_well(array) else zipfile.ZipInfo(entry)
                with archive.open(how, "w", force_zip64=True) as member:
                    _write_array(array, member)
            return name

        return _describe(value, store)


def unpack(
    description: Any, archive: Path | BinaryIO, types: Iterable[type], find: FindClass
) -> Any:
    """The value that `pack` was given. Only data, `types` and what `find` gives are built."""
    kinds = {kind.__name__: kind for kind in (*_DATA_TYPES, *types)}

    def build(part: Any) -> Any:
        match part:
            case {"texts": name}:
                return np.array(json.loads(array(name).tobytes()), dtype=object)
            case {"array": name}:
                return array(name)
            case {"csr": names, "shape": shape}:
                return sparse.csr_array(tuple(map(array, names)), shape=tuple(shape))
            case {"type": name, "fields": fields} if name in kinds and "plugin" not in part:
                return kinds[name](**build({"mapping": fields}))
            case {"type": name, "fields": fields}:
                return find(name, part.get("plugin")).from_arrays(build({"mapping": fields}))
            case {"network": name, "params": params}:
                kind = find(name, part.get("plugin"))
                return kind.parse(build({"mapping": params}), f"the saved {name}")
            case {"mapping": fields}:
                return {key: build(field) for key, field in fields.items()}
            case {"float": text}:
                return float(text)
            case list():
                return tuple(map(build, part))
        return part

    with np.load(archive, allow_pickle=False) as members:
        array = cache(members.__getitem__)  # only those are read that the description names
        return build(description)


def _describe(value: Any, store: Callable[..., str]) -> Any:
    """`store` names an array. With a sparse matrix's indices it is given the number of columns."""
    from recbench.blocks.matrix import BlockMatrix  # opening a model does without zarr

    def fields(parts: Mapping[str, Any]) -> dict[str, Any]:
        return {str(name): _describe(part, store) for name, part in parts.items()}

    def csr(data: Any, indices: Any, indptr: Any) -> dict[str, Any]:
        names = [store(data), store(indices, value.shape[-1]), store(indptr)]
        return {"csr": names, "shape": [*value.shape]}

    if isinstance(value, BlockMatrix):
        pieces = _in_pieces(value)
        return csr(*pieces) if value.is_sparse else {"array": store(*pieces)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
        return {"texts": store(np.frombuffer(json.dumps(value.tolist()).encode(), np.uint8))}
    if isinstance(value, np.ndarray):
        return {"array": store(value)}
    if sparse.issparse(value):
        matrix = value.tocsr()
        return csr(matrix.data, matrix.indices, matrix.indptr)
    if isinstance(value, Predictor):
        kind = saved_class(value)
        if kind is None or (arrays := value.to_arrays()) is None:
            raise NotSavable
        home = {} if is_built_in(kind) else {"plugin": kind.__module__}
        return {"type": kind.__name__, **home, "fields": fields(arrays)}
    if isinstance(value, Parameters) and hasattr(value, "build"):
        module = type(value).__module__
        home = {} if module.startswith("recbench.") else {"plugin": module}
        params = without_secrets(value.model_dump())
        return {"network": type(value).__name__, **home, "params": fields(params)}
    if type(value).__module__.startswith("recbench.") and dataclasses.is_dataclass(value):
        parts = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        return {"type": type(value).__name__, "fields": fields(parts)}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"mapping": fields(value)}
    if isinstance(value, tuple | list):
        return [_describe(element, store) for element in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, Path):  # a network's parameter may be one
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise NotSavable(f"to_arrays gave a {type(value).__name__}, which cannot be saved")


def _in_pieces(matrix: Any) -> list[_InPieces]:
    """A block matrix as one dense array, or as the three of CSR."""
    values, name = np.dtype(matrix.layout.dtype), digest(matrix.key)
    if not matrix.is_sparse:
        return [_InPieces(name, values, matrix.shape, matrix.bands)]
    index, nnz = np.dtype(np.int32 if matrix.nnz < 2**31 else np.int64), (int(matrix.nnz),)

    def row_starts() -> Iterable[np.ndarray]:
        return [np.cumsum(np.concatenate([[0], *(np.diff(b.indptr) for b in matrix.bands())]))]

    return [
        _InPieces(f"{name}-data", values, nnz, lambda: (b.data for b in matrix.bands())),
        _InPieces(f"{name}-indices", index, nnz, lambda: (b.indices for b in matrix.bands())),
        _InPieces(f"{name}-indptr", index, (matrix.shape[0] + 1,), row_starts),
    ]


def _pieces(array: np.ndarray | _InPieces) -> Iterable[np.ndarray]:
    return array.pieces() if isinstance(array, _InPieces) else bands(np.atleast_1d(array))


def _compresses_well(array: np.ndarray | _InPieces) -> bool:
    """Judged by a sample. Weights shrink little, and trying would take longer than many fits."""
    if array.dtype.kind == "f" and len(array.shape) == 2:  # a few cold rows would mislead it
        return False
    first = next((piece for piece in _pieces(array) if piece.size), np.empty(0))
    start = max(0, first.size - _SAMPLE_LENGTH) // 2
    sample = first.flat[start : start + _SAMPLE_LENGTH].astype(array.dtype).tobytes()
    return len(zlib.compress(sample, 1)) < 0.6 * len(sample)


def _write_array(array: np.ndarray | _InPieces, member: Any) -> None:
    if isinstance(array, np.ndarray) and array.ndim != 1:
        np.lib.format.write_array(member, array, allow_pickle=False)
        return
    kind = np.lib.format.dtype_to_descr(array.dtype)
    header = {"descr": kind, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(member, header)
    for piece in _pieces(array):
        member.write(np.ascontiguousarray(piece, array.dtype).ravel().view(np.uint8))
