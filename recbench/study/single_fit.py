"""`recbench.fit`: one model on all of some data, with no study file, split or output folder."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from scipy import sparse

from recbench import registry
from recbench.common.compiled import load_kernels
from recbench.common.errors import InputError, RunError, needs_library, unknown_name
from recbench.common.garbage import without_full_collections
from recbench.data.file_spec import RatingsSpec
from recbench.data.spec import DataSpec
from recbench.models.model import Model
from recbench.serving.model import FittedModel
from recbench.study.file.source import find_study
from recbench.study.given_ids import given_ids
from recbench.study.listener import Listener
from recbench.study.planning.resources import Resources
from recbench.study.planning.study_plan import StudyPlan, check_pending, plan_study
from recbench.study.running.fit import run_fit
from recbench.study.running.tuner import Tuner
from recbench.study.running.worker import Worker


def fit(
    model: str | type[Model] | Model,
    data: Any,
    *,
    tune: Any = None,
    tuning: Mapping[str, Any] | None = None,
    solver: str | Mapping[str, Any] | None = None,
    stop: Mapping[str, Any] | None = None,
    seed: int = 0,
    data_dir: str | Path | None = None,
    cache: str | Path | None = None,
    memory: str | int | None = None,
    workers: int | None = None,
    listener: Listener | None = None,
    device: str = "auto",
    **params: Any,
) -> FittedModel:
    """Fit a model on every row of the data, as in `fit("ease", ratings, reg=100)`.

    Parameters
    ----------
    model
        A name from `recbench list`, a subclass of `Model`, or an instance of one.
    data
        A data frame, a sparse matrix, a file, a data set's name, or a study's `[data]` table.
        A model that reads order needs a column of times, or `row_order`.
    tune, tuning, solver, stop
        As the keys of a run in a study. Trials are scored on rows held out of the data.
    seed
        The seed of all random choices.
    data_dir
        The folder of the named data sets.
    cache, memory, workers, listener, device
        As in `run`.
    **params
        The model's parameters.

    Returns
    -------
    FittedModel
        It recommends, predicts and can be saved.
    """
    if isinstance(model, Model):
        params = {name: getattr(model, name) for name in model.model_fields_set} | params
        model = type(model)
    if not isinstance(solver, str | Mapping | None):
        raise InputError(f"give one solver, as a name or a dictionary, not {solver!r:.60}")
    listener = listener or Listener()
    resources = Resources.of(data_dir, cache, memory, workers, device=device)
    keys = {"params": params, "tune": tune, "tuning": tuning, "solvers": solver, "stop": stop}
    with without_full_collections(), resources.thread_limits():
        with _named(model) as name, _in_the_terms_of_a_call():
            run = {"model": name} | {key: value for key, value in keys.items() if value is not None}
            split = {"kind": "none"}
            study = find_study({"data": _table(data), "split": split, "seed": seed, "runs": [run]})
            planned = plan_study(study, resources, (), listener)
            check_pending(planned, planned.fits, listener)
        with (
            resources.workspace(planned.memory_plan) as workspace,
            Worker(workspace, listener=listener) as worker,
        ):
            fitted = _fitted(planned, worker)
    for catalog in (fitted.users, fitted.items):
        catalog.given = given_ids(study.spec.data.ratings, catalog.kind, catalog.ids)
    return fitted


def _fitted(planned: StudyPlan, worker: Worker) -> FittedModel:
    (only,) = planned.fits
    run, task = only.plan, planned.task(only.plan, only.split)
    if run.space or only.solver.stop.seconds:  # nothing else here is timed
        load_kernels()
    if (choice := Tuner(planned).choice(task, worker)).failure:
        raise RunError(f"{run.model_name}: {choice.failure}")
    result = run_fit(task, only, choice, worker)
    fitted, record = result.model, result.record
    if not isinstance(fitted, FittedModel):
        raise RunError(
            f"{run.model_name} diverged under {only.solver.name}; lower the solver's "
            "`learning_rate`, or choose another solver"
            if only.solver.name
            else f"{run.model_name} diverged" + f" at step {record.steps}" * bool(record.steps)
        )
    fitted.params, fitted.trials, fitted.plan = record.params, choice.trials, task.memory_plan
    ending = [f"{record.status} after {record.steps} steps"] if record.steps else []
    fitted.notes = [*task.dataset.notes, *ending, *record.notes]
    if not _name_of(type(run.model)):  # a refit finds the model by its name
        fitted.recipe = None
    return fitted


@contextmanager
def _named(model: Any) -> Iterator[str]:
    """The model's name in the registry. A class that has none has one for as long as this lasts."""
    kind = registry.models.get(model) if isinstance(model, str) else model
    if not (isinstance(kind, type) and issubclass(kind, Model)):
        given = kind.__name__ if isinstance(kind, type) else f"a {type(kind).__name__}"
        raise InputError(
            f'the model must be a name such as "ease", or a subclass of recbench.Model, not {given}'
        )
    name = model if isinstance(model, str) else _name_of(kind)
    for library in kind.requires:
        if find_spec(library) is None:
            raise InputError(f"{name or kind.__name__} {needs_library(library)}")
    if name is not None:
        yield name
        return
    name = kind.__name__
    while name in registry.models:
        name += "'"
    registry.models.register(name)(kind)
    try:
        yield name
    finally:
        registry.models.unregister(name)


def _name_of(kind: type) -> str | None:
    """Found without importing any other model."""
    models = registry.models
    for name in models.names():
        if (location := models.location(name)) is not None:
            if location == f"{kind.__module__}:{kind.__name__}":
                return name
        elif models.is_at_hand(name) and models.get(name) is kind:
            return name
    return None


def _table(data: Any) -> Any:
    """The `[data]` table that the argument stands for."""
    if isinstance(data, Mapping) and not sparse.issparse(data):
        return data
    if isinstance(data, str) and not Path(data).is_file():
        if data in registry.datasets:
            return {"name": data}
        if not (Path(data).suffix or os.sep in data or Path(data).exists()):
            raise unknown_name("data set", data, registry.datasets.names())
    return {"ratings": data}


@contextmanager
def _in_the_terms_of_a_call() -> Iterator[None]:
    """Errors speak of a study file's keys. These say where such a key goes in a call."""
    try:
        yield
    except InputError as error:
        message = re.sub(r"^study\.toml: (runs #1: )?", "", str(error))
        message = re.sub(r"^run '(.+?)': (params: )?", r"\1: ", message)
        message = re.sub(r"--memory (\d+M)", r'memory="\1"', message)
        message = message.replace("--workers 1", "workers=1")
        for key in re.findall(r"(\w+) = |`(\w+)`", message):
            key = "".join(key)
            if key in DataSpec.model_fields.keys() - {"ratings", "name"}:
                message += f'. Give the data as {{"ratings": ..., "{key}": ...}}'
                break
            if key in RatingsSpec.model_fields.keys() - {"path"}:
                message += f'. Give the data as {{"ratings": {{"path": ..., "{key}": ...}}}}'
                break
        raise InputError(message) from None
