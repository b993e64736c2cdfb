"""The files of a store's zarr arrays, each read and written whole.

A file is a zarr shard:

    body | its CRC32C | note | stamp | the shard's index

The body is one Blosc frame, or a run of plain chunks that lie end to end. zarr skips what the index
does not point to. The stamp is a hash of the store's key, the file's name and the checksum, so a
sound file in the wrong place fails.

zarr writes the metadata and can open the result. The chunks go through its codecs directly,
because zarr's own reader takes a missing chunk for zeros, and because its single event loop and
extra copies would cost more than the kernels do.
"""

import hashlib
import struct
from functools import lru_cache, reduce
from math import isqrt, prod
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numcodecs import blosc

from recbench.blocks.folder import Folder
from recbench.common.errors import RunError

blosc.use_threads = False  # each task compresses on its own thread

LEVEL = 1
BLOSC_BLOCK_BYTES = 1 << 18  # stays in a core's L2 cache

_INDEX = struct.Struct("<QQ")  # a chunk's offset and length
_NO_CHUNK = _INDEX.pack(2**64 - 1, 2**64 - 1)
_CHECKSUM_BYTES = 4
_BLOSC_HEADER_BYTES = 16
_BLOSC_ONLY_COPIED = 2  # a flag in the header's third byte
_STAMP_BYTES = 16
_SAMPLED_ROWS = 16
# The CRC of any bytes followed by their own CRC. Checking for it spares a copy of the chunk.
_CRC32C_RESIDUE = google_crc32c.value(google_crc32c.value(b"").to_bytes(4, "little"))


class DamagedStore(RunError):
    """A block is missing or fails its checksum."""


class Run(NamedTuple):
    """How a shard holds a vector that may be far shorter than the shard: in its first chunks."""

    dtype: str
    chunk: int  # values in each
    chunks: int

    @classmethod
    def of(cls, dtype: str, longest: int) -> "Run":
        """With so many chunks that the index takes as much as the last one's padding."""
        chunks = max(1, isqrt(longest * np.dtype(dtype).itemsize // (2 * _INDEX.size)))
        return cls(dtype, -(-longest // chunks), chunks)

    @property
    def length(self) -> int:
        return self.chunk * self.chunks

    @property
    def chunk_bytes(self) -> int:
        return self.chunk * np.dtype(self.dtype).itemsize


def write_chunk(store: Folder, name: str, values: np.ndarray, note: bytes, rows: int = 0) -> int:
    """A compressed file. Returns its size. Of a padded block, `rows` says how many are its own."""
    # A little padding is not worth unpacking at every read.
    judged = values[:rows] if 3 * rows >= 2 * len(values) else values
    frame = _compress(values, LEVEL if _is_compressible(judged) else 0)
    return _write(store, name, [frame], note, _INDEX.pack(0, len(frame) + _CHECKSUM_BYTES))


def write_run(store: Folder, name: str, run: Run, *vectors: np.ndarray, note: bytes = b"") -> int:
    """A plain file of these vectors, one after the other. Returns its size."""
    body: list[Any] = [vector.view(np.uint8) for vector in vectors]
    size, step = sum(map(len, body)), run.chunk_bytes
    return _write(store, name, [*body, bytes(-size % step)], note, _index(run, -(-size // step)))


def read_chunk(store: Folder, name: str) -> tuple[int, bytes, bytes]:
    """A compressed file's size, its note and its content, which `unpacked` takes."""
    content = store.read(name)
    end = int.from_bytes(content[-8:], "little")
    return len(content), _checked_note(store, name, content, end, _INDEX.size), content


def read_run(store: Folder, name: str, run: Run) -> tuple[int, bytes, np.ndarray]:
    """A plain file's size, its note and its values, read-only and with their padding."""
    content, index_bytes = store.read(name), run.chunks * _INDEX.size
    used = run.chunks - content[-index_bytes:].count(_NO_CHUNK)
    end = used * run.chunk_bytes + _CHECKSUM_BYTES
    note = _checked_note(store, name, content, end, index_bytes)
    return len(content), note, np.frombuffer(content, run.dtype, used * run.chunk)


def unpacked(
    content: bytes, shape: tuple[int, ...], dtype: str, into: np.ndarray | None = None
) -> np.ndarray:
    """A compressed file's values: in `into`, or read-only in the file itself if they are plain."""
    if content[2] & _BLOSC_ONLY_COPIED:
        return np.frombuffer(content, dtype, prod(shape), _BLOSC_HEADER_BYTES).reshape(shape)
    into = np.empty(shape, dtype) if into is None else into
    blosc.decompress(content, into)
    return into


@lru_cache(maxsize=256)
def _index(run: Run, used: int) -> bytes:
    chunks = (_INDEX.pack(n * run.chunk_bytes, run.chunk_bytes) for n in range(used))
    return b"".join(chunks) + _NO_CHUNK * (run.chunks - used)


def _write(store: Folder, name: str, body: list[Any], note: bytes, index: bytes) -> int:
    checksum = reduce(google_crc32c.extend, body, 0).to_bytes(_CHECKSUM_BYTES, "little")
    parts = *body, checksum, note, _stamp(store, name, checksum + note + index), index
    store.write(name, *parts)
    return sum(map(len, parts))


def _checked_note(store: Folder, name: str, content: bytes, end: int, index_bytes: int) -> bytes:
    """`end` is where the index says that the checksum ends."""
    stamp_at = len(content) - index_bytes - _STAMP_BYTES
    if _CHECKSUM_BYTES <= end <= stamp_at:
        covered = content[end - _CHECKSUM_BYTES : stamp_at] + content[-index_bytes:]
        is_in_place = content[stamp_at:-index_bytes] == _stamp(store, name, covered)
        expected = google_crc32c.extend(_CRC32C_RESIDUE, content[end:])
        if is_in_place and google_crc32c.value(content) == expected:
            return content[end:stamp_at]
    raise DamagedStore(f"chunk {name} of {store.url} fails its checksum")


def _stamp(store: Folder, name: str, covered: bytes) -> bytes:
    return hashlib.sha256(f"{store.name}/{name}:".encode() + covered).digest()[:_STAMP_BYTES]


def _is_compressible(values: np.ndarray) -> bool:
    """Judged from a few rows. Blosc's level 0 only copies."""
    if values.ndim == 1 or len(values) < 4 * _SAMPLED_ROWS:
        return True
    sample = np.ascontiguousarray(values[:: len(values) // _SAMPLED_ROWS])
    return len(_compress(sample, LEVEL)) < 0.95 * sample.nbytes


def _compress(values: np.ndarray, level: int) -> bytes:
    shuffle = blosc.SHUFFLE if values.dtype.kind == "i" else blosc.NOSHUFFLE
    return blosc.compress(values, b"lz4", level, shuffle, BLOSC_BLOCK_BYTES)
