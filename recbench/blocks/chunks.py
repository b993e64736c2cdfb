"""Reads and writes a store's chunks one at a time, with the codec's encoding but without zarr.

zarr would make every block dense and copy it twice, on one event loop for all threads.
`benchmarks/library_paths.py` measures what that costs. Blocks may also stay in memory, so that a
later pass need not read and check them again.

`packing` is imported on first use, so that a study with no store compiles none of its kernels.
"""

from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeAlias
from weakref import WeakSet

import numpy as np
from numcodecs import blosc
from scipy import sparse

from recbench.blocks.encoding import BlockRecord, Csr, Packed, chunk_name, decode, encode, verify
from recbench.blocks.encoding import DamagedStore as DamagedStore
from recbench.blocks.folder import Folder
from recbench.blocks.layout import Layout, Position

Block: TypeAlias = np.ndarray | sparse.sparray

blosc.use_threads = False  # each task compresses on its own thread

_BYTES_PER_BLOCK = 1024  # of Python's objects


class BlockMemory:
    """The bytes that the resident blocks of all stores may take together."""

    def __init__(self) -> None:
        self.limit = 0
        self.lock = Lock()
        self.stores: WeakSet[ResidentBlocks] = WeakSet()

    @property
    def used(self) -> int:
        return sum(store.bytes for store in self.stores)


class ResidentBlocks:
    """One store's blocks in memory. They count against the limit while this object exists.

    Blocks are kept as they come, until the limit is reached, and none is evicted. Passes go through
    a store in the same order, so evicting the least recently used block would drop the next one.
    """

    def __init__(self, memory: BlockMemory) -> None:
        self.blocks: dict[Position, Packed] = {}
        self.bytes = 0
        self.is_full = False  # whether the last block that was offered did not fit
        self._memory = memory
        with memory.lock:
            memory.stores.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """It unpickles as None, since another process reads the files."""
        return _none, ()

    def offer(self, position: Position, block: Packed, *, copy: bool) -> None:
        """Keep a block, or a copy of it, if it fits."""
        parts: Any = [block] if isinstance(block, np.ndarray) else block
        size = _BYTES_PER_BLOCK + sum(part.nbytes for part in parts)
        with self._memory.lock:
            if position in self.blocks:
                return
            self.is_full = self._memory.used + size > self._memory.limit
            if self.is_full:
                return
            self.bytes += size
        parts = [part.copy() if copy else part.view() for part in parts]
        for part in parts:
            part.flags.writeable = False
        self.blocks[position] = parts[0] if isinstance(block, np.ndarray) else type(block)(*parts)


def _none() -> None:
    return None


@dataclass(frozen=True, eq=False)
class Chunks:
    """All that a task needs to reach a store, finished or not."""

    folder: Folder
    layout: Layout
    # Which blocks of the grid have entries, mirror images included. None while it is being built.
    present: np.ndarray | None = None
    resident: ResidentBlocks | None = field(default=None, repr=False)

    def empty(self) -> np.ndarray:
        """A buffer for one padded block."""
        return np.empty(self.layout.block_shape, self.layout.dtype)

    def buffer(self) -> np.ndarray | None:
        """A buffer for `block`, or None where all blocks are sparse and need none."""
        return self.empty() if self.layout.capacity is None else None

    def is_constant(self, row: int, column: int) -> bool:
        """Whether all of a block's cells hold the fill value."""
        return self._is_absent(row, column) and not self.layout.implies_diagonal(row, column)

    def block(self, row: int, column: int, into: np.ndarray | None = None) -> Block:
        """Any block of the whole matrix, without padding, in the form that multiplies fastest.

        It may use the buffer `into`, and it may be read-only.
        """
        from recbench.blocks.packing import unpack

        layout = self.layout
        if layout.symmetric and row > column:
            return self.block(column, row, into).T
        height, width = extent = layout.extent(row, column)
        found, has_diagonal = self.packed(row, column, into), layout.implies_diagonal(row, column)
        if isinstance(found, Csr) and layout.fill == 0:
            block = sparse.csr_array((*found[:2], found.indptr[: height + 1]), shape=extent)
            if has_diagonal:
                block = block + sparse.diags_array(np.full(height, layout.diagonal, layout.dtype))
            return block
        if isinstance(found, np.ndarray) and not has_diagonal:
            return found[:height, :width]
        block = unpack(found, layout.fill, self.empty() if into is None else into)[:height, :width]
        if has_diagonal:
            np.fill_diagonal(block, layout.diagonal)
        return block

    def tile(self, row: int, column: int, into: np.ndarray | None = None) -> np.ndarray:
        """Like `block`, but always dense."""
        block = self.block(row, column, into)
        return block if isinstance(block, np.ndarray) else block.toarray()

    def packed(self, row: int, column: int, into: np.ndarray | None = None) -> Packed:
        """A block in the kind in which it is stored. It may use `into`, or be read-only."""
        if self._is_absent(row, column):
            from recbench.blocks.packing import no_entries

            return no_entries(self.layout)
        position = row, column
        block = None if self.resident is None else self.resident.blocks.get(position)
        if block is None:
            block = decode(self._content(position), self.folder.name, position, self.layout, into)
            if self.resident is not None:
                self.resident.offer(position, block, copy=block is into)
        return block

    def record(self, row: int, column: int) -> BlockRecord | None:
        """None unless the block's chunk exists and passes its checksum."""
        try:
            return verify(self._content((row, column)), self.folder.name, (row, column))
        except DamagedStore:
            return None

    def positions_on_disk(self) -> list[Position]:
        files = self.folder.files()
        return [p for p in self.layout.positions() if chunk_name(p) in files] if files else []

    def write(self, position: Position, block: Block | None) -> BlockRecord:
        """Store a block, or None for an empty one."""
        from recbench.blocks.packing import pack, statistics

        packed = pack(block, position, self.layout)
        measured = statistics(packed, self.layout)
        parts = encode(packed, measured, self.folder.name, position, self.layout)
        self.folder.write(chunk_name(position), *parts)
        if self.resident is not None:
            # A view would keep all of the larger array in memory, and might change with it.
            values = packed if isinstance(packed, np.ndarray) else packed.data
            self.resident.offer(position, packed, copy=not values.flags.owndata)
        return BlockRecord(sum(map(len, parts)), *measured)

    def _is_absent(self, row: int, column: int) -> bool:
        return self.present is not None and not self.present[row, column]

    def _content(self, position: Position) -> bytes:
        try:
            return self.folder.read(chunk_name(position))
        except FileNotFoundError:
            return b""  # which fails its checksum
