"""The split that tests each user's last event."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from recbench.common.bands import extremes, map_bands, occurrences, positions_of, spans, take
from recbench.common.errors import InputError
from recbench.data.dataset import Rows, Split
from recbench.data.sequences import places_of
from recbench.data.splits.kinds import Share, SplitKind, Splittable
from recbench.data.splits.temporal import Cut, cut_among, cut_in_seconds, cuts_at, describe_cut

_NAME = "next-item"
_FEWEST_EVENTS = 3  # one each to train, to validate and to test


class NextItem(SplitKind):
    """Each user's last event is tested, with all of that user's earlier events as the history.

    The event before it is the validation event, on which tuning and early stopping are scored.
    Users with under three events only train. Events with equal times are in the order of the file.
    The split sets tuning's task itself, so `folds` and `holdout` under `[tuning]` do not apply.
    """

    reads_order = True

    refit: bool = True
    """Whether the final fit also learns from the events that tuning holds out.

    With false it does not, but they are still in the users' histories at test time.
    """
    cut: Cut = None
    """End all training at one time, so that no model learns from any user's future.

    Give a date, a time, a number like the file's times, or the share of the events that come
    before it, such as 0.9. Each user's last event after the cut is then tested.
    """
    validation: Share = 0.1
    """With `cut`: tuning cuts again, before this share of the events up to the cut."""

    @model_validator(mode="after")
    def _validation_needs_a_cut(self) -> Self:
        if self.cut is None and self.validation != type(self).model_fields["validation"].default:
            raise ValueError("`validation` needs `cut`; without one, each user has one such event")
        return self

    @property
    def by_time(self) -> bool:
        return True

    def _splits_of_events(self, source: Splittable) -> list[Split]:
        return list(self.splits(source))

    def splits(self, source: Splittable) -> Iterator[Split]:
        """Its positions count events from the start, since it divides equal times too."""
        log, n_users = source.log, len(source.users)
        places_of(log, 'kind = "next-item"')
        everything = np.ones(len(log), bool)
        if self.cut is None:
            is_tested = take(occurrences(log.user, n_users) >= _FEWEST_EVENTS, log.user)
            if not is_tested.any():
                raise InputError(
                    'kind = "next-item" tests users with three events or more, and there is none; '
                    "check that the first column holds the users, or choose another split"
                )
            past = ~_last(log, is_tested, n_users)
            earlier = past & ~_last(log, is_tested & past, n_users)
            cuts: list[Any] = [None, None]
        else:
            times: Any = log.exact_time
            past = times <= (cut := self._cut_among(times))
            has_two_times = np.ptp(extremes(before := take(times, positions_of(past)))) > 0
            earlier_cut = cuts_at(before, [1 - self.validation])[0] if has_two_times else cut
            earlier = times <= earlier_cut
            cuts = [cut_in_seconds(moment, times) for moment in (cut, earlier_cut)]

        def split(name: str, known: np.ndarray, end: np.ndarray, trained: np.ndarray) -> Split:
            """Tests each user's last event that is in `end` and not in `known`."""
            tested = _last(log, end & ~known, n_users)
            history = positions_of(end & ~trained & ~tested)
            return Split(
                name, positions_of(trained), positions_of(tested), history=history, continues=True
            )

        tuning = replace(split(f"{_NAME}-inner1", earlier, past, earlier), cut=cuts[1])
        if self.refit:
            final = replace(split(_NAME, past, everything, past), cut=cuts[0])
        else:
            final = split(_NAME, past, everything, earlier)
            final = replace(final, cut=cuts[1], validation=tuning.test)
        yield replace(final, tuning=tuning)

    @property
    def _is_share(self) -> bool:
        return self.cut is not None and 0 < self.cut < 1

    def _cut_among(self, times: np.ndarray) -> float:
        assert self.cut is not None
        if self._is_share:
            return cuts_at(times, [self.cut])[0]
        return cut_among(times, self.cut, f"a next-item split at {describe_cut(self.cut)}")

    def count(self, source: Splittable) -> int:
        return 1

    def too_few_rows(self, source: Splittable) -> int:
        counts = occurrences(source.log.user, len(source.users))
        return 0 if self.cut is not None else int(((counts > 0) & (counts < _FEWEST_EVENTS)).sum())

    def describe(self) -> str:
        after = ""
        if self.cut is not None:
            first = f"the first {100 * self.cut:g}% of all events"
            after = f" after {first if self._is_share else describe_cut(self.cut)}"
        trained = "" if self.refit else ", validation events not trained on"
        return f"next-item split, each user's last event{after} held out{trained}"

    def describe_tuning(self) -> str:
        if self.cut is None:
            return "each user's last event but one"
        return f"each user's last event among the latest {100 * self.validation:g}% before the cut"


def _last(log: Rows, among: np.ndarray, n_users: int) -> np.ndarray:
    """A mask of each user's latest event among those of a mask."""
    assert log.place is not None
    latest = np.full(n_users, -1, np.int32)
    for span in spans(len(log)):
        np.maximum.at(latest, log.user[span][among[span]], log.place[span][among[span]])
    return map_bands(lambda user, place: place == latest[user], log.user, log.place)
