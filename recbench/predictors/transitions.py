"""Scores from the items that follow a user's newest ones."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from recbench.data.sequences import Sequences
from recbench.neighbors.offset_top_k import Offsets
from recbench.neighbors.sparse_product import SparseProduct
from recbench.neighbors.top_k import dense_product
from recbench.predictors.item_item import predict_by_rows
from recbench.predictors.predictor import DataclassPredictor

_EVENTS_AT_ONCE = 1 << 16  # of histories; some 50 bytes of temporaries each


class Recency(NamedTuple):
    """The weights w_j of the events in a history. The order of the fields is part of the format."""

    newest: np.ndarray  # of the newest events, the very newest first
    older: int = 0  # so many events before those count too,
    older_share: float = 0.0  # and they share this weight evenly
    normalize: bool = False  # scale each user's weights to sum 1
    features: sparse.csr_array | None = None  # items × features, which then stand for the items

    def matrix(self, sequences: Sequences, users: np.ndarray) -> sparse.csr_array:
        """Users × items, with an entry for each event that counts; or users × features."""
        recent = len(self.newest)
        kept = sequences.take(users, recent + self.older)
        rows = np.repeat(np.arange(len(users)), kept.lengths)
        ages = kept.starts[1:][rows] - 1 - np.arange(len(rows))
        shares = self.older_share / np.maximum(kept.lengths - recent, 1)
        values = np.where(ages < recent, self.newest.take(ages, mode="clip"), shares[rows])
        if self.normalize:
            values /= np.bincount(rows, values)[rows]
        arrays = values.astype(np.float32), kept.items, kept.starts
        matrix = sparse.csr_array(arrays, shape=(len(users), sequences.n_items))
        return matrix if self.features is None else matrix @ self.features


@dataclass(eq=False)
class TransitionPredictor(DataclassPredictor):
    """offsets[a] + Σ_j w_j·W[h_j, a], where h_j is the user's j-th newest item.

    There may be several such sums. `weights` then stacks their W, one for each of `recencies`.
    """

    sequences: Sequences
    recencies: tuple[Recency, ...]
    weights: sparse.csr_array
    offsets: np.ndarray

    reads_order = True

    def __post_init__(self) -> None:
        self.recencies = tuple(Recency(*saved) for saved in self.recencies)
        self.n_items, self._offsets = len(self.offsets), Offsets(self.offsets)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return predict_by_rows(self, users, items)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        return self._as_product(users).dense()

    def _as_product(self, users: np.ndarray) -> SparseProduct:
        return SparseProduct(self._histories(users), self.weights, self._offsets)

    def users_at_once(self, memory_bytes: int) -> int:
        events = sum(len(recency.newest) + recency.older for recency in self.recencies)
        return int(np.clip(_EVENTS_AT_ONCE // events, 1, 2048))

    def fold_in(self, histories: Any) -> Self:
        return replace(self, sequences=histories)

    def item_similarities(self, item: int) -> np.ndarray:
        """What the item alone adds to each score."""
        alone = self.fold_in(Sequences(np.arange(2), np.array([item], np.int32), self.n_items))
        return dense_product(alone._histories(np.arange(1)), self.weights)[0].astype(np.float64)

    def _histories(self, users: np.ndarray) -> sparse.csr_array:
        parts = [recency.matrix(self.sequences, users) for recency in self.recencies]
        return sparse.hstack(parts, format="csr")
