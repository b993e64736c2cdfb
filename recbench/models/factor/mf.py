"""Matrix factorisation of the observed cells."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.blocks.memory import MemoryPlan
from recbench.common.bands import mean_of, narrowest_type, standard_deviation
from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.factor.model import FactorModel, Prepared
from recbench.models.model import Context, Needs
from recbench.predictors.factor import FactorPredictor
from recbench.solvers.sparse import SparseProblem


class MF(FactorModel):
    """Matrix factorisation of the observed ratings.

    It predicts p·q, or the training mean for a user or an item with no training row. It spends a
    factor on the values' mean, and starts with it there if that mean is far from 0.
    """

    rank: int = Field(20, ge=1, le=MAX_RANK)
    """Factors per user and per item."""
    reg_ratio: float = Field(0.1, ge=0, allow_inf_nan=False)
    """`reg` as a share of the training values' standard deviation."""

    streams: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {
        "rank": [10, 20, 50, 100],
        "reg_ratio": {"low": 0.02, "high": 0.5, "log": True},
    }

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        """The ratings in the items' order."""
        return Needs(held=(4 + narrowest_type(train.rows.value).itemsize) * len(train.rows))

    def prepare(self, train: Training, context: Context) -> Prepared:
        values = train.rows.value
        reg = self.reg_ratio * standard_deviation(values) if self.reg is None else self.reg
        no_factors = replace(
            FactorPredictor.of_offsets(0.0, *(np.zeros(size) for size in train.shape)),
            fallback=mean_of(values),
            known_users=train.user_counts > 0,
            known_items=train.item_counts > 0,
        )
        problem = SparseProblem(train.shared_matrix(values), reg, context.engine)
        return Prepared(problem, no_factors.plus, {"reg": reg})
