"""Single cells and whole rows of a stored matrix."""

import numpy as np

from recbench.blocks.store import Store, read_block


def read_cells(store: Store, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """M[rows, columns], reading each block at most once."""
    height, width = store.layout.block_shape
    blocks = np.ravel_multi_index((rows // height, columns // width), store.layout.grid)
    values = np.empty(len(rows))
    for number, cells in _groups(blocks):
        row, column = divmod(number, store.layout.grid[1])
        block = read_block(store.chunks, row, column, store.present[row, column])
        values[cells] = block[rows[cells] % height, columns[cells] % width]
    return values


def read_rows(store: Store, rows: np.ndarray) -> np.ndarray:
    """M[rows, :], reading each block at most once."""
    layout = store.layout
    height = layout.block_shape[0]
    values = np.empty((len(rows), layout.shape[1]), np.float32)
    for row, picked in _groups(rows // height):
        for column, is_present in enumerate(store.present[row]):
            block = read_block(store.chunks, row, column, is_present)
            values[picked, layout.columns(column)] = block[rows[picked] % height]
    return values


def _groups(labels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each distinct label, with the positions that hold it."""
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))
