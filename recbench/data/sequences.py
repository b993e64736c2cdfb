"""Each user's items in the order in which they came."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from recbench.data.read_only import ReadOnly


@dataclass(frozen=True, eq=False)
class Sequences(ReadOnly):
    """A sequence of items for each user, oldest first, with repeats.

    Attributes
    ----------
    starts : numpy.ndarray of int64
        User u's items are `items[starts[u] : starts[u + 1]]`.
    items : numpy.ndarray of int32
        The items of all users, one user after another.
    n_items : int
        The number of items, including those that are in no sequence.
    """

    starts: np.ndarray
    items: np.ndarray
    n_items: int

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, user: int) -> np.ndarray:
        return self.items[self.starts[user] : self.starts[user + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def take(self, users: np.ndarray, last: int | None = None) -> Self:
        """The sequences of these users, each cut to its `last` newest items."""
        ends = self.starts[users + 1]
        lengths = np.minimum(ends - self.starts[users], len(self.items) if last is None else last)
        starts = np.concatenate([[0], np.cumsum(lengths)])
        positions = np.arange(starts[-1]) + np.repeat(ends - starts[1:], lengths)
        return type(self)(starts, self.items[positions], self.n_items)

    def matrix(self) -> sparse.csr_array:
        """Users × items, with a float32 1 where the user has the item."""
        ones = np.ones(len(self.items), np.float32)
        shape = len(self), self.n_items
        matrix = sparse.csr_array((ones, self.items.copy(), self.starts.copy()), shape=shape)
        matrix.sum_duplicates()
        matrix.data[:] = 1
        return matrix
