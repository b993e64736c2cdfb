"""The items among which a user's test items are ranked, where that is not the whole catalogue."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from recbench.common.bands import slices
from recbench.common.errors import InputError
from recbench.data.dataset import Dataset, ListedNegatives, Split
from recbench.data.ids import examples

_DRAWN_AT_ONCE = 1 << 16
_FEW = 200  # negatives a user, beside which a call of `choice` for each user is slow


def with_negatives(
    split: Split, listed: ListedNegatives, dataset: Dataset
) -> tuple[Split, list[str]]:
    """The split with its test users' negatives, and notes on those that were left out."""
    is_tested = np.bincount(dataset.take(split.test).user, minlength=len(dataset.users)) > 0
    negatives = wanted = sparse.diags_array(is_tested.astype(np.float32)).tocsr() @ listed.pairs
    for part in () if listed.keeps_seen else (split.train, split.validation, split.history):
        if part is not None:
            negatives = negatives - negatives.multiply(dataset.take(part).pattern(wanted.shape))
    if len(lacking := np.flatnonzero(is_tested & (np.diff(negatives.indptr) == 0))):
        raise InputError(
            f"{listed.label} has no unseen item for {len(lacking):,} of the test users of fold "
            f"{split.name!r}, such as {examples(pa.array(dataset.users.ids[lacking]))}; every "
            "test user needs negatives"
        )
    left_out = {
        "whose items the filters removed": listed.lost[is_tested].sum(),
        "that the user has a training or validation row for": wanted.nnz - negatives.nnz,
    }
    notes = [f"{count:,} negatives left out, {why}" for why, count in left_out.items() if count]
    return replace(split, negatives=negatives), notes


def with_listed_negatives(split: Split, dataset: Dataset) -> Split:
    """The same for the file under `[evaluate]`, which is made for one test item a user."""
    assert dataset.negatives is not None
    counts = np.bincount(dataset.take(split.test).user)
    if counts.max() > 1:
        raise InputError(
            f"[evaluate]: a file of negatives needs a split with one test row a user, and user "
            f"{dataset.users.ids[counts.argmax()]!r} has {counts.max():,}; use leave-out or "
            "next-item, or sample them, as in negatives = 99"
        )
    return with_negatives(split, dataset.negatives, dataset)[0]


def sample_negatives(
    taken: sparse.csr_array, users: np.ndarray, pool: np.ndarray, count: int, seed: int
) -> sparse.csr_array:
    """For each of the ascending `users`, `count` distinct items of `pool`, drawn uniformly.

    Items in the user's row of `taken` are never drawn. A user with fewer left gets them all.
    """
    generator, within = np.random.default_rng(seed), taken[:, pool].sorted_indices()
    free = len(pool) - np.diff(within.indptr)
    sizes = np.zeros(taken.shape[0], np.int64)
    sizes[users] = np.minimum(free[users], count)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    items = np.empty(starts[-1], np.int32)
    count = min(count, len(pool))
    for some in slices(len(users), _DRAWN_AT_ONCE // max(count, 1) + 1):
        band = users[some]
        places, own = _drawn(generator, free[band], count), within[band].tocoo()
        firsts = np.arange(len(band)) * (len(pool) + 1)  # keep the users' numbers apart
        own_starts = np.searchsorted(own.row, np.arange(len(band)))
        # The n-th free item stands after the taken ones that have at most n free items before them.
        free_before = own.col - np.arange(own.nnz) + (own_starts + firsts)[own.row]
        passed = (
            np.searchsorted(free_before, places + firsts[:, None], "right") - own_starts[:, None]
        )
        items[starts[band[0]] : starts[band[-1] + 1]] = pool[(places + passed)[places >= 0]]
    return sparse.csr_array((np.ones(len(items), np.float32), items, starts), shape=taken.shape)


def _drawn(generator: np.random.Generator, totals: np.ndarray, count: int) -> np.ndarray:
    """For each total, an ascending row of `count` distinct numbers below it.

    Negative numbers fill up a row whose total is too small.
    """
    limits = totals[:, None] + np.arange(-count, 0)
    if count > _FEW:
        for row, total in zip(limits, totals, strict=True):
            row[row >= 0] = generator.choice(total, min(total, count), replace=False, shuffle=False)
        return np.sort(limits)
    # Floyd's algorithm, which is that of `choice` for so few, with one call for all its draws.
    draws = np.minimum(generator.integers(limits.clip(0), endpoint=True), limits)
    places = np.sort(draws.astype(np.int32))
    for row in np.flatnonzero((places[:, 1:] == places[:, :-1]).any(axis=1)):
        chosen: set[int] = set()
        for draw, limit in zip(draws[row].tolist(), limits[row].tolist(), strict=True):
            chosen.add(limit if draw in chosen else draw)
        places[row] = sorted(chosen)
    return places


def usual_count(negatives: sparse.csr_array) -> int:
    """How many negatives a file lists for the median user, repeats included."""
    counts = negatives.sum(axis=1)
    return int(np.median(counts[counts > 0]))
