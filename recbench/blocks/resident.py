"""Blocks that stay in memory, so that a later pass need not read and check them again."""

from threading import Lock
from typing import Any
from weakref import WeakSet

import numpy as np

from recbench.blocks.encoding import Packed
from recbench.blocks.layout import Position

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
