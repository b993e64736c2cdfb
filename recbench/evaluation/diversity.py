"""Intra-list diversity, after Ziegler, McNee, Konstan and Lausen, WWW 2005."""

import numpy as np
from scipy import sparse

from recbench.common.compiled import INT, kernel, reads
from recbench.data.training import Training
from recbench.evaluation.lists import Lists
from recbench.evaluation.metrics import RankingMetric


class Diversity(RankingMetric):
    """1 − the mean cosine between two of a list's items, as sets of training users.

    A cold item has the cosine 0 with every other. A list of one item has no diversity.
    """

    variant = "1 minus the mean cosine between a list's items, by their training users"
    uses_hits = False

    _train: Training | None = None
    _by_item: sparse.csc_array

    def per_user(self, lists: Lists) -> np.ndarray:
        if self._train is not lists.train:
            self._train, self._by_item = lists.train, lists.train.matrix().tocsc()
        sums = _cosine_sums(
            np.ascontiguousarray(lists.items, np.int32), self._by_item.indptr.astype(np.int64),
            self._by_item.indices.astype(np.int32, copy=False), len(lists.train.users),
        )  # fmt: skip
        lengths = np.count_nonzero(lists.items >= 0, axis=1)
        with np.errstate(invalid="ignore"):  # a list of one item has no pair
            return 1 - sums / (lengths * (lengths - 1) / 2)


@kernel(reads("int32", 2), reads("int64"), reads("int32"), INT, exact=True)
def _cosine_sums(
    lists: np.ndarray, starts: np.ndarray, users: np.ndarray, n_users: int
) -> np.ndarray:
    """The sum of cosines over each list's pairs: each item times the sum of those before it."""
    sums, before = np.zeros(len(lists)), np.zeros(n_users)
    for row in range(len(lists)):
        for item in lists[row]:
            if item < 0 or starts[item] == starts[item + 1]:
                continue
            weight, product = 1 / np.sqrt(starts[item + 1] - starts[item]), 0.0
            for at in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                user = np.uint32(users[at])
                product += before[user]
                before[user] += weight
            sums[row] += weight * product
        for item in lists[row]:
            if item >= 0:
                for at in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                    before[np.uint32(users[at])] = 0
    return sums
