"""The order in which a similarity store keeps its rows, and the blocks that it must compute.

In id order hardly any block would be empty. So rows that can have no neighbour go last, and those
with the same common tags stand together. With `min_similarity`, rows are sorted first by their
number of tags, and then by a tag that a neighbour must share.
"""

import numpy as np
from scipy import sparse

from recbench.neighbors.rule import SimilarityRule, cutoff

_FEATURES_IN_A_KEY = 63  # a bit each in an int64


def prefix_features(rule: SimilarityRule) -> sparse.csr_array:
    """Prefix filtering: the features of which two vectors must share one to reach the threshold.

    A cosine of t or more needs t²·n of a vector's n features to be shared. With all features
    ranked from rare to common, two such vectors therefore share one of the first n − ⌈t²·n⌉ + 1
    of each. Columns are in that ranking. Features that only one vector has are left out.
    """
    if rule.vectors is None:
        return sparse.csr_array((rule.size, 1), dtype=np.float32)
    vectors = rule.vectors
    frequency = np.bincount(vectors.indices, minlength=vectors.shape[1])
    rarity = np.argsort(np.argsort(frequency, kind="stable")).astype(vectors.indices.dtype)
    ranked = sparse.csr_array(
        (np.ones(vectors.nnz, np.float32), rarity[vectors.indices], vectors.indptr.copy()),
        shape=vectors.shape,
    )
    if rule.minimum > 0:
        ranked.sort_indices()
        sizes = np.diff(ranked.indptr)
        kept = sizes - np.ceil(cutoff(rule.minimum) ** 2 * sizes) + 1
        place = np.arange(ranked.nnz) - np.repeat(ranked.indptr[:-1], sizes)
        ranked.data[place >= np.repeat(kept, sizes)] = 0
    counts = np.bincount(ranked.indices, ranked.data, minlength=ranked.shape[1])
    ranked.data[counts[ranked.indices] < 2] = 0
    ranked.eliminate_zeros()
    return ranked


def store_order(rule: SimilarityRule, prefixes: sparse.csr_array) -> np.ndarray:
    """Row numbers in store order: those that can have a neighbour first, the others last.

    Vectors that agree in the commonest features of their prefixes stand together. A block's zeros
    then lie in long runs, which compress smaller and twice as fast. Under a threshold, size comes
    before that, since a cosine is at most the root of the ratio of two sizes.
    """
    connected = np.diff(prefixes.indptr) > 0
    if rule.links is not None:
        connected[np.concatenate(rule.links.nonzero())] = True
    commonest = prefixes[:, -_FEATURES_IN_A_KEY:].astype(np.int64)
    keys = [commonest @ (1 << np.arange(commonest.shape[1]))]
    if rule.minimum > 0 and rule.vectors is not None:
        keys += [_commonest_feature(prefixes), np.diff(rule.vectors.indptr)]
    return np.lexsort((*keys, ~connected))


def _commonest_feature(prefixes: sparse.csr_array) -> np.ndarray:
    commonest, has_any = np.zeros(prefixes.shape[0], np.int64), np.diff(prefixes.indptr) > 0
    commonest[has_any] = prefixes.indices[prefixes.indptr[1:][has_any] - 1]
    return commonest


def candidate_blocks(
    rule: SimilarityRule, prefixes: sparse.csr_array, order: np.ndarray, block: int
) -> np.ndarray:
    """Which blocks may hold a non-zero off the diagonal: exactly those that do, at threshold 0."""
    count = -(-rule.size // block)
    membership = sparse.csr_array(
        (np.ones(rule.size, np.float32), (np.arange(rule.size) // block, order)),
        shape=(count, rule.size),
    )
    by_block = membership @ prefixes
    candidates = (by_block @ by_block.T).toarray() > 0
    np.fill_diagonal(candidates, (by_block > 1).sum(axis=1) > 0)
    if rule.minimum > 0 and rule.vectors is not None:
        sizes = np.diff(rule.vectors.indptr)[order].astype(float)
        sizes[np.diff(prefixes.indptr)[order] == 0] = np.nan
        starts = np.arange(0, rule.size, block)
        least, most = np.fmin.reduceat(sizes, starts), np.fmax.reduceat(sizes, starts)
        within_reach = most[:, None] >= cutoff(rule.minimum) ** 2 * least
        candidates &= within_reach & within_reach.T
    if rule.links is not None:
        candidates |= (membership @ rule.links @ membership.T).toarray() > 0
    return candidates
