"""The rows of the ratings files while they are loaded: numbered, sorted, and merged into pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from recbench.common.bands import (
    bands,
    filled,
    map_bands,
    positions_of,
    run_starts,
    sorted_by_first,
    spans,
    take,
    whole_runs,
    with_next,
)
from recbench.common.errors import InputError
from recbench.common.on_disk import joined
from recbench.data.ids import positions_in
from recbench.data.readers.ratings import RatingsTable
from recbench.data.readers.source import Source
from recbench.data.readers.times import in_nanoseconds
from recbench.data.values import ValueRules


@dataclass(frozen=True)
class Numbering:
    """Turns an `EventTable`'s keys back into ids, and its origins into files and lines."""

    users: pa.Array
    items: pa.Array
    sources: list[Source]
    offsets: np.ndarray  # each file's first origin

    def pair(self, key: int) -> str:
        user, item = divmod(int(key), len(self.items))
        return f"user {self.users[user].as_py()!r} and item {self.items[item].as_py()!r}"

    def where(self, origin: int) -> str:
        table = int(np.searchsorted(self.offsets, origin, side="right")) - 1
        return self.sources[table].where(int(origin - self.offsets[table]))


@dataclass
class EventTable:
    """Rows in ascending order of `key`, which is user · number of items + item."""

    key: np.ndarray  # int64
    value: np.ndarray
    origin: np.ndarray  # int32: the row's place among those of all files
    time: np.ndarray | None = None  # as `to_times` gives them

    def __len__(self) -> int:
        return len(self.key)

    @classmethod
    def of(cls, table: RatingsTable, numbering: Numbering, offset: int) -> Self:
        """A file's rows, repeats in file order. Takes `table`'s values and times, to free them."""
        user = positions_in(numbering.users, table.user)
        item = positions_in(numbering.items, table.item)
        key = map_bands(lambda u, i: u.astype(np.int64) * len(numbering.items) + i, user, item)
        origin = joined(
            np.arange(s.start, s.stop, dtype=np.int32) + int(offset) for s in spans(len(key))
        )
        columns = [key, filled(len(key), np.float64(1)) if table.value is None else table.value]
        columns += [origin] if table.time is None else [origin, table.time]
        table.value = table.time = None
        if min(user.min(), item.min()) < 0:  # ids that stand for a missing one have no number
            known = positions_of(map_bands(lambda u, i: (u >= 0) & (i >= 0), user, item))
            columns = [take(column, known) for column in columns]
        return cls(*sorted_by_first(*columns))

    @classmethod
    def union(cls, parts: Sequence[Self]) -> Self:
        """All rows of the parts. It has times only if all parts do."""
        if len(parts) == 1:
            return parts[0]
        times = [part.time for part in parts if part.time is not None]
        if any(time.dtype == np.int64 for time in times):
            times = [in_nanoseconds(time) for time in times]
        columns = [[getattr(part, name) for part in parts] for name in ("key", "value", "origin")]
        columns += [times] * (len(times) == len(parts))
        whole = (joined(band for part in column for band in bands(part)) for column in columns)
        return cls(*sorted_by_first(*whole))

    def keep(self, index: np.ndarray) -> None:
        """Keep the rows at `index`, a column at a time so that only one is ever held twice."""
        self.key = take(self.key, index)
        self.value = take(self.value, index)
        self.time = None if self.time is None else take(self.time, index)
        self.origin = take(self.origin, index)

    def users_and_items(self, n_items: int) -> tuple[np.ndarray, np.ndarray]:
        user = map_bands(lambda key: (key // n_items).astype(np.int32), self.key)
        return user, map_bands(lambda key: (key % n_items).astype(np.int32), self.key)

    def has_repeats(self) -> bool:
        return bool(with_next(np.equal, self.key).any())

    def sort_repeats(self, rules: ValueRules) -> None:
        """By time. Equal times keep the file's order only under the rules that go by it."""
        assert self.time is not None
        columns = [self.time, self.key]
        if rules.duplicates not in ("first", "last"):
            columns.insert(0, self.value)

        def of_band(span: slice) -> np.ndarray:
            order = np.arange(span.start, span.stop, dtype=np.int32)
            sizes = np.diff(run_starts(self.key[span]), append=len(order))
            repeats = order[is_repeat := np.repeat(sizes > 1, sizes)]
            order[is_repeat] = repeats[np.lexsort([column[repeats] for column in columns])]
            return order

        self.keep(joined(map(of_band, whole_runs(self.key))))

    def merged(self, rules: ValueRules) -> "EventTable":
        """A table with one row for each pair."""
        positions, value = rules.merge(self.key, self.value, self.time)
        time = None if self.time is None else take(self.time, positions)
        return EventTable(take(self.key, positions), value, take(self.origin, positions), time)

    def check_repeats_agree(self, numbering: Numbering, rules: ValueRules, fix: str) -> None:
        """Refuse a pair with two values. An unrated row contradicts no rating."""
        for span in whole_runs(self.key):
            rows = span.start + np.flatnonzero(~rules.is_unrated(self.value[span]))
            clash = (np.diff(self.key[rows]) == 0) & (np.diff(self.value[rows]) != 0)
            if clash.any():
                one, other = rows[clash.argmax() :][:2]
                raise InputError(
                    f"{numbering.where(self.origin[other])}: {numbering.pair(self.key[one])} have "
                    f"the value {self.value[other]:.12g}, but {self.value[one]:.12g} in "
                    f"{numbering.where(self.origin[one])}; {fix}"
                )
