"""Training batches for the networks that read sequences: windows of events, with negatives."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recbench.data.sequences import Sequences
from recbench.predictors.network_batch import Batch

_POPULARITY_POWER = 0.75


@dataclass(frozen=True, eq=False, kw_only=True)
class NextItemBatch(Batch):
    """Its rows are windows, longest first. The other arrays follow the order of their events."""

    targets: np.ndarray  # the item that came after each event
    negatives: np.ndarray  # distinct items, which all events share
    weights: np.ndarray  # with these, a sum over the negatives estimates that over all items
    skipped: np.ndarray  # events × negatives: true where it is no negative for that event


def next_item_batches(
    sequences: Sequences,
    generator: np.random.Generator,
    *,
    length: int,
    events: int,
    negatives: int,
    skip_seen: bool,
) -> Iterator[NextItemBatch]:
    """An epoch, in which every event but a user's first is a target once."""
    users, firsts, sizes = _windows(sequences, length, generator)
    draw = _Negatives(sequences, negatives).draw
    arrivals = _arrivals(sequences) if skip_seen else None
    order = generator.permutation(len(users))
    done = np.cumsum(sizes[order])
    # Equal batches, since a small last one would take a full step on little evidence.
    numbers = (done - 1) * -(-done[-1] // events) // done[-1]
    for some in np.split(order, np.flatnonzero(np.diff(numbers)) + 1):
        some = some[np.argsort(-sizes[some], kind="stable")]
        starts = np.concatenate([[0], np.cumsum(sizes[some])])
        positions = np.arange(starts[-1]) + np.repeat(firsts[some] - starts[:-1], sizes[some])
        targets, (drawn, weights) = sequences.items[positions + 1], draw(generator)
        if arrivals is None:
            skipped = targets[:, None] == drawn
        else:
            by_event = np.repeat(arrivals[users[some]][:, drawn].toarray(), sizes[some], axis=0)
            left = np.repeat(sequences.starts[users[some] + 1], sizes[some]) - (positions + 1)
            skipped = by_event >= left.astype(np.int32)[:, None]
        rows = Sequences(starts, sequences.items[positions], sequences.n_items)
        yield NextItemBatch(
            rows, users[some], targets=targets, negatives=drawn, weights=weights, skipped=skipped
        )


def _windows(
    sequences: Sequences, length: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The user, first position and size of windows that hold all events but each user's last.

    A history that needs several is cut at other places in each epoch.
    """
    inputs = np.maximum(sequences.lengths - 1, 0)
    shifts = np.where(inputs > length, generator.integers(length, size=len(inputs)), 0)
    counts = -(-(inputs + shifts) // length)
    users = np.repeat(np.arange(len(inputs)), counts)
    numbers = np.arange(len(users)) - np.repeat(np.cumsum(counts) - counts, counts)
    cuts = numbers * length - shifts[users]
    firsts, ends = np.maximum(cuts, 0), np.minimum(cuts + length, inputs[users])
    return users, sequences.starts[users] + firsts, ends - firsts


def _arrivals(sequences: Sequences) -> sparse.csr_array:
    """Users × items: how many events the user has from the item's first one on, or 0."""
    users = np.repeat(np.arange(len(sequences)), sequences.lengths)
    _, firsts = np.unique(users * sequences.n_items + sequences.items, return_index=True)
    users = users[firsts]
    left = (sequences.starts[users + 1] - firsts).astype(np.int32)
    shape = len(sequences), sequences.n_items
    return sparse.csr_array((left, (users, sequences.items[firsts])), shape=shape)


class _Negatives:
    """Draws popular items more often, since they hold most of a softmax's sum."""

    def __init__(self, sequences: Sequences, count: int) -> None:
        sizes = (np.bincount(sequences.items, minlength=sequences.n_items) + 1) ** _POPULARITY_POWER
        self._count, self._chances = count, sizes / sizes.sum()
        self._edges = np.cumsum(self._chances)[:-1]

    def draw(self, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        count, n_items = self._count, len(self._chances)
        if count >= n_items:
            return np.arange(n_items), np.ones(n_items)
        # One draw from each of `count` equally likely ranges varies less than free draws do.
        points = (np.arange(count) + generator.random(count)) / count
        items, times = np.unique(np.searchsorted(self._edges, points), return_counts=True)
        return items, times / (count * self._chances[items])
