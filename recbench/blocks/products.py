"""Both products that a factorisation needs, from one pass over a store."""

from functools import partial
from math import frexp
from typing import Any

import numpy as np

from recbench.blocks.chunks import Chunks
from recbench.blocks.encoding import Csr
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.shared import Shared
from recbench.blocks.sparse_products import add_product, add_transposed_product
from recbench.blocks.workspace import Workspace
from recbench.common.simd import padded

LowRank = tuple[np.ndarray, np.ndarray]  # L and R, which stand for L·Rᵀ
Strip = tuple[int, list[int]]  # a block column, and its stored blocks

_TASKS_PER_SLOT = 3  # enough to even out the load; each task returns a full-height partial sum


def both_products(
    store: BlockMatrix,
    workspace: Workspace,
    left: np.ndarray | None = None,
    right: np.ndarray | None = None,
    low_rank: LowRank | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """(Mᵀ·left as float32, M·right as float64) from one read of M, the store plus `low_rank`.

    The store's absent blocks must be all zero: it has no other fill value and no implied diagonal.
    It is not symmetric.

    Without `right`, Mᵀ·left takes its place, which makes the second product M·Mᵀ·left. Without
    `left`, the first product has no columns.
    """
    layout, largest = store.layout, largest_cell(store, low_rank)
    given = {name: a for name, a in (("left", left), ("right", right)) if a is not None}
    # Powers of two bring the products near 1, so float32 holds them whatever the values' unit.
    units = {name: 2.0 ** frexp(largest * _magnitude(a))[1] for name, a in given.items()}
    arrays = {
        name: np.divide(a, units[name], out=np.empty(a.shape, np.float32))
        for name, a in given.items()
    }
    widths = [array.shape[1] for array in arrays.values()]
    if left is not None and layout.capacity is not None:
        arrays["left"] = padded(arrays["left"])
    if low_rank is not None:
        arrays["column_part"] = low_rank[1]
        if left is not None:
            arrays["part_weights"] = low_rank[0].T @ left / units["left"]
    strips = [
        (column, np.flatnonzero(present).tolist())
        for column, present in enumerate(store.present.T)
        if present.any() or low_rank is not None
    ]
    # The strips of sparse blocks are many, so they even out, and their partial sums are tall.
    tasks_per_slot = _TASKS_PER_SLOT if layout.capacity is None else 1
    count = min(len(strips), tasks_per_slot * workspace.engine.slots)
    with workspace.share(**arrays) as shared:
        task = partial(_multiply_strips, store.chunks, shared, widths[0], widths[-1])
        parts = workspace.engine.map(task, [strips[start::count] for start in range(count)])
    transposed = np.zeros((layout.shape[1], 0 if left is None else widths[0]), np.float32)
    straight = np.zeros((layout.shape[0], widths[-1]))
    for pieces, partial_sum, through_parts in parts:
        straight += partial_sum
        if low_rank is not None:
            straight += low_rank[0] @ through_parts
        for column in list(pieces):
            transposed[layout.columns(column)] = pieces.pop(column)
    transposed *= np.float32(units.get("left", 1.0))
    straight *= units["left" if right is None else "right"]
    return transposed, straight


def largest_cell(store: BlockMatrix, low_rank: LowRank | None) -> float:
    """The largest magnitude in the store; with `low_rank`, a bound on that in their sum."""
    if low_rank is None:
        return store.largest
    # NumPy takes the maxima of a few long columns far faster one by one.
    columns = zip(low_rank[0].T, low_rank[1].T, strict=True)
    return store.largest + sum(_magnitude(a) * _magnitude(b) for a, b in columns)


def _magnitude(values: np.ndarray) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))


def _multiply_strips(
    chunks: Chunks, shared: Shared, left_width: int, right_width: int, strips: list[Strip]
) -> tuple[dict[int, np.ndarray], np.ndarray, Any]:
    """The strips' rows of Mᵀ·left, their share of store·right, and their share of Rᵀ·right."""
    layout, arrays = chunks.layout, shared.load()
    left, right, column_part = (arrays.get(name) for name in ("left", "right", "column_part"))
    blocks = _DenseStrip(chunks) if layout.capacity is None else _SparseStrip(chunks)
    pieces, straight, through_parts = {}, np.zeros((layout.shape[0], right_width)), 0.0
    for column, rows in strips:
        span = layout.columns(column)
        piece = blocks.read(column, rows, left)
        if left is not None:
            pieces[column] = np.ascontiguousarray(piece[:, :left_width])
            if column_part is not None:
                pieces[column] += column_part[span] @ arrays["part_weights"]
        factor = pieces[column] if right is None else right[span]
        blocks.add_product(factor, straight)
        if column_part is not None:
            through_parts += column_part[span].T @ factor
    return pieces, straight, through_parts


class _DenseStrip:
    """One block column at a time, whose blocks may be of any kind."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks, layout = chunks, chunks.layout
        self._buffers = np.empty((layout.grid[0], *layout.block_shape), layout.dtype)
        self._blocks: list[tuple[slice, Any]] = []

    def read(self, column: int, rows: list[int], left: np.ndarray | None) -> np.ndarray:
        """Take these blocks as the strip. Returns stripᵀ·left."""
        layout, self._blocks = self._chunks.layout, []
        shape = 0 if left is None else left.shape[1], layout.extent(0, column)[1]
        piece = np.zeros(shape, np.float32)
        for row in rows:
            block = self._chunks.block(row, column, self._buffers[row])
            self._blocks.append((layout.rows(row), block))
            if left is not None:  # while the block is still in the processor's cache
                piece += left[layout.rows(row)].T @ block
        return piece.T

    def add_product(self, right: np.ndarray, out: np.ndarray) -> None:
        for span, block in reversed(self._blocks):
            out[span] += block @ right


class _SparseStrip:
    """The same where all blocks are sparse. `left` and its product are padded."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._blocks: list[tuple[slice, Csr]] = []

    def read(self, column: int, rows: list[int], left: np.ndarray | None) -> np.ndarray:
        layout, self._blocks = self._chunks.layout, []
        shape = layout.extent(0, column)[1], 0 if left is None else left.shape[1]
        piece = padded(np.zeros(shape, np.float32))
        for row in rows:
            block = self._chunks.packed(row, column)
            assert isinstance(block, Csr)
            self._blocks.append((layout.rows(row), block))
            if left is not None:
                add_transposed_product(*block, left[layout.rows(row)], piece)
        return piece

    def add_product(self, right: np.ndarray, out: np.ndarray) -> None:
        right = padded(right)
        for span, block in reversed(self._blocks):
            add_product(*block, right, out[span])
