"""Rules that keep part of the ratings. Only `binarize` looks at values."""

import numpy as np

from recbench.common.bands import is_among, map_bands, occurrences, positions_of, sums_by, take
from recbench.common.errors import InputError
from recbench.data.pairs import Pairs
from recbench.data.spec import Core, DataSpec, Subsample


def apply_filters(pairs: Pairs, spec: DataSpec, shape: tuple[int, int]) -> list[str]:
    """Narrow `pairs` by `binarize`, `k_core` and `subsample`, and say what each left out."""
    notes = []

    def keep(mask: np.ndarray, key: str, why: str) -> None:
        if not len(rows := positions_of(mask)):
            raise InputError(f"[data]: `{key}` leaves no ratings, as all are {why}; lower it")
        notes.append(f"{key}: {len(pairs) - len(rows):,} rows left out, {why}")
        pairs.keep(rows)

    if not isinstance(least := spec.binarize, bool):
        unrated = spec.zeros == "unrated"
        mask = map_bands(lambda value: (value >= least) | ((value == 0) & unrated), pairs.value)
        keep(mask, "binarize", f"below {least:g}")
    if core := spec.k_core:
        why = f"outside the core of users with {core.users} ratings and items with {core.items}"
        keep(k_core(*pairs.users_and_items(shape[1]), shape, core), "k_core", why)
    if size := spec.subsample:
        why = f"outside a sample of up to {size.users:,} users and {size.items:,} items"
        keep(subsample(*pairs.users_and_items(shape[1]), shape, size), "subsample", why)
    return notes


def k_core(user: np.ndarray, item: np.ndarray, shape: tuple[int, int], core: Core) -> np.ndarray:
    """A mask of the most rows among which every user and every item has enough."""
    keep = np.ones(len(user), bool)
    while True:
        users = sums_by(user, keep, shape[0]) >= core.users
        items = sums_by(item, keep, shape[1]) >= core.items
        before, keep = np.count_nonzero(keep), take(users, user) & take(items, item)
        if np.count_nonzero(keep) == before:
            return keep


def subsample(
    user: np.ndarray, item: np.ndarray, shape: tuple[int, int], size: Subsample
) -> np.ndarray:
    """A mask of a dense corner of the matrix that keeps some of its long tail.

    The users are those with most ratings of the `size.items` most-rated items. Their items are
    ranked by how many of them rated each: three quarters of the places go to the top of that
    ranking, and the others at even steps to the remainder. Ties fall in id order.
    """
    popular = is_among(item, _by_count(occurrences(item, shape[1]))[: size.items])
    per_user = sums_by(user, popular, shape[0])
    present = np.flatnonzero(occurrences(user, shape[0]))
    theirs = is_among(user, present[np.argsort(-per_user[present], kind="stable")][: size.users])
    items = _by_count(sums_by(item, theirs, shape[1]))
    if len(items) > size.items:
        places = size.items // 4
        top, rest = items[: size.items - places], items[size.items - places :]
        items = np.concatenate([top, rest[np.arange(places) * len(rest) // max(places, 1)]])
    return theirs & is_among(item, items)


def _by_count(counts: np.ndarray) -> np.ndarray:
    """The numbers that occur, the most frequent first."""
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
