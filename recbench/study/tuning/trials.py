"""Fits and scores one set of parameters on validation rows. No test row is ever passed in."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite, nan
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from recbench.blocks.chunks import DamagedStore
from recbench.common.errors import InputError, RunError
from recbench.common.tracebacks import own_traceback
from recbench.evaluation.predictions import predict_rows, rated_rows
from recbench.evaluation.protocol import CannotFoldIn
from recbench.models.model import Context, Model, Search
from recbench.predictors.predictor import Predictor
from recbench.study.file.spec import Stop
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.space import Params
from recbench.study.training.loop import validation_scores
from recbench.study.training.trainer import SolverPlan
from recbench.study.training.validation import (
    BestStep,
    Fold,
    NothingToScore,
    Validation,
    fit_on_fold,
)
from recbench.study.tuning.pruning import Pruned, Rival, TwoParts


@dataclass(frozen=True)
class Trial:
    """How one set of parameters did. Other trials decide only whether it is pruned."""

    score: float = nan
    seconds: float = 0.0
    method: str = ""  # what the validation rows are; empty if none could be held out
    steps: int | None = None  # the best step, with early stopping
    ran_out: bool = False  # of steps, while it was still improving
    beats_fallback: bool = True
    error: str = ""
    refusal: str = ""  # the error's message, if it was bad input
    traceback: str = ""  # of an error outside recbench
    cannot_fold_in: bool = False  # as the protocol needs, so no other trial can be scored either
    # What pruning goes by: the cost of each group of sampled users, and at each look but the last.
    sample: list[float] = field(default_factory=list)
    curve: list[float] = field(default_factory=list)
    pruned: str = ""  # when it was dropped, in words; it then has no score
    guessed_cost: float = nan  # of a pruned trial

    def against(self, rival: Rival | None, stop: Stop) -> "Trial | None":
        """As it would have ended beside this rival; None if it would have gone further."""
        verdict = rival and (rival.on_curve(self.curve, stop) or rival.on_sample(self.sample))
        if not verdict:
            return None if self.pruned else self
        facts: dict[str, Any] = {"pruned": verdict.when, "guessed_cost": verdict.cost}
        return replace(self, score=nan, steps=None, **facts)


class Trials:
    """A run's folds on one split, with the work that its trials share."""

    def __init__(
        self, run: RunPlan, validation: Validation, context: Context, largest: Params
    ) -> None:
        self._run, self._validation = run, validation
        self._context, self._largest = context, largest
        evaluate, implicit = validation.evaluate, validation.train.implicit
        self._criterion = run.tuning_criterion(evaluate, implicit)
        self._stop_on = run.stopping_criterion(run.trial_solver, evaluate, implicit)
        self._fallback_errors: tuple[Model | None, np.ndarray] = None, np.empty(0)
        self._hopeless: Trial | None = None

    @cached_property
    def _folds(self) -> tuple[list[tuple[Fold, Context]], str]:
        folds, method = self._validation.folds(self._run.tuning)
        return [(f, replace(self._context, search=Search(self._largest))) for f in folds], method

    @cached_property
    def _parts(self) -> TwoParts | None:
        return TwoParts.of(self._folds[0][0][0], self._criterion) if self._run.prunes else None

    def run(self, params: Params, rival: Rival | None, checkpoints: Path | None) -> Trial:
        """An error in the model fails this trial alone, since other values may do well."""
        if self._hopeless:
            return self._hopeless
        started, method = perf_counter(), ""
        try:
            folds, method = self._folds
            trial = self._scored(self._run.with_params(params), folds, rival, checkpoints)
        except Pruned as pruned:
            trial = pruned.args[0]
        except (NothingToScore, RunError, DamagedStore):
            raise
        except CannotFoldIn as error:
            trial = self._hopeless = Trial(error=str(error), cannot_fold_in=True)
        except Exception as error:
            refusal = str(error) if isinstance(error, InputError) else ""
            cause = f"{type(error).__name__}: {error}"
            trial = Trial(error=cause, refusal=refusal, traceback=own_traceback(error))
        return replace(trial, seconds=perf_counter() - started, method=method)

    def _scored(
        self,
        model: Model,
        folds: Sequence[tuple[Fold, Context]],
        rival: Rival | None,
        checkpoints: Path | None,
    ) -> Trial:
        fallback = model.fallback() if self._run.own_grid and not self._criterion.spec.k else None
        plan, criterion = self._run.trial_solver, self._criterion
        scores, fits, errors, so_far = [], [], [], Trial()

        def review(**evidence: Any) -> Trial:
            trial = Trial(**evidence).against(rival, plan.stop)
            assert trial is not None
            if trial.pruned:
                raise Pruned(trial)
            return trial

        def review_curve(looks: list[float]) -> Trial:
            return review(curve=[*map(criterion.cost, looks)])

        for number, (fold, context) in enumerate(folds):
            path = checkpoints and checkpoints / f"fold{number}"
            validator = self._stop_on.validator(fold, context) if self._stop_on else None
            if validator and self._stop_on == criterion:
                validator = replace(validator, review=review_curve)
            fit = fit_on_fold(model, plan, fold, context, validator, path)
            assert fit.predictor is not None
            if self._stop_on == criterion:  # its best step has been scored already
                looks = validation_scores(fit.trace)
                so_far = Trial(curve=[*map(criterion.cost, looks[:-1])] * self._run.prunes)
                scores.append(min(filter(isfinite, looks), key=criterion.cost))
            elif parts := self._parts:
                so_far = review(sample=parts.sample_costs(fit.predictor, context))
                scores.append(parts.whole_score(fit.predictor, context))
            else:
                scores.append(criterion.score(fit.predictor, fold, context))
            errors += [self._squared_errors(fit.predictor, fold)] if fallback else []
            fits.append(fit := replace(fit, predictor=None))
        beats = not fallback or self._beats(fallback[0], np.concatenate(errors), folds)
        steps, ran_out = BestStep.of(fits) if self._stop_on else (None, False)
        score = float(np.mean(scores))
        return replace(so_far, score=score, steps=steps, ran_out=ran_out, beats_fallback=beats)

    def _squared_errors(self, predictor: Predictor | None, fold: Fold) -> np.ndarray:
        assert predictor is not None
        rows, clip = rated_rows(fold.train, fold.held_out), self._validation.evaluate.clip
        return (predict_rows(predictor, fold.train, rows, clip=clip) - rows.value) ** 2

    def _beats(
        self, fallback: Model, errors: np.ndarray, folds: Sequence[tuple[Fold, Context]]
    ) -> bool:
        """By one standard error of the mean gain, with the rows of a user taken together."""
        if fallback != self._fallback_errors[0]:
            self._fallback_errors = fallback, np.concatenate([
                self._squared_errors(fit_on_fold(fallback, SolverPlan(), fold, own).predictor, fold)
                for fold, own in folds
            ])  # fmt: skip
        gains = self._fallback_errors[1] - errors
        users = np.concatenate([rated_rows(fold.train, fold.held_out).user for fold, _ in folds])
        n_users = np.count_nonzero(np.bincount(users))
        if n_users < 2:
            return False
        by_user = np.bincount(users, gains - gains.mean())
        return bool(gains.sum() > np.sqrt(by_user @ by_user * n_users / (n_users - 1)))


def trials_table(points: Sequence[Params], trials: Sequence[Trial]) -> pd.DataFrame:
    rows = []
    for number, (point, trial) in enumerate(zip(points, trials, strict=True), 1):
        extras = {"best_step": trial.steps, "pruned": trial.pruned, "error": trial.error}
        row = {"trial": number, **point, "score": trial.score, "seconds": trial.seconds}
        rows.append(row | {name: value for name, value in extras.items() if value})
    return pd.DataFrame(rows)
