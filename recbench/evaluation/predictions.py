"""A predictor's ratings for held-out rows."""

import numpy as np

from recbench.common.bands import count_where, extremes, map_bands
from recbench.common.errors import NonFinitePredictions
from recbench.data.dataset import Rows
from recbench.data.training import Training
from recbench.predictors.predictor import Predictor


def rated_rows(train: Training, rows: Rows) -> Rows:
    """The rows that hold a rating, and so count in errors."""
    return rows.where(train.is_rated(rows))


def value_range(train: Training) -> tuple[float, float]:
    return extremes(rated_rows(train, train.rows).value)


def predict_rows(predictor: Predictor, train: Training, rows: Rows, *, clip: bool) -> np.ndarray:
    """Finite predictions of `rows`, clipped on request to the range of the training values."""

    def predict(user: np.ndarray, item: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            # Copies, since the same rows score every model.
            predicted = np.asarray(predictor.predict(user.copy(), item.copy()), np.float64)
        if predicted.shape != (len(user),):
            raise ValueError(f"predict gave shape {predicted.shape} for {len(user):,} pairs")
        return predicted

    predicted = map_bands(predict, rows.user, rows.item)
    if not_finite := len(rows) - count_where(np.isfinite, predicted):
        raise NonFinitePredictions(
            f"the model gave NaN or infinity for {not_finite:,} of {len(rows):,} rows"
        )
    if not clip:
        return predicted
    low, high = value_range(train)
    return map_bands(lambda band: band.clip(low, high), predicted)
