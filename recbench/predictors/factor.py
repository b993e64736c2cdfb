"""Scores from a mean, offsets and factors."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from recbench.common.bands import slices
from recbench.neighbors.dot_product import DotProduct
from recbench.predictors.predictor import DataclassPredictor

_PAIR_BATCH_CELLS = 1 << 15  # the gathered rows stay in the processor's cache


@dataclass(eq=False)
class FactorPredictor(DataclassPredictor):
    """Scores that are mean + user_offset[u] + item_offset[i] + user_factors[u]·item_factors[i].

    For a model with only some of these terms, use `of_factors` or `of_offsets`.

    Parameters
    ----------
    mean : float
    user_offset, item_offset : numpy.ndarray
        A number for each user, and for each item.
    user_factors, item_factors : numpy.ndarray
        Users × rank, and items × rank.
    fallback : float, optional
        The score of a pair whose user or item is not known.
    known_users, known_items : numpy.ndarray of bool, optional
        Which are known. By default all are.
    notes : tuple of str, optional
        What a reader of the table should know about this fit.
    """

    mean: float
    user_offset: np.ndarray
    item_offset: np.ndarray
    user_factors: np.ndarray
    item_factors: np.ndarray
    fallback: float | None = None
    known_users: np.ndarray | None = None
    known_items: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.n_items = len(self.item_offset)

    @classmethod
    def of_offsets(cls, mean: float, user_offset: np.ndarray, item_offset: np.ndarray) -> Self:
        """A predictor of mean + user_offset[u] + item_offset[i]."""
        no_factors = np.empty((len(user_offset), 0)), np.empty((len(item_offset), 0))
        return cls(float(mean), user_offset, item_offset, *no_factors)

    @classmethod
    def of_factors(cls, user_factors: np.ndarray, item_factors: np.ndarray, **more: Any) -> Self:
        """A predictor of user_factors[u]·item_factors[i]. `more` sets its other fields."""
        no_offsets = np.zeros(len(user_factors)), np.zeros(len(item_factors))
        return cls(0.0, *no_offsets, user_factors, item_factors, **more)

    def plus(self, user_factors: np.ndarray, item_factors: np.ndarray) -> Self:
        """This predictor with another product of factors added to its scores."""
        return replace(
            self,
            user_factors=np.hstack([self.user_factors, user_factors], dtype=user_factors.dtype),
            item_factors=np.hstack([self.item_factors, item_factors], dtype=item_factors.dtype),
        )

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = self.user_offset[users].astype(np.float64)
        scores += self.item_offset[items]
        scores += self.mean
        if rank := self.user_factors.shape[1]:
            for part in slices(len(users), _PAIR_BATCH_CELLS // rank + 1):
                left, right = self.user_factors[users[part]], self.item_factors[items[part]]
                scores[part] += np.einsum("ij,ij->i", left, right)
        if self.known_users is not None:
            scores[~self.known_users[users]] = self.fallback
        if self.known_items is not None:
            scores[~self.known_items[items]] = self.fallback
        return scores

    def score_users(self, users: np.ndarray) -> np.ndarray:
        scores = self.user_factors[users] @ self.item_factors.T
        for offsets in (self.item_offset, (self.mean + self.user_offset[users])[:, None]):
            if offsets.any():  # adding them takes longer than a product of low rank
                scores += offsets
        if self.known_users is not None:
            scores[~self.known_users[users]] = self.fallback
        if self.known_items is not None:
            scores[:, ~self.known_items] = self.fallback
        return scores

    def _as_product(self, users: np.ndarray) -> DotProduct | None:
        return DotProduct(
            self.user_factors[users], self.item_factors,
            self.mean + self.user_offset[users], self.item_offset, self.fallback,
            None if self.known_users is None else self.known_users[users], self.known_items,
        )  # fmt: skip

    def embeddings(self) -> dict[str, np.ndarray]:
        """The factors, with zeros for those that are not known."""
        sides = {
            "user": (self.user_factors, self.known_users),
            "item": (self.item_factors, self.known_items),
        }
        return {
            kind: factors if known is None else np.where(known[:, None], factors, 0)
            for kind, (factors, known) in sides.items()
            if factors.size
        }

    def fold_in(self, histories: sparse.csr_array) -> Self | None:
        """A new user can be scored only if every user gets the same scores."""
        is_personal = self.user_factors.size or self.user_offset.any()
        scores_otherwise = any(
            getattr(type(self), name) is not getattr(FactorPredictor, name)
            for name in ("predict", "score_users", "top_k")
        )
        if is_personal or scores_otherwise or self.known_users is not None:
            return None
        n_users = histories.shape[0]
        return replace(self, user_offset=np.zeros(n_users), user_factors=np.empty((n_users, 0)))
