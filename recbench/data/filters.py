"""Rules that keep part of the ratings. Only `binarize` looks at values."""

import numpy as np

from recbench.common.bands import distinct, is_among, occurrences, positions_of, sums_by, take
from recbench.common.errors import InputError
from recbench.data.event_table import EventTable
from recbench.data.spec import Core, DataSpec, Subsample


def apply_filters(pairs: EventTable, spec: DataSpec, shape: tuple[int, int]) -> list[str]:
    """Narrow `pairs` by `binarize`, `k_core` and `subsample`, and say what each left out."""
    notes = []

    def keep(mask: np.ndarray, key: str, why: str) -> None:
        if not len(rows := positions_of(mask)):
            raise InputError(f"[data]: `{key}` leaves no ratings, as all are {why}; lower it")
        notes.append(f"{key}: {len(pairs) - len(rows):,} rows left out, {why}")
        pairs.keep(rows)

    if (rules := spec.value_rules).threshold is not None:
        keep(rules.passes(pairs.value), "binarize", f"below {rules.threshold:g}")
    if core := spec.k_core:
        why = f"outside the core of users with {core.users} ratings and items with {core.items}"
        keep(k_core(*pairs.users_and_items(shape[1]), shape, core), "k_core", why)
    if size := spec.subsample:
        why = f"outside a sample of up to {size.users:,} users and {size.items:,} items"
        keep(subsample(*pairs.users_and_items(shape[1]), shape, size), "subsample", why)
    return notes


def filter_events(events: EventTable, pairs: EventTable, spec: DataSpec, n_items: int) -> None:
    """Narrow `events` to the users and items of the filtered `pairs`.

    `binarize` judges each side of a split by itself, so only pairs that no side can keep go here.
    """
    if (rules := spec.value_rules).threshold is not None:
        events.keep(positions_of(rules.may_pass(events.key, events.value)))
    if spec.k_core or spec.subsample:
        users, items = map(distinct, pairs.users_and_items(n_items))
        user, item = events.users_and_items(n_items)
        events.keep(positions_of(is_among(user, users) & is_among(item, items)))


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
