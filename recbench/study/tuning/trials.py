"""Fits and scores one set of parameters on validation rows. No test row is ever passed in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from math import nan
from time import perf_counter

import numpy as np

from recbench.blocks.chunks import DamagedStore
from recbench.common.errors import InputError, RunError
from recbench.evaluation.predictions import predict_rows, rated_rows
from recbench.evaluation.protocol import CannotFoldIn
from recbench.evaluation.spec import EvaluateSpec
from recbench.models.model import Model, Search
from recbench.predictors.predictor import Predictor
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.space import Params
from recbench.study.training.fitting import SolverPlan, predicts_ratings
from recbench.study.training.validation import (
    Criterion,
    Fold,
    NothingToScore,
    Validation,
    fit_on_fold,
    mean_steps,
)


@dataclass(frozen=True)
class Trial:
    """How one set of parameters did. It depends on no other trial, so it can be reused."""

    score: float = nan
    seconds: float = 0.0
    method: str = ""  # what the validation rows are; empty if none could be held out
    steps: int | None = None  # the best step, with early stopping
    beats_fallback: bool = True
    error: str = ""
    refusal: str = ""  # the error's message, if it was bad input
    cannot_fold_in: bool = False  # as the protocol needs, so no other trial can be scored either


def tuning_criterion(run: RunPlan, evaluate: EvaluateSpec, implicit: bool) -> Criterion:
    rates, where = predicts_ratings(run.model, implicit), f"run {run.label!r}: tuning.metric"
    return Criterion.of(run.tuning.metric or run.trial_solver.stop.metric, evaluate, rates, where)


def stopping_criterion(
    run: RunPlan, solver: SolverPlan, evaluate: EvaluateSpec, implicit: bool
) -> Criterion | None:
    if solver.stop.metric is None:
        return None
    rates, where = predicts_ratings(run.model, implicit), f"run {run.label!r}: stop.metric"
    return Criterion.of(solver.stop.metric, evaluate, rates, where)


class Trials:
    """A run's folds on one split, with the work that its trials share."""

    def __init__(self, run: RunPlan, validation: Validation, largest: Params) -> None:
        self._run, self._validation, self._largest = run, validation, largest
        evaluate, implicit = validation.evaluate, validation.train.implicit
        self._criterion = tuning_criterion(run, evaluate, implicit)
        self._stop_on = stopping_criterion(run, run.trial_solver, evaluate, implicit)
        self._fallback_errors: tuple[Model | None, np.ndarray] = None, np.empty(0)
        self._hopeless: Trial | None = None

    @cached_property
    def _folds(self) -> tuple[list[Fold], str]:
        folds, method = self._validation.folds(self._run.tuning)
        return [
            replace(fold, context=replace(fold.context, search=Search(self._largest)))
            for fold in folds
        ], method

    def run(self, params: Params) -> Trial:
        """An error in the model fails this trial alone, since other values may do well."""
        if self._hopeless:
            return self._hopeless
        started, method = perf_counter(), ""
        try:
            for library in self._run.model.requires:
                import_module(library)
            started = perf_counter()
            folds, method = self._folds
            trial = self._scored(self._run.with_params(params), folds)
        except (NothingToScore, RunError, DamagedStore):
            raise
        except CannotFoldIn as error:
            trial = self._hopeless = Trial(error=str(error), cannot_fold_in=True)
        except Exception as error:
            refusal = str(error) if isinstance(error, InputError) else ""
            trial = Trial(error=f"{type(error).__name__}: {error}", refusal=refusal)
        return replace(trial, seconds=perf_counter() - started, method=method)

    def _scored(self, model: Model, folds: Sequence[Fold]) -> Trial:
        fallback = model.fallback() if self._run.own_grid and not self._criterion.spec.k else None
        scores, steps, errors = [], [], []
        for fold in folds:
            predictor, step = fit_on_fold(model, self._run.trial_solver, fold, self._stop_on)
            scores.append(self._criterion.score(predictor, fold))
            steps.append(step)
            errors += [self._squared_errors(predictor, fold)] if fallback else []
            del predictor
        beats = not fallback or self._beats(fallback[0], np.concatenate(errors), folds)
        return Trial(float(np.mean(scores)), steps=mean_steps(steps), beats_fallback=beats)

    def _squared_errors(self, predictor: Predictor, fold: Fold) -> np.ndarray:
        rows, clip = rated_rows(fold.train, fold.held_out), self._validation.evaluate.clip
        return (predict_rows(predictor, fold.train, rows, clip=clip) - rows.value) ** 2

    def _beats(self, fallback: Model, errors: np.ndarray, folds: Sequence[Fold]) -> bool:
        """By one standard error of the mean gain, with the rows of a user taken together."""
        if fallback != self._fallback_errors[0]:
            self._fallback_errors = fallback, np.concatenate([
                self._squared_errors(fit_on_fold(fallback, SolverPlan(), fold, None)[0], fold)
                for fold in folds
            ])  # fmt: skip
        gains = self._fallback_errors[1] - errors
        users = np.concatenate([rated_rows(fold.train, fold.held_out).user for fold in folds])
        n_users = np.count_nonzero(np.bincount(users))
        if n_users < 2:
            return False
        by_user = np.bincount(users, gains - gains.mean())
        return bool(gains.sum() > np.sqrt(by_user @ by_user * n_users / (n_users - 1)))
