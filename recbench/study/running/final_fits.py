"""A task's fits on the training rows: preparation, each solver, and scoring."""

from dataclasses import dataclass, replace
from importlib import import_module
from math import isfinite, nan, sqrt
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from recbench.blocks.chunks import DamagedStore
from recbench.blocks.engine import Engine
from recbench.blocks.memory import MIB
from recbench.blocks.workspace import Usage
from recbench.common.bands import map_bands, sum_of_squares
from recbench.common.errors import InputError, NonFinitePredictions, RunError
from recbench.evaluation.predictions import predict_rows, rated_rows
from recbench.models.model import Model
from recbench.predictors.predictor import Predictor
from recbench.saved.arrays import NotSavable, packed_bytes
from recbench.saved.fits import PackedModel
from recbench.saved.records import FitRecord, FitTables
from recbench.serving import recipe
from recbench.serving.model import FittedModel
from recbench.study.planning.keys import Fit
from recbench.study.planning.task import Task
from recbench.study.running.assessment import assess, protocol_of
from recbench.study.running.meter import MemoryMeter, cpu_name
from recbench.study.running.stores import store_records
from recbench.study.running.versions import versions_in_use
from recbench.study.training.fitting import Fitted, Fitter, predicts_ratings, stop_after
from recbench.study.training.validation import Validation
from recbench.study.tuning.choice import Choice, choose_steps


@dataclass(eq=False)
class FitResult:
    record: FitRecord
    tables: FitTables
    model: FittedModel | PackedModel | None = None


class FinalFits:
    """A task under way, with what its solvers share."""

    def __init__(self, task: Task, validation: Validation, meter: MemoryMeter) -> None:
        assert validation.context.workspace is not None
        self._task, self._validation, self._meter = task, validation, meter
        self._context, self._workspace = validation.context, validation.context.workspace
        self._fitter: Fitter | None = None
        self._steps: dict[str, int | None] = {}  # by solver
        self._prepare_cost: dict[str, Any] = {}
        self._prepare_peak = self._held = 0

    def result(self, fit: Fit, choice: Choice) -> FitResult:
        """A fault in the model or in a solver fails this fit alone."""
        if (seed := self._task.seed_of(fit)) != self._context.seed:  # preparing may draw from it
            self._context, self._fitter = replace(self._context, seed=seed), None
        result = unfitted(self._task, fit, choice, self._context.engine)
        if choice.failure:
            return result
        try:
            self._fill(fit, choice, result)
        except (InputError, RunError, DamagedStore):
            raise
        except Exception as error:
            diverged = isinstance(error, NonFinitePredictions)
            result.record.status, result.record.scores = "diverged" if diverged else "failed", {}
            result.record.notes.append(f"{'' if diverged else type(error).__name__ + ': '}{error}")
            tables = FitTables(trace=result.tables.trace, trials=choice.trials)
            return FitResult(result.record, tables)
        return result

    def _fill(self, fit: Fit, choice: Choice, result: FitResult) -> None:
        task, meter, record = self._task, self._meter, result.record
        for library in task.run.model.requires:
            import_module(library)  # off the clock
        model = task.run.with_params(choice.params) if choice.params else task.run.model
        record.params = _shown_params(model)
        if (solver := fit.solver).name not in self._steps:
            self._steps[solver.name] = choose_steps(task.run, solver, choice, self._validation)
        steps = self._steps[solver.name]

        fitter = self._fitter = self._fitter or self._prepare(model)
        record.params |= fitter.automatic_params()
        meter.restart(self._held)
        self._context.progress("fitting")
        usage = self._workspace.usage = Usage()
        has_trace = predicts_ratings(model, task.dataset.implicit) and len(task.split.test)
        fitted = fitter.fit(
            fit.solver, stop_after(steps) if steps else None, self._error if has_trace else None
        )
        record.status, record.steps = fitted.status, fitted.steps
        if fitted.solution is None:
            clock = "prepare_seconds" if usage.stores else "fit_seconds"
            fields = self._cost(usage, fitter, clock, fitted.seconds)
        else:
            fields = self._prepare_cost | _solution_fields(fitted)
            record.time_limit = fit.solver.stop.seconds
            result.tables.trace = pd.DataFrame(fitted.solution.trace)
        for name, value in fields.items():
            setattr(record, name, value)
        predictor = fitted.predictor
        del fitted
        try:
            if predictor is not None:
                self._context.progress("scoring")
                assess(task, predictor, self._workspace, record, result.tables)
                record.notes += predictor.notes
                result.model = self._for_saving(fit, fitter, predictor, record)
        finally:
            record.peak_mib = max(meter.recent_peak(), self._prepare_peak) / MIB

    def _prepare(self, model: Model) -> Fitter:
        meter = self._meter
        meter.restart()
        self._context.progress("preparing")
        usage = self._workspace.usage = Usage()
        started = perf_counter()
        fitter = Fitter(model, self._task.train, self._context)
        self._prepare_cost = self._cost(usage, fitter, "prepare_seconds", perf_counter() - started)
        self._prepare_peak, self._held = meter.recent_peak(), meter.held()
        return fitter

    def _cost(self, usage: Usage, fitter: Fitter, field: str, seconds: float) -> dict[str, Any]:
        """Work that was found in the cache counts as long as it took when it was done."""
        return {
            field: None if usage.spared_seconds is None else seconds + usage.spared_seconds,
            "prepare_reused": usage.reused,
            "stores": store_records(usage, fitter.model, fitter.train),
        }

    def _error(self, predictor: Predictor) -> float:
        task = self._task
        rows = rated_rows(task.train, task.test)
        try:
            predicted = predict_rows(predictor, task.train, rows, clip=task.evaluate.clip)
        except NonFinitePredictions:
            return nan
        errors = map_bands(np.subtract, predicted, rows.value)
        return sqrt(sum_of_squares(errors) / len(rows)) if len(rows) else nan

    def _for_saving(
        self, fit: Fit, fitter: Fitter, predictor: Predictor, record: FitRecord
    ) -> FittedModel | None:
        task, model = self._task, fitter.model
        try:
            size = packed_bytes(predictor)
        except NotSavable as reason:
            record.notes += [f"the model is not saved: {reason}"] if reason.args else []
            return None
        stored = None
        seed = task.seed
        record.model_saved, record.model_bytes = "arrays", size
        if size > recipe.MOST_SAVED_BYTES and not record.partial_pass:  # which no refit repeats
            record.model_saved, seed = "recipe", task.seed_of(fit)  # the refit draws from it
            stored = recipe.Recipe.of(
                model, fit.solver, record.steps, fitter.train, task.memory_plan
            )
        return FittedModel.of(
            task.run.model_name, predictor, task.train, model.similarity_rules(fitter.train)[1],
            can_rate=predicts_ratings(model, task.dataset.implicit), clip=task.evaluate.clip,
            transform=task.dataset.transform, seed=seed, protocol=protocol_of(task), recipe=stored,
        ).as_saved()  # fmt: skip


