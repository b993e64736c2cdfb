"""What a ranking metric is given."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recbench.data.training import Training


@dataclass(frozen=True, eq=False)
class Lists:
    """The top-k lists of a block of users, each of whom has a relevant test item."""

    k: int
    """The cut-off."""
    users: np.ndarray
    """The users' numbers."""
    items: np.ndarray
    """A row for each user, with the best item first and -1 past the list's end."""
    hits: np.ndarray
    """Booleans shaped like `items`: whether the item is relevant to the user."""
    n_relevant: np.ndarray
    """Each user's number of relevant items."""
    train: Training
    """The training data."""
    relevant_items: np.ndarray
    """The relevant items of all these users: one user after another, each user's ascending."""
    relevant_values: np.ndarray
    """Their test values before `transform` and `binarize`. An unrated row has 1."""

    @property
    def values(self) -> np.ndarray:
        """Shaped like `items`: the test value of each hit, and 0 elsewhere."""
        n_items, values = len(self.train.items), np.zeros(self.hits.shape)
        relevant = self._owners * n_items + self.relevant_items
        listed = np.nonzero(self.hits)[0] * n_items + self.items[self.hits]
        values[self.hits] = self.relevant_values[np.searchsorted(relevant, listed)]
        return values

    @property
    def best_values(self) -> np.ndarray:
        """What `values` would be for the best possible lists."""
        owners, best = self._owners, np.zeros(self.hits.shape)
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        descending = self.relevant_values[np.lexsort((-self.relevant_values, owners))]
        is_listed = places < len(self.ranks)
        best[owners[is_listed], places[is_listed]] = descending[is_listed]
        return best

    @property
    def _owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.users)), self.n_relevant)

    @property
    def item_counts(self) -> np.ndarray:
        """The training ratings of every item."""
        return self.train.item_counts

    @property
    def ranks(self) -> np.ndarray:
        """The rank of each column, from 1."""
        return np.arange(1, self.items.shape[1] + 1)

    def top(self, k: int) -> Self:
        """The same lists at a smaller cut-off."""
        return replace(self, k=k, items=self.items[:, :k], hits=self.hits[:, :k])

    def mean_of(self, values: np.ndarray) -> np.ndarray:
        """The mean over each list of `values`, shaped like `items`. NaN for an empty list."""
        listed = self.items >= 0
        with np.errstate(invalid="ignore"):
            return (values * listed).sum(axis=1) / listed.sum(axis=1)
