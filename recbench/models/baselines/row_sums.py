"""Sums over training rows that allocate nothing of the rows' length.

SciPy's CSR product would need an array of ones, and makes the baseline 6 to 23% slower.
"""

import numpy as np

from recbench.common.compiled import kernel, reads, writes


class RowSums:
    """For rows sorted by user, given each user's number of rows and each row's item."""

    def __init__(self, user_counts: np.ndarray, items: np.ndarray, n_items: int) -> None:
        starts = np.concatenate([[0], np.cumsum(user_counts)]).astype(np.int64)
        self._rows = starts, np.ascontiguousarray(items, np.int32)
        self.n_users, self.n_items = len(user_counts), n_items

    def by_item(self, of_user: np.ndarray) -> np.ndarray:
        """For each item, the sum of `of_user` over those who rated it."""
        sums = np.zeros(self.n_items)
        _by_item(*self._rows, of_user, sums)
        return sums

    def by_user(self, of_item: np.ndarray) -> np.ndarray:
        """For each user, the sum of `of_item` over what they rated."""
        sums = np.empty(self.n_users)
        _by_user(*self._rows, of_item, sums)
        return sums


# Unsigned indices spare each access Numba's test for a negative one.
_ROWS = reads("int64"), reads("int32")
_IN, _OUT = reads("float64"), writes("float64")


@kernel(*_ROWS, _IN, _OUT)
def _by_item(starts: np.ndarray, items: np.ndarray, of_user: np.ndarray, sums: np.ndarray) -> None:
    for user in range(len(of_user)):
        amount = of_user[user]
        for item in items[starts[user] : starts[user + 1]]:
            sums[np.uint32(item)] += amount


@kernel(*_ROWS, _IN, _OUT)
def _by_user(starts: np.ndarray, items: np.ndarray, of_item: np.ndarray, sums: np.ndarray) -> None:
    for user in range(len(sums)):
        rated = items[starts[user] : starts[user + 1]]
        total = 0.0
        for k in range(len(rated)):
            total += of_item[np.uint32(rated[k])]
        sums[user] = total
