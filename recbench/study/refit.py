"""`recbench.refit`: a study's run once more, with what was chosen for it, on all rows."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from recbench import registry
from recbench.common.compiled import load_kernels
from recbench.common.credentials import REMOVED
from recbench.common.errors import InputError, RunError
from recbench.common.hashing import digest
from recbench.data.splits.kinds import NoSplit
from recbench.saved.fits import save_fit
from recbench.saved.folder import FIT_FILES, RECORD_FILE, FitFolder, no_fit_at
from recbench.saved.output import Output
from recbench.saved.records import FitRecord
from recbench.serving.model import FittedModel
from recbench.study.file.portable import Table
from recbench.study.listener import Listener
from recbench.study.planning.keys import Fit
from recbench.study.planning.resources import Resources
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.space import Params
from recbench.study.planning.study_plan import StudyPlan, check_pending
from recbench.study.reopen import load_plugins
from recbench.study.running.fit import run_fit
from recbench.study.running.saved_work import CHECKPOINTS
from recbench.study.running.worker import Worker
from recbench.study.saved_study import SavedStudy
from recbench.study.tuning.choice import Choice


def refit(
    run_dir: str | Path,
    out: str | Path | None = None,
    *,
    study: Any = None,
    plugins: Sequence[str | Path] | str | Path = (),
    data: str | Path | None = None,
    cache: str | Path | None = None,
    memory: str | int | None = None,
    workers: int | None = None,
    device: str = "auto",
    listener: Listener | None = None,
) -> FittedModel:
    """Fit one of a study's runs on all rows, with the parameters and steps chosen for it.

    Nothing is tuned or held out again. A parameter that was left to the data, such as "auto", is
    worked out from all rows. If the run needs the study's plug-ins, the folder's copies are run.

    Parameters
    ----------
    run_dir
        The fit's folder, `OUT/runs/<run>`.
    out
        A folder in which to save the model, for `load_model`. An earlier refit there is replaced.
    study
        What was given to `run`. It is needed only for what `OUT` does not hold, such as a data
        frame or a password.
    plugins
        Files or modules to run in place of the folder's plug-ins.
    data
        The folder of the named data sets, or the one to which the study's files have been moved.
    cache, memory, workers, device, listener
        As in `run`.

    Returns
    -------
    FittedModel
        Its lists leave out every item for which the user has a row.
    """
    resources = Resources.of(data, cache, memory, workers, device=device)
    path, listener = Path(run_dir).expanduser(), listener or Listener()
    record = _record_in(path)
    saved = SavedStudy(path.resolve().parents[1], resources, study)
    if saved.keys.get(record.run) != record.key:
        raise InputError(f"{path} was made under other settings than the study has now; run it")
    runs = saved.lineage(record.label)
    if not load_plugins(plugins) and study is None and _needs_plugins(saved, runs):
        for plugin in saved.plugins:
            listener.say(f"Running the study's plug-in {plugin}")
        load_plugins(saved.plugins)
    with ExitStack() as stack:
        stack.enter_context(resources.thread_limits())
        if output := out and stack.enter_context(Output(Path(out).expanduser())):
            output.check_free(FIT_FILES)
        load_kernels()
        planned = _on_all_rows(_planned(saved, runs, listener), record)
        (fit,) = planned.fits
        check_pending(planned, [fit], listener)
        checkpoints = output.path.absolute() / CHECKPOINTS if output else None
        with (
            resources.workspace(planned.memory_plan) as workspace,
            Worker(workspace, listener=listener, checkpoints=checkpoints) as worker,
        ):
            result = run_fit(planned.task(fit.plan, fit.split), fit, Choice(), worker)
            if not isinstance(model := result.model, FittedModel):
                raise RunError(f"{record.label} diverged when it was fitted on all rows")
            _add_dropped_rows(model, planned)
            result.record.notes = [f"{record.run}, fitted again on all rows", *result.record.notes]
            model.params, model.notes = result.record.params, result.record.notes
            model.plan = planned.memory_plan
            if output and checkpoints:
                if not result.record.model_saved:
                    raise InputError(f"{record.model} has no saved form, so leave `out` out")
                save_fit(output, result.record, result.tables, model.as_saved(), folder=".")
                shutil.rmtree(checkpoints, ignore_errors=True)
    return model


def _record_in(path: Path) -> FitRecord:
    if not (path / RECORD_FILE).is_file() or path.resolve().parent.name != "runs":
        raise no_fit_at(path)
    record = FitFolder(path).record
    if record.status in ("diverged", "failed"):
        raise InputError(f"the fit {record.run} {record.status}; choose another run")
    if not record.model_saved:
        raise InputError(f"{record.model} is scored but not saved as a model; choose another run")
    return record


def _needs_plugins(saved: SavedStudy, runs: Sequence[Table]) -> bool:
    """Code from the folder is run only for a fit that cannot do without it."""
    names = [(registry.models, run["model"]) for run in runs] + saved.data_names()
    names += [(registry.solvers, s["name"]) for run in runs for s in run.get("solvers") or ()]
    return any(saved.lacks(entries, name) for entries, name in names)


def _planned(saved: SavedStudy, runs: Sequence[Table], listener: Listener) -> StudyPlan:
    """Without what only serves the search, which may name a plug-in's metric."""
    if REMOVED in repr(runs):
        raise InputError("a secret was left out of the folder; name the study file with --study")
    kept = ("model", "label", "params", "solvers", "ablation_of")
    runs = [{key: run[key] for key in kept if key in run} for run in runs]
    for run in (run for run in runs if run.get("solvers")):
        run["solvers"] = [{k: v for k, v in s.items() if k != "stop"} for s in run["solvers"]]
    try:
        return saved.plan(runs, listener)
    except InputError as error:
        raise InputError(f"{error}. {saved.advice}") from None


