"""Scores that are a history passed through a filter on the spectrum of the interactions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from recbench.common.bands import slices
from recbench.neighbors.csr import as_csr
from recbench.neighbors.dot_product import DotProduct
from recbench.neighbors.top_k import dense_product
from recbench.predictors.item_item import HistoryPredictor
from recbench.solvers.strips import STRIP_BYTES, add_transposed, multiply, new_strip, recur

USERS_PER_STRIP = STRIP_BYTES // 4
_MOST_USERS = 512  # from here on, reading the factors once more costs next to nothing


@dataclass(eq=False)
class ProjectionPredictor(HistoryPredictor):
    """history·diag(weights)·factors·factorsᵀ."""

    history: sparse.csr_array
    weights: np.ndarray
    factors: np.ndarray

    def __post_init__(self) -> None:
        self.history = as_csr(self.history)
        self.n_items = len(self.factors)

    def _user_factors(self, users: np.ndarray) -> np.ndarray:
        return _weighted(self.history[users], self.weights) @ self.factors

    def _as_product(self, users: np.ndarray) -> DotProduct:
        return DotProduct(self._user_factors(users), self.factors)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        return self._user_factors(users) @ self.factors.T

    def embeddings(self) -> dict[str, np.ndarray]:
        return {"item": self.factors}


@dataclass(eq=False)
class GraphFilterPredictor(HistoryPredictor):
    """The projection's scores plus history·diag(before)·h(I − 2RᵀR)·diag(after).

    R is `graph`, users × items, and h is the Chebyshev series with these `coefficients`.
    """

    projection: ProjectionPredictor
    graph: sparse.csr_array
    coefficients: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def __post_init__(self) -> None:
        self.graph = as_csr(self.graph)
        self.n_items = self.projection.n_items

    @cached_property
    def _by_item(self) -> sparse.csr_array:
        return self.graph.T.tocsr()

    def score_users(self, users: np.ndarray) -> np.ndarray:
        scores = self.projection.score_users(users)
        signals = _weighted(self.projection.history[users], self.before)
        strips = new_strip(self.n_items), new_strip(self.n_items), new_strip(self.graph.shape[0])
        for part in slices(len(users), USERS_PER_STRIP):
            add_transposed(self._filtered(signals[part], *strips), self.after, scores[part])
        return scores

    def _filtered(
        self, signals: sparse.csr_array, current: np.ndarray, previous: np.ndarray, half: np.ndarray
    ) -> np.ndarray:
        """h(I − 2RᵀR)·signalsᵀ by Clenshaw's recurrence, which adds only sparse terms."""
        cells = signals.tocoo().coords[::-1]
        degree = len(self.coefficients) - 1
        current.fill(0)
        previous.fill(0)
        current[cells] = self.coefficients[degree] * signals.data
        for term in reversed(range(degree)):
            if term == degree - 1:  # `current` is still sparse
                first = dense_product(signals * self.coefficients[degree], self._by_item)
                half[:, : len(first)] = first.T
            else:
                multiply(self.graph, current, half)
            factor = 2.0 if term else 1.0
            recur(self._by_item, half, current, previous, (-2 * factor, factor, -1.0))
            previous[cells] += self.coefficients[term] * signals.data
            current, previous = previous, current
        return current

    def users_at_once(self, memory_bytes: int) -> int:
        strips = memory_bytes // (STRIP_BYTES * self.n_items)
        return int(np.clip(USERS_PER_STRIP * strips, USERS_PER_STRIP, _MOST_USERS))

    def embeddings(self) -> dict[str, np.ndarray]:
        return self.projection.embeddings()

    def fold_in(self, histories: sparse.csr_array) -> Self:
        return replace(self, projection=self.projection.fold_in(histories))


def _weighted(history: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    values = history.data * weights[history.indices]
    return sparse.csr_array((values, history.indices, history.indptr), shape=history.shape)
