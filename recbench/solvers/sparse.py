"""Squared losses on a sparse matrix."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.common.bands import occurrences, sum_of_squares
from recbench.solvers.csr import CsrRows, add_gradient, line_curvature, squared_loss
from recbench.solvers.linalg import all_cells_curvature, gram
from recbench.solvers.problem import Alternated, Cells, Factors, Known, Problem, read_only

_DOMINANT_MEAN = 10  # standard deviations


class CsrProblem(Problem):
    """A stored cell has weight `weight`. Any other has y = 0 and weight `background`."""

    precision = 1e-14
    weight: float = 1.0
    background: float = 0.0

    def __init__(
        self, matrix: sparse.csr_array, reg: float, engine: Engine, *, is_flat: bool
    ) -> None:
        users = np.diff(matrix.indptr).astype(np.float64)
        items = occurrences(matrix.indices, matrix.shape[1]).astype(np.float64)
        super().__init__(matrix.shape, reg, engine, None if is_flat else (users, items))
        self.cold = np.flatnonzero(users == 0), np.flatnonzero(items == 0)
        self.by_user = CsrRows.of(matrix)
        values = self.by_user.values
        self.energy = self.weight * sum_of_squares(values)
        self.largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))

    @cached_property
    def by_item(self) -> CsrRows:
        return self.by_user.transposed(self.shape[1])

    @cached_property
    def variation(self) -> float:
        values = self.by_user.values
        weights = self.weight * len(values) + self.background * (self.n_cells - len(values))
        total = self.weight * float(values.sum(dtype=float))
        return max(self.energy - total**2 / max(weights, 1), 0.0)

    def loss(self, user_factors: np.ndarray, item_factors: np.ndarray) -> float:
        weights = self.weight, self.background
        parts = self.by_user.map(
            self.engine,
            user_factors.shape[1] / 4,
            lambda cells, rows: squared_loss(*cells, user_factors[rows], item_factors, *weights),
        )
        loss = sum(parts)
        if self.background:
            grams = gram(user_factors, self.engine), gram(item_factors, self.engine)
            loss += self.background * float(np.vdot(*grams))
        return max(loss, 0.0)

    def loss_gradient(self, user_factors: np.ndarray, item_factors: np.ndarray) -> Factors:
        return (
            self._side_gradient(self.by_user, user_factors, item_factors),
            self._side_gradient(self.by_item, item_factors, user_factors),
        )

    def _side_gradient(self, side: CsrRows, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        if self.background:
            out = own @ (2 * self.background * gram(other, self.engine))
        else:
            out = np.zeros_like(own)
        weights = self.weight, self.background
        side.map(
            self.engine,
            own.shape[1] / 2,
            lambda cells, rows: add_gradient(*cells, own[rows], other, *weights, out[rows]),
        )
        return out

    def loss_curvature(self, factors: Factors, direction: Factors) -> np.ndarray:
        (p, q), (dp, dq), weights = factors, direction, (self.weight, self.background)
        parts = self.by_user.map(
            self.engine,
            p.shape[1],
            lambda cells, rows: line_curvature(*cells, p[rows], q, dp[rows], dq, *weights),
        )
        curvature = np.sum(parts, axis=0)
        if self.background:
            curvature += self.background * all_cells_curvature(factors, direction)
        return curvature


class SparseProblem(CsrProblem):
    """Only the stored entries of `matrix` count, zeros included. The penalty follows the counts."""

    kind = "sparse"

    def __init__(self, matrix: sparse.csr_array, reg: float, engine: Engine) -> None:
        super().__init__(matrix, reg, engine, is_flat=False)
        if self.energy > _DOMINANT_MEAN**2 * self.variation:
            self.dominant_mean = float(self.by_user.values.mean(dtype=float))

    def alternate(self, factors: Factors, loss: float | None, known: Known) -> Alternated:
        items = self.by_item.ridge_solutions(factors[0], self.item_penalty, (1, 1), self.engine)
        users = self.by_user.ridge_solutions(items, self.user_penalty, (1, 1), self.engine)
        return Alternated((users, items), self.penalty_grams(users, items))

    @cached_property
    def _cells(self) -> Cells:
        rows = self.by_user
        users = np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(rows.starts))
        cells = Cells(users, rows.columns, np.ascontiguousarray(rows.values, np.float64))
        read_only(*cells)
        return cells

    def cell_blocks(self) -> Iterator[Cells]:
        yield self._cells
