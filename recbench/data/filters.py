"""Rules that keep part of the ratings. They see which pairs exist, never a value."""

import numpy as np

from recbench.data.spec import Core, Subsample


def k_core(user: np.ndarray, item: np.ndarray, core: Core) -> np.ndarray:
    """The most rows among which every user and every item has enough."""
    rows = np.arange(len(user))
    while True:
        keep = (np.bincount(user)[user] >= core.users) & (np.bincount(item)[item] >= core.items)
        if keep.all():
            return rows
        rows, user, item = rows[keep], user[keep], item[keep]


def subsample(user: np.ndarray, item: np.ndarray, size: Subsample) -> np.ndarray:
    """The rows of a dense corner of the matrix that keeps some of its long tail.

    The users are those with most ratings of the `size.items` most-rated items. Their items are
    ranked by how many of them rated each: three quarters of the places go to the top of that
    ranking, and the others at even steps to the remainder. Ties fall in id order.
    """
    popular = np.isin(item, _by_count(item)[: size.items])
    per_user = np.bincount(user[popular], minlength=user.max() + 1)
    present = np.unique(user)
    users = present[np.argsort(-per_user[present], kind="stable")][: size.users]
    theirs = np.isin(user, users)
    items = _by_count(item[theirs])
    if len(items) > size.items:
        places = size.items // 4
        top, rest = items[: size.items - places], items[size.items - places :]
        items = np.concatenate([top, rest[np.arange(places) * len(rest) // max(places, 1)]])
    return np.flatnonzero(theirs & np.isin(item, items))


def _by_count(numbers: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(numbers, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")]
