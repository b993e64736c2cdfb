"""The weighted squared loss of implicit feedback.

In a half step, the cells that are not stored and the penalty add one matrix to every row's system.
In the basis that turns it into the identity, a row is a plain ridge regression on its own cells.
Its condition number is at most 1 + confidence, which suits float32 and conjugate gradients.
"""

import numpy as np
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.common.simd import aligned_rows
from recbench.solvers.conjugate_rows import move_rows
from recbench.solvers.csr import Arrays, CsrRows
from recbench.solvers.linalg import gram, power, times, times_into
from recbench.solvers.problem import Alternated, Factors, Known
from recbench.solvers.ridge_rows import solve_rows
from recbench.solvers.sparse import CsrProblem

_FLOAT32_WHITENING = 1e-8  # whitening would magnify the rounding in a weaker direction
_OVER_RELAXATION = 1.5  # any share of a half step between 0 and 2 lowers the objective
_LEAST_RANK = 8  # times √weight, for conjugate gradients
_CACHED_BYTES = 1 << 22  # of the factors that a typical cell's row gathers


class ImplicitProblem(CsrProblem):
    """Every cell counts, but only the stored entries of `matrix` are visited. Flat penalty."""

    kind = "implicit"
    background = 1.0

    def __init__(
        self, matrix: sparse.csr_array, confidence: float, reg: float, engine: Engine
    ) -> None:
        self.weight = 1.0 + confidence
        super().__init__(matrix, reg, engine, is_flat=True)

    def alternate(self, factors: Factors, loss: float | None, known: Known) -> Alternated:
        """The factors come back in the second half step's basis. Their product is the same."""
        engine, rank = self.engine, factors[0].shape[1]
        share = 1.0 if known.is_random else _OVER_RELAXATION  # a random start shows no direction
        users, items = padded = [aligned_rows(size, rank) for size in self.shape]
        p, q = (side[:, :rank] for side in padded)

        if known.balanced is None:
            whitening, inverse = turns = self._whitening(gram(factors[0], engine))
        else:
            whitening, inverse = self._whitening(np.diag(known.balanced))
            turns = whitening.diagonal(), inverse.diagonal()
        times_into(factors[0], turns[0], p, engine)
        if not known.is_random:
            times_into(factors[1], turns[1], q, engine)
        self._move(self.by_item, items, users, rank, share)

        item_gram = whitening @ gram(q, engine) @ whitening
        second, second_inverse = self._whitening(item_gram)
        times_into(p, inverse @ second_inverse, p, engine)
        times_into(q, whitening @ second, q, engine)
        self._move(self.by_user, users, items, rank, share)
        grams = gram(p, engine), second @ item_gram @ second
        return Alternated((p, q), grams, dtype=np.float32)

    def best_users(self, item_factors: np.ndarray) -> np.ndarray:
        engine = self.engine
        whitening = self._whitening(gram(item_factors, engine))[0].astype(item_factors.dtype)
        items, ridge = times(item_factors, whitening, engine), np.ones(self.shape[0])
        return self.by_user.ridge_solutions(items, ridge, self._row_weights, engine) @ whitening

    @property
    def _row_weights(self) -> tuple[float, float]:
        return self.weight - self.background, self.weight

    def _whitening(self, other_gram: np.ndarray) -> Factors:
        """What takes the other side into the basis, and its inverse, which takes this side."""
        shared = self.background * other_gram + self.reg * np.eye(len(other_gram))
        whitening = power(shared, -0.5, _FLOAT32_WHITENING)
        return whitening, shared @ whitening

    def _move(
        self, side: CsrRows, own: np.ndarray, other: np.ndarray, rank: int, share: float
    ) -> None:
        """Move `own` by this share of the way to its least-squares solution."""
        weights = self._row_weights
        if self._iterates(side, rank):
            side.map(
                self.engine,
                8 * rank,
                lambda cells, rows: move_rows(cells, other, weights, share, own[rows]),
            )
            return
        other = np.ascontiguousarray(other[:, :rank])

        def factorise(cells: Arrays, rows: slice) -> None:
            moved = own[rows, :rank]
            best = np.empty_like(moved)
            solve_rows(cells, other, np.ones(len(best)), weights, best)
            best *= share
            moved *= 1 - share
            moved += best

        side.map(self.engine, rank**2 / 2, factorise)

    def _iterates(self, side: CsrRows, rank: int) -> bool:
        """Whether conjugate gradients solve these rows sooner than factorising their systems.

        They take more iterations as the weight grows, and each reads a row's cells again.
        """
        lengths = np.diff(side.starts).astype(float)
        is_cached = 4 * rank * (lengths @ lengths) <= _CACHED_BYTES * lengths.sum()
        return bool(is_cached) and rank >= _LEAST_RANK * self.weight**0.5
