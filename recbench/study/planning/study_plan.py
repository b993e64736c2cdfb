"""Checks a study against its data, and turns it into tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from recbench.blocks.memory import MemoryPlan, format_bytes
from recbench.common.bands import extremes
from recbench.common.errors import InputError, needs_library, unknown_name
from recbench.common.hashing import digest
from recbench.common.limits import MAX_FITS
from recbench.common.source_code import code_digest
from recbench.data.dataset import Dataset, Split
from recbench.data.sequences import places_of
from recbench.evaluation.columns import describe_metrics
from recbench.evaluation.predictions import predict_rows, rated_rows
from recbench.evaluation.spec import EvaluateSpec
from recbench.models.model import Context
from recbench.study.file.automatic import is_event_log, looks_like_counts, with_data
from recbench.study.file.source import Study
from recbench.study.file.spec import RunSpec, StudySpec
from recbench.study.listener import Listener
from recbench.study.planning.estimate import check_disk, check_memory, streamed_bytes, torch_bytes
from recbench.study.planning.keys import Fit, list_fits, scoring_key
from recbench.study.planning.protocol import (
    candidate_bytes,
    check_report,
    check_someone_is_ranked,
    comparable_figures,
    kind_for_tuning,
    with_protocol,
    with_reported_metrics,
)
from recbench.study.planning.resources import Resources
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.runs import plan_runs
from recbench.study.planning.task import Task
from recbench.study.running.assessment import protocol_of
from recbench.study.running.meter import release_memory
from recbench.study.training.trainer import SolverPlan, Trainer, predicts_ratings


@dataclass(frozen=True, eq=False)
class StudyPlan:
    study: Study
    resources: Resources
    dataset: Dataset
    splits: list[Split]
    runs: list[RunPlan]  # those that are not skipped
    skipped: list[str]
    fits: list[Fit]
    only: Sequence[str]

    @cached_property
    def memory_plan(self) -> MemoryPlan:
        plan = self.resources.memory_plan(self.study, self.dataset)
        is_alone = (self.resources.jobs or 1) == 1 and not self.resources.scheduler
        if is_alone and all(run.streams for run in self.runs):  # other processes get copies
            plan = replace(plan, held=min(plan.held, streamed_bytes(self.dataset, self.splits)))
        candidates = candidate_bytes(self.study.spec.evaluate, self.dataset)
        return replace(plan, held=plan.held + candidates + torch_bytes(self.runs))

    @cached_property
    def scoring_key(self) -> str:
        return digest(scoring_key(self.study), code_digest("recbench.evaluation.breakdowns"))

    @cached_property
    def chosen(self) -> list[Fit]:
        """All fits, or under `only` those of its labels and of their ablations."""
        return [fit for fit in self.fits if not self.only or fit.plan.is_under(self.only)]

    @cached_property
    def _by_task(self) -> dict[tuple[RunPlan, Split], list[Fit]]:
        return _grouped(self.fits)

    def fits_of(self, run: RunPlan, split: Split) -> list[Fit]:
        return self._by_task[run, split]

    def task(self, run: RunPlan, split: Split) -> Task:
        spec, kind = self.study.spec, kind_for_tuning(self.study.split_kind, self.dataset, split)
        return Task(
            run, split, self.dataset, kind, spec.evaluate, spec.seed, self.scoring_key,
            self.memory_plan,
        )  # fmt: skip

    def tasks(self, fits: Sequence[Fit]) -> Iterator[tuple[Task, list[Fit]]]:
        """A split at a time, since its runs share stores; and a parent before its ablations."""
        place = {split: number for number, split in enumerate(self.splits)}
        in_order = sorted(fits, key=lambda fit: (place[fit.split], fit.plan.depth))
        return ((self.task(run, split), own) for (run, split), own in _grouped(in_order).items())


def _grouped(fits: Sequence[Fit]) -> dict[tuple[RunPlan, Split], list[Fit]]:
    groups: dict[tuple[RunPlan, Split], list[Fit]] = {}
    for fit in fits:
        groups.setdefault((fit.plan, fit.split), []).append(fit)
    return groups


def plan_study(
    study: Study,
    resources: Resources,
    only: Sequence[str],
    listener: Listener,
    is_part: bool = False,
) -> StudyPlan:
    """Everything that can be wrong without the data is found before the data is read.

    A study that `is_part` of a joint one may lack the labels in `only`.
    """
    study = with_reported_metrics(study)
    # The data may yet call for a default cut-off.
    describe_metrics(study.spec.evaluate.model_copy(update={"k": study.spec.evaluate.k or [10]}))
    runs = plan_runs(study.spec, study.base)
    if study.spec.runs and not runs:
        raise InputError("every run is a published row; add one with a `model`")
    check_fit_count(count_fits(runs, 1))
    listener.working("reading the data")
    study, dataset = with_data(study, partial(resources.load, progress=listener.working))
    release_memory()
    for note in dataset.notes:
        listener.say(note)
    if not runs and not is_event_log(study, dataset) and looks_like_counts(dataset):
        listener.say('The values look like counts; try transform = "log" under [data]')
    n_splits = study.split_kind.count(dataset)
    runs = plan_runs(study.spec, study.base, n_splits)
    for run in runs:
        if run.model.reads_order:
            places_of(dataset.ordered or dataset.rows, f"run {run.label!r}: {run.model_name}")
    check_labels(() if is_part else only, runs)
    check_fit_count(count_fits(runs, n_splits))
    listener.working("splitting the data")
    splits = study.split_kind.make(dataset)
    study = with_protocol(study, dataset, splits)
    _check_published(study.spec)
    check_report(study.spec)
    reasons = {run.label: _reason_to_skip(run, study.spec.evaluate) for run in runs}
    skipped = [f"{label} is skipped: {reason}" for label, reason in reasons.items() if reason]
    skipped += _unlike_figures(study.spec, splits)
    for line in skipped:
        listener.say(line)
    if all(reasons.values()):
        if any(run.missing_library() is None for run in runs) and study.spec.evaluate.new_users:
            raise InputError(
                "none of the study's models can score a new user from a history, as this split "
                "needs; add a top-N model such as ease, or choose another kind of split"
            )
        raise InputError(f"none of the study's models is installed: {skipped[0]}")
    runs = [run for run in runs if not reasons[run.label]]
    for run in runs:
        if dataset.implicit and run.model.needs_values:
            raise InputError(
                f"run {run.label!r}: {run.model_name} fits values, and here they are all equal; "
                "use mf-implicit, item-knn, ease or another top-N model on implicit data"
            )
    least, largest = study.spec.evaluate.min_relevant, extremes(dataset.rows.raw)[1]
    if least is not None and least > largest:
        raise InputError(f"min_relevant is {least:g}, and no value is above {largest:g}")
    check_someone_is_ranked(study.spec.evaluate, dataset, splits)
    fits = list_fits(study, dataset, splits, runs)
    return StudyPlan(study, resources, dataset, splits, runs, skipped, fits, only)


def check_pending(planned: StudyPlan, pending: Sequence[Fit], listener: Listener) -> None:
    """Refuse now what would stop the run later: another tool's files, memory and disk."""
    for task, _ in planned.tasks(pending):
        if task.run.model.file_fields and not task.run.model.tunable:
            _check_files(task)
    for task, _ in islice(planned.tasks(pending), 1):
        runs = list(dict.fromkeys(fit.plan for fit in pending))
        train, plan = task.train, planned.memory_plan
        memory = check_memory(runs, train, plan)
        disk = check_disk(runs, train, plan, planned.resources.cache)
        listener.say(
            f"Estimated: {format_bytes(memory)} of memory, out of "
            f"{format_bytes(planned.resources.memory)}, and {format_bytes(disk)} of cache at a time"
        )


