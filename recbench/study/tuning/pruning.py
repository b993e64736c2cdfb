"""Drops a trial as soon as it is clear that it will not be among the best.

A trial is held against a rival from the earlier batches, so the verdict is the same at any number
of jobs. Optuna's pruners would need the whole search in each job's process. Those for steps also
drop a trial that merely starts slowly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan, sqrt
from typing import NamedTuple, Self

import numpy as np

from recbench.evaluation.columns import ranking_metrics
from recbench.evaluation.scoring import Band
from recbench.models.model import Context
from recbench.predictors.predictor import Predictor
from recbench.study.file.spec import Stop
from recbench.study.training.validation import Criterion, Fold

_ONE_IN = 8  # validation users is in the sample
_LEAST_SAMPLE = 512
_LEAST_USERS = 4 * _LEAST_SAMPLE
_GROUPS = 32  # of the sampled users; a trial keeps the mean of each
_CLEARLY = 3.4  # standard errors, by which an equal trial falls behind once in a thousand times
_LEAST_LOOKS = 6


class Verdict(NamedTuple):
    when: str  # the trial was dropped, in words
    cost: float  # a guess, for the sampler alone


class Pruned(Exception):
    """Ends a trial's fit."""


@dataclass(frozen=True)
class Rival:
    """The trial that another must be able to catch up with. Lower costs are better."""

    cost: float
    sample: Sequence[float]

    @classmethod
    def among(cls, costs: Sequence[float], samples: Sequence[Sequence[float]]) -> Self | None:
        """Of the trials so far; NaN is the cost of one that has no score.

        TPE goes by which trials are the best tenth. The rival lies just below those, so that
        pruning leaves the course of the search alone.
        """
        ranked = sorted((cost, number) for number, cost in enumerate(costs) if not isnan(cost))
        if (place := 1 + len(costs) // 10) >= len(ranked):
            return None
        cost, number = ranked[place]
        return cls(cost, samples[number])

    def on_sample(self, sample: Sequence[float]) -> Verdict | None:
        """A paired t-test over the groups of users."""
        if not (sample and self.sample):
            return None
        gaps = np.subtract(sample, self.sample)
        if gaps.mean() > _CLEARLY * gaps.std(ddof=1) / sqrt(len(gaps)):
            return Verdict("on a sample of users", self.cost + float(gaps.mean()))
        return None

    def on_curve(self, curve: Sequence[float], stop: Stop) -> Verdict | None:
        """At the first look from which the trial would end behind even if its gains never slowed.

        `curve` has the cost at each look. The pace is that of the later half of the looks so far,
        which spans at least the pause that `patience` allows.
        """
        best = np.fmin.accumulate(curve)
        looks = np.arange(max(_LEAST_LOOKS, 2 * stop.patience), len(curve) + 1)
        now, before = best[looks - 1], best[looks // 2 - 1]
        pace = (before - now) / (looks - looks // 2)
        is_hopeless = now - pace * (stop.max_steps / stop.every - looks) > self.cost
        if not is_hopeless.any():
            return None
        first = is_hopeless.argmax()
        return Verdict(f"at step {looks[first] * stop.every}", float(now[first]))


class TwoParts:
    """A fold's users as a seeded sample, which is ranked first, and the rest."""

    def __init__(self, fold: Fold, criterion: Criterion, users: np.ndarray) -> None:
        size = max(_LEAST_SAMPLE, len(users) // _ONE_IN) // _GROUPS * _GROUPS
        self._criterion, self._users = criterion, np.sort(users)
        self._groups = users[:size].reshape(_GROUPS, -1)
        self._sample, self._rest = fold.of_users(users[:size]), fold.of_users(users[size:])
        self._totals = np.zeros((2, len(fold.train.users)))  # each user's latest sum and count

    @classmethod
    def of(cls, fold: Fold, criterion: Criterion) -> Self | None:
        """None unless the score is a mean over many users, who need not be folded in first."""
        if criterion.column not in ranking_metrics(criterion.spec) or fold.protocol.folds_in:
            return None
        users = fold.shuffled_users()
        return cls(fold, criterion, users) if len(users) >= _LEAST_USERS else None

    def sample_costs(self, predictor: Predictor, context: Context) -> list[float]:
        """One for each group. It is NaN for a group with nothing to score, which drops no trial."""
        self._criterion.summary(predictor, self._sample, context, self._keep)
        sums, counts = self._totals[:, self._groups].sum(axis=2)
        with np.errstate(invalid="ignore"):
            return [self._criterion.cost(float(mean)) for mean in sums / counts]

    def whole_score(self, predictor: Predictor, context: Context) -> float:
        """After `sample_costs` of the same predictor."""
        self._criterion.summary(predictor, self._rest, context, self._keep)
        total, count = (own[self._users].sum() for own in self._totals)
        if not count:
            raise self._criterion.nothing_in(self._rest)
        return float(total / count)

    def _keep(self, band: Band) -> None:
        self._totals[:, band.users] = band.totals[self._criterion.column]
