"""A sparse matrix in the types that kernels take, and sums over its entries."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.common.bands import cast, extremes, narrowest_type, row_bands, stored
from recbench.common.compiled import FLOAT, helper, kernel, reads, writes
from recbench.common.on_disk import page_out
from recbench.solvers.problem import read_only
from recbench.solvers.ridge_rows import solve_rows

R = TypeVar("R")
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # int64 starts, int32 columns, float64 values

_LEAST_WORK_PER_TASK = 1_000_000  # multiplications; a task costs about this many to schedule
_TASKS_PER_WORKER = 3


@dataclass(frozen=True, eq=False)
class CsrRows:
    """The three arrays of the CSR format. `map` converts values to float64, a band at a time."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "CsrRows":
        """A read-only view of the matrix."""
        starts = matrix.indptr.astype(np.int64)
        columns = np.ascontiguousarray(matrix.indices, np.int32).view()
        values = matrix.data.view()
        read_only(starts, columns, values)
        return cls(starts, columns, values)

    def transposed(self, n_columns: int) -> "CsrRows":
        """With the values in the narrowest type that holds them, or as one if all are equal."""
        values = self.values
        is_constant = len(values) and not np.ptp(extremes(values))
        narrow = (
            np.zeros(len(values), bool) if is_constant else cast(values, narrowest_type(values))
        )
        # SciPy would widen the columns to the type of the starts.
        starts = self.starts.astype(np.int32 if len(values) < 2**31 else np.int64)
        matrix = sparse.csr_array((narrow, self.columns, starts), (len(starts) - 1, n_columns))
        rows = CsrRows.of(matrix.T.tocsr())
        values = np.broadcast_to(values[0], len(values)) if is_constant else stored(rows.values)
        columns = stored(rows.columns)
        read_only(columns, values)
        return replace(rows, columns=columns, values=values)

    def products(self, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        """own[row]·other[column] for each cell. Further columns of `other` are left out."""
        factors = np.ascontiguousarray(own), np.ascontiguousarray(other)
        return _products(self.starts, self.columns, *factors)

    def map(
        self, engine: Engine, work_per_cell: float, task: Callable[[Arrays, slice], R]
    ) -> list[R]:
        """Run `task(cells, rows)` over bands of rows with about equal work."""
        size = len(self.columns) + len(self.starts) - 1
        most = _TASKS_PER_WORKER * engine.workers if engine.workers > 1 else 1
        count = min(size * work_per_cell // _LEAST_WORK_PER_TASK, most)

        def of_band(rows: slice) -> R:
            starts = self.starts[rows.start : rows.stop + 1]
            cells = slice(starts[0], starts[-1])
            values = np.ascontiguousarray(self.values[cells], np.float64)
            result = task((starts - starts[0], self.columns[cells], values), rows)
            page_out()
            return result

        return engine.map_here(of_band, row_bands(self.starts, int(count)))

    def ridge_solutions(
        self, other: np.ndarray, ridge: np.ndarray, weights: tuple[float, float], engine: Engine
    ) -> np.ndarray:
        """Each row's regression of its values on `other`, as `solve_rows` defines it."""
        rank = other.shape[1]
        out = np.empty((len(ridge), rank), other.dtype)
        self.map(
            engine,
            rank**2 / 2,
            lambda cells, rows: solve_rows(cells, other, ridge[rows], weights, out[rows]),
        )
        return out


_CELLS = reads("int64"), reads("int32"), reads("float64")
_FACTORS = reads("float64", 2), reads("float64", 2)


@helper
def _dot(p: np.ndarray, q: np.ndarray) -> float:
    total = 0.0
    for k in range(len(p)):
        total += p[k] * q[k]
    return total


@kernel(*_CELLS[:2], *_FACTORS)
def _products(
    starts: np.ndarray, columns: np.ndarray, own: np.ndarray, other: np.ndarray
) -> np.ndarray:
    products = np.empty(len(columns))
    for row in range(len(own)):
        p = own[row]
        for cell in range(starts[row], starts[row + 1]):
            products[cell] = _dot(p, other[columns[cell]])
    return products


@kernel(*_CELLS, *_FACTORS, FLOAT, FLOAT)
def squared_loss(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    weight: float,
    background: float,
) -> float:
    """The stored cells' loss, less what the background's sum over all cells counts for them."""
    total = 0.0
    for row in range(len(own)):
        p = own[row]
        for cell in range(starts[row], starts[row + 1]):
            score = _dot(p, other[columns[cell]])
            total += weight * (values[cell] - score) ** 2 - background * score * score
    return total


@kernel(*_CELLS, *_FACTORS, FLOAT, FLOAT, writes("float64", 2))
def add_gradient(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    weight: float,
    background: float,
    out: np.ndarray,
) -> None:
    for row in range(len(own)):
        p, gradient = own[row], out[row]
        for cell in range(starts[row], starts[row + 1]):
            q = other[columns[cell]]
            score = _dot(p, q)
            slope = 2 * ((weight - background) * score - weight * values[cell])
            for k in range(len(p)):
                gradient[k] += slope * q[k]


@kernel(*_CELLS, *_FACTORS, *_FACTORS, FLOAT, FLOAT)
def line_curvature(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    own_direction: np.ndarray,
    other_direction: np.ndarray,
    weight: float,
    background: float,
) -> tuple[float, float, float]:
    """Along the line, a cell's score is score + linear·t + square·t²."""
    extra = weight - background
    second = third = fourth = 0.0
    for row in range(len(own)):
        p, dp = own[row], own_direction[row]
        for cell in range(starts[row], starts[row + 1]):
            q, dq = other[columns[cell]], other_direction[columns[cell]]
            score = linear = square = 0.0
            for k in range(len(p)):
                score += p[k] * q[k]
                linear += dp[k] * q[k] + p[k] * dq[k]
                square += dp[k] * dq[k]
            second += extra * linear * linear + 2 * square * (extra * score - weight * values[cell])
            third += 2 * extra * linear * square
            fourth += extra * square * square
    return second, third, fourth