def _check_files(task: Task) -> None:
    model, train = task.run.model, task.train
    predictor = Trainer(model, train, Context()).fit(SolverPlan()).predictor
    assert predictor is not None
    if predicts_ratings(model, task.dataset.implicit) and not task.evaluate.folds_in:
        predict_rows(predictor, train, rated_rows(train, task.test), clip=False)
    if predictor.ranking != "full" and (candidates := protocol_of(task).candidates) is not None:
        users = np.unique(task.test.user)
        predictor.score_candidates(users, candidates[users], task.memory_plan.ranking_bytes)


def check_labels(labels: Sequence[str], runs: Sequence[RunPlan]) -> None:
    for label in labels:
        if label not in (known := [run.label for run in runs]):
            raise unknown_name("label", label, dict.fromkeys(known))


def count_fits(runs: Sequence[RunPlan], n_splits: int) -> int:
    return n_splits * sum(run.fits_per_split for run in runs)


def check_fit_count(fits: int) -> None:
    if fits > MAX_FITS:
        raise InputError(
            f"the study asks for {fits:,} fits, tuning included; the limit is {MAX_FITS:,}"
        )


def _check_published(spec: StudySpec) -> None:
    columns = describe_metrics(spec.evaluate)
    for run in spec.runs:
        if run.published and not _columns(run):
            raise InputError(f'{run.where}: published has no figure, such as "ndcg@20" = 0.14')
        for column in _columns(run):
            if column not in columns:
                error = unknown_name("score column", column, columns)
                raise InputError(f"{run.where}: published: {error}")


def _unlike_figures(spec: StudySpec, splits: Sequence[Split]) -> list[str]:
    count = spec.evaluate.n_negatives or "false"
    return [
        f"The published ranking figures of {run.name} are left out, since they are not known to "
        f"follow this protocol; if they do, say negatives = {count} in `published`"
        for run in spec.runs
        if run.published
        and len(comparable_figures(run.published, spec.evaluate, splits)) < len(_columns(run))
    ]


def _columns(run: RunSpec) -> list[str]:
    """Those that have a published figure."""
    figures = (run.published and run.published.model_extra) or ()
    return [name for name in figures if name != "negatives"]


def _reason_to_skip(run: RunPlan, evaluate: EvaluateSpec) -> str | None:
    """An ablation cannot do without the parent whose choice it takes."""
    if library := run.missing_library():
        return f"it {needs_library(library)}"
    if evaluate.new_users and not run.model.can_fold_in():
        return f"{run.model_name} cannot score a new user from a history"
    return _reason_to_skip(run.parent, evaluate) if run.parent and run.inherited else None
