"""Judges fits on rows held out of training, for tuning and early stopping. No test row is here."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from typing import Self

import numpy as np

from recbench.common.errors import InputError, NonFinitePredictions, unknown_name
from recbench.data.dataset import Rows
from recbench.data.splits.kinds import Given, SplitKind
from recbench.data.training import Training, training_of
from recbench.evaluation.columns import describe_metrics, settings_for
from recbench.evaluation.protocol import FULL_RANKING, Protocol
from recbench.evaluation.scoring import score
from recbench.evaluation.spec import EvaluateSpec
from recbench.models.model import Context, Model
from recbench.predictors.predictor import Predictor
from recbench.study.file.spec import Tuning
from recbench.study.training.fitting import Fitter, SolverPlan, input_of


class NothingToScore(InputError):
    """The held-out rows have none on which a metric can be taken, whatever the model."""


@dataclass(frozen=True, eq=False)
class Fold:
    train: Training
    held_out: Rows
    context: Context
    protocol: Protocol = FULL_RANKING


@dataclass(frozen=True, eq=False)
class Validation:
    """The training side of a split, from which folds are made."""

    train: Training
    given: Rows | None  # the split's own validation rows
    kind: SplitKind
    evaluate: EvaluateSpec
    study_seed: int
    context: Context

    def folds(self, how: Tuning) -> tuple[list[Fold], str]:
        """The folds, and a few words on what they are."""
        train, context, spec, seed = self.train, self.context, self.evaluate, self.study_seed
        among = f", ranked among {spec.n_negatives:,} sampled negatives" * bool(spec.n_negatives)
        if self.given is not None:
            protocol = Protocol().with_candidates(train, self.given, spec, seed, "validation")
            is_file = isinstance(self.kind, Given)
            rows = "the fold's validation file" if is_file else "the split's validation rows"
            return [Fold(train, self.given, context, protocol)], rows + among
        settings = {"folds": how.folds, "holdout": how.holdout, "seed": self.study_seed}
        folds = []
        for part in self.kind.inner(train, **settings):  # type: ignore[arg-type]
            inner = training_of(train, part)
            protocol = Protocol.of_split(train, part, inner, spec, seed)
            folds.append(Fold(inner, train.rows.take(part.test), context, protocol))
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

    def score(self, predictor: Predictor, fold: Fold) -> float:
        context, spec = fold.context, self.spec
        assert context.workspace is not None
        summary = score(
            predictor, fold.train, fold.held_out, spec, engine=context.engine, seed=context.seed,
            memory_bytes=context.workspace.plan.ranking_bytes, rate=not spec.k, rank=bool(spec.k),
            protocol=fold.protocol,
        ).summary  # fmt: skip
        if self.column not in summary:
            raise NothingToScore(
                f"the validation rows of {fold.train.split} have none on which to take "
                f"{self.column}; choose another metric or another kind of split"
            )
        return summary[self.column]

    def cost(self, value: float) -> float:
        """Lower is better."""
        return -value if self.higher_is_better else value


def fit_on_fold(
    model: Model, plan: SolverPlan, fold: Fold, stop_on: Criterion | None
) -> tuple[Predictor, int | None]:
    """The predictor and, with early stopping, the step at which it was best."""
    plan = replace(plan, stop=plan.stop.model_copy(update={"seconds": None}))  # would not repeat
    best: tuple[float, int | None, Predictor | None] = inf, None, None

    def consider(step: int | None, predictor: Predictor) -> None:
        nonlocal best
        assert stop_on is not None
        with suppress(NonFinitePredictions):
            if (cost := stop_on.cost(stop_on.score(predictor, fold))) < best[0]:
                best = cost, step, predictor

    def watch(step: int, predictor: Callable[[], Predictor]) -> bool:
        if step % plan.stop.every:
            return False
        consider(step, predictor())
        return step - (best[1] or 0) >= plan.stop.patience * plan.stop.every

    if stop_on is None:
        predictor = model.fit_trial(input_of(model, fold.train), fold.context)
        best = inf, None, predictor or Fitter(model, fold.train, fold.context).fit(plan).predictor
    else:
        last = Fitter(model, fold.train, fold.context).fit(plan, watch)
        if last.predictor is not None and (not last.steps or last.steps % plan.stop.every):
            consider(last.steps, last.predictor)
    if best[2] is None:
        raise NonFinitePredictions("the fit diverged on the validation rows")
    return best[2], best[1]


def mean_steps(steps: Sequence[int | None]) -> int | None:
    """Over folds."""
    return None if None in steps else max(1, round(np.mean(steps)))  # type: ignore[arg-type]
