"""Both products that a factorisation needs, from one pass over a store."""

from functools import partial
from math import frexp
from typing import Any

import numpy as np

from recbench.blocks.chunks import Chunks
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.shared import Shared
from recbench.blocks.workspace import Workspace
from recbench.common.compiled import kernel, reads, writes
from recbench.common.simd import LINE, load, padded, splat, store, width

LowRank = tuple[np.ndarray, np.ndarray]  # L and R, which stand for L·Rᵀ

_TASKS_PER_SLOT = 3  # enough to even out the load; each task returns a full-height partial sum


def both_products(
    matrix: BlockMatrix,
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
    layout, largest = matrix.layout, largest_cell(matrix, low_rank)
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
    columns = np.flatnonzero(matrix.present.any(axis=0) | (low_rank is not None)).tolist()
    # Columns of sparse blocks are many, so they even out, and their partial sums are tall.
    tasks_per_slot = _TASKS_PER_SLOT if layout.capacity is None else 1
    count = min(len(columns), tasks_per_slot * workspace.engine.slots)
    with workspace.share(**arrays) as shared:
        task = partial(_multiply_columns, matrix.chunks, shared, widths[0], widths[-1])
        parts = workspace.engine.map(task, [columns[start::count] for start in range(count)])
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


def largest_cell(matrix: BlockMatrix, low_rank: LowRank | None) -> float:
    """The largest magnitude in the store; with `low_rank`, a bound on that in their sum."""
    if low_rank is None:
        return matrix.largest
    # NumPy takes the maxima of a few long columns far faster one by one.
    columns = zip(low_rank[0].T, low_rank[1].T, strict=True)
    return matrix.largest + sum(_magnitude(a) * _magnitude(b) for a, b in columns)


def _magnitude(values: np.ndarray) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))


def _multiply_columns(
    chunks: Chunks, shared: Shared, left_width: int, right_width: int, columns: list[int]
) -> tuple[dict[int, np.ndarray], np.ndarray, Any]:
    """These block columns' rows of Mᵀ·left, and their shares of store·right and of Rᵀ·right."""
    layout, arrays = chunks.layout, shared.load()
    left, right, column_part = (arrays.get(name) for name in ("left", "right", "column_part"))
    pieces, straight, through_parts = {}, np.zeros((layout.shape[0], right_width)), 0.0
    is_sparse = layout.capacity is not None  # then kernels multiply, with padded factors
    row_spans = layout.spans(0)
    buffers = [chunks.buffer() for _ in row_spans]
    for column in columns:
        span, blocks = layout.columns(column), []
        shape = span.stop - span.start, left_width
        piece = padded(np.zeros(shape, np.float32)) if is_sparse else np.zeros(shape, "f4", "F")
        for row, rows in enumerate(row_spans):
            if chunks.is_constant(row, column):
                continue
            block: Any = (chunks.packed if is_sparse else chunks.block)(row, column, buffers[row])
            blocks.append((rows, block))
            # The first product is taken while the block is still in the processor's cache.
            if left is not None and is_sparse:
                _add_transposed_product(*block, left[rows], piece)
            elif left is not None:
                piece += (left[rows].T @ block).T
        if left is not None:
            pieces[column] = np.ascontiguousarray(piece[:, :left_width])
            if column_part is not None:
                pieces[column] += column_part[span] @ arrays["part_weights"]
        factor = pieces[column] if right is None else right[span]
        if column_part is not None:
            through_parts += column_part[span].T @ factor
        factor = padded(factor) if is_sparse else factor
        for rows, block in reversed(blocks):
            if is_sparse:
                _add_product(*block, factor, straight[rows])
            else:
                straight[rows] += block @ factor
    return pieces, straight, through_parts


# These kernels take time that follows a block's entries. Their factors' rows are as `padded` makes
# them, so that a row is whole vectors.
_CSR = reads("float32"), reads("int32"), reads("int32")


@kernel(*_CSR, reads("float32", 2), writes("float32", 2))
def _add_transposed_product(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, left: np.ndarray, out: np.ndarray
) -> None:
    """out += blockᵀ·left."""
    length, lanes = left.shape[1], width(left)
    for row in range(len(left)):
        for offset in range(0, length, LINE):
            at = row * length + offset
            first, second = load(left, at), load(left, at + lanes)
            for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                to, value = indices[entry] * length + offset, splat(left, data[entry])
                store(out, to, load(out, to) + value * first)
                store(out, to + lanes, load(out, to + lanes) + value * second)


@kernel(*_CSR, reads("float32", 2), writes("float64", 2))
def _add_product(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """out += block·right, where `out` has no padding."""
    length, lanes = right.shape[1], width(right)
    sums = np.empty(length, np.float32)
    for row in range(len(out)):
        if indptr[row] == indptr[row + 1]:
            continue
        for offset in range(0, length, LINE):
            first = second = splat(right, 0)
            for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                at, value = indices[entry] * length + offset, splat(right, data[entry])
                first = first + value * load(right, at)
                second = second + value * load(right, at + lanes)
            store(sums, offset, first)
            store(sums, offset + lanes, second)
        for column in range(out.shape[1]):
            out[row, column] += sums[column]
