"""The zarr codec of a store, which zarr finds through the entry point `recbench.block`.

An ordinary codec is not told which chunk it handles. One with partial reads and writes is given the
chunk's path, as zarr's sharding codec is. That lets this one check a chunk's place, transpose the
upper half of a symmetric matrix, and tell a lost chunk from an empty block.
"""

import asyncio
import re
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from zarr.abc.codec import (
    ArrayBytesCodec,
    ArrayBytesCodecPartialDecodeMixin,
    ArrayBytesCodecPartialEncodeMixin,
)
from zarr.storage import StorePath

from recbench.blocks.encoding import Csr, Masked, Packed, chunk_name, decode, encode
from recbench.blocks.layout import Layout, Position


@dataclass(frozen=True)
class BlockCodec(
    ArrayBytesCodec, ArrayBytesCodecPartialDecodeMixin, ArrayBytesCodecPartialEncodeMixin
):
    """Encodes each chunk of a matrix as dense, masked or sparse, with a checksum.

    Parameters
    ----------
    key : str
        The store's key, to which every chunk is bound.
    shape : tuple of int
        The matrix's shape.
    symmetric : bool
        Whether a block below the diagonal is the transpose of the one above it.
    diagonal : float, optional
        The value of every cell on the matrix's diagonal. Those cells are not stored.
    stored : tuple of str, optional
        For each row of the grid, "1" where a block has entries and "0" where it has none. A store
        with this map is finished: it is read-only, and a lost chunk raises an error.
    """

    name: ClassVar[str] = "recbench.block"
    is_fixed_size = False

    key: str
    shape: tuple[int, int]
    symmetric: bool = False
    diagonal: float | None = None
    stored: tuple[str, ...] | None = None

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        given = data["configuration"].items()
        settings: Any = {name: tuple(v) if isinstance(v, list) else v for name, v in given}
        return cls(**settings)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "configuration": asdict(self)}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError("a chunk's size depends on its entries")

    async def _decode_partial_single(
        self, byte_getter: Any, selection: Any, chunk_spec: Any
    ) -> Any:
        block = await self._read(byte_getter, chunk_spec)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(block)[selection]

    async def _encode_partial_single(
        self, byte_setter: Any, chunk_array: Any, selection: Any, chunk_spec: Any
    ) -> None:
        if self.stored is not None:
            raise ValueError(f"the store {self.key} is finished, and cannot be changed")
        from recbench.blocks.packing import pack, statistics  # it compiles kernels

        position, layout = _locate(byte_setter)[1], self._layout(chunk_spec)
        block, (height, width) = chunk_array.as_numpy_array(), layout.extent(*position)
        if block.shape != (height, width):  # only a part of the block changes
            given, block = block, await self._read(byte_setter, chunk_spec)
            block[selection] = given

        def encoded() -> bytes:
            packed = pack(block[:height, :width], position, layout)
            return b"".join(encode(packed, statistics(packed, layout), self.key, position, layout))

        content = await asyncio.to_thread(encoded)
        await byte_setter.set(chunk_spec.prototype.buffer.from_bytes(content))

    async def _read(self, chunk: StorePath, spec: Any) -> np.ndarray:
        """The block's values, with its padding."""
        (array, (row, column)), layout = _locate(chunk), self._layout(spec)
        if self.symmetric and row > column:
            return (await self._read(array / chunk_name((column, row)), spec)).T
        block = np.full(layout.block_shape, layout.fill, layout.dtype)
        if self.stored is None or self.stored[row][column] == "1":
            found = await chunk.get(spec.prototype)
            if found is not None or self.stored is not None:
                content = b"" if found is None else found.to_bytes()
                await asyncio.to_thread(
                    lambda: _unpack(decode(content, self.key, (row, column), layout), block)
                )
        if layout.implies_diagonal(row, column):
            np.fill_diagonal(block, self.diagonal)
        return block

    def _layout(self, spec: Any) -> Layout:
        fill, dtype = float(spec.fill_value), spec.dtype.to_native_dtype().name
        return Layout(self.shape, spec.shape, self.symmetric, fill, self.diagonal, dtype)


def _locate(chunk: StorePath) -> tuple[StorePath, Position]:
    """The path of a chunk's array, and the chunk's position in its grid."""
    match = re.fullmatch(r"(.*)c/(\d+)/(\d+)", chunk.path)
    if match is None:
        raise ValueError(f"{BlockCodec.name} needs a matrix with zarr's default chunk names")
    return StorePath(chunk.store, match[1]), (int(match[2]), int(match[3]))


def _unpack(packed: Packed, block: np.ndarray) -> None:
    """Put the entries into a block of the fill value, with NumPy alone."""
    if isinstance(packed, Csr):
        rows = np.repeat(np.arange(len(block)), np.diff(packed.indptr))
        block[rows, packed.indices] = packed.data
    elif isinstance(packed, Masked):
        bits = np.unpackbits(packed.mask.view(np.uint8), count=block.size, bitorder="little")
        block[bits.view(bool).reshape(block.shape)] = packed.data
    else:
        block[:] = packed