def _on_all_rows(planned: StudyPlan, record: FitRecord) -> StudyPlan:
    """The plan of one fit, which searches nothing and takes exactly the record's steps."""
    if (run := planned.runs[0]).label != record.label:
        raise InputError(planned.skipped[0])
    solver = next((plan for plan in run.solvers if plan.name == record.solver), run.solvers[0])
    if record.steps is not None:
        solver = solver.with_stop(
            max_steps=max(record.steps, 1), tolerance=0, seconds=None, loss=None, metric=None
        )
    run = replace(
        run, model=run.with_params(_chosen(run, record)), solvers=[solver], trial_solver=solver,
        space={}, inherited={}, defaults={}, own_grid=(), trials=0, parent=None,
    )  # fmt: skip
    (split,) = NoSplit().make(planned.dataset)
    spec = planned.study.spec
    evaluate = spec.evaluate.model_copy(update={"negatives": False, "items": "all"}).on([split])
    study = replace(planned.study, spec=spec.model_copy(update={"evaluate": evaluate}))
    key = digest(record.key, planned.fits[0].key, record.steps, "all rows")
    fit = Fit(record.run, key, run, solver, split, record.model_seed)
    return replace(planned, study=study, splits=[split], runs=[run], fits=[fit])


def _chosen(run: RunPlan, record: FitRecord) -> Params:
    """The record also has what "auto" came to, which all rows are to decide anew."""
    stated = {
        name: record.params[name]
        for name, value in run.model
        if isinstance(value, str | int | float) and value != "auto" and name in record.params
        if name not in run.model.file_fields and REMOVED not in str(record.params[name])
    }
    earlier = getattr(run.model, "earlier_values", {})  # of parameters that a later release added
    stated |= {name: value for name, value in earlier.items() if name not in record.params}
    return stated | record.inherited | (record.tuning.best if record.tuning else {})


def _add_dropped_rows(model: FittedModel, planned: StudyPlan) -> None:
    """A user also has the items whose rows `binarize` or `values` has dropped."""
    spec, preparation = planned.study.spec, planned.dataset.preparation
    words = preparation.get("values") or {}
    has_threshold = not isinstance(preparation.get("binarize", False), bool)
    if not (has_threshold or any(number is False for number in words.values())):
        return
    keep_all = {"binarize": True, "transform": "none", "k_core": None, "subsample": None}
    keep_all |= {"values": dict.fromkeys(words, 1.0)} if words else {}
    data = spec.data.model_copy(update=keep_all | {"duplicates": "last"})
    whole = planned.resources.load(
        replace(planned.study, spec=spec.model_copy(update={"data": data}))
    )
    user = pd.Index(model.users.ids).get_indexer(whole.users.ids)[whole.rows.user]
    item = pd.Index(model.items.ids).get_indexer(whole.items.ids)[whole.rows.item]
    is_known = (user >= 0) & (item >= 0)
    cells = user[is_known].astype("int32"), item[is_known].astype("int32")
    model.seen = sparse.csr_array((is_known[is_known].astype("float32"), cells), model.seen.shape)
