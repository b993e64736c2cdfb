"""implicit's ALS and BPR. Both see which pairs were rated, not the values."""

from typing import Any, ClassVar

from pydantic import Field
from scipy import sparse

from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.model import Context, Model
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.implicit import ImplicitPredictor


class _ImplicitModel(Model):
    requires: ClassVar[tuple[str, ...]] = ("implicit",)
    predicts_ratings: ClassVar[bool] = False

    rank: int = Field(100, ge=1, le=MAX_RANK)
    """implicit's `factors`."""

    def fit(self, train: Training, context: Context) -> FactorPredictor:
        fitted = self.fit_library(train, context)
        return FactorPredictor.of_factors(fitted.user_factors, fitted.item_factors)

    def fit_library(self, train: Training, context: Context) -> Any:
        model = self._unfitted(context)
        # implicit's kernels ask for writable arrays.
        model.fit(sparse.csr_matrix(train.matrix(), copy=True), show_progress=False)
        return model

    def _unfitted(self, context: Context) -> Any:
        raise NotImplementedError


class ImplicitALS(_ImplicitModel):
    """implicit's alternating least squares, with its conjugate-gradient solver."""

    search_space: ClassVar[dict[str, Any]] = {
        "rank": [32, 64, 100, 128, 256],
        "confidence": [0, 1, 2, 5, 10, 20, 40, 100],
        "reg": {"low": 0.01, "high": 500.0, "log": True},
    }

    reg: float = Field(0.01, ge=0, allow_inf_nan=False)
    """implicit's `regularization`."""
    confidence: float = Field(0.0, ge=0, allow_inf_nan=False)
    """Extra weight of a rated pair, as in `mf-implicit`; implicit's `alpha` is 1 + this."""
    steps: int = Field(15, ge=1)
    """implicit's `iterations`."""

    def fit(self, train: Training, context: Context) -> ImplicitPredictor:
        """Its new users solve the least squares of implicit's own `recalculate_user`."""
        fitted = self.fit_library(train, context)
        return ImplicitPredictor.of_factors(
            fitted.user_factors, fitted.item_factors, confidence=self.confidence, reg=self.reg
        )

    def _unfitted(self, context: Context) -> Any:
        from implicit.cpu.als import AlternatingLeastSquares

        return AlternatingLeastSquares(
            factors=self.rank,
            regularization=self.reg,
            alpha=1 + self.confidence,
            iterations=self.steps,
            num_threads=context.workers,
            random_state=context.seed,
        )


class ImplicitBPR(_ImplicitModel):
    """implicit's Bayesian personalised ranking."""

    folds_in: ClassVar[bool | None] = False  # the library has no way to
    search_space: ClassVar[dict[str, Any]] = {
        "rank": [64, 100, 128, 256],
        "learning_rate": {"low": 0.005, "high": 0.2, "log": True},
        "reg": {"low": 1e-4, "high": 0.1, "log": True},
    }

    reg: float = Field(0.01, ge=0, allow_inf_nan=False)
    """implicit's `regularization`."""
    learning_rate: float = Field(0.01, gt=0, allow_inf_nan=False)
    """implicit's `learning_rate`."""
    steps: int = Field(100, ge=1)
    """implicit's `iterations`."""
    repeatable: bool = True
    """Use one thread. With several, updates race and one seed no longer gives one answer."""

    def fit(self, train: Training, context: Context) -> FactorPredictor:
        predictor = super().fit(train, context)
        if self.repeatable and context.workers > 1:
            predictor.notes = ("timed on one thread; `repeatable = false` gives it every worker",)
        return predictor

    def _unfitted(self, context: Context) -> Any:
        from implicit.cpu.bpr import BayesianPersonalizedRanking

        return BayesianPersonalizedRanking(
            factors=self.rank,
            regularization=self.reg,
            learning_rate=self.learning_rate,
            iterations=self.steps,
            num_threads=1 if self.repeatable else context.workers,
            random_state=context.seed,
        )
