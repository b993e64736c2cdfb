"""Bayesian personalised ranking.

Rendle, Freudenthaler, Gantner and Schmidt-Thieme, "BPR: Bayesian personalized ranking from
implicit feedback", UAI 2009.
"""

from functools import partial
from math import sqrt
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.blocks.memory import MemoryPlan
from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.factor.model import FactorModel, Prepared
from recbench.models.model import Context, Needs, factor_bytes
from recbench.predictors.pairwise import PairwisePredictor
from recbench.solvers.pairwise import PairwiseProblem
from recbench.solvers.problem import Kind


class BPR(FactorModel):
    """Bayesian personalised ranking: factors that put a user's items above the others.

    The model of Rendle, Freudenthaler, Gantner and Schmidt-Thieme, UAI 2009. Its score is x_ui =
    p_u·q_i + c_i. For a user u, an item i that the user has and an item j drawn uniformly from the
    other trained items, it updates, all from the old values:

        s = 1 / (1 + exp(x_ui − x_uj))
        p_u += α·(s·(q_i − q_j) − reg·p_u)
        q_i += α·( s·p_u − reg·q_i)        c_i += α·( s − reg·c_i)
        q_j += α·(−s·p_u − reg·q_j)        c_j += α·(−s − reg·c_j)

    A draw that the user has is dropped. By default α is 0.2 / (1 + t/10) after t steps, and the
    result is a mean of the steps' factors in which step t weighs t·(t + 1)·(t + 2). With a given
    `learning_rate`, α is constant and the result is the last factors.

    Each epoch deals the items into random groups and draws j from i's group, so that threads share
    no user and no item. One seed gives one answer at any number of workers.

    A new user's factors minimise the same objective, by L-BFGS. That takes a time proportional to
    the rank times the number of items.
    """

    rank: int = Field(64, ge=1, le=MAX_RANK)
    """Factors per user and per item."""
    reg_ratio: float = Field(1.0, ge=0, allow_inf_nan=False)
    """`reg` as a multiple of 1 / √(users + items), counting those with a training row."""
    negatives: int = Field(10, ge=1)
    """Items drawn against each training row in one step. More make a longer, finer fit."""

    predicts_ratings: ClassVar[bool] = False
    problem_kind: ClassVar[Kind] = "pairwise"
    default_solver: ClassVar[str] = "sgd"
    default_stop: ClassVar[dict[str, Any]] = {"max_steps": 30}
    cheap_parameters: ClassVar[tuple[str, ...]] = ("negatives", *FactorModel.cheap_parameters)
    search_space: ClassVar[dict[str, Any]] = {
        "rank": [64, 128, 256],
        "reg_ratio": {"low": 0.2, "high": 5.0, "log": True},
    }

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        """The rows as a matrix, two epochs' triples, and the float32 factors and their mean."""
        return Needs(held=48 * len(train.rows) + factor_bytes(train, self.rank + 16, copies=1))

    def prepare(self, train: Training, context: Context) -> Prepared:
        known = train.user_counts > 0, train.item_counts > 0
        reg = self.reg
        if reg is None:
            reg = self.reg_ratio / sqrt(known[0].sum() + known[1].sum())
        problem = PairwiseProblem(train.matrix(), self.negatives, reg, context.engine)
        return Prepared(problem, partial(_predictor, reg, *known), {"reg": reg})


def _predictor(
    reg: float,
    known_users: np.ndarray,
    trained_items: np.ndarray,
    user_factors: np.ndarray,
    item_factors: np.ndarray,
) -> PairwisePredictor:
    """A user with no row gets equal scores: the offsets alone are no order of popularity."""
    users, items, offsets = (
        part.astype(np.float32)
        for part in (user_factors, item_factors[:, :-1], item_factors[:, -1])
    )
    return PairwisePredictor(
        0.0, np.zeros(len(users), np.float32), offsets, users, items,
        fallback=0.0, known_users=known_users, reg=reg, trained_items=trained_items,
    )  # fmt: skip
