"""One fit, from a run's chosen parameters to its scores and its model.

Studies, their workers, `recbench.fit` and the contract suite all come through `run_fit`.
"""

from dataclasses import dataclass
from functools import partial
from math import isfinite, nan, sqrt
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from recbench.blocks.chunks import DamagedStore
from recbench.blocks.memory import MIB
from recbench.blocks.workspace import Usage
from recbench.common.bands import map_bands, sum_of_squares
from recbench.common.errors import InputError, NonFinitePredictions, RunError
from recbench.common.hashing import digest
from recbench.common.torch_library import device_name
from recbench.common.tracebacks import own_traceback
from recbench.evaluation.predictions import predict_rows, rated_rows
from recbench.models.model import Context, Model
from recbench.predictors.predictor import Predictor
from recbench.saved.arrays import NotSavable, packed_bytes
from recbench.saved.fits import PackedModel
from recbench.saved.records import FitRecord, FitTables
from recbench.serving import recipe
from recbench.serving.model import FittedModel
from recbench.study.planning.keys import Fit
from recbench.study.planning.task import Task
from recbench.study.running.assessment import assess, protocol_of
from recbench.study.running.meter import cpu_name
from recbench.study.running.stores import store_records
from recbench.study.running.versions import versions_in_use
from recbench.study.running.worker import Worker
from recbench.study.training.early_stopping import EarlyStop, early_stop
from recbench.study.training.loop import Trained
from recbench.study.training.trainer import Trainer, predicts_ratings
from recbench.study.training.validation import Criterion
from recbench.study.tuning.choice import Choice


@dataclass(eq=False)
class FitResult:
    record: FitRecord
    tables: FitTables
    model: FittedModel | PackedModel | None = None  # None if the fit diverged or failed
    traceback: str = ""  # of a failure outside recbench's own code


def run_fit(task: Task, fit: Fit, choice: Choice, worker: Worker) -> FitResult:
    """Train the model on the task's training rows, and score it on the test rows."""
    run, meter, seed = task.run, worker.meter, task.seed_of(fit)
    model = run.with_params(choice.params)
    result = _unfitted(task, fit, choice, worker)
    record, tables = result.record, result.tables

    params = digest(choice.params)
    settings = task.name, seed, params  # a run's solvers share all that these decide
    worker.release(unless=settings)
    context, folder = worker.context(task, seed), worker.checkpoints(fit.key)
    checkpoint = folder and folder / params
    record.device = device_name(context.device)
    criterion = run.stopping_criterion(fit.solver, task.evaluate, task.dataset.implicit)
    record.validation_metric = criterion.column if criterion else ""
    try:
        stopping = _stopping(task, fit, model, criterion, choice, context, checkpoint)
    except NonFinitePredictions as error:
        record.status, record.notes = "diverged", [*record.notes, str(error)]
        return result
    shared = worker.shared(settings, lambda _: _Preparation(model, task, context, worker))
    record.params |= shared.trainer.automatic_params()

    meter.restart(shared.held_bytes)
    context.progress("fitting")
    usage = worker.workspace.usage = Usage()
    rates = predicts_ratings(model, task.dataset.implicit)
    test_error = partial(_test_rmse, task) if rates and len(task.split.test) else None
    trained = stopping.fit(shared.trainer, fit.solver, test_error, checkpoint)
    _enter_training(record, trained, fit)
    record.side_data = shared.trainer.side_data
    if fit.solver.solver:
        _enter_cost(record, shared.usage, shared.trainer, "prepare_seconds", shared.seconds)
    else:
        clock = "prepare_seconds" if usage.stores else "fit_seconds"
        _enter_cost(record, usage, shared.trainer, clock, trained.seconds)
    tables.trace = pd.DataFrame(trained.trace) if trained.trace else None

    if (predictor := trained.predictor) is not None:
        context.progress("scoring")
        try:
            assess(task, predictor, worker.workspace, record, tables)
            record.notes += predictor.notes
            result.model = _assembled(task, shared.trainer, predictor, record)
        except NonFinitePredictions as error:
            record.status, record.scores = "diverged", {}
            record.notes.append(str(error))
            result.tables = FitTables(trace=tables.trace, trials=tables.trials)
    record.peak_mib = max(meter.recent_peak(), shared.peak_bytes) / MIB
    return result


@dataclass(frozen=True, eq=False)
class FitJob:
    """A fit of a study. A fault in the model or in a solver fails this fit alone."""

    fit: Fit
    choice: Choice

    def run(self, task: Task, worker: Worker) -> FitResult:
        if self.choice.failure:
            return self.failure(task, self.choice.failure, worker)
        try:
            result = run_fit(task, self.fit, self.choice, worker)
        except (InputError, RunError, DamagedStore):
            raise
        except NonFinitePredictions as error:
            result = self.failure(task, str(error), worker)
            result.record.status = "diverged"
        except Exception as error:
            result = self.failure(task, f"{type(error).__name__}: {error}", worker)
            result.traceback = own_traceback(error)
        model = result.model if result.record.model_saved else None
        result.model = model.as_saved() if isinstance(model, FittedModel) else None
        return result

    def failure(self, task: Task, cause: str, worker: Worker | None = None) -> FitResult:
        result = _unfitted(task, self.fit, self.choice, worker)
        result.record.notes.append(cause)
        return result


