"""A smoothed matrix and its factors, with what it takes to smooth a new user's history."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from recbench.neighbors.csr import as_csr
from recbench.neighbors.dot_product import DotProduct
from recbench.neighbors.top_k import dense_product
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.item_item import predict_by_rows
from recbench.solvers.linalg import power


@dataclass(eq=False, kw_only=True)
class SmoothedPredictor(FactorPredictor):
    """(1 − share)·the factors' product + share·y, with each item's score times its `boosts`.

    y is user_smoothing·interactions·item_smoothing. `item_factors` holds the boosts already.
    """

    item_smoothing: sparse.csr_array  # a history times this is its row of the smoothed matrix
    boosts: np.ndarray
    user_power: float
    reg: float
    share: float = 0.0
    user_smoothing: sparse.csr_array | None = None  # these two are kept only for a share above 0
    interactions: sparse.csr_array | None = None

    @cached_property
    def _boosted_smoothing(self) -> sparse.csr_array:
        boosted = as_csr(self.item_smoothing)
        boosted.data = boosted.data * (self.share * self.boosts)[boosted.indices]
        return as_csr(boosted)

    def _as_product(self, users: np.ndarray) -> DotProduct | None:
        return None if self.share else super()._as_product(users)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        scores = super().score_users(users)
        if not self.share:
            return scores
        assert self.user_smoothing is not None
        scores *= 1 - self.share
        borrowed = self.user_smoothing[users] @ self.interactions
        return dense_product(borrowed, self._boosted_smoothing, onto=scores)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return predict_by_rows(self, users, items) if self.share else super().predict(users, items)

    def fold_in(self, histories: sparse.csr_array) -> Self:
        """Each user's least-squares factors, with the items' held fixed."""
        items = self.item_factors / self.boosts.astype(np.float64)[:, None]
        inverse = power(items.T @ items + self.reg * np.eye(items.shape[1]), -1)
        weights = np.maximum(np.diff(histories.indptr), 1.0) ** -self.user_power
        factors = histories @ self.item_smoothing @ items @ inverse * weights[:, None]
        return replace(
            self,
            user_factors=factors.astype(np.float32),
            user_offset=np.zeros(len(factors)),
            user_smoothing=sparse.diags_array(weights, format="csr"),
            interactions=histories,
        )
