"""Smooth-neighbourhood SVD, after Dai, Wang, Shen and Qu, JMLR 20 (2019)."""

from math import prod, sqrt
from typing import ClassVar

import numpy as np
from pydantic import Field

from recbench.data.training import Training
from recbench.models.factor.model import FactorModel, Prepared
from recbench.models.model import Context
from recbench.models.ssvd.smoothed import SmoothedModel
from recbench.models.ssvd.trial import optimum_for_trial, spectrum_for_trial
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.predictor import Predictor
from recbench.solvers.dense import DenseProblem
from recbench.solvers.problem import Kind
from recbench.solvers.spectrum import top_stored_singular_value

# The top singular value is about mean·√cells, and the penalty takes `reg` off every other one too.
# So that a large mean cannot erase them, it counts for at most this many standard deviations.
_MOST_DEVIATIONS = 10


class SSVD(SmoothedModel, FactorModel):
    """Fill every cell with a weighted mean of neighbouring ratings, then factorise.

    With both counts of neighbours set, the smoothed matrix is held as a sparse matrix plus the
    baseline's few factors. `als`, `svd` and `vectorized` then follow its non-zeros, but `loop` and
    `sgd` still visit every cell.
    """

    reg_ratio: float | None = Field(0.001, ge=0, allow_inf_nan=False)
    """`reg` as a share of the smoothed matrix's top singular value, capped for a large mean."""

    problem_kind: ClassVar[Kind] = "dense"

    def prepare(self, train: Training, context: Context) -> Prepared:
        return self._prepare(train, context, is_trial=False)

    def fit_trial(self, train: Training, context: Context) -> Predictor | None:
        if self.rank == 0:
            return None
        return optimum_for_trial(self._prepare(train, context, is_trial=True), self.rank, context)

    def _prepare(self, train: Training, context: Context, is_trial: bool) -> Prepared:
        smoothed, workspace = self.smooth(train, context), context.workspace
        assert workspace is not None
        store, low_rank, base = smoothed.store, smoothed.low_rank, smoothed.base
        user_positions, item_positions = smoothed.users.positions, smoothed.items.positions
        del smoothed  # frees the memory of the neighbours' blocks for those of y
        if not is_trial and self.rank:  # most trials reuse an SVD, and read no block
            store.load(workspace.engine)
        reg = self.reg
        if reg is None:
            ratio = 1.0 if self.reg_ratio is None else self.reg_ratio
            unpenalised = DenseProblem(store, 0.0, workspace, low_rank)
            top = self._top_singular_value(unpenalised, context, is_trial) if ratio else 0.0
            spread = float(train.rows.value.std()) * sqrt(prod(train.shape))
            reg = ratio * min(top, _MOST_DEVIATIONS * spread)

        def predictor(user_factors: np.ndarray, item_factors: np.ndarray) -> FactorPredictor:
            left = user_factors.astype(np.float32)[user_positions]
            right = item_factors.astype(np.float32)[item_positions]
            if self.smooths_residuals:
                return base.predictor.plus(left, right)
            return FactorPredictor.of_factors(left, right)

        settled = {"reg": reg, "ridges": base.ridges}
        return Prepared(DenseProblem(store, reg, workspace, low_rank), predictor, settled)

    def _top_singular_value(self, problem: DenseProblem, context: Context, is_trial: bool) -> float:
        if is_trial:  # which makes an SVD anyway
            return float(spectrum_for_trial(problem, self.rank, context).values[0])
        return problem.workspace.remember(
            ("top singular value", problem.store.key),
            lambda: top_stored_singular_value(problem, has_mean=not self.smooths_residuals),
        )
