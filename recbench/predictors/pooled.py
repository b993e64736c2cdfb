"""Factors under which a new user is a linear function of their items."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from recbench.predictors.factor import FactorPredictor

_RIDGE = 0.01


@dataclass(eq=False, kw_only=True)
class PooledPredictor(FactorPredictor):
    """A new user's factors are those of their items, pooled and then multiplied by `projection`."""

    item_counts: np.ndarray
    projection: np.ndarray

    @classmethod
    def of(cls, users: np.ndarray, items: np.ndarray, pairs: sparse.csr_array) -> Self:
        """With the projection that gives back the training users' factors best."""
        counts = np.bincount(pairs.indices, minlength=len(items))
        pooled = _pooled(pairs, counts, items).astype(np.float64)
        gram, target = pooled.T @ pooled, pooled.T @ users
        # Where items are about equally popular, the two sums are nearly proportional.
        gram += _RIDGE * np.diag(gram.diagonal())
        # Scoring reports a fit that has diverged.
        projection = np.linalg.lstsq(gram, target, 1e-8)[0] if np.isfinite(gram).all() else target
        return cls.of_factors(users, items, item_counts=counts, projection=projection.astype("f"))

    def fold_in(self, histories: sparse.csr_array) -> Self:
        factors = _pooled(histories, self.item_counts, self.item_factors) @ self.projection
        return replace(self, user_factors=factors, user_offset=np.zeros(len(factors)))


def _pooled(histories: sparse.csr_array, counts: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Two sums side by side: the plain one, and one that weighs items as the graph's edges do."""
    factors = factors * (counts > 0)[:, None]
    sums = [histories @ factors, histories @ (factors / _root(counts))]
    return np.hstack(sums) / _root(np.diff(histories.indptr))


def _root(counts: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(counts, 1), dtype=np.float32)[:, None]
