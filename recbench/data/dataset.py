"""A loaded data set. Users and items are numbered from 0 in id order."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from recbench.common.bands import positions_of, take
from recbench.common.hashing import digest
from recbench.data.read_only import ReadOnly, read_only


@dataclass(frozen=True, eq=False)
class Rows(ReadOnly):
    """Ratings, one per (user, item) pair, sorted by user and then item. Many stay on disk."""

    user: np.ndarray  # int32
    item: np.ndarray  # int32
    value: np.ndarray  # float64, after the transform
    raw: np.ndarray  # float64, before it; the same array as `value` when there is none
    time: np.ndarray | None = None  # float64 epoch seconds
    nanoseconds: np.ndarray | None = None  # int64: the exact times, if finer than `time` can hold

    def __len__(self) -> int:
        return len(self.user)

    def take(self, index: np.ndarray) -> "Rows":
        """The rows at the ascending positions `index`."""
        value = take(self.value, index)
        raw = value if self.raw is self.value else take(self.raw, index)
        time = None if self.time is None else take(self.time, index)
        exact = None if self.nanoseconds is None else take(self.nanoseconds, index)
        return Rows(take(self.user, index), take(self.item, index), value, raw, time, exact)

    def where(self, keep: np.ndarray) -> "Rows":
        """The rows on which the mask is true."""
        return self if keep.all() else self.take(positions_of(keep))

    def pattern(self, shape: tuple[int, int]) -> sparse.csr_array:
        """Users × items, with float32 ones on these pairs."""
        return sparse.csr_array((np.ones(len(self), np.float32), (self.user, self.item)), shape)


@dataclass(frozen=True, eq=False)
class Tags(ReadOnly):
    """Tag rows of users or of items, in an order that does not depend on the file's."""

    owner: np.ndarray  # int32: the tagged user or item
    tag: np.ndarray  # int32: position in `ids`
    ids: np.ndarray  # str objects
    names: np.ndarray  # str objects; the id where no name is given
    # int32: the user who tagged an item, or the item on which a user put the tag; -1 if unknown
    by: np.ndarray | None = None
    time: np.ndarray | None = None  # float64 epoch seconds; -inf if undated

    def take(self, keep: np.ndarray) -> "Tags":
        return replace(
            self,
            owner=self.owner[keep],
            tag=self.tag[keep],
            by=None if self.by is None else self.by[keep],
            time=None if self.time is None else self.time[keep],
        )


@dataclass(frozen=True, eq=False)
class Side(ReadOnly):
    """The users or the items, with what is known of them besides their ratings."""

    ids: np.ndarray  # str objects
    names: np.ndarray | None = None  # str objects; the id where no name is given
    links: sparse.csr_array | None = None  # float32 ones, empty diagonal; row a borrows from b
    tags: Tags | None = None
    features: np.ndarray | None = None  # float64, a row each; all NaN where there is none

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def tag_matrix(self) -> sparse.csr_array | None:
        """Binary float32 matrix, a row per user or item and a column per tag."""
        if self.tags is None:
            return None
        ones = np.ones(len(self.tags.tag), np.float32)
        shape = len(self), len(self.tags.ids)
        matrix = sparse.csr_array((ones, (self.tags.owner, self.tags.tag)), shape=shape)
        matrix.data[:] = 1
        return read_only(matrix)


@dataclass(frozen=True, eq=False)
class Split(ReadOnly):
    """Ascending int32 positions in a data set's rows."""

    name: str
    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray | None = None  # scored in tuning, never trained on
    cut: float | None = None  # of a temporal split: tag rows later than this are dropped
    history: np.ndarray | None = None  # of test users who are new: given to the fitted model
    negatives: sparse.csr_array | None = None  # users × items: how often a given file lists each

    @cached_property
    def digest(self) -> str:
        more = [part for part in (self.history, self.negatives) if part is not None]
        return digest(self.train, self.test, self.validation, self.cut, *more)


@dataclass(frozen=True, eq=False)
class Dataset(ReadOnly):
    name: str
    rows: Rows
    users: Side
    items: Side
    transform: str = "none"
    implicit: bool = False  # the values are absent, all equal or binarised: every `value` is 1
    keep_all_tags: bool = False  # held-out pairs' tag rows stay in training
    folds: tuple[Split, ...] = ()  # those given as files, or a named data set's official ones
    notes: tuple[str, ...] = field(default=())  # what was understood, left out and why
    zeros_unrated: bool = False  # a raw 0 is an interaction that has no rating
    tag_time_doubt: str = ""  # why its tags cannot be cut at a moment, if they cannot
    preparation: dict[str, Any] = field(default_factory=dict)  # keys of [data] that changed rows

    @cached_property
    def digest(self) -> str:
        """Equal on every machine, so it leaves out logarithms: their last bit varies by CPU."""
        time = self.rows.time if self.rows.nanoseconds is None else self.rows.nanoseconds
        rows = self.rows.user, self.rows.item, self.rows.raw, time
        settings = [self.transform, self.implicit, self.keep_all_tags]
        settings += ["zeros unrated"] * self.zeros_unrated
        return digest(rows, self.users, self.items, settings)
