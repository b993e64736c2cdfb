"""Surprise's SVD."""

from itertools import pairwise
from typing import Any, ClassVar

from pydantic import Field
from scipy import sparse

from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.model import Context, Model
from recbench.predictors.factor import FactorPredictor


class SurpriseSVD(Model):
    """Surprise's SVD: biased matrix factorisation by stochastic gradient descent.

    It uses one thread.
    """

    requires: ClassVar[tuple[str, ...]] = ("surprise",)
    search_space: ClassVar[dict[str, Any]] = {
        "rank": [20, 50, 100, 200],
        "reg": {"low": 0.005, "high": 0.3, "log": True},
        "learning_rate": {"low": 0.002, "high": 0.02, "log": True},
        "steps": [20, 40, 80],
        "init_scale": [0.02, 0.1],
    }

    rank: int = Field(100, ge=1, le=MAX_RANK)
    """Surprise's `n_factors`."""
    reg: float = Field(0.02, ge=0, allow_inf_nan=False)
    """Surprise's `reg_all`."""
    user_bias_reg: float | None = Field(None, ge=0, allow_inf_nan=False)
    """Surprise's `reg_bu`; `reg` by default."""
    steps: int = Field(20, ge=1)
    """Surprise's `n_epochs`."""
    learning_rate: float = Field(0.005, gt=0, allow_inf_nan=False)
    """Surprise's `lr_all`."""
    init_scale: float = Field(0.1, gt=0, allow_inf_nan=False)
    """Surprise's `init_std_dev`."""

    def fit(self, train: Training, context: Context) -> FactorPredictor:
        svd = self.fit_library(train, context)
        # Surprise leaves the factors out of the score of a user or item that it has not seen.
        users = svd.pu * (train.user_counts > 0)[:, None]
        items = svd.qi * (train.item_counts > 0)[:, None]
        return FactorPredictor(float(svd.trainset.global_mean), svd.bu, svd.bi, users, items)

    def fit_library(self, train: Training, context: Context) -> Any:
        from surprise import SVD

        trainset = context.shared("surprise-trainset", None, lambda: _trainset(train))
        svd = SVD(
            n_factors=self.rank,
            n_epochs=self.steps,
            lr_all=self.learning_rate,
            reg_all=self.reg,
            reg_bu=self.user_bias_reg,
            init_std_dev=self.init_scale,
            random_state=context.seed % 2**32,
        )
        return svd.fit(trainset)


def _trainset(train: Training) -> Any:
    from surprise import Trainset

    values = train.rows.value
    ratings = train.matrix(values)
    n_users, n_items = train.shape
    return Trainset(
        _lists(ratings),
        _lists(ratings.T.tocsr()),
        n_users,
        n_items,
        len(values),
        (values.min(), values.max()),
        {user: user for user in range(n_users)},
        {item: item for item in range(n_items)},
    )


def _lists(ratings: sparse.csr_array) -> dict[int, list[tuple[int, float]]]:
    cells = list(zip(ratings.indices.tolist(), ratings.data.tolist(), strict=True))
    spans = enumerate(pairwise(ratings.indptr.tolist()))
    return {row: cells[start:stop] for row, (start, stop) in spans if stop > start}
