"""A finished store: a matrix of dense, masked, sparse and absent blocks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from recbench.blocks.arrays import block_array
from recbench.blocks.chunks import Block, Chunks
from recbench.blocks.encoding import BlockRecord
from recbench.blocks.engine import Engine
from recbench.blocks.layout import Layout, Position
from recbench.blocks.lookup import read_cells, read_rows
from recbench.blocks.multiply import multiply
from recbench.common.hashing import digest

if TYPE_CHECKING:
    from dask.array import Array

    from recbench.blocks.workspace import Workspace

_METADATA, _BLOCK_LIST = "zarr.json", "blocks.json"


@dataclass(frozen=True, eq=False, repr=False)
class BlockMatrix:
    """A matrix on disk, which `Workspace.matrix` returns.

    It multiplies dense and sparse operands on either side with `@`. Every method is thread-safe,
    and it pickles without its blocks.
    """

    chunks: Chunks
    blocks: dict[Position, BlockRecord]  # those that were computed, empty ones included
    build_seconds: float
    built_on: str | None  # the CPU and thread count of that time; None if it is not the whole build

    __array_ufunc__ = None  # so that NumPy leaves `array @ matrix` to `__rmatmul__`

    @classmethod
    def of(
        cls, chunks: Chunks, blocks: dict[Position, BlockRecord], seconds: float, cpu: str | None
    ) -> Self:
        present = np.zeros(chunks.layout.grid, bool)
        for position, block in blocks.items():
            present[position] = block.entries > 0
        present = present | present.T if chunks.layout.symmetric else present
        return cls(replace(chunks, present=present), dict(sorted(blocks.items())), seconds, cpu)

    @classmethod
    def open(cls, chunks: Chunks) -> Self | None:
        """None if the store is unfinished, or its metadata or its list of blocks is damaged."""
        folder = chunks.folder
        try:
            listing, metadata = json.loads(folder.read(_BLOCK_LIST)), folder.read(_METADATA)
            checksum, (rows, *cost) = listing["checksum"], listing["store"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        if checksum != digest(folder.name, metadata, json.dumps(listing["store"])):
            return None
        return cls.of(chunks, {(r, c): BlockRecord(*record) for r, c, *record in rows}, *cost)

    def save(self, metadata: bytes) -> None:
        """Write zarr's metadata, and last the list of blocks with a checksum of both."""
        rows = [[*position, *record] for position, record in self.blocks.items()]
        store = [rows, self.build_seconds, self.built_on]
        listing = {"store": store, "checksum": digest(self.key, metadata, json.dumps(store))}
        self.chunks.folder.write(_METADATA, metadata)
        self.chunks.folder.write(_BLOCK_LIST, json.dumps(listing).encode())

    def __repr__(self) -> str:
        return f"BlockMatrix({self.key}, shape={self.shape})"

    @property
    def layout(self) -> Layout:
        return self.chunks.layout

    @property
    def shape(self) -> tuple[int, int]:
        return self.layout.shape

    @property
    def key(self) -> str:
        """A hash of the content and of the code that built it."""
        return self.chunks.folder.name

    @property
    def sizes(self) -> dict[Position, int]:
        """The bytes on disk of each block that has entries."""
        return {position: block.bytes for position, block in self.blocks.items() if block.entries}

    @property
    def present(self) -> np.ndarray:
        """Which blocks of the grid have entries, mirror images included."""
        assert self.chunks.present is not None
        return self.chunks.present

    @cached_property
    def nnz(self) -> int:
        """The number of entries, which are the cells that differ from the layout's fill value."""
        return int(self._total("entries")) + (self.shape[0] if self._diagonal is not None else 0)

    @cached_property
    def energy(self) -> float:
        """The entries' sum of squares."""
        return self._total("energy") + self.shape[0] * (self._diagonal or 0.0) ** 2

    @cached_property
    def largest(self) -> float:
        """The entries' largest magnitude."""
        return max([abs(self._diagonal or 0.0), *(b.largest for b in self.blocks.values())])

    def load(self, engine: Engine) -> None:
        """Read the blocks into memory now, as many as the workspace's limit allows."""
        resident = self.chunks.resident
        if resident is None:
            return

        def load_block(position: Position) -> None:
            if not resident.is_full:
                self.chunks.packed(*position)

        resident.is_full = False  # another store may have freed memory
        engine.map_here(load_block, [p for p in self.sizes if p not in resident.blocks])

    def rows(self, rows: np.ndarray) -> np.ndarray:
        """M[rows, :] as a dense array."""
        return read_rows(self.chunks, rows)

    def cells(
        self, rows: np.ndarray, columns: np.ndarray, engine: Engine | None = None
    ) -> np.ndarray:
        """M[rows, columns] in float64, read on this thread unless an engine is given."""
        return read_cells(self.chunks, rows, columns, engine or Engine())

    def dot(
        self, right: Any, workspace: "Workspace | None" = None, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """M·right as a dense array, or only the rows of it that the mask `rows` picks.

        `right` is dense or sparse. The work is done on this thread unless a workspace is given.
        """
        return multiply(right.T, self.chunks, True, workspace, rows).T

    def rdot(self, left: Any, workspace: "Workspace | None" = None) -> np.ndarray:
        """left·M, in the same way."""
        return multiply(left, self.chunks, False, workspace)

    __matmul__, __rmatmul__ = dot, rdot

    def to_dask(self) -> "Array":
        """A lazy Dask array. The cache keeps the store for as long as the array exists."""
        chunks = self.chunks
        positions = (p for p in np.ndindex(self.layout.grid) if not chunks.is_constant(*p))
        return block_array(self.layout, partial(_writable_tile, chunks), positions)

    @property
    def is_sparse(self) -> bool:
        """Whether `bands` gives CSR, because it is smaller than a dense array."""
        cell_bytes, index_bytes = self.layout.cell_bytes, 4 if self.nnz < 2**31 else 8
        csr_bytes = cell_bytes * self.nnz + index_bytes * (self.nnz + self.shape[0] + 1)
        return self.layout.fill == 0 and csr_bytes < cell_bytes * prod(self.shape)

    def bands(self) -> Iterator[Block]:
        """The whole matrix, a row of blocks at a time."""
        n_rows, n_columns = self.layout.grid
        for row in range(n_rows):
            span = self.layout.rows(row)
            if self.is_sparse:
                blocks = (self.chunks.block(row, column) for column in range(n_columns))
                yield sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
            else:
                yield self.rows(np.arange(span.start, span.stop))

    @property
    def _diagonal(self) -> float | None:
        """The implied diagonal's value, if its cells are entries."""
        return None if self.layout.diagonal == self.layout.fill else self.layout.diagonal

    def _total(self, field: str) -> float:
        is_mirrored = self.layout.symmetric
        return sum(
            getattr(block, field) * (2 if is_mirrored and row != column else 1)
            for (row, column), block in self.blocks.items()
        )


def _writable_tile(chunks: Chunks, position: Position) -> np.ndarray:
    return np.require(chunks.tile(*position), requirements="W")