class _Preparation:
    """The work that a run's solvers share, and what it has cost."""

    def __init__(self, model: Model, task: Task, context: Context, worker: Worker) -> None:
        worker.meter.restart()
        context.progress("preparing")
        self.usage = worker.workspace.usage = Usage()
        started = perf_counter()
        self.trainer = Trainer(model, task.train, context)
        self.seconds = perf_counter() - started
        self.peak_bytes, self.held_bytes = worker.meter.recent_peak(), worker.meter.held()


def _unfitted(task: Task, fit: Fit, choice: Choice, worker: Worker | None) -> FitResult:
    """All that is known before the fit. It counts as failed until it is filled in."""
    record = fit.entry(task.scoring_key).record("failed")
    record.params = _shown_params(task.run.with_params(choice.params))
    record.solver_params = fit.solver.solver.model_dump() if fit.solver.solver else {}
    record.tuning, record.inherited, record.notes = choice.record, choice.inherited, [*choice.notes]
    record.versions = versions_in_use(task.run.model.requires)
    record.data_hash, record.split_hash = task.dataset.digest, task.split.digest
    if worker:
        engine = worker.workspace.engine
        record.cpu, record.threads = cpu_name(engine), engine.slots
    return FitResult(record, FitTables(trials=choice.trials))


def _shown_params(model: Model) -> dict[str, Any]:
    """A file is shown by its name alone, so that results hold no path of this machine."""
    params = model.model_dump(mode="python", exclude=set(model.file_fields))
    for name in model.file_fields:
        source = getattr(model, name)
        source = getattr(source, "path", source)
        params[name] = Path(source).name if isinstance(source, str | Path) else None
    return params


def _stopping(
    task: Task,
    fit: Fit,
    model: Model,
    criterion: Criterion | None,
    choice: Choice,
    context: Context,
    checkpoint: Path | None,
) -> EarlyStop:
    run = task.run
    if criterion is None:
        return EarlyStop()
    is_like_the_trials = fit.solver == run.trial_solver and context.seed == task.seed
    known = choice.best_step if is_like_the_trials else None
    return early_stop(
        model, fit.solver, criterion, task.validation, run.tuning, context, known, checkpoint
    )


def _test_rmse(task: Task, predictor: Predictor) -> float:
    rows = rated_rows(task.train, task.test)
    try:
        predicted = predict_rows(predictor, task.train, rows, clip=task.evaluate.clip)
    except NonFinitePredictions:
        return nan
    errors = map_bands(np.subtract, predicted, rows.value)
    return sqrt(sum_of_squares(errors) / len(rows)) if len(rows) else nan


def _enter_training(record: FitRecord, trained: Trained, fit: Fit) -> None:
    record.status, record.steps = trained.status, trained.steps
    record.partial_pass, record.time_limit = trained.partial_pass, fit.solver.stop.seconds
    record.notes += trained.notes
    if fit.solver.solver:
        record.fit_seconds = trained.seconds
        if trained.status != "diverged" and isfinite(trained.measures["objective"]):
            record.objective = trained.measures["objective"]
            record.train_mse = trained.measures["train_mse"]


def _enter_cost(
    record: FitRecord, usage: Usage, trainer: Trainer, clock: str, seconds: float
) -> None:
    """Work that was found in the cache counts as long as it took when it was done."""
    setattr(record, clock, None if usage.spared_seconds is None else seconds + usage.spared_seconds)
    record.prepare_reused = usage.reused
    record.stores = store_records(usage, trainer.model, trainer.train)


def _assembled(
    task: Task, trainer: Trainer, predictor: Predictor, record: FitRecord
) -> FittedModel:
    """Learnt weights are always saved. A large closed form is rebuilt when it is opened."""
    model, rebuild = trainer.model, None
    try:
        record.model_bytes, record.model_saved = packed_bytes(predictor), "arrays"
    except NotSavable as reason:
        record.notes += [f"the model is not saved: {reason}"] if reason.args else []
    is_closed_form = record.steps is None and not model.seeded
    if is_closed_form and (record.model_bytes or 0) > recipe.MOST_SAVED_BYTES:
        record.model_saved = "recipe"
        rebuild = recipe.Recipe.of(model, trainer.train, task.memory_plan)
    return FittedModel.of(
        task.run.model_name, predictor, task.train, model.similarity_rules(trainer.train)[1],
        can_rate=predicts_ratings(model, task.dataset.implicit), clip=task.evaluate.clip,
        transform=task.dataset.transform, seed=task.seed, protocol=protocol_of(task),
        recipe=rebuild,
    )  # fmt: skip
