"""Paired differences between two models, with intervals and p-values.

A difference varies with the users who were tested, with the items where the split draws them,
and with the seeds of the fits. Each of these gives a variance and its degrees of freedom.

- For users and items, the degrees of freedom are n − 1, with n = (Σ rows)² / Σ rows² in the split
  where that is least. For the two models' seeds they are Satterthwaite's.
- The training items are drawn too. So one split's variance over items is added again, times test
  rows / training rows, as in Nadeau and Bengio's corrected test.
- What differs between fits in one user's score is part of two variances, and is counted once.
- The standard error is at least 3 / users of the difference, so equal ones give no certainty.
- The p-value is the level at which the interval just reaches 0, and is at least 10⁻¹².
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

LEVEL = 0.05
LEAST_UNITS = 10  # users, or drawn items, for a p-value

# The levels at which the margin is computed. A p-value is interpolated between them.
_LEVELS = np.union1d(np.geomspace(1e-12, 1, 241), LEVEL)
_T = np.geomspace(1e16, 1e-7, 12_000)  # where Student's density is integrated, from its tail


class Totals(NamedTuple):
    """One fit's score, as a sum and a count for each test user or each test item."""

    units: np.ndarray  # the users' or items' numbers, alike in all splits; none occurs twice
    sums: np.ndarray
    counts: np.ndarray


# A fit's totals by user and, where the split draws items, by item.
FitTotals = Sequence[Totals]


class Difference(NamedTuple):
    """other − reference, its 95% interval and its two-sided p-value."""

    estimate: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan
    untested: str = ""  # why there is no p-value: "no score", "few users", "few items", "one fit"
    p_of_these_fits: float = np.nan  # `p`, or with one fit, the p-value that leaves its seed aside


class _Variance(NamedTuple):
    value: float
    freedom: float


@dataclass(eq=False)
class _Mean:
    """The mean of several scores, and each user's and item's first-order influence on it."""

    scores: list[float] = field(default_factory=list)
    summed: list[np.ndarray] = field(default_factory=list)  # influences, by user and by item
    squares: list[float] = field(default_factory=list)

    def add(self, score: float, influences: Sequence[np.ndarray]) -> None:
        self.scores.append(score)
        for axis, influence in enumerate(influences):
            if axis == len(self.summed):
                self.summed.append(np.zeros(0))
                self.squares.append(0.0)
            if (more := len(influence) - len(self.summed[axis])) > 0:
                self.summed[axis] = np.concatenate([self.summed[axis], np.zeros(more)])
            self.summed[axis][: len(influence)] += influence
            self.squares[axis] += _sum_of_squares(influence)

    @property
    def score(self) -> float:
        return float(np.mean(self.scores))

    def influence(self, axis: int) -> np.ndarray:
        return self.summed[axis] / len(self.scores)

    def spread(self) -> _Variance:
        """The variance of the mean, from how the scores differ."""
        n = len(self.scores)
        return _Variance(float(np.var(self.scores, ddof=1)) / n if n > 1 else 0.0, n - 1)

    def noise(self) -> np.ndarray:
        """The part of `spread` that sampling users, and items, accounts for as well."""
        n = len(self.scores)
        within = np.subtract(self.squares, [_sum_of_squares(summed) / n for summed in self.summed])
        return within / max(n * (n - 1), 1)


