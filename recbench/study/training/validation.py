"""Judges fits on rows held out of training, for tuning and early stopping. No test row is here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from recbench.common.bands import distinct, is_among
from recbench.common.errors import InputError, NonFinitePredictions, unknown_name
from recbench.data.dataset import Rows
from recbench.data.splits.kinds import Given, SplitKind
from recbench.data.training import Training, training_of
from recbench.evaluation.cold_users import SideDataWatch
from recbench.evaluation.columns import describe_metrics, settings_for
from recbench.evaluation.protocol import FULL_RANKING, Protocol
from recbench.evaluation.scoring import Band, score
from recbench.evaluation.spec import EvaluateSpec
from recbench.models.model import Context, Model
from recbench.predictors.predictor import Predictor
from recbench.study.file.spec import Tuning
from recbench.study.training.loop import Trained, Validator
from recbench.study.training.trainer import SolverPlan, Trainer, input_of


class NothingToScore(InputError):
    """The held-out rows have none on which a metric can be taken, whatever the model."""


@dataclass(frozen=True, eq=False)
class Fold:
    train: Training
    held_out: Rows
    seed: int  # of the order of ties
    protocol: Protocol = FULL_RANKING

    def of_users(self, users: np.ndarray) -> "Fold":
        """With only these users' held-out rows."""
        return replace(self, held_out=self.held_out.where(is_among(self.held_out.user, users)))

    def shuffled_users(self) -> np.ndarray:
        """Those with a held-out row, in a seeded order."""
        return np.random.default_rng(self.seed).permutation(distinct(self.held_out.user))


@dataclass(frozen=True, eq=False)
class Validation:
    """The training side of a split, from which folds are made."""

    train: Training
    given: Rows | None  # the split's own validation rows
    kind: SplitKind
    evaluate: EvaluateSpec
    study_seed: int
    seed: int
    own: Callable[[], Fold] | None = None  # makes the split's own `tuning`

    def folds(self, how: Tuning) -> tuple[list[Fold], str]:
        """The folds, and a few words on what they are."""
        folds, method = self._whole_folds(how)
        orders = [fold.shuffled_users() for fold in folds] if how.users else []
        if not any(len(users) > (how.users or 0) for users in orders):
            return folds, method
        folds = [fold.of_users(own[: how.users]) for fold, own in zip(folds, orders, strict=True)]
        return folds, f"{method}, for a random {how.users:,} of the users"

    def _whole_folds(self, how: Tuning) -> tuple[list[Fold], str]:
        train, spec, seed = self.train, self.evaluate, self.study_seed
        among = f", ranked among {spec.n_negatives:,} sampled negatives" * bool(spec.n_negatives)
        if self.own is not None:
            return [self.own()], self.kind.describe_tuning() + among
        if self.given is not None:
            protocol = Protocol(allows_seen=spec.seen == "allowed")
            protocol = protocol.with_candidates(train, self.given, spec, seed, "validation")
            is_file = isinstance(self.kind, Given)
            rows = "the fold's validation file" if is_file else "the split's validation rows"
            return [Fold(train, self.given, self.seed, protocol)], rows + among
        settings = {"folds": how.folds, "holdout": how.holdout, "seed": self.study_seed}
        folds = []
        for part in self.kind.inner(train, **settings):  # type: ignore[arg-type]
            inner = training_of(train, part)
            protocol = Protocol.of_split(train, part, inner, spec, seed)
            folds.append(Fold(inner, train.take(part.test), self.seed, protocol))
        return folds, self.kind.describe_inner(train, **settings) + among  # type: ignore[arg-type]


@dataclass(frozen=True)
class Criterion:
    """The score column that decides."""

    column: str
    spec: EvaluateSpec  # computes little else
    higher_is_better: bool

    @classmethod
    def of(cls, column: str | None, evaluate: EvaluateSpec, rates: bool, where: str) -> Self:
        rates = rates and not evaluate.folds_in
        column = column or ("rmse" if rates else f"ndcg@{(evaluate.k or [10])[0]}")
        spec = EvaluateSpec.parse(settings_for(column, evaluate), where)
        known = describe_metrics(spec.model_copy(update={"k": spec.k or [10]}))
        usable = [
            name
            for name, facts in known.items()
            if facts["higher_is_better"] is not None and (rates or "@" in name)
        ]
        if column not in usable:
            raise InputError(f"{where}: {unknown_name('metric', column, usable)}")
        return cls(column, spec, known[column]["higher_is_better"])

    def summary(
        self,
        predictor: Predictor,
        fold: Fold,
        context: Context,
        each_band: Callable[[Band], None] = lambda band: None,
    ) -> dict[str, float | int]:
        assert context.workspace is not None
        spec = self.spec
        return score(
            predictor, fold.train, fold.held_out, spec, engine=context.engine, seed=fold.seed,
            memory_bytes=context.workspace.plan.ranking_bytes, rate=not spec.k, rank=bool(spec.k),
            protocol=fold.protocol, each_band=each_band,
        ).summary  # fmt: skip

    def score(self, predictor: Predictor, fold: Fold, context: Context) -> float:
        if (found := self.summary(predictor, fold, context).get(self.column)) is None:
            raise self.nothing_in(fold)
        return found

    def nothing_in(self, fold: Fold) -> NothingToScore:
        return NothingToScore(
            f"the validation rows of {fold.train.split} have none on which to take "
            f"{self.column}; choose another metric or another kind of split"
        )

    def validator(self, fold: Fold, context: Context) -> Validator:
        return Validator(lambda found: self.score(found, fold, context), self.higher_is_better)

    def cost(self, value: float) -> float:
        """Lower is better."""
        return -value if self.higher_is_better else value


class BestStep(NamedTuple):
    """Where early stopping has found that a fit should end."""

    step: int
    ran_out: bool  # of steps or of time, before the validation score had stopped improving

    @classmethod
    def of(cls, fits: Sequence[Trained]) -> "BestStep":
        """The mean over fits that each had a validator."""
        step = max(1, round(np.mean([fit.steps or 0 for fit in fits])))
        return cls(step, any(fit.status in ("max-steps", "time-limit") for fit in fits))


def fit_on_fold(
    model: Model,
    plan: SolverPlan,
    fold: Fold,
    context: Context,
    validator: Validator | None = None,
    checkpoint: Path | None = None,
) -> Trained:
    """Its predictor is never None. With a `validator`, it is that of the best step."""
    if validator is None and model.has("fit_trial"):
        watch = SideDataWatch(input_of(model, fold.train), context)
        if quick := model.fit_trial(watch.train, context):
            return Trained(watch.mark(quick), "converged", 0.0)
    trained = Trainer(model, fold.train, context).fit(
        plan.with_stop(seconds=None),  # what a time limit chooses would not repeat
        validator=validator,
        checkpoint=checkpoint,
    )
    if trained.predictor is None:
        raise NonFinitePredictions("the fit diverged on the validation rows")
    return trained
