"""Scores that are a weighted sum of the nearest users' interactions."""

from dataclasses import dataclass, replace
from typing import Self

from scipy import sparse

from recbench.neighbors.rule import SimilarityRule
from recbench.neighbors.search import Nearest
from recbench.predictors.item_item import HistoryPredictor, SparseOperands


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

    def _sparse_operands(self) -> SparseOperands:
        return self.weights, self.interactions

    def fold_in(self, histories: sparse.csr_array) -> Self:
        rule = SimilarityRule(self.interactions.shape[0], "interactions", None, self.interactions)
        weights = Nearest(rule, self.similarity_shrinkage).lists_for_new(histories, self.neighbors)
        weights.data **= self.sharpness
        return replace(self, weights=weights)
