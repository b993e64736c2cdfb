"""Matrix factorisation of the observed cells."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.data.training import Training
from recbench.limits import MAX_RANK
from recbench.models.baseline import Baseline
from recbench.models.factor import FactorModel, Prepared
from recbench.models.model import Context
from recbench.models.predictor import FactorPredictor
from recbench.solvers.observed import ImplicitProblem, SparseProblem
from recbench.solvers.problem import Kind
from recbench.solvers.spectrum import top_singular_value


class MF(FactorModel):
    """Matrix factorisation: p·q, or the training mean for an unseen user or item."""

    rank: int = Field(20, ge=1, le=MAX_RANK)
    """Factors per user and per item."""
    reg_ratio: float = Field(0.1, ge=0, allow_inf_nan=False)
    """`reg` as a share of the training values' standard deviation."""

    def prepare(self, train: Training, context: Context) -> Prepared:
        values = train.rows.value
        reg = self.reg_ratio * float(values.std()) if self.reg is None else self.reg

        def predictor(user_factors: np.ndarray, item_factors: np.ndarray) -> FactorPredictor:
            return replace(
                FactorPredictor.of_factors(user_factors, item_factors),
                fallback=float(values.mean()),
                known_users=train.user_counts > 0,
                known_items=train.item_counts > 0,
            )

        problem = SparseProblem(train.matrix(values), reg, context.engine)
        return Prepared(problem, predictor, {"reg": reg})


class ResidualMF(Baseline, FactorModel):
    """The baseline, plus a factorisation of what it leaves."""

    rank: int = Field(20, ge=0, le=MAX_RANK)
    """Factors per user and per item; 0 predicts the baseline."""
    reg_ratio: float | None = Field(None, ge=0, allow_inf_nan=False)
    """`reg` as a share of the residuals' standard deviation. Searched by default."""

    needs_values: ClassVar[bool] = True
    guarded_search: ClassVar[dict[str, list[Any]]] = {
        "reg_ratio": [0.1, 0.14, 0.2, 0.3, 0.5, 1.0],
    }

    def prepare(self, train: Training, context: Context) -> Prepared:
        base = self.fit_base(train)
        residuals = train.rows.value - base.predictor.predict(train.rows.user, train.rows.item)
        ratio = 1.0 if self.reg_ratio is None else self.reg_ratio
        reg = ratio * float(residuals.std()) if self.reg is None else self.reg
        problem = SparseProblem(train.matrix(residuals), reg, context.engine)
        return Prepared(problem, base.predictor.plus, {"reg": reg, "ridges": base.ridges})


class ImplicitMF(FactorModel):
    """Weighted factorisation of who has what, values aside. For ranking only."""

    rank: int = Field(32, ge=1, le=MAX_RANK)
    """Factors per user and per item."""
    confidence: float = Field(4.0, ge=0, allow_inf_nan=False)
    """An observed cell weighs 1 + this; any other weighs 1."""
    reg_ratio: float = Field(0.06, ge=0, allow_inf_nan=False)
    """`reg` as a share of the smallest penalty that would turn all factors to 0."""

    predicts_ratings: ClassVar[bool] = False
    problem_kind: ClassVar[Kind] = "implicit"

    def prepare(self, train: Training, context: Context) -> Prepared:
        observed = train.matrix(np.ones(len(train.rows)))
        reg = self.reg
        if reg is None:
            reg = self.reg_ratio * (1 + self.confidence) * top_singular_value(observed)
        problem = ImplicitProblem(observed, self.confidence, reg, context.engine)
        return Prepared(problem, FactorPredictor.of_factors, {"reg": reg})
