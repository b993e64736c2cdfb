"""Matrix factorisation of what the baseline leaves."""

from typing import Any, ClassVar

from pydantic import Field

from recbench.blocks.memory import MemoryPlan
from recbench.common.bands import map_bands, standard_deviation
from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.baselines.baseline import BaselineParameters
from recbench.models.factor.model import FactorModel, Prepared
from recbench.models.model import Context, Model, Needs
from recbench.solvers.sparse import SparseProblem


class ResidualMF(BaselineParameters, FactorModel):
    """The baseline, plus a factorisation of what it leaves."""

    rank: int = Field(20, ge=0, le=MAX_RANK)
    """Factors per user and per item; 0 predicts the baseline."""
    reg_ratio: float | None = Field(None, ge=0, allow_inf_nan=False)
    """`reg` as a share of the residuals' standard deviation. Searched by default."""

    needs_values: ClassVar[bool] = True
    streams: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {
        "rank": [10, 20, 50, 100],
        "reg_ratio": {"low": 0.05, "high": 1.0, "log": True},
    }

    def default_grid(self, given: set[str]) -> dict[str, list[Any]]:
        if self.rank == 0 or given & {"reg", "reg_ratio"}:
            return {}
        return {"reg_ratio": [0.1, 0.14, 0.2, 0.3, 0.5, 1.0]}

    def fallback(self) -> tuple[Model, dict[str, Any]]:
        return self.baseline, {"rank": 0}

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        """The residuals in the items' order."""
        return Needs(held=12 * len(train.rows))

    def prepare(self, train: Training, context: Context) -> Prepared:
        baseline = self.baseline
        base = context.shared("baseline", dict(baseline), lambda: baseline.fit_base(train))
        rows, predict = train.rows, base.predictor.predict
        residuals = map_bands(lambda y, u, i: y - predict(u, i), rows.value, rows.user, rows.item)
        ratio = 1.0 if self.reg_ratio is None else self.reg_ratio
        reg = ratio * standard_deviation(residuals) if self.reg is None else self.reg
        problem = SparseProblem(train.shared_matrix(residuals), reg, context.engine)
        return Prepared(problem, base.predictor.plus, {"reg": reg, "ridges": base.ridges})
