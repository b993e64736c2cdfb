"""cmfrec's collective matrix factorisation."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from recbench.common.limits import MAX_RANK
from recbench.data.dataset import Side
from recbench.data.design import side_blocks
from recbench.data.training import Training
from recbench.models.model import Context, Model
from recbench.predictors.factor import FactorPredictor


class CMF(Model):
    """cmfrec's CMF: biased ALS whose factors also reconstruct links, tags and features.

    It is told that an absent link or tag is a zero, not an unknown. It skips the matrices that only
    serve new users, which changes no score. Without side data, cmfrec leaves a bias of 1 on a user
    or an item with no rating, and recbench sets that to 0.
    """

    requires: ClassVar[tuple[str, ...]] = ("cmfrec",)
    search_space: ClassVar[dict[str, Any]] = {
        "rank": [10, 20, 30, 40, 60, 100],
        "reg": {"low": 0.01, "high": 100.0, "log": True},
        "side_weight": {"low": 0.1, "high": 10.0, "log": True},
        "interactions": [False, True],
    }

    rank: int = Field(40, ge=1, le=MAX_RANK)
    """cmfrec's `k`."""
    reg: float = Field(10.0, ge=0, allow_inf_nan=False)
    """cmfrec's `lambda_`."""
    user_bias_reg: float | None = Field(None, ge=0, allow_inf_nan=False)
    """The user biases' entry of `lambda_`; `reg` by default."""
    scale_reg: bool = False
    """cmfrec's `scale_lam`: multiply the penalties by each row's number of ratings."""
    steps: int = Field(10, ge=1)
    """cmfrec's `niter`."""
    finalize_chol: bool = True
    """cmfrec's `finalize_chol`: solve the last step exactly, not by conjugate gradients."""
    side_data: bool = True
    """Pass links, tags and features as cmfrec's `U` and `I`."""
    side_weight: float = Field(1.0, gt=0, allow_inf_nan=False)
    """cmfrec's `w_user` and `w_item`."""
    interactions: bool = False
    """cmfrec's `add_implicit_features`: the factors also reconstruct who rated what."""
    interaction_weight: float = Field(0.5, gt=0, allow_inf_nan=False)
    """cmfrec's `w_implicit`."""

    def fit(self, train: Training, context: Context) -> FactorPredictor:
        cmf = self.fit_library(train, context)
        return FactorPredictor(
            float(cmf.glob_mean_), cmf.user_bias_, cmf.item_bias_, cmf.A_, cmf.B_
        )

    def fit_library(self, train: Training, context: Context) -> Any:
        import cmfrec

        users, items = self._side(train.users), self._side(train.items)
        bias_reg = self.reg if self.user_bias_reg is None else self.user_bias_reg
        cmf = cmfrec.CMF(
            k=self.rank,
            lambda_=np.array([bias_reg, *[self.reg] * 5]),
            scale_lam=self.scale_reg,
            niter=self.steps,
            w_user=self.side_weight,
            w_item=self.side_weight,
            # An absent link or tag is a zero, not an unknown.
            NA_as_zero_user=users is not None,
            NA_as_zero_item=items is not None,
            add_implicit_features=self.interactions,
            w_implicit=self.interaction_weight,
            finalize_chol=self.finalize_chol,
            precompute_for_predictions=False,  # serves only new users, and costs time
            handle_interrupt=False,
            random_state=context.seed % 2**31,
            nthreads=context.workers,
        )
        rows = train.rows
        ratings = sparse.coo_matrix((rows.value, (rows.user, rows.item)), train.shape, copy=True)
        cmf.fit(ratings, U=users, I=items)
        # Without side data cmfrec leaves a placeholder of 1 where the best bias is 0.
        cmf.user_bias_[train.user_counts == 0] = 0
        cmf.item_bias_[train.item_counts == 0] = 0
        return cmf

    def _side(self, side: Side) -> sparse.coo_matrix | None:
        blocks = side_blocks(side) if self.side_data else []
        return sparse.coo_matrix(sparse.hstack(blocks)) if blocks else None
