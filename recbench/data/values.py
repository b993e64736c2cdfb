"""From the values of events to those of pairs: merging repeats, `binarize` and `transform`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from recbench.common.bands import bands, count_where, filled, map_bands, run_starts, whole_runs
from recbench.common.errors import InputError
from recbench.common.on_disk import joined, joined_columns

Duplicates = Literal["error", "first", "last", "mean", "sum"]


@dataclass(frozen=True)
class ValueRules:
    """The keys of `[data]` that give a pair its value.

    Methods that take `key` expect events sorted by it. It numbers the pairs.
    """

    duplicates: Duplicates = "error"
    unrated: float | None = None  # the value that stands for an interaction with no rating
    threshold: float | None = None  # of `binarize`
    implicit: bool = False
    transform: str = "none"

    def is_unrated(self, raw: np.ndarray) -> np.ndarray:
        return np.zeros(len(raw), bool) if self.unrated is None else raw == self.unrated

    def merge(
        self, key: np.ndarray, raw: np.ndarray, time: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each pair, the position of the event whose time it takes, and its value."""

        def of_band(span: slice) -> list[np.ndarray]:
            events = np.arange(span.start, span.stop, dtype=np.int32)
            if self.unrated is not None:  # such a row neither outdates a rating nor lowers a mean
                rated = raw[span] != self.unrated
                events = events[rated | ~np.isin(key[span], key[span][rated])]
            pair, values = key[events], raw[events]
            starts = run_starts(pair)
            sizes = np.diff(starts, append=len(events))
            is_first = self.duplicates in ("error", "first")
            end = np.minimum if is_first else np.maximum
            places = np.arange(len(events))
            if time is not None:  # only the events at a pair's first or last time can be chosen
                at_end = time[events] == np.repeat(end.reduceat(time[events], starts), sizes)
                places = np.where(at_end, places, len(events) if is_first else -1)
            chosen = end.reduceat(places, starts)
            merged = values[chosen]
            if self.duplicates in ("mean", "sum"):
                # Adding in order of size gives the same total whatever the file's order.
                many = np.flatnonzero(np.repeat(sizes > 2, sizes))
                values[many] = values[many[np.lexsort((values[many], pair[many]))]]
                totals = np.add.reduceat(values, starts)
                totals = totals if self.duplicates == "sum" else totals / sizes
                merged = np.where(self.is_unrated(merged), merged, totals)
            return [events[chosen], merged]

        positions, values = joined_columns(map(of_band, whole_runs(key)))
        return positions, values

    def passes(self, raw: np.ndarray) -> np.ndarray:
        """Which pairs `binarize` keeps."""
        return map_bands(lambda band: (band >= self.threshold) | self.is_unrated(band), raw)

    def may_pass(self, key: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Which events belong to a pair that `binarize` could keep on some side of a split."""

        def of_band(span: slice) -> np.ndarray:
            starts = run_starts(key[span])
            kept = np.logical_or.reduceat(self.passes(raw[span]), starts)
            if self.duplicates == "sum":
                kept |= np.add.reduceat(raw[span].clip(min=0), starts) >= self.threshold
            return np.repeat(kept, np.diff(starts, append=span.stop - span.start))

        return joined(map(of_band, whole_runs(key)))

    def outside_transform(self, raw: np.ndarray) -> np.ndarray:
        """The positions of the values that have no logarithm."""
        if self.transform == "none":
            return np.empty(0, np.int64)
        return np.flatnonzero((raw <= self.floor) & ~self.is_unrated(raw))

    @property
    def floor(self) -> int:
        return 0 if self.transform == "log" else -1

    def transformed(self, raw: np.ndarray) -> np.ndarray:
        """What models fit. An unrated row is left as it is."""
        if self.implicit:
            return filled(len(raw), np.float64(1))
        if self.transform == "none":
            return raw
        log = np.log if self.transform == "log" else np.log1p
        return map_bands(lambda b: log(b, out=b.copy(), where=~self.is_unrated(b)), raw)


def check_zeros_are_values(columns: Sequence[np.ndarray], label: str) -> None:
    """Stop where 0 is so common on a scale of ratings that it may mean "unrated"."""
    share = sum(count_where(np.logical_not, column) for column in columns) / sum(map(len, columns))
    if share > 0.25 and len(_lowest_values(columns, 4)) == 4:
        raise InputError(
            f"{label}: {share:.0%} of the values are 0, which may stand for no rating; say "
            '`zeros = "unrated"` under [data] if it does, or `zeros = "value"` if 0 is a rating'
        )


def check_no_unrated_code(columns: Sequence[np.ndarray], label: str) -> None:
    """Stop where one negative value lies below four or more positive ones."""
    if not any(band.min() < 0 for column in columns for band in bands(column)):
        return
    lowest = _lowest_values(columns, 6)
    if np.count_nonzero(lowest < 0) == 1 and np.count_nonzero(lowest > 0) >= 4:
        code = f"{lowest[0]:.12g}"
        raise InputError(
            f"{label}: {code} is the only negative value, so it may stand for no rating; say "
            f"`unrated = {code}` under [data] if it does, or `unrated = false` if it is a rating"
        )


def _lowest_values(columns: Sequence[np.ndarray], count: int) -> np.ndarray:
    """The `count` lowest distinct values."""
    lowest = [np.unique(band)[:count].copy() for column in columns for band in bands(column)]
    return np.unique(np.concatenate(lowest))[:count]
