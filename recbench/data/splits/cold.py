"""Splits that hold out whole users or whole items."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from recbench.common.bands import is_among, occurrences, positions_of
from recbench.data.dataset import Split
from recbench.data.splits.kinds import (
    Seeds,
    Share,
    SplitKind,
    Splittable,
    describe_seeds,
    shuffled,
)


class _Cold(SplitKind):
    entity: ClassVar[Literal["user", "item"]]

    test: Share = 0.2
    """The share of the rated users or items whose rows are all held out."""
    seeds: Seeds = Field(default=[0])
    """One split per seed."""

    def splits(self, source: Splittable) -> Iterator[Split]:
        owners = getattr(source.rows, self.entity)
        for seed in self.seeds:
            rated = _shuffled_owners(owners, seed)
            cold = is_among(owners, rated[: round(self.test * len(rated))])
            yield Split(f"seed{seed}", positions_of(~cold), positions_of(cold))

    def count(self, source: Splittable) -> int:
        return len(self.seeds)

    def describe(self) -> str:
        return (
            f"{100 * self.test:g}% of {self.entity}s held out whole, {describe_seeds(self.seeds)}"
        )

    def mirror(self, folds: int | None, holdout: float, seed: int) -> SplitKind:
        if folds is None:
            return type(self)(test=holdout, seeds=[seed])
        return _ColdFolds(entity=self.entity, folds=folds, seed=seed)


class ColdItem(_Cold):
    """Whole items held out; their side data stays."""

    entity = "item"
    draws_items = True


class ColdUser(_Cold):
    """Whole users held out; their side data stays."""

    entity = "user"


class _ColdFolds(SplitKind):
    entity: str
    folds: int
    seed: int

    def splits(self, source: Splittable) -> Iterator[Split]:
        owners = getattr(source.rows, self.entity)
        parts = np.array_split(_shuffled_owners(owners, self.seed), self.folds)
        for number, part in enumerate(parts, 1):
            cold = is_among(owners, part)
            yield Split(f"fold{number}", positions_of(~cold), positions_of(cold))

    def describe(self) -> str:
        return f"{self.folds}-fold cross-validation over whole {self.entity}s, seed {self.seed}"


def _shuffled_owners(owners: np.ndarray, seed: int) -> np.ndarray:
    rated = np.flatnonzero(occurrences(owners, owners.max(initial=0) + 1))
    return rated[shuffled(len(rated), seed)]
