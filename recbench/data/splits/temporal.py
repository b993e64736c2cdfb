"""Splits at a moment in time."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import field_validator, model_validator

from recbench.common.bands import positions_of
from recbench.common.errors import InputError
from recbench.data.dataset import Rows, Split
from recbench.data.readers.times import in_nanoseconds, in_seconds, to_times
from recbench.data.splits.kinds import Share, SplitKind, Splittable


class Temporal(SplitKind):
    """One cut in time: every test row is later than every training row."""

    test: Share = 0.2
    """The share of rows after the cut, as nearly as equal times allow."""
    cut: int | float | None = None
    """Instead of `test`: the last moment of training, as a date, a time or as the file has it."""

    @field_validator("cut", mode="before")
    @classmethod
    def _as_number(cls, cut: Any) -> Any:
        if isinstance(cut, str):
            cut = datetime.fromisoformat(cut)
        if isinstance(cut, date):
            moment = cut if isinstance(cut, datetime) else datetime.combine(cut, time())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        is_number = isinstance(cut, Real) and not isinstance(cut, bool)
        if cut is not None and not (is_number and abs(cut) < 2**63):
            raise ValueError(f"give a date, a time or a number like the file's, not {cut!r:.60}")
        return int(cut) if isinstance(cut, Integral) else cut

    @model_validator(mode="after")
    def _one_way_to_cut(self) -> Self:
        # Compared with the default, so that a dump of these settings parses again.
        if self.cut is not None and self.test != type(self).model_fields["test"].default:
            raise ValueError("give `test` or `cut`, not both")
        return self

    @property
    def by_time(self) -> bool:
        return True

    def splits(self, source: Splittable) -> Iterator[Split]:
        times = times_of(source.rows, "a temporal split")
        cut = _cuts(times, [1 - self.test])[0] if self.cut is None else _as_time(self.cut, times)
        if not times.min() <= cut < times.max():
            side = "training" if cut < times.min() else "test"
            first, last = (_moment(end) for end in in_seconds(np.array([times.min(), times.max()])))
            raise InputError(
                f"a {self.describe()} has no {side} rows, as the ratings run from {first} to "
                f"{last}; give a `cut` between them"
            )
        yield _cut_at("temporal", times, cut, times > cut)

    def count(self, source: Splittable) -> int:
        return 1

    def describe(self) -> str:
        if self.cut is None:
            return f"temporal split, the latest {100 * self.test:g}% held out"
        return f"temporal split after {_moment(in_seconds(_read_as_time(self.cut))[0])}"

    def mirror(self, folds: int | None, holdout: float, seed: int) -> SplitKind:
        return Temporal(test=holdout) if folds is None else _Rolling(folds=folds)


class _Rolling(SplitKind):
    """Equal periods, each but the first tested after training on all before it."""

    folds: int

    @property
    def by_time(self) -> bool:
        return True

    def splits(self, source: Splittable) -> Iterator[Split]:
        times = times_of(source.rows, "a temporal split")
        cuts = sorted(set(_cuts(times, [(n + 1) / (self.folds + 1) for n in range(self.folds)])))
        for number, (cut, end) in enumerate(zip(cuts, [*cuts[1:], np.inf], strict=True), 1):
            yield _cut_at(f"fold{number}", times, cut, (times > cut) & (times <= end))

    def describe(self) -> str:
        return f"up to {self.folds} successive periods, each tested on its past"


def times_of(rows: Rows, needed_by: str) -> np.ndarray:
    if (times := rows.exact_time) is None:
        raise InputError(
            f"{needed_by} needs the time of each rating; name a time column fourth in the "
            "`columns` of the ratings file, say `row_order = true` there if its rows are in "
            "order of time, or choose another split"
        )
    return times


def _moment(seconds: float) -> str:
    if abs(seconds) < 1e8:  # before 1973: such times are an order, and no dates
        return f"the time {seconds:.15g}"
    return f"{np.datetime64(int(seconds), 's')} UTC"


def _read_as_time(cut: float) -> np.ndarray:
    return to_times(pa.chunked_array([[cut]]), None, None, None)


def _as_time(cut: float, times: np.ndarray) -> float:
    """The cut in the unit of `times`. It is read as a file's cell is, unless it lies among them."""
    if times.dtype == np.int64:
        return in_nanoseconds(_read_as_time(cut)).item()
    return cut if times.min() <= cut <= times.max() else in_seconds(_read_as_time(cut)).item()


def _cut_at(name: str, times: np.ndarray, cut: float, is_test: np.ndarray) -> Split:
    seconds = in_seconds(np.array([cut], times.dtype)).item()
    return Split(name, positions_of(times <= cut), positions_of(is_test), cut=seconds)


def _cuts(times: np.ndarray, shares: list[float]) -> list[float]:
    """For each share, the time up to which most nearly that share of the rows, not all, lie."""
    ascending = np.sort(times)
    if not len(times) or ascending[0] == ascending[-1]:
        raise InputError("all ratings have the same time, so no cut divides them; check the column")

    def nearest(wanted: float) -> float:
        moment = ascending[min(int(wanted), len(times) - 1)]
        ends = (np.searchsorted(ascending, moment, side) for side in ("left", "right"))
        reached = min((end for end in ends if 0 < end < len(times)), key=lambda n: abs(n - wanted))
        return ascending[reached - 1].item()

    return [nearest(share * len(times)) for share in shares]
