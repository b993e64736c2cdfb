"""The inverse K of a positive definite matrix A that is too large for memory, tile by tile.

A is never stored. Its Cholesky factor R, with A = RᵀR, is built from the first block row down:

    R[i,j] = R[i,i]⁻ᵀ·(A[i,j] − Σ R[k,i]ᵀ·R[k,j] over k < i)

Since R·K = R⁻ᵀ is lower triangular, K follows from the last block row up, with no R⁻¹ between:

    K[i,j] = R[i,i]⁻¹·(R[i,i]⁻ᵀ if i = j − Σ R[i,k]·K[k,j] over k > i)

That is n³ operations in all. Each tile is written once and never changed, so a task may run twice
and a killed build goes on where it stopped. A task holds a few tiles, whatever n is.
"""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from recbench.blocks import cholesky_blas as blas
from recbench.blocks.arrays import block_array
from recbench.blocks.chunks import Chunks
from recbench.blocks.layout import Layout, Position
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.workspace import Workspace

if TYPE_CHECKING:
    from recbench.blocks.writer import StoreWriter

Part = Callable[[slice, slice], np.ndarray]  # gives A[rows, columns] as a new array

# Large tiles spend less of their time being read, and many leave fewer workers idle.
_SMALLEST_SIDE, _LARGEST_SIDE, _TILES_IN_A_ROW = 768, 2048, 14
_TILES_PER_TASK = 8  # a sum, two operands, files' bytes, padded copies and the allocator's slack


def inverse_layout(size: int, dtype: Literal["float32", "float64"], plan: MemoryPlan) -> Layout:
    """The budget matters only where it is tight, so that other runs find the same store."""
    side = int(np.clip(size // _TILES_IN_A_ROW, _SMALLEST_SIDE, _LARGEST_SIDE))
    while side > 128 and _task_bytes(side, dtype) * plan.workers > 0.7 * plan.spare:
        side //= 2
    side = plan.fixed_block or 16 * ceil(size / ceil(size / side) / 16)  # with little padding
    return Layout((size, size), (side, side), symmetric=True, dtype=dtype)


def inverting_bytes(layout: Layout, workers: int) -> int:
    return _task_bytes(layout.block_shape[0], layout.dtype) * workers


def stored_inverse(
    part: Part, content: Any, layout: Layout, workspace: Workspace, progress: Callable[[str], None]
) -> BlockMatrix:
    """The inverse of the matrix that `content` determines and whose pieces `part` gives.

    Raises `LinAlgError` if the matrix is not positive definite.
    """
    positions, count = layout.positions(), layout.grid[0]

    def report(stage: str, done: int, total: int) -> None:
        progress(f"{stage}, tile {done} of {total}")

    def factorise(writer: "StoreWriter") -> None:
        tiles = block_array(layout, partial(_factor_tile, part, writer.chunks), positions)
        writer.store(tiles, _factor_waits_for, partial(report, "factorising"))

    def invert(writer: "StoreWriter") -> None:
        if len(writer.finished) == len(positions):
            return
        factor = workspace.store("factor", content, layout, factorise)
        tiles = block_array(layout, partial(_inverse_tile, factor.chunks, writer.chunks), positions)
        writer.store(tiles, partial(_inverse_waits_for, count), partial(report, "inverting"))
        workspace.discard(factor)

    return workspace.store("inverse", content, layout, invert)


def _task_bytes(side: int, dtype: str) -> int:
    return _TILES_PER_TASK * side * side * np.dtype(dtype).itemsize


def _factor_waits_for(position: Position) -> list[Position]:
    """The last tiles of R that `_factor_tile` reads. These wait for the others in turn."""
    row, column = position
    return [(row - 1, column)] * (row > 0) + [(row, row)] * (row != column)


def _factor_tile(part: Part, factor: Chunks, position: Position) -> np.ndarray:
    """A tile of R, with R[i,i]⁻¹ on the diagonal: multiplying by it is faster than solving."""
    (row, column), layout, left, right = position, factor.layout, factor.empty(), factor.empty()
    tile = np.ascontiguousarray(part(layout.rows(row), layout.columns(column)), layout.dtype)
    if row == column:
        for above in range(row):
            blas.subtract_gram(tile, factor.tile(above, row, left))
        blas.invert_factor(tile)
        return np.triu(tile)
    for above in range(row):
        operands = factor.tile(above, row, left).T, factor.tile(above, column, right)
        blas.subtract_product(tile, *operands)
    blas.multiply_by_triangle(factor.tile(row, row, left), tile, transposed=True)
    return tile


def _inverse_waits_for(count: int, position: Position) -> list[Position]:
    """The same for K. Below the diagonal, a column's tiles are stored as a row."""
    row, column = position
    return [(row + 1, column)] if row < column else [(row, k) for k in range(row + 1, count)]


def _inverse_tile(factor: Chunks, inverse: Chunks, position: Position) -> np.ndarray:
    (row, column), layout, left, right = position, factor.layout, factor.empty(), factor.empty()
    tile = np.zeros(layout.extent(row, column), layout.dtype)
    if row == column:
        tile[:] = factor.tile(row, row, left).T
    for below in range(row + 1, layout.grid[0]):
        operands = factor.tile(row, below, left), inverse.tile(below, column, right)
        blas.subtract_product(tile, *operands)
    blas.multiply_by_triangle(factor.tile(row, row, left), tile, transposed=False)
    if row == column:
        blas.mirror(tile)
    return tile
