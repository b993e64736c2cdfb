"""Weighted matrix factorisation, after Hu, Koren and Volinsky, ICDM 2008."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.blocks.memory import MemoryPlan
from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.factor.model import FactorModel, Prepared
from recbench.models.model import Context, Needs
from recbench.predictors.implicit import ImplicitPredictor
from recbench.solvers.implicit import ImplicitProblem
from recbench.solvers.problem import Kind
from recbench.solvers.spectrum import top_singular_value


class ImplicitMF(FactorModel):
    """Weighted factorisation of who has what, values aside. For ranking only.

    The model of Hu, Koren and Volinsky, ICDM 2008. A new user's factors are one least-squares
    solve, with the items' factors fixed.
    """

    rank: int = Field(32, ge=1, le=MAX_RANK)
    """Factors per user and per item."""
    confidence: float = Field(4.0, ge=0, allow_inf_nan=False)
    """An observed cell weighs 1 + this; any other weighs 1."""
    reg_ratio: float = Field(0.06, ge=0, allow_inf_nan=False)
    """`reg` as a share of the smallest penalty that would turn all factors to 0."""

    predicts_ratings: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    problem_kind: ClassVar[Kind] = "implicit"
    search_space: ClassVar[dict[str, Any]] = {
        "rank": [32, 64, 128, 256],
        "confidence": {"low": 1.0, "high": 100.0, "log": True},
        "reg_ratio": {"low": 0.003, "high": 0.3, "log": True},
    }

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        """Each item's users, and two more bytes a row while they are sorted."""
        return Needs(held=4 * len(train.rows), working=2 * len(train.rows))

    def prepare(self, train: Training, context: Context) -> Prepared:
        observed = train.shared_matrix(np.broadcast_to(1.0, len(train.rows)))
        reg = self.reg
        if reg is None:
            reg = self.reg_ratio * (1 + self.confidence) * top_singular_value(observed)
        problem = ImplicitProblem(observed, self.confidence, reg, context.engine)
        predictor = partial(ImplicitPredictor.of_factors, confidence=self.confidence, reg=reg)
        return Prepared(problem, predictor, {"reg": reg})
