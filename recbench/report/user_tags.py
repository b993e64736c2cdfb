"""A user's top tags, and how far their friends share them."""

from dataclasses import dataclass

import numpy as np

from recbench.data.dataset import Dataset

TOP_TAGS = 6


@dataclass(frozen=True)
class TagShare:
    """A share is the part of some users' ratings that is of items with the tag."""

    name: str
    items: int  # of the user's, with the tag
    own: float
    friends: float | None  # None where no friend has a rating
    friends_by_value: float | None  # weighted by raw value; None also if one is negative
    everyone: float


def friends_of(dataset: Dataset, user: int) -> np.ndarray:
    """The users whom this one links to."""
    links = dataset.users.links
    return np.empty(0, np.int32) if links is None else links[[user]].indices


def rows_of(dataset: Dataset, users: np.ndarray) -> np.ndarray:
    """The positions of those users' ratings."""
    users = users.astype(dataset.rows.user.dtype)  # or searchsorted would copy every row
    starts = np.searchsorted(dataset.rows.user, users)
    ends = np.searchsorted(dataset.rows.user, users, side="right")
    return np.concatenate([np.empty(0, int), *map(np.arange, starts, ends)])


def top_tags(dataset: Dataset, user: int) -> list[TagShare]:
    """The tags on most of the user's items, ties in tag order."""
    tags, tagged, rows = dataset.items.tags, dataset.items.tag_matrix, dataset.rows
    if tags is None or tagged is None:
        return []

    def totals(items: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        per_item = np.zeros(len(dataset.items))
        np.add.at(per_item, items, 1.0 if weights is None else weights)
        return per_item @ tagged

    own = rows_of(dataset, np.array([user]))
    theirs = rows_of(dataset, friends_of(dataset, user))
    counts, raw = totals(rows.item[own]), rows.raw[theirs]
    friends = totals(rows.item[theirs]) / len(theirs) if len(theirs) else None
    weighable = len(theirs) and not dataset.implicit and raw.min() >= 0 and raw.sum() > 0
    by_value = totals(rows.item[theirs], raw) / raw.sum() if weighable else None
    everyone = totals(rows.item) / len(rows)
    return [
        TagShare(
            name=tags.names[tag],
            items=int(counts[tag]),
            own=float(counts[tag] / len(own)),
            friends=None if friends is None else float(friends[tag]),
            friends_by_value=None if by_value is None else float(by_value[tag]),
            everyone=float(everyone[tag]),
        )
        for tag in np.argsort(-counts, kind="stable")[:TOP_TAGS]
        if counts[tag]
    ]
