"""Paired differences between two models, with bootstrap intervals and p-values."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

REPLICATES = 4999  # p can reach 0.0002, so 0.004 after Holm's correction over 20 rows
_MOST_UNITS = 2048  # more users than this are resampled in random bundles, at a constant cost
_BATCH = 128  # replicates whose weights are floats at one time


class Difference(NamedTuple):
    """other − reference, its 95% interval and its two-sided p-value."""

    estimate: float
    low: float
    high: float
    p: float


def compare(
    reference: Sequence[pd.DataFrame],
    other: Sequence[pd.DataFrame],
    column: str,
    pooling: str,
    *,
    replicates: int = REPLICATES,
    seed: int = 0,
) -> Difference:
    """The mean over splits of other's score minus reference's, from a `Scores.users` per split.

    Each replicate draws users with replacement, once for all splits and both models, because a
    user's rows go together and splits share rows. Splits in which either model has no score are
    left out; with none left, all four numbers are NaN. If a split's score rests on one user, its
    uncertainty is unknown, and only the estimate is a number.
    """
    if pooling not in ("mean", "root-mean"):
        raise ValueError(f"{column} does not pool over users, so it has no paired difference")
    sums, counts = f"{column}:sum", f"{column}:count"
    frames = [
        frame
        for pair in zip(reference, other, strict=True)
        if all(counts in frame and frame[counts].to_numpy().any() for frame in pair)
        for frame in pair
    ]
    if not frames:
        return Difference(np.nan, np.nan, np.nan, np.nan)
    rng = np.random.default_rng([seed, 1])
    table = _by_unit(frames, sums, counts, rng)
    estimate = float(_statistic(table.sum(axis=0, keepdims=True), pooling)[0])
    unit_counts = table[..., 1].reshape(len(table), -1)
    if np.count_nonzero(unit_counts, axis=0).min() < 2:
        return Difference(estimate, np.nan, np.nan, np.nan)

    weights, flat = _weights(len(table), replicates, seed), table.reshape(len(table), -1)
    batches = np.array_split(weights, -(-replicates // _BATCH))
    drawn = np.concatenate(
        [
            _statistic((w.astype(float) @ flat).reshape(-1, *table.shape[1:]), pooling)
            for w in batches
        ]
    )
    # A bootstrap of few users is too sure of itself. This factor turns a normal spread into
    # Student's, for Kish's effective number of users in the split that has the fewest.
    n = max(2.0, (unit_counts.sum(axis=0) ** 2 / np.square(unit_counts).sum(axis=0)).min())
    errors = np.sort(np.abs(drawn - estimate) * np.sqrt(n / rng.chisquare(n - 1, replicates)))
    margin = float(errors[min(replicates, 19 * (replicates + 1) // 20) - 1])
    p = (1 + np.count_nonzero(errors >= abs(estimate))) / (1 + replicates)
    return Difference(estimate, estimate - margin, estimate + margin, float(p))


def holm(p_values: Iterable[float]) -> list[float]:
    """Holm's step-down correction, in the order given. A NaN stays NaN and counts as no test."""
    p = np.array(list(p_values), np.float64)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    p[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return p.tolist()


def _by_unit(
    frames: list[pd.DataFrame], sums: str, counts: str, rng: np.random.Generator
) -> np.ndarray:
    """Totals by (user or bundle of users, split, model, sum or count)."""
    ids = pd.concat([frame["user"] for frame in frames], ignore_index=True).astype("string")
    user, distinct = pd.factorize(ids, sort=True)
    total, count = (np.concatenate([f[c].to_numpy(float) for f in frames]) for c in (sums, counts))
    scored = np.flatnonzero(np.bincount(user, count))
    n_units = min(len(scored), _MOST_UNITS)
    unit = np.zeros(len(distinct), np.int64)  # a user with no score adds nothing to unit 0
    unit[scored] = rng.permutation(len(scored)) % n_units
    cell = unit[user] * len(frames) + np.repeat(np.arange(len(frames)), [len(f) for f in frames])
    table = np.stack([np.bincount(cell, v, n_units * len(frames)) for v in (total, count)], axis=1)
    return table.reshape(n_units, -1, 2, 2)


def _statistic(totals: np.ndarray, pooling: str) -> np.ndarray:
    """Per replicate, the mean difference over the splits from which it drew a user."""
    with np.errstate(invalid="ignore"):
        scores = totals[..., 0] / totals[..., 1]
        if pooling == "root-mean":
            scores = np.sqrt(scores)
        differences = scores[..., 1] - scores[..., 0]
        return np.nansum(differences, axis=1) / np.isfinite(differences).sum(axis=1)


@lru_cache(maxsize=4)  # a table's comparisons share their draws, which cost more than the rest
def _weights(n_units: int, replicates: int, seed: int) -> np.ndarray:
    """How often each replicate draws each unit."""
    rng = np.random.default_rng([seed, 0])
    weights = np.empty((replicates, n_units), np.uint8)
    for batch in np.array_split(weights, -(-replicates // _BATCH)):
        draws = rng.integers(n_units, size=batch.shape) + n_units * np.arange(len(batch))[:, None]
        batch[:] = np.bincount(draws.ravel(), minlength=batch.size).reshape(batch.shape)
    return weights
