"""A problem in which every cell counts, held in a store and read a block column at a time."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from recbench.blocks.chunks import Block, Chunks
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.products import LowRank, both_products, largest_cell
from recbench.blocks.workspace import Workspace
from recbench.solvers.all_cells import AllCellsProblem
from recbench.solvers.problem import Cells, RemoteBlock

_CELLS_PER_BAND = 2**20  # of a sparse block, which may be too large to be made dense


class DenseProblem(AllCellsProblem):
    """y is the store plus `low_rank`. The store's key covers both."""

    def __init__(
        self, store: BlockMatrix, reg: float, workspace: Workspace, low_rank: LowRank | None = None
    ) -> None:
        super().__init__(store.shape, reg, workspace.engine)
        self.store, self.workspace, self.low_rank = store, workspace, low_rank
        self.energy = store.energy
        if low_rank is not None:
            added = partial(_energy_added, store, workspace, *low_rank)
            self.energy = max(self.energy + workspace.remember(("energy", store.key), added), 0.0)
        self.largest = largest_cell(store, low_rank)

    def products(
        self, left: np.ndarray | None = None, right: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return both_products(self.store, self.workspace, left, right, self.low_rank)

    def cell_blocks(self) -> Iterator[Cells]:
        layout = self.store.layout
        for row, column in np.ndindex(layout.grid):
            block, columns = self.store.chunks.block(row, column), layout.columns(column)
            for band, rows in self._bands(row):
                yield _cells(block[band], self._part(rows, columns), rows.start, columns.start)

    def remote_blocks(self) -> list[RemoteBlock]:
        chunks, layout, found = self.store.chunks, self.store.layout, []
        for row, column in np.ndindex(layout.grid) if self.engine.is_remote else ():
            columns = layout.columns(column)
            for band, rows in self._bands(row):
                read = partial(_read_cells, chunks, row, column, band, self._part(rows, columns))
                found.append(RemoteBlock(rows, columns, read))
        return found

    def _bands(self, row: int) -> Iterator[tuple[slice, slice]]:
        """The rows of a block that are taken at once, numbered within it and within y."""
        layout = self.store.layout
        whole, (height, width) = layout.rows(row), layout.block_shape
        step = height if layout.capacity is None else max(1, _CELLS_PER_BAND // width)
        for top in range(whole.start, whole.stop, step):
            bottom = min(top + step, whole.stop)
            yield slice(top - whole.start, bottom - whole.start), slice(top, bottom)

    def _part(self, rows: slice, columns: slice) -> LowRank | None:
        return self.low_rank and (self.low_rank[0][rows], self.low_rank[1][columns])


def _energy_added(
    store: BlockMatrix, workspace: Workspace, left: np.ndarray, right: np.ndarray
) -> float:
    """‖store + left·rightᵀ‖² − ‖store‖²."""
    agreement = np.vdot(left, both_products(store, workspace, right=right)[1])
    return float(2 * agreement + np.vdot(left.T @ left, right.T @ right))


def _read_cells(
    chunks: Chunks, row: int, column: int, band: slice, low_rank: LowRank | None
) -> Cells:
    return _cells(chunks.block(row, column)[band], low_rank)


def _cells(block: Block, low_rank: LowRank | None, top: int = 0, left: int = 0) -> Cells:
    """By user and then item, numbered from `top` and `left`."""
    values = (block if isinstance(block, np.ndarray) else block.toarray()).astype(np.float64)
    if low_rank is not None:
        values += low_rank[0] @ low_rank[1].T
    height, width = values.shape
    users = np.arange(top, top + height, dtype=np.int32)
    items = np.arange(left, left + width, dtype=np.int32)
    return Cells(np.repeat(users, width), np.tile(items, height), values.ravel())
