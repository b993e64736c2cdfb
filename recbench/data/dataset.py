"""A loaded data set. Users and items are numbered from 0 in id order."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from recbench.common.bands import is_in_sorted, map_bands, positions_of, run_starts, take
from recbench.common.errors import InputError
from recbench.common.hashing import digest
from recbench.data.read_only import ReadOnly, read_only
from recbench.data.values import ValueRules


@dataclass(frozen=True, eq=False)
class Rows(ReadOnly):
    """Ratings, one per (user, item) pair, sorted by user and then item. Many stay on disk."""

    user: np.ndarray  # int32
    item: np.ndarray  # int32
    value: np.ndarray  # float64, after the transform
    raw: np.ndarray  # float64, before it; the same array as `value` when there is none
    time: np.ndarray | None = None  # float64 epoch seconds
    nanoseconds: np.ndarray | None = None  # int64: the exact times, if finer than `time` can hold
    # int32, where a study needs order: the event's place among its user's, from 0 for the oldest
    place: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.user)

    @property
    def exact_time(self) -> np.ndarray | None:
        return self.time if self.nanoseconds is None else self.nanoseconds

    def keys(self) -> np.ndarray:
        """An int64 for each row's pair. They ascend with the rows."""
        return map_bands(lambda u, i: (u.astype(np.int64) << 32) + i, self.user, self.item)

    def take(self, index: np.ndarray) -> "Rows":
        """The rows at the ascending positions `index`."""
        value = take(self.value, index)
        raw = value if self.raw is self.value else take(self.raw, index)
        others = self.time, self.nanoseconds, self.place
        taken = (None if column is None else take(column, index) for column in others)
        return Rows(take(self.user, index), take(self.item, index), value, raw, *taken)

    def where(self, keep: np.ndarray) -> "Rows":
        """The rows on which the mask is true."""
        return self if keep.all() else self.take(positions_of(keep))

    def of_pairs(self, pairs: "Rows") -> "Rows":
        """The events among these rows that belong to one of the pairs."""
        return self.where(is_in_sorted(self.keys(), pairs.keys()))

    def pattern(self, shape: tuple[int, int]) -> sparse.csr_array:
        """Users × items, with float32 ones on these pairs."""
        return sparse.csr_array((np.ones(len(self), np.float32), (self.user, self.item)), shape)


@dataclass(frozen=True, eq=False)
class Events(ReadOnly):
    """A log in which pairs repeat, so that a split by time can put a pair on both sides."""

    rows: Rows  # one per event, with its raw value; sorted by pair and then by time
    rules: ValueRules

    def take(self, index: np.ndarray) -> "Events":
        """The events at the ascending positions `index`, less those that `binarize` rules out."""
        if self.rules.threshold is not None:
            rows = self.rows.take(index)
            index = take(index, positions_of(self.rules.may_pass(rows.keys(), rows.raw)))
        return Events(self.rows.take(index), self.rules)

    def pairs(self) -> Rows:
        """These events alone, merged, binarised and transformed."""
        rules = self.rules
        positions, raw = rules.merge(self.rows.keys(), self.rows.raw, self.rows.exact_time)
        if rules.threshold is not None:
            kept = positions_of(rules.passes(raw))
            positions, raw = take(positions, kept), take(raw, kept)
        if len(outside := rules.outside_transform(raw)):
            raise InputError(
                f"on one side of the split a pair has the value {raw[outside[0]]:g}, and "
                f"{rules.transform} needs values above {rules.floor}; remove such rows, or change "
                "`transform`"
            )
        return replace(self.rows.take(positions), value=rules.transformed(raw), raw=raw)

    @cached_property
    def moments(self) -> np.ndarray:
        """The position of each pair's first event at each of its times."""
        return run_starts(self.rows.keys(), self.rows.exact_time)  # type: ignore[arg-type]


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

    def copy(self) -> "Side":
        """On the same memory."""
        own = {field.name: vars(self)[field.name] for field in fields(self)}
        return Side(**own | {"tags": own["tags"] and replace(own["tags"])})

    @cached_property
    def text_bytes(self) -> int:
        """The memory that the ids and names take, as Python's strings."""
        texts = [self.ids, self.names, *([self.tags.ids, self.tags.names] if self.tags else [])]
        return sum(t.nbytes + sum(map(sys.getsizeof, t)) for t in texts if t is not None)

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
    """Ascending int32 positions, which `take` of the data set or training set turns into rows."""

    name: str
    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray | None = None  # scored in tuning, never trained on
    cut: float | None = None  # of a temporal split: tag rows later than this are dropped
    history: np.ndarray | None = None  # given to the fitted model at test time
    negatives: sparse.csr_array | None = None  # users × items: how often a given file lists each
    # The test users' histories go on from their training rows. Otherwise those users are new.
    continues: bool = False
    tuning: "Split | None" = None  # the same task on earlier events, if the kind sets its own

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Split":
        """The split with `change` applied to the positions of each part."""
        parts = {name: getattr(self, name) for name in ("train", "test", "validation", "history")}
        changed: Any = {name: change(part) for name, part in parts.items() if part is not None}
        return replace(self, **changed)

    @cached_property
    def digest(self) -> str:
        more = [part for part in (self.history, self.negatives) if part is not None]
        more += [self.tuning.digest] if self.tuning else []
        return digest(self.train, self.test, self.validation, self.cut, *more)


