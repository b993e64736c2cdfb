"""What a model may see. Nothing in it derives from a held-out value."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from recbench.common.bands import bands, cast, filled, map_bands, occurrences, stored
from recbench.common.errors import InputError
from recbench.data.dataset import Dataset, Rows, Side, Split
from recbench.data.read_only import ReadOnly, read_only


@dataclass(frozen=True, eq=False)
class Training(ReadOnly):
    """Training rows and side data. `users` and `items` also hold those with no training row."""

    rows: Rows
    users: Side
    items: Side
    implicit: bool = False
    keep_all_tags: bool = False
    split: str = ""  # the name of the split that these rows train
    zeros_unrated: bool = False  # a raw 0 is an interaction that has no rating

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @cached_property
    def user_counts(self) -> np.ndarray:
        return read_only(occurrences(self.rows.user, len(self.users)))

    @cached_property
    def item_counts(self) -> np.ndarray:
        return read_only(occurrences(self.rows.item, len(self.items)))

    def matrix(self, values: np.ndarray | None = None) -> sparse.csr_array:
        """Users × items with `values` (default: float32 ones) on the training cells, zeros kept.

        It shares no memory with anything, so the caller may change it.
        """
        ones = np.broadcast_to(np.float32(1), len(self.rows))
        return self.shared_matrix(ones if values is None else values).copy()

    def shared_matrix(self, values: np.ndarray | None = None) -> sparse.csr_array:
        """The same on the memory of the rows and the values, so not to be changed."""
        values = filled(len(self.rows), np.float32(1)) if values is None else np.asarray(values)
        starts = np.concatenate([[0], np.cumsum(self.user_counts)]).astype(np.int32)
        return sparse.csr_array((values, self.rows.item, starts), shape=self.shape)

    def matrix_by_item(self) -> sparse.csr_array:
        """Items × users, with float32 ones on the training cells."""
        turned = self.shared_matrix(np.ones(len(self.rows), bool)).T.tocsr()
        ones = filled(len(self.rows), np.float32(1))
        return sparse.csr_array((ones, stored(turned.indices), turned.indptr), turned.shape)

    def is_positive(self, rows: Rows) -> np.ndarray:
        """Which of these training or held-out rows show that the user wants the item."""
        if not has_positive(self.rows.raw):  # then no held-out value is: see `SplitKind.make`
            return np.ones(len(rows), bool)
        return map_bands(lambda raw: raw >= 0 if self.zeros_unrated else raw > 0, rows.raw)

    def is_rated(self, rows: Rows) -> np.ndarray:
        """Which of them hold a value, to be fitted or to count in errors."""
        return cast(rows.raw, bool) if self.zeros_unrated else np.ones(len(rows), bool)

    def for_model(self, *, rates: bool) -> "Training":
        """What one fit gets: the rated rows, or the positive ones if it can only rank.

        It shares read-only memory with this object, and no object that a fit could alter.
        """
        rated = rates and not self.implicit
        keep = self.is_rated(self.rows) if rated else self.is_positive(self.rows)
        if len(keep) and not keep.any():
            raise InputError(
                f"every training row of split {self.split!r} is unrated, so there is no rating "
                "to fit; change [split] or use more data"
            )
        rows = replace(self.rows.where(keep))
        return replace(self, rows=rows, users=_fresh(self.users), items=_fresh(self.items))


def has_positive(raw: np.ndarray) -> bool:
    return any((band > 0).any() for band in bands(raw))


def training_of(source: Dataset | Training, split: Split) -> Training:
    """The training side of a split of a data set, or of an inner split of training rows."""
    users, items = source.users, source.items
    if (users.tags or items.tags) and not source.keep_all_tags:
        parts = split.test, split.validation, split.history
        held_out = np.concatenate([part for part in parts if part is not None])
        user, item = source.rows.user[held_out], source.rows.item[held_out]
        users = _without_leaks(users, user, item, split.cut)
        items = _without_leaks(items, item, user, split.cut)
    rows = source.rows.take(split.train)
    return Training(
        rows, users, items, source.implicit, source.keep_all_tags, split.name, source.zeros_unrated
    )


def _fresh(side: Side) -> Side:
    return replace(side, tags=None if side.tags is None else replace(side.tags))


def _without_leaks(side: Side, owner: np.ndarray, other: np.ndarray, cut: float | None) -> Side:
    """Without the tag rows of the held-out pairs (owner, other), and those later than the cut."""
    tags = side.tags
    if tags is None:
        return side
    keep = np.ones(len(tags.tag), bool)
    if tags.by is not None:
        tagged_pairs = tags.by.astype(np.int64) * len(side) + tags.owner
        keep &= ~np.isin(tagged_pairs, other.astype(np.int64) * len(side) + owner)
    if tags.time is not None and cut is not None:
        keep &= tags.time <= cut
    return side if keep.all() else replace(side, tags=tags.take(keep))
