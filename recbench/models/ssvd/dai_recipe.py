"""What the paper's smoothed matrix is made from.

A rating's weight in a cell is a weight between users times one between items. Each of the two is a
similarity times a Gaussian kernel on covariates.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from recbench.common.compiled import jitable
from recbench.data.training import Training
from recbench.neighbors.csr import as_csr
from recbench.neighbors.pruning import tie_ranks
from recbench.neighbors.rule import SimilarityRule

LEAST_WEIGHT = 1e-18  # of a user or an item; the product of two lighter ones would underflow
_QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]
_SAMPLED_RATINGS = 2000


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that y depends on.

    Covariates are scaled so that the kernel is exp(−distance²). A cold user's or item's are NaN.
    """

    by_item: sparse.csr_array  # the training values, items × users, `in_tie_order`
    kept: int  # ratings per cell
    fill: np.ndarray  # each user's value for a cell that no rating reaches
    cold_cells_have_kernel: bool
    user_covariates: np.ndarray
    user_levels: tuple[float, ...]  # the similarity to a stranger, to a friend and to oneself
    friends: sparse.csr_array
    user_lists: sparse.csr_array | None  # the similarities of those who count; None for all users
    item_covariates: np.ndarray
    item_links: sparse.csr_array | None
    item_vectors: sparse.csr_array | None
    item_own: np.ndarray  # each item's similarity to itself
    item_neighbors: int

    @property
    def item_rule(self) -> SimilarityRule:
        return SimilarityRule(len(self.item_own), "", self.item_links, self.item_vectors)


def quantile_covariates(train: Training) -> tuple[np.ndarray, np.ndarray]:
    """Quantiles of the training values: a row for each user, and a row for each item."""
    values = pd.Series(train.rows.value, dtype=float)

    def quantiles(owners: np.ndarray, size: int) -> np.ndarray:
        table = values.groupby(owners).quantile(_QUANTILES).unstack()
        return np.ascontiguousarray(table.reindex(range(size)))

    return quantiles(train.rows.user, train.shape[0]), quantiles(train.rows.item, train.shape[1])


def median_distance(train: Training, users: np.ndarray, items: np.ndarray) -> float:
    """Among the pairs of a seeded sample of training ratings whose joined covariates differ."""
    rows = np.random.default_rng(0).permutation(len(train.rows))[:_SAMPLED_RATINGS]
    distances = pdist(np.hstack([users[train.rows.user[rows]], items[train.rows.item[rows]]]))
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def nearest_users(
    covariates: np.ndarray, friends: sparse.csr_array, k: int, levels: tuple[float, ...]
) -> sparse.csr_array:
    """Each user's similarity to itself and to k who have ratings: friends, and then the nearest.

    A cold user searches from the mean of the covariates.
    """
    size, is_warm, k = len(covariates), ~np.isnan(covariates[:, 0]), min(k, len(covariates))
    places = np.where(is_warm[:, None], covariates, covariates[is_warm].mean(axis=0))
    warm = np.random.default_rng(0).permutation(np.flatnonzero(is_warm))  # so no tie goes by id
    # The tree could not split a crowd at one point, of whom no search needs more than k + 1.
    warm = warm[pd.DataFrame(places[warm]).groupby(list(range(len(_QUANTILES)))).cumcount() <= k]
    found = warm[KDTree(places[warm]).query(places, np.arange(min(k + 1, len(warm))) + 1)[1]]
    cells = np.arange(size).repeat(found.shape[1]), found.ravel()
    pairs = (2 * friends + sparse.csr_array((np.ones(found.size), cells), (size, size))).tocoo()
    is_candidate = (pairs.row != pairs.col) & is_warm[pairs.col]
    user, other = (index[is_candidate].astype(np.int64) for index in pairs.coords)
    is_stranger = pairs.data[is_candidate] < 2
    squares = ((places[user] - places[other]) ** 2).sum(axis=1)
    order = np.lexsort((-tie_ranks(user, other), squares, is_stranger, user))
    kept = order[np.arange(len(order)) - np.searchsorted(user[order], user[order]) < k]
    stranger, friend, own = levels
    similarities = np.where(is_stranger[kept], stranger, friend)
    others = sparse.csr_array((similarities, (user[kept], other[kept])), (size, size))
    return as_csr(others + own * sparse.eye_array(size))


def in_tie_order(matrix: sparse.csr_array) -> sparse.csr_array:
    """The same matrix, with each row's entries in the order in which they win ties."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    order = np.argsort((rows << 32) - tie_ranks(rows, matrix.indices))
    arrays = matrix.data[order], matrix.indices[order], matrix.indptr
    return as_csr(sparse.csr_array(arrays, matrix.shape))


@jitable
def kernel_weights(similarities: Any, squared_distances: Any) -> Any:
    """Similarity × kernel, in float32. A distance is NaN for the cold, whose kernel is 1."""
    weights = similarities * np.exp(-np.fmax(squared_distances, 0))
    return np.float32(weights * (weights >= LEAST_WEIGHT))