def unfitted(task: Task, fit: Fit, choice: Choice, engine: Engine) -> FitResult:
    """All that is known before the fit. It counts as failed until it is filled in."""
    solver = fit.solver.solver
    record = FitRecord(
        run=fit.run,
        key=fit.key,
        label=fit.plan.label,
        model=fit.plan.model_name,
        solver=fit.solver.name,
        split=fit.split.name,
        model_seed=fit.model_seed,
        seeded=fit.plan.model.seeded,
        status="failed",
        solver_params={} if solver is None else solver.model_dump(),
        tuning=choice.record,
        inherited=choice.inherited,
        notes=[*choice.notes, *filter(None, [choice.failure])],
        ablation_of=fit.plan.ablation_of,
        versions=versions_in_use(fit.plan.model.requires),
        data_hash=task.dataset.digest,
        split_hash=fit.split.digest,
        scoring_hash=task.scoring_key,
        cpu=cpu_name(engine),
        threads=engine.slots,
    )
    return FitResult(record, FitTables(trials=choice.trials))


def _shown_params(model: Model) -> dict[str, Any]:
    """A file is shown by its name alone, so that results hold no path of this machine."""
    params = model.model_dump(mode="python", exclude=set(model.file_fields))
    for name in model.file_fields:
        source = getattr(model, name)
        source = getattr(source, "path", source)
        params[name] = Path(source).name if isinstance(source, str | Path) else None
    return params


def _solution_fields(fitted: Fitted) -> dict[str, Any]:
    solution = fitted.solution
    assert solution is not None
    is_usable = solution.status != "diverged" and isfinite(solution.objective)
    return {
        "partial_pass": solution.partial_pass,
        "fit_seconds": solution.seconds,
        "objective": solution.objective if is_usable else None,
        "train_mse": solution.train_mse if is_usable else None,
    }
