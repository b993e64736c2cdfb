"""Single cells and whole rows of a stored matrix."""

from functools import partial

import numpy as np

from recbench.blocks.chunks import Chunks
from recbench.blocks.engine import Engine


def read_cells(chunks: Chunks, rows: np.ndarray, columns: np.ndarray, engine: Engine) -> np.ndarray:
    """M[rows, columns], with one task for each stored block that holds any of them."""
    layout = chunks.layout
    _check_range(rows, layout.shape[0])
    _check_range(columns, layout.shape[1])
    height, width = layout.block_shape
    values = np.full(len(rows), layout.fill, np.float64)
    blocks = np.ravel_multi_index((rows // height, columns // width), layout.grid)
    groups = [
        cells for n, cells in _groups(blocks) if not chunks.is_constant(*divmod(n, layout.grid[1]))
    ]
    wanted = ((rows[cells], columns[cells]) for cells in groups)
    found = engine.map(partial(_cells_of_one_block, chunks), wanted)
    for cells, part in zip(groups, found, strict=True):
        values[cells] = part
    return values


def _cells_of_one_block(chunks: Chunks, cells: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    (rows, columns), (height, width) = cells, chunks.layout.block_shape
    block = chunks.block(int(rows[0]) // height, int(columns[0]) // width)
    return block[rows % height, columns % width]


def read_rows(chunks: Chunks, rows: np.ndarray) -> np.ndarray:
    """M[rows, :], reading each block at most once."""
    layout, buffer = chunks.layout, chunks.buffer()
    _check_range(rows, layout.shape[0])
    height = layout.block_shape[0]
    values = np.empty((len(rows), layout.shape[1]), layout.dtype)
    for row, picked in _groups(rows // height):
        source, target = _as_slice(rows[picked] % height), _as_slice(picked)
        for column in range(layout.grid[1]):
            part = chunks.block(row, column, buffer)[source]
            dense = part if isinstance(part, np.ndarray) else part.toarray()
            values[target, layout.columns(column)] = dense
    return values


def _as_slice(index: np.ndarray) -> np.ndarray | slice:
    """A slice for consecutive numbers, which spares a copy of the rows."""
    return slice(index[0], index[-1] + 1) if (np.diff(index) == 1).all() else index


def _check_range(index: np.ndarray, size: int) -> None:
    if len(index) and not 0 <= index.min() <= index.max() < size:
        raise IndexError(f"an index is outside 0 to {size - 1}")


def _groups(labels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each distinct label, with the positions that hold it."""
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))
