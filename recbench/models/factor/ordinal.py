"""The part of a Gibbs sampler that reads ratings as ordered levels.

A rating's level is the interval between cutpoints into which (score + noise) / stretch falls. Each
user has a stretch, which is large for one who keeps to few levels.
"""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from recbench.blocks.engine import Engine
from recbench.data.training import Training
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.ordinal import OrdinalPredictor
from recbench.solvers.linalg import gram

_MOST_LEVELS = 100  # a prediction takes time for each
_LEAST_PROBABILITY = 1e-15
_STRETCH_MOVES = 4  # Metropolis steps in each sample
_TYPICAL_LOG_STRETCH = 0.15  # the prior's guess of their standard deviation, worth one user


class OrdinalSampler:
    def __init__(self, train: Training, generator: np.random.Generator) -> None:
        self._generator, self._user, self._counts = generator, train.rows.user, train.user_counts
        self.levels, level = rating_levels(train.rows.value)
        self.cutpoints = ndtri(np.cumsum(np.bincount(level))[:-1] / len(level))
        edges = np.concatenate([[-np.inf], self.cutpoints, [np.inf]])
        self._low, self._high = edges[level], edges[level + 1]
        self.stretches = np.ones(len(self._counts))
        self._stretch_variance = _TYPICAL_LOG_STRETCH**2

    @property
    def state(self) -> list[Any]:
        """All that changes from one sample to the next."""
        return [self.stretches, self._stretch_variance]

    @state.setter
    def state(self, values: list[Any]) -> None:
        self.stretches, self._stretch_variance = values

    def sample(self, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Draw each row's score + noise given its level, and the stretches on the way."""
        stretch = self.stretches[self._user]
        centre, spread = scores / stretch, noise / stretch
        low, high = (ndtr((edge - centre) / spread) for edge in (self._low, self._high))
        share = self._generator.uniform(low, np.maximum(low, high))
        latent = centre + spread * ndtri(share.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        latent = latent.clip(self._low, self._high)  # far in a tail, the draw misses the interval
        self._sample_stretches(latent / noise, scores / noise)
        return latent * self.stretches[self._user]

    def _sample_stretches(self, latent: np.ndarray, scores: np.ndarray) -> None:
        """Given that stretch·latent − scores is standard normal, under a log-normal prior."""
        generator, size, variance = self._generator, len(self._counts), self._stretch_variance
        squares, products = (np.bincount(self._user, latent * x, size) for x in (latent, scores))

        def log_density(logs: np.ndarray) -> np.ndarray:
            stretches = np.exp(logs)
            fit = stretches * (products - stretches * squares / 2)
            return self._counts * logs + fit - logs**2 / (2 * variance)

        logs, stride = np.log(self.stretches), 2 / np.sqrt(self._counts + squares + 1 / variance)
        for _ in range(_STRETCH_MOVES):
            proposed = generator.normal(logs, stride)
            accepted = log_density(proposed) - log_density(logs) > -generator.exponential(size=size)
            logs = np.where(accepted, proposed, logs)
        self.stretches = np.exp(logs)
        scatter = _TYPICAL_LOG_STRETCH**2 + logs @ logs
        self._stretch_variance = scatter / generator.chisquare(1 + size)


def rating_levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each level's mean value, and each row's level. Too many values are merged by quantile."""
    distinct, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) > _MOST_LEVELS:
        quantile = (np.cumsum(counts) - counts) * _MOST_LEVELS // len(values)
        level = np.unique(quantile, return_inverse=True)[1][level]
    return np.bincount(level, values) / np.bincount(level), level


def mean_squares(scores: FactorPredictor, train: Training, engine: Engine) -> np.ndarray:
    """Each user's mean squared score and then each item's, the other side weighted by its rows."""
    users, items = (np.ones(size) for size in train.shape)
    left = np.column_stack([scores.user_factors, scores.mean + scores.user_offset, users])
    right = np.column_stack([scores.item_factors, items, scores.item_offset])
    sides = (left, right, train.item_counts), (right, left, train.user_counts)
    sums = [np.sum(own @ gram(other, engine, counts) * own, axis=1) for own, other, counts in sides]
    return np.concatenate(sums) / len(train.rows)


def ordinal_predictor(
    sampler: OrdinalSampler,
    latent: FactorPredictor,
    squares: np.ndarray,
    train: Training,
    engine: Engine,
) -> OrdinalPredictor:
    """From the samples' mean score, and their `mean_squares` with the noise included.

    A pair's variance is taken to be its user's times its item's, over the mean of all.
    """
    users, items = np.split(squares - mean_squares(latent, train, engine), [len(train.users)])
    items = items / np.average(items, weights=train.item_counts)
    return OrdinalPredictor(latent, sampler.levels, sampler.cutpoints, users**0.5, items**0.5)
