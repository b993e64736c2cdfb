"""Splits at a moment in time."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, time
from numbers import Integral, Real
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field, model_validator

from recbench.common.bands import loaded, positions_of
from recbench.common.errors import InputError
from recbench.data.dataset import Rows, Split
from recbench.data.readers.times import in_nanoseconds, in_seconds, to_times
from recbench.data.splits.kinds import Share, SplitKind, Splittable


def _as_number(cut: Any) -> Any:
    if isinstance(cut, str):
        cut = datetime.fromisoformat(cut)
    if isinstance(cut, date):
        moment = cut if isinstance(cut, datetime) else datetime.combine(cut, time())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    is_number = isinstance(cut, Real) and not isinstance(cut, bool)
    if cut is not None and not (is_number and abs(cut) < 2**63):
        raise ValueError(f"give a date, a time or a number like the file's, not {cut!r:.60}")
    return int(cut) if isinstance(cut, Integral) else cut


Cut = Annotated[int | float | None, BeforeValidator(_as_number)]


class Temporal(SplitKind):
    """One cut in time: every test row is later than every training row.

    Rows up to and including the cut are trained on, but for any `validation` rows. Without those,
    tuning makes an earlier cut. With k `folds` it makes k + 1 periods, and tests each but the first
    on those before it.
    """

    test: Share = 0.2
    """The share of rows after the cut, as nearly as equal times allow."""
    cut: Cut = None
    """Instead of `test`: the last moment of training, as a TOML date, a date-time or a number.

    A bare date means the midnight at which that day starts, and a time with no offset is UTC. A
    number is read like the file's times, so it can be copied from the file.
    """
    validation: float = Field(default=0.0, ge=0, lt=1)
    """The share of all rows, just before the cut, on which tuning and early stopping are scored.

    They are never trained on.
    """

    @model_validator(mode="after")
    def _one_way_to_cut(self) -> Self:
        # Compared with the default, so that a dump of these settings parses again.
        if self.cut is not None and self.test != type(self).model_fields["test"].default:
            raise ValueError("give `test` or `cut`, not both")
        if self.validation + self.test * (self.cut is None) >= 1:
            raise ValueError("`test` and `validation` must add up to less than 1")
        return self

    @property
    def by_time(self) -> bool:
        return True

    def splits(self, source: Splittable) -> Iterator[Split]:
        times = times_of(source.rows, "a temporal split")
        if self.cut is None:
            (cut,) = cuts_at(times, [1 - self.test])
        else:
            cut = cut_among(times, self.cut, f"a {self.describe()}")
        if not self.validation:
            yield _cut_at("temporal", times, cut, times > cut)
            return
        past = times[times <= cut]
        if (share := 1 - self.validation * len(times) / len(past)) <= 0 or not np.ptp(past):
            raise InputError(
                f"validation = {self.validation:g} leaves none of the {len(past):,} rows before "
                "the cut to train on; lower it under [split], or cut later"
            )
        (earlier,) = cuts_at(past, [share])
        split = _cut_at("temporal", times, earlier, times > cut)
        yield replace(split, validation=positions_of((times > earlier) & (times <= cut)))

    def count(self, source: Splittable) -> int:
        return 1

    def describe(self) -> str:
        before = f", {100 * self.validation:g}% before that for validation" * bool(self.validation)
        if self.cut is None:
            return f"temporal split, the latest {100 * self.test:g}% held out{before}"
        return f"temporal split after {describe_cut(self.cut)}{before}"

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
        cuts = sorted(set(cuts_at(times, [(n + 1) / (self.folds + 1) for n in range(self.folds)])))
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


def cut_among(times: np.ndarray, given: float, split: str) -> float:
    """A study's cut in the unit of `times`, of which some must lie on each side."""
    cut = _as_time(given, times)
    if not times.min() <= cut < times.max():
        side = "training" if cut < times.min() else "test"
        first, last = (_moment(end) for end in in_seconds(np.array([times.min(), times.max()])))
        raise InputError(
            f"{split} has no {side} rows, as the ratings run from {first} to {last}; give a `cut` "
            "between them"
        )
    return cut


def describe_cut(cut: float) -> str:
    return _moment(in_seconds(_read_as_time(cut))[0])


def cut_in_seconds(cut: float, times: np.ndarray) -> float:
    return in_seconds(np.array([cut], times.dtype)).item()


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
    seconds = cut_in_seconds(cut, times)
    return Split(name, positions_of(times <= cut), positions_of(is_test), cut=seconds)


def cuts_at(times: np.ndarray, shares: list[float]) -> list[float]:
    """For each share, the time up to which most nearly that share of the rows, not all, lie."""
    ascending = loaded(times)
    ascending.sort()
    if not len(times) or ascending[0] == ascending[-1]:
        raise InputError("all ratings have the same time, so no cut divides them; check the column")

    def nearest(wanted: float) -> float:
        moment = ascending[min(int(wanted), len(times) - 1)]
        ends = (np.searchsorted(ascending, moment, side) for side in ("left", "right"))
        reached = min((end for end in ends if 0 < end < len(times)), key=lambda n: abs(n - wanted))
        return ascending[reached - 1].item()

    return [nearest(share * len(times)) for share in shares]
