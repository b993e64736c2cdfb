"""Scores from similar items: a sum to rank by, and a weighted mean that predicts ratings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from recbench.common.compiled import kernel, reads, writes
from recbench.neighbors.offset_top_k import Offsets
from recbench.neighbors.product import ranges_of
from recbench.neighbors.rule import SimilarityRule
from recbench.neighbors.search import Nearest
from recbench.neighbors.sparse_product import SparseProduct
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.item_item import ItemItemPredictor
from recbench.predictors.predictor import DataclassPredictor, Predictor

_WEIGHTS_AT_ONCE = 1 << 20
RATINGS_AT_ONCE = 1 << 23  # that `predict` copies
_PAIR_BYTES = 80  # of a pair in `predict`, with its temporaries


@dataclass(eq=False)
class NeighborSumPredictor(ItemItemPredictor):
    """history @ weights + offsets. Each column of the weights lists that item's neighbours."""

    offsets: np.ndarray | None = None

    @cached_property
    def _offsets(self) -> Offsets | None:
        return None if self.offsets is None else Offsets(self.offsets)

    def _as_product(self, users: np.ndarray) -> SparseProduct:
        return SparseProduct(self.history[users], self.weights, self._offsets)

    def item_similarities(self, item: int) -> np.ndarray:
        return self.weights[:, [item]].toarray()[:, 0].astype(np.float64)


@dataclass(eq=False)
class KNNPredictor(DataclassPredictor):
    """base + Σ w·residual / (Σ w + shrinkage) over the user's items, with w = S^sharpness.

    Unless `similarities` holds them, it computes a few rows of S at a time as it needs them.
    """

    base: FactorPredictor
    residuals: sparse.csr_array
    rule: SimilarityRule
    sharpness: float
    shrinkage: float
    similarity_shrinkage: float = 0.0
    similarities: sparse.csr_array | None = None  # a row per rated item, a column per target
    ranker: Predictor | None = None  # makes the lists in its place
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.n_items = self.base.n_items

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.rule.reversed(), self.similarity_shrinkage)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        order = np.argsort(users, kind="stable")
        distinct, firsts = np.unique(users[order], return_index=True)
        starts, targets = np.append(firsts, len(users)), items[order].astype(np.int32)
        scores, sums = self.base.predict(users, items), np.zeros((len(users), 2))
        for first, last in ranges_of(np.diff(self.residuals.indptr)[distinct], RATINGS_AT_ONCE):
            self._add_sums(distinct[first:last], (starts[first : last + 1], targets), sums)
        scores[order] += sums[:, 0] / (sums[:, 1] + self.shrinkage)
        return scores

    def _add_sums(
        self, users: np.ndarray, pairs: tuple[np.ndarray, np.ndarray], sums: np.ndarray
    ) -> None:
        by_item = self.residuals[users].tocsc()
        rated = np.flatnonzero(np.diff(by_item.indptr))
        for first, last in ranges_of(self._lengths[rated], _WEIGHTS_AT_ONCE):
            some = rated[first:last]
            similar = self._similar_to(some)
            weights = np.power(similar.data, self.sharpness, dtype=np.float64)
            _add_weighted(
                some, similar.indptr.astype(np.int64), similar.indices.astype(np.int32), weights,
                by_item.indptr.astype(np.int64), by_item.indices.astype(np.int32, copy=False),
                by_item.data.astype(np.float64, copy=False), *pairs, sums,
            )  # fmt: skip

    @cached_property
    def _lengths(self) -> np.ndarray:
        if self.similarities is None:
            return self._nearest.lengths(self.n_items)
        return np.diff(self.similarities.indptr)

    def _similar_to(self, items: np.ndarray) -> sparse.csr_array:
        if self.similarities is None:
            return self._nearest.lists(self.n_items, rows=items)
        return self.similarities[items]

    def score_users(self, users: np.ndarray) -> np.ndarray:
        items = np.tile(np.arange(self.n_items, dtype=np.int32), len(users))
        return self.predict(np.repeat(users, self.n_items), items).reshape(-1, self.n_items)

    def score_candidates(
        self, users: np.ndarray, candidates: sparse.csr_array, memory_bytes: int
    ) -> np.ndarray:
        return self.predict(np.repeat(users, np.diff(candidates.indptr)), candidates.indices)

    def users_at_once(self, memory_bytes: int) -> int:
        return max(1, memory_bytes // (_PAIR_BYTES * self.n_items))

    def for_ranking(self) -> Predictor:
        return self.ranker or self


_ROWS = reads("int64"), reads("int32"), reads("float64")


@kernel(reads("int64"), *_ROWS, *_ROWS, *_ROWS[:2], writes("float64", 2), exact=True)
def _add_weighted(
    items: np.ndarray, starts: np.ndarray, targets: np.ndarray, weights: np.ndarray,
    rater_starts: np.ndarray, raters: np.ndarray, residuals: np.ndarray,
    pair_starts: np.ndarray, pair_items: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """Add w·residual and w of each rating of these items to the sums of its user's pairs."""
    weight_for = np.zeros(len(rater_starts) - 1)
    for n, item in enumerate(items):
        for at in range(starts[n], starts[n + 1]):
            weight_for[targets[at]] = weights[at]
        weight_for[item] = 1
        for at in range(rater_starts[item], rater_starts[item + 1]):
            user, residual = raters[at], residuals[at]
            for pair in range(np.uint64(pair_starts[user]), np.uint64(pair_starts[user + 1])):
                weight = weight_for[np.uint32(pair_items[pair])]
                sums[pair, 0] += weight * residual
                sums[pair, 1] += weight
        for at in range(starts[n], starts[n + 1]):
            weight_for[targets[at]] = 0
        weight_for[item] = 0
