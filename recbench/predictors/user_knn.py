"""Scores that are a weighted sum of the nearest users' interactions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from recbench.neighbors.rule import SimilarityRule
from recbench.neighbors.search import Nearest
from recbench.neighbors.sparse_product import SparseProduct
from recbench.predictors.item_item import HistoryPredictor


@dataclass(eq=False)
class UserKNNPredictor(HistoryPredictor):
    """weights @ interactions. The other fields say how a new user's weights are found."""

    weights: sparse.csr_array  # a row per user to be scored, a column per training user
    interactions: sparse.csr_array
    neighbors: int
    similarity_shrinkage: float
    sharpness: float

    def __post_init__(self) -> None:
        self.n_items = self.interactions.shape[1]

    def _as_product(self, users: np.ndarray) -> SparseProduct:
        return SparseProduct(self.weights[users], self.interactions)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        return self._as_product(users).dense()

    def fold_in(self, histories: sparse.csr_array) -> Self:
        rule = SimilarityRule(self.interactions.shape[0], "interactions", None, self.interactions)
        weights = Nearest(rule, self.similarity_shrinkage).lists_for_new(histories, self.neighbors)
        weights.data **= self.sharpness
        return replace(self, weights=weights)
