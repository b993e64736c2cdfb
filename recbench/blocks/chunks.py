"""The chunks of a zarr array, read and written whole.

zarr writes the array's metadata and can open the result. The chunks go through its codecs
directly, because zarr's own reader takes a missing chunk for zeros, and because its single event
loop and extra copies would cost more than the kernels do.
"""

from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np
import zarr
from numcodecs import blosc
from zarr.codecs import BloscCodec, Crc32cCodec

from recbench.blocks.folder import Folder
from recbench.blocks.layout import Layout
from recbench.errors import RunError

blosc.use_threads = False  # each task compresses on its own thread

_LEVEL = 1
_BLOSC_BLOCK_BYTES = 1 << 18  # stays in a core's L2 cache


class DamagedStore(RunError):
    """A listed block is missing or fails its checksum."""


@dataclass(frozen=True)
class Chunks:
    """All that a task needs to reach a store."""

    folder: Folder
    layout: Layout

    def create(self) -> None:
        files: dict[str, Any] = {}
        compressor = BloscCodec(
            cname="lz4", clevel=_LEVEL, shuffle="noshuffle", blocksize=_BLOSC_BLOCK_BYTES
        )
        zarr.create_array(
            zarr.storage.MemoryStore(files),
            shape=self.layout.shape,
            chunks=self.layout.block_shape,
            dtype="float32",
            fill_value=self.layout.fill,
            compressors=[compressor, Crc32cCodec()],
            attributes={"symmetric": self.layout.symmetric, "diagonal": self.layout.diagonal},
        )
        self.folder.write("zarr.json", files["zarr.json"].to_bytes())

    def empty(self) -> np.ndarray:
        return np.empty(self.layout.block_shape, np.float32)

    def write(self, row: int, column: int, block: np.ndarray) -> int:
        """Store a padded block, and return its size on disk."""
        packed = blosc.compress(block, b"lz4", _LEVEL, blosc.NOSHUFFLE, _BLOSC_BLOCK_BYTES)
        checksum = google_crc32c.value(packed).to_bytes(4, "little")
        self.folder.write(f"c/{row}/{column}", packed, checksum)
        return len(packed) + len(checksum)

    def read(self, row: int, column: int, into: np.ndarray | None = None) -> np.ndarray:
        """A stored block, padding included."""
        block = self.empty() if into is None else into
        blosc.decompress(self.checked_bytes(row, column), block)
        return block

    def checked_bytes(self, row: int, column: int) -> bytes:
        name = f"c/{row}/{column}"
        try:
            content = self.folder.read(name)
        except FileNotFoundError:
            raise DamagedStore(f"block {name} of {self.folder.url} is missing") from None
        if len(content) <= 4 or google_crc32c.value(content) != _CRC32C_RESIDUE:
            raise DamagedStore(f"block {name} of {self.folder.url} fails its checksum")
        return content


# The CRC of any bytes followed by their own CRC. Checking for it spares a copy of the chunk.
_CRC32C_RESIDUE = google_crc32c.value(google_crc32c.value(b"").to_bytes(4, "little"))
