"""Each user's items in the order in which they came."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from recbench.common.bands import occurrences, row_bands, whole_runs
from recbench.common.errors import InputError
from recbench.common.on_disk import joined
from recbench.data.dataset import Rows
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

    @classmethod
    def of(cls, events: Rows, shape: tuple[int, int]) -> Self:
        """From events that know their places. `shape` is users × items."""
        place = places_of(events, "`train.sequences`")

        def of_band(span: slice) -> np.ndarray:
            order = np.argsort((events.user[span].astype(np.int64) << 32) + place[span])
            return events.item[span][order]

        starts = np.concatenate([[0], np.cumsum(occurrences(events.user, shape[0]))])
        return cls(starts, joined(map(of_band, whole_runs(events.user))), shape[1])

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

    def followed_by(self, later: "Sequences") -> Self:
        """Each user's sequence, and then the same user's in `later`."""
        starts = self.starts + later.starts

        def of_band(users: slice) -> np.ndarray:
            own, more = (s.starts[users.start : users.stop + 1] for s in (self, later))
            places = np.repeat(own[1:] - own[0], np.diff(more))
            return np.insert(self.items[own[0] : own[-1]], places, later.items[more[0] : more[-1]])

        return type(self)(starts, joined(map(of_band, row_bands(starts))), self.n_items)

    def matrix(self) -> sparse.csr_array:
        """Users × items, with a float32 1 where the user has the item."""
        ones = np.ones(len(self.items), np.float32)
        shape = len(self), self.n_items
        matrix = sparse.csr_array((ones, self.items.copy(), self.starts.copy()), shape=shape)
        matrix.sum_duplicates()
        matrix.data[:] = 1
        return matrix


def places_of(events: Rows, needed_by: str) -> np.ndarray:
    """Each event's place among its user's. Data with no order is refused."""
    if events.time is None:
        raise InputError(
            f"{needed_by} needs each user's events in order, and this data has none; name the "
            "column of times with `time` in the keys of the ratings file, or say "
            "`row_order = true` there if its rows are in order of time"
        )
    if events.place is None:
        raise InputError(f"{needed_by} is there only for a model that sets `reads_order = True`")
    return events.place


def number_events(user: np.ndarray, time: np.ndarray, line: np.ndarray) -> np.ndarray:
    """The places of events that are sorted by user. Equal times go by the line in the file."""

    def of_band(span: slice) -> np.ndarray:
        users = user[span]
        order = np.argsort((users.astype(np.int64) << 32) + line[span])
        times = time[span][order]
        if ((times[1:] < times[:-1]) & (users[1:] == users[:-1])).any():  # most logs are in order
            order = order[np.lexsort((times, users))]
        places = np.empty(len(users), np.int32)
        places[order] = np.arange(len(users)) - np.searchsorted(users, users)
        return places

    return joined(map(of_band, whole_runs(user)))
