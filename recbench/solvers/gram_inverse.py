"""(M·Mᵀ + reg·I)⁻¹ for a sparse matrix M, in memory or on the block store."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
from scipy import sparse

from recbench.blocks.cholesky import stored_inverse
from recbench.blocks.cholesky_blas import invert
from recbench.blocks.layout import Layout
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.shared import Shared
from recbench.blocks.workspace import Workspace
from recbench.common.compiled import FLOAT, kernel, writes
from recbench.common.source_code import code_digest
from recbench.neighbors.csr import CSR, arrays_of
from recbench.neighbors.top_k import dense_product


def gram_of(matrix: sparse.csr_array) -> np.ndarray:
    return dense_product(matrix, matrix.T.tocsr())


def inverse_in_memory(gram: np.ndarray, reg: float, dtype: str) -> np.ndarray:
    inverse = _with_ridge(gram, reg, dtype)
    invert(inverse)
    return inverse


def inverse_on_store(
    matrix: sparse.csr_array,
    reg: float,
    layout: Layout,
    workspace: Workspace,
    progress: Callable[[str], None],
) -> BlockMatrix:
    with workspace.share(matrix=matrix) as shared:
        part = partial(_gram_part, shared, reg, layout.dtype)
        content = matrix, reg, code_digest(__name__)
        return stored_inverse(part, content, layout, workspace, progress)


def leverages(
    matrix: sparse.csr_array, inverse: np.ndarray | BlockMatrix, workspace: Workspace
) -> np.ndarray:
    """mᵀ·inverse·m for each column m of the matrix, summed in float64."""
    if isinstance(inverse, np.ndarray):
        sums, columns = np.zeros(matrix.shape[1]), arrays_of(matrix.T.tocsr())
        _ADD_FORMS[inverse.itemsize](*columns, *columns, inverse, 1.0, sums)
        return sums
    with workspace.share(matrix=matrix) as shared:
        task = partial(_leverages_of_block_row, shared, inverse)
        return np.sum(workspace.engine.map(task, range(inverse.layout.grid[0])), axis=0)


def _with_ridge(gram: np.ndarray, reg: float, dtype: str) -> np.ndarray:
    ridged = gram.astype(dtype)
    ridged.flat[:: len(ridged) + 1] += reg
    return ridged


def _gram_part(shared: Shared, reg: float, dtype: str, rows: slice, columns: slice) -> np.ndarray:
    matrix = shared.load()["matrix"]
    part = dense_product(matrix[rows], matrix[columns].T.tocsr())
    return _with_ridge(part, reg, dtype) if rows == columns else part


def _leverages_of_block_row(shared: Shared, inverse: BlockMatrix, row: int) -> np.ndarray:
    matrix, layout, buffer = shared.load()["matrix"], inverse.layout, inverse.chunks.empty()
    sums, left = np.zeros(matrix.shape[1]), arrays_of(matrix[layout.rows(row)].T.tocsr())
    for column in range(row, layout.grid[1]):
        right = arrays_of(matrix[layout.columns(column)].T.tocsr())
        tile, copies = inverse.chunks.tile(row, column, buffer), 1.0 if column == row else 2.0
        _ADD_FORMS[tile.itemsize](*left, *right, tile, copies, sums)
    return sums


def _add_forms(
    left_starts: np.ndarray, left_indices: np.ndarray, left_values: np.ndarray,
    right_starts: np.ndarray, right_indices: np.ndarray, right_values: np.ndarray,
    tile: np.ndarray, weight: float, sums: np.ndarray,
) -> None:  # fmt: skip
    """sums[n] += weight·left[n]·tile·right[n]ᵀ, for each row n of two sparse matrices."""
    for n in range(len(sums)):
        total = 0.0
        for i in range(left_starts[n], left_starts[n + 1]):
            row, value = tile[left_indices[i]], np.float64(left_values[i])
            for j in range(np.uint32(right_starts[n]), np.uint32(right_starts[n + 1])):
                total += value * right_values[j] * row[np.uint32(right_indices[j])]
        sums[n] += weight * total


def _forms_kernel(dtype: Any) -> Any:
    tile = types.Array(dtype, 2, "A", readonly=True)  # one on an edge is part of its buffer
    return kernel(*CSR, *CSR, tile, FLOAT, writes("float64"))(_add_forms)


_ADD_FORMS = {4: _forms_kernel(types.float32), 8: _forms_kernel(types.float64)}
