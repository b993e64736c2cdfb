"""The bytes of one chunk: a header, the block in one of its kinds, and a CRC32C of both.

The header holds a hash of the store's key and the block's position, so that an intact chunk in the
wrong place fails too. This module loads neither Numba nor SciPy, since zarr's readers import it.
"""

import hashlib
import struct
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import google_crc32c
import numpy as np
from numcodecs import blosc

from recbench.blocks.layout import Layout, Position
from recbench.common.errors import RunError

_DENSE, _COMPRESSED, _MASKED, _SPARSE = range(4)
_HEADER = struct.Struct("<16sqqdd")  # the hash of the place, the kind, and the block's statistics
_CHECKSUM_BYTES = 4
# The CRC of any bytes followed by their own CRC. Checking for it spares a copy of the chunk.
_CRC32C_RESIDUE = google_crc32c.value(google_crc32c.value(b"").to_bytes(4, "little"))
_BLOSC_BLOCK_BYTES = 1 << 18  # stays in a core's L2 cache
_SAMPLED_ROWS = 16


class DamagedStore(RunError):
    """A block is missing or fails its checksum."""


class Csr(NamedTuple):
    data: np.ndarray
    indices: np.ndarray  # int32, like `indptr`
    indptr: np.ndarray


class Masked(NamedTuple):
    mask: np.ndarray  # uint64 words, with a bit for each cell from the lowest on
    data: np.ndarray  # the values of the marked cells, row by row


Packed: TypeAlias = np.ndarray | Masked | Csr  # a padded block, in the kind in which it is stored


class BlockRecord(NamedTuple):
    """What is known of a finished block without decoding it."""

    bytes: int  # on disk
    entries: int  # cells that differ from the layout's fill value
    energy: float  # their sum of squares
    largest: float  # their largest magnitude


def chunk_name(position: Position) -> str:
    """zarr's default name for a chunk."""
    return f"c/{position[0]}/{position[1]}"


def encode(
    block: Packed,
    statistics: tuple[int, float, float],
    key: str,
    position: Position,
    layout: Layout,
) -> list[Any]:
    """The chunk's bytes, as buffers to be joined. `statistics` are those of a `BlockRecord`."""
    body: list[Any]
    if isinstance(block, Masked):
        kind, body = _MASKED, [*block]
    elif isinstance(block, Csr):
        indices = block.indices.astype(layout.index_dtype, copy=False)
        kind, body = _SPARSE, [block.data, indices, _compress(block.indptr)]
    elif _is_compressible(block, layout.extent(*position)[0]):
        kind, body = _COMPRESSED, [_compress(block)]
    else:
        kind, body = _DENSE, [block.ravel()]
    parts = [_HEADER.pack(_place(key, position), kind, *statistics)]
    parts += [part if isinstance(part, bytes) else part.view(np.uint8) for part in body]
    return [*parts, reduce(google_crc32c.extend, parts, 0).to_bytes(_CHECKSUM_BYTES, "little")]


def verify(content: bytes, key: str, position: Position) -> BlockRecord:
    """The chunk's record. Raises `DamagedStore` unless it is intact and belongs in this place."""
    is_in_place = content.startswith(_place(key, position))
    if not is_in_place or google_crc32c.value(content) != _CRC32C_RESIDUE:
        raise DamagedStore(f"block {position} of the store {key} is missing or fails its checksum")
    return BlockRecord(len(content), *_HEADER.unpack_from(content)[2:])


def decode(
    content: bytes, key: str, position: Position, layout: Layout, into: np.ndarray | None = None
) -> Packed:
    """A verified block. It may use the buffer `into`, or be a read-only view of `content`."""
    entries, kind = verify(content, key, position).entries, _HEADER.unpack_from(content)[1]
    body = memoryview(content)[_HEADER.size : -_CHECKSUM_BYTES]
    if kind == _DENSE:
        return np.frombuffer(body, layout.dtype).reshape(layout.block_shape)
    if kind == _COMPRESSED:
        into = np.empty(layout.block_shape, layout.dtype) if into is None else into
        blosc.decompress(body, into)
        return into
    if kind == _MASKED:
        mask = np.frombuffer(body, np.uint64, -(-layout.block_cells // 64))
        return Masked(mask, np.frombuffer(body[mask.nbytes :], layout.dtype))
    data = np.frombuffer(body, layout.dtype, entries)
    indices = np.frombuffer(body, layout.index_dtype, entries, data.nbytes)
    indptr = np.frombuffer(blosc.decompress(body[data.nbytes + indices.nbytes :]), np.int32)
    return Csr(data, indices.astype(np.int32, copy=False), indptr)


def _place(key: str, position: Position) -> bytes:
    return hashlib.sha256(f"{key}/{chunk_name(position)}".encode()).digest()[:16]


def _is_compressible(block: np.ndarray, height: int) -> bool:
    """Judged from a few rows. A little padding below `height` is not worth decompressing."""
    rows = block[:height] if 3 * height >= 2 * len(block) else block
    sample = np.ascontiguousarray(rows[:: max(1, len(rows) // _SAMPLED_ROWS)])
    return len(_compress(sample)) < 0.95 * sample.nbytes


def _compress(values: np.ndarray) -> bytes:
    shuffle = blosc.SHUFFLE if values.dtype.kind == "i" else blosc.NOSHUFFLE
    return blosc.compress(values, b"lz4", 1, shuffle, _BLOSC_BLOCK_BYTES)
