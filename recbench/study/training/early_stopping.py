"""Ends a final fit at the step that is best on validation rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from recbench.evaluation.protocol import CannotFoldIn
from recbench.models.model import Context, Model
from recbench.study.file.spec import Tuning
from recbench.study.training.loop import Scorer, Trained, Validator
from recbench.study.training.trainer import SolverPlan, Trainer
from recbench.study.training.validation import BestStep, Criterion, Validation, fit_on_fold

_STILL_IMPROVING = "it was still improving when it reached its limit; more steps may do better"


@dataclass(frozen=True)
class EarlyStop:
    """With neither field, a fit runs its course."""

    validator: Validator | None = None  # the split's own validation rows judge the fit as it goes
    best: BestStep | None = None  # or the step was found beforehand, on a part of the training rows
    curve: Mapping[float, float] = field(default_factory=dict)  # its score there, by step

    def fit(
        self, trainer: Trainer, plan: SolverPlan, test_error: Scorer | None, checkpoint: Path | None
    ) -> Trained:
        plan = plan.with_stop(max_steps=self.best.step) if self.best else plan
        trained = trainer.fit(
            plan, validator=self.validator, test_error=test_error, checkpoint=checkpoint
        )
        for row in trained.trace:
            row |= {"validation": self.curve[row["step"]]} if row["step"] in self.curve else {}
        if self.best and trained.status == "max-steps" and not self.best.ran_out:
            return replace(trained, status="early-stop")
        if (self.best or self.validator) and trained.status in ("max-steps", "time-limit"):
            return replace(trained, notes=(*trained.notes, _STILL_IMPROVING))
        return trained


def early_stop(
    model: Model,
    plan: SolverPlan,
    criterion: Criterion,
    validation: Validation,
    how: Tuning,
    context: Context,
    known: BestStep | None,
    checkpoint: Path | None,
) -> EarlyStop:
    """`known` is the best step of a tuning trial that had the same solver and seed."""
    if validation.given is None and known:
        return EarlyStop(best=known)
    folds, _ = validation.folds(how)
    if validation.given is not None:
        return EarlyStop(validator=criterion.validator(folds[0], context))
    assert context.workspace is not None
    with context.workspace.temporary(1), suppress(CannotFoldIn):
        fits = []
        for number, fold in enumerate(folds):
            path = checkpoint and checkpoint.with_suffix(f".fold{number}")
            fit = fit_on_fold(model, plan, fold, context, criterion.validator(fold, context), path)
            fits.append(fit := replace(fit, predictor=None))
        curve = {row["step"]: row["validation"] for row in fits[0].trace if "validation" in row}
        return EarlyStop(best=BestStep.of(fits), curve=curve)
    return EarlyStop()