@dataclass(frozen=True, eq=False)
class ListedNegatives(ReadOnly):
    """What a file of negatives lists, before any split."""

    label: str
    pairs: sparse.csr_array  # users × items: how often it lists each
    lost: np.ndarray  # by user: how many of the listed items the filters removed
    keeps_seen: bool  # an item that the user already has may be a negative


class Interactions:
    """What a data set and a training set share: pairs, and perhaps the events behind them.

    A split's positions count the events where those are kept, and otherwise the pairs.
    """

    rows: Rows
    events: Events | None
    # Where a study needs order and pairs repeat, the events with their places. Otherwise `rows`
    # has the places. Models get these events too, and splits do not count them.
    ordered: Rows | None
    zeros_unrated: bool
    unrated: float | None

    @property
    def unrated_code(self) -> float | None:
        """The raw value that stands for an interaction with no rating."""
        return 0.0 if self.zeros_unrated else self.unrated

    @property
    def log(self) -> Rows:
        """What a split's positions count."""
        return self.rows if self.events is None else self.events.rows

    def take(self, part: np.ndarray) -> Rows:
        """The pairs of one part of a split. Repeats are merged within that part alone."""
        return self.rows.take(part) if self.events is None else self.events.take(part).pairs()

    def in_order(self, part: np.ndarray) -> Rows | None:
        """What `ordered` is for one part of a split."""
        if self.ordered is None:
            return None
        if self.events is None:
            return self.ordered.of_pairs(self.rows.take(part))
        return self.ordered.take(part)

    def count(self, part: np.ndarray) -> int:
        """How many pairs `take` gives."""
        return len(part if self.events is None else self.take(part))

    def is_rated(self, rows: Rows) -> np.ndarray:
        """Which of these rows hold a value, to be fitted or to count in errors."""
        if (code := self.unrated_code) is None:
            return np.ones(len(rows), bool)
        return map_bands(lambda raw: raw != code, rows.raw)


@dataclass(frozen=True, eq=False)
class Dataset(ReadOnly, Interactions):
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
    unrated: float | None = None  # another raw value that means the same as such a 0
    events: Events | None = None  # kept for a split by time, if some pair repeats
    tag_sources: tuple[int, int] = (1, 1)  # how many files hold the users' tags, and the items'
    ordered: Rows | None = None
    negatives: "ListedNegatives | None" = None  # of the file under [evaluate], for every split

    @cached_property
    def digest(self) -> str:
        """Equal on every machine, so it leaves out logarithms: their last bit varies by CPU.

        It leaves out names too, which no built-in model reads.
        """
        rows = self.log
        settings: list[Any] = [self.transform, self.implicit, self.keep_all_tags]
        settings += ["zeros unrated"] * self.zeros_unrated
        settings += [self.unrated] * (self.unrated is not None)
        settings += [] if self.events is None else [self.events.rules]
        sides = map(_without_names, (self.users, self.items), self.tag_sources)
        return digest((rows.user, rows.item, rows.raw, rows.exact_time), *sides, settings)

    @cached_property
    def order_digest(self) -> str:
        """Of the order among equal times too, which only a sequential model reads."""
        return digest([(r.user, r.item, r.place) for r in [self.ordered or self.rows]])

    @cached_property
    def names_digest(self) -> str:
        """Of the names of items and tags, which a plug-in may read."""
        return digest([(s.names, s.tags and s.tags.names) for s in (self.users, self.items)])


def _without_names(side: Side, tag_sources: int) -> Side:
    """The side as it is loaded when no file gives names."""
    if (tags := side.tags) is not None:
        own_ids = [text.partition(":")[2] for text in tags.ids] if tag_sources > 1 else tags.ids
        tags = replace(tags, names=np.array(own_ids, object))
    return replace(side, names=None, tags=tags)
