"""The weights of `ssvd-implicit`: of each training row, and of each user's or item's neighbours."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.common.compiled import INT, kernel, reads, writes
from recbench.data.dataset import Side
from recbench.data.training import Training
from recbench.neighbors.csr import CSR, arrays_of, as_csr
from recbench.neighbors.product import in_parts
from recbench.neighbors.rule import SimilarityRule
from recbench.neighbors.search import largest_similarities


def value_ranks(train: Training) -> np.ndarray:
    """The rank of each row's value among its user's values, scaled to between −1 and 1.

    Equal values share their mean rank, so implicit rows get 0. So do unrated ones.
    """
    values = pd.Series(np.where(train.is_rated(train.rows), train.rows.value, np.nan))
    by_user = values.groupby(train.rows.user)
    return ((2 * by_user.rank() - 1) / by_user.transform("count") - 1).fillna(0).to_numpy()


@dataclass(frozen=True, eq=False)
class Neighbors:
    """Each user's or item's neighbours, with the parts of their weights that no trial changes."""

    overlaps: sparse.csr_array  # the dot products of their weighted vectors
    norms: np.ndarray
    links: sparse.csr_array | None  # 1 for a neighbour that is linked

    @classmethod
    def find(
        cls, side: Side, rule: SimilarityRule, has_rows: np.ndarray, k: int, engine: Engine
    ) -> Self:
        """Only those with training rows can be neighbours, since the others would add nothing."""
        lists = largest_similarities(rule, k, engine, among=has_rows)
        links = None if rule.links is None else as_csr(lists.multiply(rule.links))
        vectors = _weighted_vectors(side, rule)
        operands = *arrays_of(vectors), vectors.shape[1], *arrays_of(lists)
        in_parts(lambda *span: _overlaps(*operands, *span), np.diff(lists.indptr), engine)
        lists.eliminate_zeros()
        return cls(lists, np.sqrt(vectors.power(2).sum(axis=1)), links)

    def weights(
        self, similarity_shrinkage: float, sharpness: float, shrinkage: float
    ) -> sparse.csr_array:
        """Similarities raised to `sharpness`, each row divided by its sum plus `shrinkage`."""
        weights = self.overlaps.copy()
        sizes = np.repeat(self.norms, np.diff(weights.indptr)) * self.norms[weights.indices]
        weights.data = np.minimum(weights.data / (sizes + similarity_shrinkage), 1) ** sharpness
        if self.links is not None:
            weights = weights.maximum(self.links)
        weights.eliminate_zeros()
        weights.data /= np.repeat(weights.sum(axis=1) + shrinkage, np.diff(weights.indptr))
        return weights


def _weighted_vectors(side: Side, rule: SimilarityRule) -> sparse.csr_array:
    """The rule's vectors with the roots of TF-IDF. A tag of mean rarity, given once, weighs 1."""
    if rule.vectors is None or not rule.vectors.nnz:
        return as_csr(sparse.csr_array((rule.size, 1)))
    vectors = rule.vectors
    if rule.source != "interactions":
        assert side.tags is not None
        cells = side.tags.owner, side.tags.tag
        vectors = sparse.csr_array((np.ones(len(cells[0])), cells), shape=vectors.shape)
    rarity = np.log1p(rule.size / np.bincount(vectors.indices)[vectors.indices])
    vectors = vectors.sqrt()
    vectors.data *= np.sqrt(rarity / rarity.mean())
    return as_csr(vectors)


@kernel(*CSR, INT, reads("int32"), reads("int32"), writes("float32"), INT, INT)
def _overlaps(
    starts: np.ndarray, features: np.ndarray, values: np.ndarray, n_features: int,
    list_starts: np.ndarray, neighbors: np.ndarray, out: np.ndarray, first: int, last: int,
) -> None:  # fmt: skip
    """For these rows, the dot product of the row's vector with each listed neighbour's."""
    own = np.zeros(n_features, np.float32)
    for row in range(first, last):
        span = slice(starts[row], starts[row + 1])
        for entry in range(span.start, span.stop):
            own[features[entry]] = values[entry]
        for place in range(list_starts[row], list_starts[row + 1]):
            other, total = neighbors[place], np.float32(0)
            for entry in range(np.uint64(starts[other]), np.uint64(starts[other + 1])):
                total += own[np.uint32(features[entry])] * values[entry]
            out[place] = total
        for feature in features[span]:
            own[feature] = 0
