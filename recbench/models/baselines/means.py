"""Models with nothing to tune, which any other model should beat."""

from typing import ClassVar

import numpy as np

from recbench.common.bands import mean_of, sums_by
from recbench.data.training import Training
from recbench.models.model import Context, Model
from recbench.predictors.factor import FactorPredictor


class GlobalMean(Model):
    """The mean training value, for every pair."""

    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    folds_in: ClassVar[bool | None] = True

    def fit(self, train: Training, context: Context) -> FactorPredictor:
        n_users, n_items = train.shape
        mean = mean_of(train.rows.value)
        return FactorPredictor.of_offsets(mean, np.zeros(n_users), np.zeros(n_items))


class UserMean(Model):
    """The user's mean training value; the overall mean for a user who has none."""

    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True

    def fit(self, train: Training, context: Context) -> FactorPredictor:
        mean, offsets = _group_means(train.rows.value, train.rows.user, train.user_counts)
        return FactorPredictor.of_offsets(mean, offsets, np.zeros(len(train.items)))


class ItemMean(Model):
    """The item's mean training value; the overall mean for an item that has none."""

    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    folds_in: ClassVar[bool | None] = True

    def fit(self, train: Training, context: Context) -> FactorPredictor:
        mean, offsets = _group_means(train.rows.value, train.rows.item, train.item_counts)
        return FactorPredictor.of_offsets(mean, np.zeros(len(train.users)), offsets)


def _group_means(
    values: np.ndarray, groups: np.ndarray, counts: np.ndarray
) -> tuple[float, np.ndarray]:
    """The overall mean, and each group's mean as an offset from it."""
    mean = mean_of(values)
    # Dividing before centring keeps equal means exactly tied, so that rankings shuffle them.
    means = sums_by(groups, values, len(counts)) / np.maximum(counts, 1)
    return mean, np.where(counts > 0, means - mean, 0.0)
