"""Splits that hold out a few rows of each user."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from recbench.common.bands import map_bands, occurrences, positions_of, whole_runs
from recbench.common.on_disk import joined
from recbench.data.dataset import Rows, Split
from recbench.data.splits.kinds import (
    Seeds,
    SplitKind,
    Splittable,
    describe_seeds,
    holding_out,
    shuffled,
)
from recbench.data.splits.temporal import times_of

Pick = Literal["random", "latest"]


def places_from_end(rows: Rows, pick: Pick, seed: int) -> np.ndarray:
    """Each row's place among its user's, from 1 for the latest, or in a random order."""
    by_time = [times_of(rows, 'pick = "latest"')] if pick == "latest" else []
    keys = [shuffled(len(rows), seed), *by_time, rows.user]

    def of_band(span: slice) -> np.ndarray:
        user = rows.user[span]
        places = np.empty(len(user), np.int32)
        order = np.lexsort([key[span] for key in keys])
        places[order] = np.searchsorted(user, user, side="right") - np.arange(len(user))
        return places

    return joined(map(of_band, whole_runs(rows.user)))


def among_last(rows: Rows, places: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which rows are among their user's last `counts[user]`."""
    return map_bands(lambda user, place: place <= counts[user], rows.user, places)


def rows_per_user(source: Splittable) -> np.ndarray:
    return occurrences(source.rows.user, len(source.users))


class FromEachUser(SplitKind):
    """What the kinds that test every user have in common."""

    pick: Pick = "random"
    """Which of a user's rows are held out."""
    seeds: Seeds = Field(default=[0])
    """One split per seed. With `latest`, the one seed orders equal times."""

    @model_validator(mode="after")
    def _latest_once(self) -> Self:
        if self.pick == "latest" and len(self.seeds) > 1:
            raise ValueError('pick = "latest" makes one split; give one seed')
        return self

    def count(self, source: Splittable) -> int:
        return len(self.seeds)

    def too_few_rows(self, source: Splittable) -> int:
        counts = rows_per_user(self.divisible(source))
        return int(np.count_nonzero(self._test_rows(counts[counts > 0]) == 0))

    def _test_rows(self, counts: np.ndarray) -> np.ndarray:
        """How many are tested, of users with so many rows."""
        raise NotImplementedError

    def _name(self, seed: int) -> str:
        return "latest" if self.pick == "latest" else f"seed{seed}"

    def _how(self) -> str:
        if self.pick == "latest":
            return ", the latest"
        return f" at random, {describe_seeds(self.seeds)}"

    def _draws(self, folds: int | None, seed: int) -> list[int]:
        """The seeds of tuning's splits."""
        return [seed + n for n in range(1 if self.pick == "latest" else folds or 1)]


class LeaveOut(FromEachUser):
    """`n` test rows from each user who has more than `n`.

    Tuning holds out `n` more rows of each user.
    """

    n: int = Field(default=1, ge=1, lt=2**31)
    """Rows held out per user."""

    def splits(self, source: Splittable) -> Iterator[Split]:
        rows = source.rows
        n_test = self._test_rows(rows_per_user(source))
        for seed in self.seeds:
            test = positions_of(among_last(rows, places_from_end(rows, self.pick, seed), n_test))
            yield holding_out(self._name(seed), test, len(rows))

    def _test_rows(self, counts: np.ndarray) -> np.ndarray:
        return np.where(counts > self.n, self.n, 0)

    def describe(self) -> str:
        return f"leave-{self.n}-out per user{self._how()}"

    def mirror(self, folds: int | None, holdout: float, seed: int) -> SplitKind:
        return LeaveOut(n=self.n, pick=self.pick, seeds=self._draws(folds, seed))
