"""Splits whose test users are new to the model, and bring a history."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field

from recbench.common.bands import is_among, positions_of
from recbench.data.dataset import Split
from recbench.data.splits.kinds import (
    Seeds,
    Share,
    SplitKind,
    Splittable,
    describe_seeds,
    shuffled,
)
from recbench.data.splits.leave_out import Pick, among_last, places_from_end, rows_per_user


class _WithHistory(SplitKind):
    history: Share = 0.8
    """The share of a test user's rows that the model is given at test time."""
    pick: Pick = "random"
    """Which of that user's rows are to be predicted."""

    def too_few_rows(self, source: Splittable) -> int:
        return int(np.count_nonzero(rows_per_user(self.divisible(source)) == 1))

    def _split(self, name: str, source: Splittable, users: np.ndarray, seed: int) -> Split:
        rows, counts = source.rows, rows_per_user(source)
        n_history = np.clip(np.rint(self.history * counts), 1, counts - 1)
        is_last = among_last(rows, places_from_end(rows, self.pick, seed), counts - n_history)
        leaves = is_among(rows.user, users)
        history = positions_of(leaves & ~is_last)
        return Split(name, positions_of(~leaves), positions_of(leaves & is_last), history=history)

    def _histories(self) -> str:
        which = "the earliest" if self.pick == "latest" else "a random"
        return f"{which} {100 * self.history:g}% of their rows given as history"


class HeldOutUsers(_WithHistory):
    """Whole users leave training. A part of their rows is given at test time.

    The history has at least one row, and leaves at least one to test. The model is shown its items
    and not its ratings, so this split ranks and reports no errors. Tuning holds out training users
    in the same way.
    """

    test: Share = 0.1
    """The share of the users with two rows or more who leave training."""
    seeds: Seeds = Field(default=[0])
    """One split per seed."""

    def splits(self, source: Splittable) -> Iterator[Split]:
        for seed in self.seeds:
            users = _shuffled_users(source, seed)
            chosen = users[: round(self.test * len(users))]
            yield self._split(f"seed{seed}", source, chosen, seed)

    def count(self, source: Splittable) -> int:
        return len(self.seeds)

    def describe(self) -> str:
        seeds = describe_seeds(self.seeds)
        return f"{100 * self.test:g}% of users held out, {self._histories()}, {seeds}"

    def mirror(self, folds: int | None, holdout: float, seed: int) -> SplitKind:
        alike: dict[str, Any] = {"history": self.history, "pick": self.pick}
        if folds is None:
            return HeldOutUsers(test=holdout, seeds=[seed], **alike)
        return _UserFolds(folds=folds, seed=seed, **alike)


class _UserFolds(_WithHistory):
    folds: int
    seed: int

    def splits(self, source: Splittable) -> Iterator[Split]:
        parts = np.array_split(_shuffled_users(source, self.seed), self.folds)
        for number, users in enumerate(parts, 1):
            yield self._split(f"fold{number}", source, users, self.seed)

    def describe(self) -> str:
        return f"{self.folds} folds of held-out users, {self._histories()}, seed {self.seed}"


def _shuffled_users(source: Splittable, seed: int) -> np.ndarray:
    """Those who have a row to give and a row to predict."""
    users = np.flatnonzero(rows_per_user(source) > 1)
    return users[shuffled(len(users), seed)]
