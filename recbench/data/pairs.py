"""Ratings as (user, item) pairs: numbered, sorted, and left with one row each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from recbench.common.bands import (
    filled,
    map_bands,
    positions_of,
    sorted_by_first,
    spans,
    take,
    whole_runs,
    with_next,
)
from recbench.common.errors import InputError
from recbench.common.on_disk import joined, joined_columns
from recbench.data.ids import positions_in
from recbench.data.readers.ratings import RatingsTable
from recbench.data.readers.source import Source
from recbench.data.spec import Duplicates


@dataclass
class Pairs:
    """Ratings in ascending order of `key`, which is user · number of items + item."""

    key: np.ndarray  # int64
    value: np.ndarray
    time: np.ndarray | None  # as `to_times` gives them
    origin: np.ndarray  # int32: the row among those of all tables, for messages

    def __len__(self) -> int:
        return len(self.key)

    @classmethod
    def of(cls, columns: Sequence[np.ndarray]) -> Self:
        key, value, origin, *time = columns
        return cls(key, value, time[0] if time else None, origin)

    @property
    def columns(self) -> list[np.ndarray]:
        return [self.key, self.value, self.origin, *([] if self.time is None else [self.time])]

    def keep(self, index: np.ndarray) -> None:
        """Keep the rows at `index`, a column at a time so that only one is ever held twice."""
        self.key = take(self.key, index)
        self.value = take(self.value, index)
        self.time = None if self.time is None else take(self.time, index)
        self.origin = take(self.origin, index)

    def users_and_items(self, n_items: int) -> tuple[np.ndarray, np.ndarray]:
        user = map_bands(lambda key: (key // n_items).astype(np.int32), self.key)
        return user, map_bands(lambda key: (key % n_items).astype(np.int32), self.key)

    def starts(self) -> np.ndarray:
        """The first row of each pair."""
        return positions_of(np.concatenate([[True], with_next(np.not_equal, self.key)]))

    def first_conflict(self) -> int | None:
        """A row whose successor is the same pair with another value."""
        clash = with_next(np.equal, self.key) & with_next(np.not_equal, self.value)
        return int(clash.argmax()) if clash.any() else None


@dataclass(frozen=True)
class Numbering:
    """The ids behind keys, and the tables behind origins."""

    users: pa.Array
    items: pa.Array
    sources: list[Source]
    offsets: np.ndarray  # each table's first origin

    def pair(self, key: int) -> str:
        user, item = divmod(int(key), len(self.items))
        return f"user {self.users[user].as_py()!r} and item {self.items[item].as_py()!r}"

    def where(self, origin: int) -> str:
        table = int(np.searchsorted(self.offsets, origin, side="right")) - 1
        return self.sources[table].where(int(origin - self.offsets[table]))

    def conflict(self, pairs: Pairs, row: int) -> str:
        return (
            f"{self.where(pairs.origin[row + 1])}: {self.pair(pairs.key[row])} have the value "
            f"{pairs.value[row + 1]:.12g}, but {pairs.value[row]:.12g} in "
            f"{self.where(pairs.origin[row])}"
        )


def sorted_pairs(table: RatingsTable, numbering: Numbering, offset: int) -> Pairs:
    """The table's rows by pair, repeats in file order. The table gives up its numbers."""
    user, item = (
        positions_in(numbering.users, table.user),
        positions_in(numbering.items, table.item),
    )
    key = map_bands(lambda u, i: u.astype(np.int64) * len(numbering.items) + i, user, item)
    value = filled(len(key), np.float64(1)) if table.value is None else table.value
    origin = joined(
        np.arange(s.start, s.stop, dtype=np.int32) + int(offset) for s in spans(len(key))
    )
    pairs = Pairs(key, value, table.time, origin)
    table.value = table.time = None
    return Pairs.of(sorted_by_first(*pairs.columns))


def without_repeats(
    pairs: Pairs, rule: Duplicates, zeros_unrated: bool, numbering: Numbering
) -> Pairs:
    """One row per pair. Repeats of one value are one rating unless the rule is "sum"."""
    if not with_next(np.equal, pairs.key).any():
        return pairs

    def merged(rows: slice) -> list[np.ndarray]:
        band = Pairs.of([column[rows].copy() for column in pairs.columns])
        _merge_repeats(band, rule, zeros_unrated, numbering)
        return band.columns

    return Pairs.of(joined_columns(map(merged, whole_runs(pairs.key))))


def _merge_repeats(
    pairs: Pairs, rule: Duplicates, zeros_unrated: bool, numbering: Numbering
) -> None:
    if zeros_unrated:  # an unrated row neither contradicts a rating nor lowers its mean
        rated = pairs.value != 0
        pairs.keep(np.flatnonzero(rated | ~np.isin(pairs.key, pairs.key[rated])))
    if rule == "error" and (row := pairs.first_conflict()) is not None:
        raise InputError(
            f"{numbering.conflict(pairs, row)}; remove one, or set `duplicates` under [data] to "
            '"first", "last", "mean" or "sum"'
        )
    starts = pairs.starts()
    if rule in ("mean", "sum"):
        # Adding in order of size gives the same total whatever the file's order.
        totals = np.add.reduceat(pairs.value[np.lexsort((pairs.value, pairs.key))], starts)
        pairs.value[starts] = (
            totals if rule == "sum" else totals / np.diff(starts, append=len(pairs))
        )
    if pairs.time is not None and rule not in ("first", "last"):
        # A total is not known before its last part; a repeated value is known from the first.
        moment = np.minimum if rule == "error" else np.maximum
        pairs.time[starts] = moment.reduceat(pairs.time, starts)
    pairs.keep(np.append(starts[1:], len(pairs)) - 1 if rule == "last" else starts)
