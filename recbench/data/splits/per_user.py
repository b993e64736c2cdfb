"""Splits that divide each user's rows by shares."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from recbench.common.bands import positions_of
from recbench.common.errors import InputError
from recbench.data.dataset import Split
from recbench.data.splits.kinds import Share, SplitKind, Splittable
from recbench.data.splits.leave_out import FromEachUser, among_last, places_from_end, rows_per_user


class PerUser(FromEachUser):
    """The same share of each user's rows held out.

    Both shares are of all of the user's rows, rounded to the nearest whole number, and a half to
    the even one. One row always stays in training, and the validation rows give way first. A user
    whose test share rounds to 0 is not tested. Without validation rows, tuning holds out a share of
    each user's training rows.
    """

    test: Share = 0.2
    """The share of a user's rows that is tested."""
    validation: float = Field(default=0.0, ge=0, lt=1)
    """The share on which tuning is scored. It is never trained on."""

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.test + self.validation >= 1:
            raise ValueError("`test` and `validation` must add up to less than 1")
        return self

    def splits(self, source: Splittable) -> Iterator[Split]:
        rows = source.rows
        counts = rows_per_user(source)
        n_test = self._test_rows(counts)
        n_held_out = np.minimum(n_test + np.rint(self.validation * counts), counts - 1)
        for seed in self.seeds:
            place = places_from_end(rows, self.pick, seed)
            is_test, is_held_out = (among_last(rows, place, n) for n in (n_test, n_held_out))
            validation = positions_of(is_held_out & ~is_test) if self.validation else None
            if validation is not None and not len(validation):
                raise InputError(
                    f"no user has enough rows for validation = {self.validation:g} to round to "
                    "one; raise it under [split], or leave it out"
                )
            yield Split(
                self._name(seed), positions_of(~is_held_out), positions_of(is_test), validation
            )

    def _test_rows(self, counts: np.ndarray) -> np.ndarray:
        return np.minimum(np.rint(self.test * counts), counts - 1)

    def describe(self) -> str:
        shares = [1 - self.test - self.validation, self.validation, self.test]
        return f"{'/'.join(f'{100 * s:g}' for s in shares if s)} split per user{self._how()}"

    def mirror(self, folds: int | None, holdout: float, seed: int) -> SplitKind:
        return PerUser(test=holdout, pick=self.pick, seeds=self._draws(folds, seed))
