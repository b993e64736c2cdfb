"""The public functions. `recbench.run` and the others in `recbench` are these.

Each imports what it needs when it is called: a report needs no model, and a fit no matplotlib.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from recbench.common.errors import InputError, RunError, unknown_name

if TYPE_CHECKING:
    import pandas as pd

    from recbench.models.ssvd.matrices import Matrices
    from recbench.report.describe import Description
    from recbench.saved.joint import JointResults
    from recbench.saved.output import Output
    from recbench.saved.results import Results
    from recbench.study.file.source import Study
    from recbench.study.listener import Listener
    from recbench.study.planning.resources import Resources

StrPath = str | Path


def run(
    study: Any = "demo",
    *,
    out: StrPath | None = None,
    data: StrPath | None = None,
    cache: StrPath | None = None,
    cache_limit: str | int | None = None,
    memory: str | int | None = None,
    workers: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    only: Sequence[str] | str = (),
    dataset: Sequence[str] | str = (),
    fresh: bool = False,
    dry_run: bool = False,
    listener: "Listener | None" = None,
) -> "pd.DataFrame":
    """Run a study, or the part of it that its output folder still lacks.

    Parameters
    ----------
    study
        A shipped name, a TOML file, a mapping of the same shape, or bare ratings: a file, a
        data frame or a sparse matrix.
    out
        The folder for results and the report. Without one, nothing is kept.
    data
        The folder of the named data sets. By default it is `$RECBENCH_DATA`, and without that
        they are downloaded. An output folder's `study.toml` also looks here for its files.
    cache, cache_limit
        The folder or URL for the stores, and the most that it may hold, such as "20G".
    memory
        The budget, such as "2G". By default it is half of what is free.
    workers
        The number of threads. By default there is one for each core.
    jobs
        How many fits or trials are made at once, each in a process of its own.
    scheduler
        The address of a Dask scheduler, whose workers then do the work.
    device
        Where networks train: "cpu", "cuda" or "mps". "auto" takes CUDA if there is one.
    only
        Run just these labels and their ablations.
    dataset
        Run just these of the study's `[[datasets]]`. The joint tables also show those that `out`
        holds already.
    fresh
        Fit again what the folder already holds.
    dry_run
        Fit nothing, and return the fits that a run would make.
    listener
        Is told of the progress. By default nothing is printed.

    Returns
    -------
    pandas.DataFrame
        A row for each fit, as in `runs.csv`. With `[[datasets]]`, the first column is `dataset`.
    """
    from recbench.blocks.memory import format_bytes
    from recbench.report.figures.painter import wait_until_idle
    from recbench.report.paths import report_paths
    from recbench.saved.joint import set_aside_joint
    from recbench.saved.output import Output
    from recbench.saved.results import runs_frame
    from recbench.study.file.source import JointStudy, open_study, studies_in
    from recbench.study.listener import Listener
    from recbench.study.planning.resources import Resources
    from recbench.study.planning.study_plan import plan_study
    from recbench.study.running.joint import joint_fits_to_come, run_joint
    from recbench.study.running.meter import MemoryMeter, release_memory
    from recbench.study.running.runner import fits_to_come, run_study

    listener = listener or Listener()
    resources = Resources.of(data, cache, memory, workers, scheduler, cache_limit, jobs, device)
    found, labels = open_study(study, data), [only] if isinstance(only, str) else only
    names = [dataset] if isinstance(dataset, str) else dataset
    chosen = {key: part for name in names for key, part in studies_in(found, name).items()}
    with ExitStack() as stack:
        stack.enter_context(resources.thread_limits())
        meter = stack.enter_context(MemoryMeter())
        folder = Path(stack.enter_context(TemporaryDirectory()) if out is None else out)
        if isinstance(found, JointStudy):
            listener.working("checking every data set")
            told = listener if dry_run else Listener()  # a run says it all again
            asked = replace(found, parts=chosen or found.parts)
            fits = joint_fits_to_come(asked, resources, labels, folder, fresh, told)
            if dry_run:
                return fits
            wait_until_idle()
            output = stack.enter_context(Output(folder))
            runs = run_joint(
                found, asked.parts, resources, labels, output, fresh, meter, listener, report_paths
            )
        else:
            planned = plan_study(found, resources, labels, listener)
            if dry_run:
                return fits_to_come(planned, folder, fresh, listener)
            wait_until_idle()
            output = stack.enter_context(Output(folder))
            output.check_free(report_paths(folder, "report" in found.spec.model_fields_set))
            runs = runs_frame(run_study(planned, output, fresh, meter, listener))
            del planned
            if place := set_aside_joint(output):
                listener.say(f"The joint report that was here has been moved to {place}")
        if out is not None:
            listener.working("writing the report")
            release_memory()
            _write_report(output)
        for path in output.set_aside:
            listener.say(f"A file that had been changed was moved to {output.path / path}")
        peak, budget = format_bytes(meter.peak), format_bytes(resources.memory)
        listener.say(
            f"Peak memory: {peak}, {'over' if meter.peak > resources.memory else 'of'} {budget}"
        )
        return runs


def write_report(out: StrPath) -> None:
    """Write the tables, figures and `report.html` again, with no refit.

    Parameters
    ----------
    out
        The output folder of a study.
    """
    from recbench.saved.joint import is_joint
    from recbench.saved.output import Output
    from recbench.saved.results import read_manifest

    if not is_joint(Path(out)):
        read_manifest(Path(out))  # before anything is created in a folder that holds no results
    with Output(out) as output:
        _write_report(output)


def _write_report(output: "Output") -> None:
    from recbench.report import build  # matplotlib takes its memory only once the fits are done

    build.write_report(output)


def load_results(path: StrPath) -> "Results | JointResults":
    """Open an output folder.

    Parameters
    ----------
    path
        The output folder of a study.

    Returns
    -------
    Results or JointResults
        The second is for a study with `[[datasets]]`. It maps their names to their `Results`.
    """
    from recbench.saved.joint import open_results

    return open_results(Path(path))


def describe(
    study: Any, *, user: str | None = None, dataset: str | None = None, data: StrPath | None = None
) -> "Description":
    """Describe a study's data.

    The figure `values` has histograms before and after the transform, and `density` shows where the
    ratings lie. With `user`, the table `user-tags` has the six tags that are on most of that user's
    items. It gives each tag's share of the user's items, of the friends' ratings, of the friends'
    raw values (on Last.fm, plays) and of everyone's ratings.

    Parameters
    ----------
    study, data
        As in `run`.
    user
        Also describe the tags of the user with this id.
    dataset
        Names one of the study's `[[datasets]]`.

    Returns
    -------
    Description
        Its `print(console)` shows the statistics, and its `files()` gives the plots.
    """
    from recbench.report import describe as description
    from recbench.study.file.source import find_study
    from recbench.study.planning.resources import Resources

    loaded = Resources.of(data).load(find_study(study, dataset))
    return description.describe(loaded, None if user is None else str(user))


def export_splits(
    study: Any,
    out: StrPath,
    *,
    dataset: str | None = None,
    data: StrPath | None = None,
    listener: "Listener | None" = None,
) -> list[Path]:
    """Write each split's rows and side data into a folder of its own under `out`.

    Each table comes as `.csv` and as `.parquet`, and only if the split has such rows. The files of
    an earlier export are removed.

    - `train`, `test`, `validation`, `history`: `user`, `item`, `value`, and `time` if there is one.
      Where the split or a model reads order, the rows are events, with each user's oldest first,
      and `position` counts the user's events from 0. Repeats then keep their own raw values.
    - `tuning/`, under `next-item`: the `train`, `validation` and `history` of tuning's trials.
    - `candidates`: `user` and `item`, for the test items and their negatives.
    - `users`, `items`: every id, also those with no training row.
    - `user_links`, `item_links`: the id, and `linked`, from which it borrows.
    - `user_tags`, `item_tags`: the id and `tag`, without the tags of held-out pairs.
    - `user_features`, `item_features`: the id, `feature1`, `feature2` and so on.

    Values are written after the transform. An unrated row's is empty, and in implicit feedback a
    positive has 1 and any other row 0. Times are epoch seconds. Ids are text, so read the CSV files
    with `dtype=str` for them and `keep_default_na=False`. There, an id that a spreadsheet would run
    as a formula has an apostrophe in front, which `precomputed` accepts.

    Parameters
    ----------
    study, data, listener
        As in `run`.
    out
        Where to write. Each of a study's `[[datasets]]` gets a folder in it, for its splits.
    dataset
        Write only this one of the study's `[[datasets]]`.

    Returns
    -------
    list of pathlib.Path
        The files that were written.
    """
    from recbench.saved.joint import part_folder
    from recbench.study.file.joint import about
    from recbench.study.file.source import studies_in
    from recbench.study.planning.resources import Resources

    written = []
    for name, found in studies_in(study, dataset).items():
        with about(name):
            written += _export(found, part_folder(Path(out), name), Resources.of(data), listener)
    return written


def _export(
    found: "Study", out: Path, resources: "Resources", listener: "Listener | None"
) -> list[Path]:
    from recbench.data.splits.export import split_files
    from recbench.evaluation.protocol import candidates_of
    from recbench.saved.output import Output
    from recbench.study.file.automatic import with_data

    found, dataset = with_data(found, resources.load)
    if listener is not None:
        for note in dataset.notes:
            listener.say(note)
    splits = found.split_kind.make(dataset)
    candidates = partial(candidates_of, dataset, found.spec.evaluate, found.spec.seed)
    with Output(out) as output:
        written = []
        for path, content in split_files(dataset, splits, candidates):
            output.write(path, content)
            written.append(path)
        # What an earlier export left would pass for a part of this one.
        for path in set(output.written()) - set(written):
            folder, _, name = path.partition("/")
            if folder not in ("runs", "tables", "figures", "describe", "plugins") and name:
                output.remove(path)
    return [output.path / path for path in written]


def matrices(
    study: Any,
    *,
    label: str | None = None,
    split: str | None = None,
    dataset: str | None = None,
    data: StrPath | None = None,
    cache: StrPath | None = None,
    memory: str | int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> "Matrices":
    """The matrices of one run on one split, built unless the cache holds them.

    The result has `similarity` and `distance` for items, `user_similarity` and `user_distance`, and
    the smoothed matrix `y`. Its `users` and `items` are the ids in the arrays' order. A distance is
    NaN where the similarity is 0. The arrays read from the cache, and their stores stay there for
    as long as the arrays exist.

    Parameters
    ----------
    study, data, cache, memory, workers, scheduler
        As in `run`.
    label, split
        The run and the split. By default they are the first run that smooths, and the first split.
    dataset
        Names one of the study's `[[datasets]]`.

    Returns
    -------
    Matrices
        The similarities, the distances and the smoothed matrix, as lazy Dask arrays.
    """
    from recbench.models.ssvd.matrices import matrices_of
    from recbench.models.ssvd.smoothed import SmoothedModel
    from recbench.study.file.source import find_study
    from recbench.study.listener import Listener
    from recbench.study.planning.resources import Resources
    from recbench.study.planning.study_plan import check_pending, plan_study
    from recbench.study.running.tuner import Tuner
    from recbench.study.running.worker import Worker
    from recbench.study.training.trainer import input_of

    resources, listener = Resources.of(data, cache, memory, workers, scheduler), Listener()
    planned = plan_study(find_study(study, dataset), resources, (), listener)
    fits = [fit for fit in planned.fits if isinstance(fit.plan.model, SmoothedModel)]
    if not fits:
        raise InputError("the study has no run of ssvd, ssvd-residual or smoother")
    for what, wanted, name_of in (
        ("label", label, lambda fit: fit.plan.label),
        ("split", split, lambda fit: fit.split.name),
    ):
        if wanted is not None and wanted not in (names := {name_of(fit) for fit in fits}):
            raise unknown_name(what, wanted, names)
        fits = [fit for fit in fits if wanted in (None, name_of(fit))]
    fit = fits[0]
    check_pending(planned, [fit], listener)
    with resources.workspace(planned.memory_plan) as workspace, Worker(workspace) as worker:
        run, task = fit.plan, planned.task(fit.plan, fit.split)
        model = run.model
        if not {*run.space, *run.inherited} <= set(model.cheap_parameters):  # stores may differ
            if (choice := Tuner(planned).choice(task, worker)).failure:
                raise RunError(f"run {run.label!r}: {choice.failure}")
            model = run.with_params(choice.params)
            worker.release()
        assert isinstance(model, SmoothedModel)
        return matrices_of(model, input_of(model, task.train), worker.context(task, task.seed))