def compare(
    splits: Iterable[tuple[Iterable[FitTotals], Iterable[FitTotals]]],
    pooling: str,
    seeded: tuple[bool, bool] = (False, False),
    test_to_train: float = 0.0,
) -> Difference:
    """The mean over splits of one model's score minus the reference's.

    Parameters
    ----------
    splits
        For each split, the reference's fits and the other model's: one for each model seed.
        Every fit must have a score. Fits are read one at a time.
    pooling
        "mean" if a score is Σ sums / Σ counts, or "root-mean" if it is the root of that.
    seeded
        Whether a seed changes the fit, for the reference and for the other model.
    test_to_train
        Where the split draws items, its test rows divided by its training rows.
    """
    differences = _Mean()
    sizes: list[np.ndarray] = []
    over_seeds: tuple[list[_Mean], list[_Mean]] = [], []
    seed_noise = np.zeros(1)
    for pair in splits:
        reference, other = means = [_over_seeds(fits, pooling, sizes) for fits in pair]
        axes = range(len(other.summed))
        differences.add(
            other.score - reference.score,
            [other.influence(axis) - reference.influence(axis) for axis in axes],
        )
        for side, mean in zip(over_seeds, means, strict=True):
            side.append(_Mean(mean.scores))
            seed_noise = seed_noise + mean.noise()
    if not (n_splits := len(differences.scores)):
        return Difference(np.nan, untested="no score")
    # Averaging equal fits leaves a rounding error, which would count as a steady difference.
    scale = max(abs(mean.score) for mean in over_seeds[0])
    estimate = differences.score if abs(differences.score) > 1e-12 * scale else 0.0
    counts, effective = np.min(sizes, axis=0).T
    for unit, count in zip(("users", "items"), counts, strict=False):
        if count < LEAST_UNITS:
            return Difference(estimate, untested=f"few {unit}")

    sampling = [
        _sampling(differences.influence(axis), counts[axis], effective[axis], estimate)
        for axis in range(len(counts))
    ]
    if len(sampling) > 1:  # the training items were drawn too (Nadeau and Bengio, 2003)
        in_training = test_to_train * differences.squares[1] / n_splits
        sampling[1] = sampling[1]._replace(value=sampling[1].value + in_training)
    lacks_seeds = any(
        is_seeded and any(len(mean.scores) == 1 for mean in side)
        for is_seeded, side in zip(seeded, over_seeds, strict=True)
    )
    if lacks_seeds and n_splits > 1:  # each split's fit has another seed
        fits, noise = differences.spread(), differences.noise()
    else:
        fits = _welch([mean.spread() for side in over_seeds for mean in side])
        fits, noise = fits._replace(value=fits.value / n_splits**2), seed_noise / n_splits**2
    # What differs between the fits in a user's score is in both variances, and counts once.
    steady = [
        part._replace(value=part.value - shared)
        for part, shared in zip(sampling, np.broadcast_to(noise, len(sampling)), strict=True)
    ]
    margins = np.maximum(_margins(sampling), _margins([*steady, fits]))
    margin = float(margins[np.searchsorted(_LEVELS, LEVEL)])
    interval = estimate - margin, estimate + margin
    log_p = np.interp(abs(estimate), margins[::-1], np.log(_LEVELS[::-1])) if estimate else 0
    p = float(np.exp(log_p))
    if lacks_seeds and n_splits == 1:
        return Difference(estimate, *interval, np.nan, "one fit", p)
    return Difference(estimate, *interval, p, "", p)


def holm(p_values: Iterable[float]) -> list[float]:
    """Holm's step-down correction, in the order given. A NaN stays NaN and counts as no test."""
    p = np.array(list(p_values), np.float64)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    p[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return p.tolist()


def _over_seeds(fits: Iterable[FitTotals], pooling: str, sizes: list[np.ndarray]) -> _Mean:
    """Also adds to `sizes` each fit's numbers of scored users and items, plain and effective."""
    mean = _Mean()
    for fit in fits:
        scores, influences = zip(*(_linearised(totals, pooling) for totals in fit), strict=True)
        mean.add(scores[0], influences)
        sizes.append(np.array([_sizes(totals.counts) for totals in fit]))
    return mean


def _linearised(totals: Totals, pooling: str) -> tuple[float, np.ndarray]:
    """The score, and by how much each unit moves it (the delta method)."""
    count = totals.counts.sum()
    mean = float(totals.sums.sum() / count)
    score = mean**0.5 if pooling == "root-mean" else mean
    slope = 0.5 / score if pooling == "root-mean" and score else 1.0
    influence = np.zeros(totals.units.max() + 1)
    influence[totals.units] = (totals.sums - mean * totals.counts) * (slope / count)
    return score, influence


def _sizes(counts: np.ndarray) -> tuple[int, float]:
    """The second is Kish's: it is smaller where a few units hold most of the rows."""
    weights = counts.astype(float)
    return int(np.count_nonzero(counts)), max(2.0, weights.sum() ** 2 / _sum_of_squares(weights))


def _sum_of_squares(values: np.ndarray) -> float:
    """Without BLAS, whose rounding depends on its threads."""
    return float(np.einsum("i,i", values, values))


def _sampling(influence: np.ndarray, n: float, effective: float, estimate: float) -> _Variance:
    variance = _sum_of_squares(influence) * effective / (effective - 1)
    # Where all n units agree, up to 3 in n of the others may still differ (the rule of three).
    return _Variance(max(variance, (3 * estimate / n) ** 2), effective - 1)


def _welch(parts: Sequence[_Variance]) -> _Variance:
    """Their sum, with Satterthwaite's degrees of freedom."""
    parts = [part for part in parts if part.value > 0]
    total = sum(part.value for part in parts)
    return _Variance(total, 1 / (sum((v / total) ** 2 / freedom for v, freedom in parts) or 1))


def _margins(parts: Sequence[_Variance]) -> np.ndarray:
    """Half the interval's width at each level: √Σ t²·variance, each with its own t (Banerjee).

    One t for the sum is too sure of itself when few seeds happen to agree.
    """
    squares = (_t_quantiles(freedom) ** 2 * value for value, freedom in parts if value > 0)
    return np.sqrt(sum(squares, np.zeros(len(_LEVELS))))


@lru_cache(256)
def _t_quantiles(freedom: float) -> np.ndarray:
    """Student's two-sided t at each level. A report loads no SciPy, which would take 0.2 s more."""
    density = _T * np.exp(-(freedom + 1) / 2 * np.log1p(_T**2 / freedom))  # over log t
    tail = np.cumsum(density) - density / 2 + np.finfo(float).tiny
    return np.exp(np.interp(np.log(_LEVELS), np.log(tail / tail[-1]), np.log(_T)))
