import numpy as np

from recbench.neighbors.pruning import tie_ranks
from tests.support import plain_similarity


def plain_top(matrix, k, owners=None, candidates=None):
    """The k largest entries of each row, and 0 elsewhere. By default ties fall by the indices."""
    rows, columns = np.indices(matrix.shape)
    ties = tie_ranks(
        rows if owners is None else owners[:, None], columns if candidates is None else candidates
    )
    order = np.lexsort((-ties, -matrix.astype(np.float32)))  # values equal on paper must tie
    return np.where(np.argsort(order) < min(k, matrix.shape[1]), matrix, 0)


def plain_largest(rule, k, among=None):
    """The similarity with its diagonal, and the k largest others of each row."""
    others = plain_similarity(rule).round(9) - np.eye(rule.size)
    return plain_top(others * (True if among is None else among), k) + np.eye(rule.size)
