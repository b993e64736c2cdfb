"""Decides how many processes fit at once, and which runs they get."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dask.utils import format_bytes

from recbench.blocks.memory import RUNTIME_BYTES, MemoryPlan
from recbench.common.errors import InputError
from recbench.data.training import Training
from recbench.study.file.plugins import Plugin
from recbench.study.listener import Listener
from recbench.study.planning.estimate import check_memory
from recbench.study.planning.keys import Fit
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.study_plan import StudyPlan
from recbench.study.planning.task import Task
from recbench.study.running.worker import Executor
from recbench.study.training.trainer import input_of


def run_as_jobs(
    planned: StudyPlan,
    fits: Sequence[Fit],
    complete: Callable[[Task, Sequence[Fit], Executor], None],
    checkpoints: Path,
    listener: Listener,
) -> None:
    """Call `complete` for each task that other processes can take, with those as its executor."""
    resources, plan = planned.resources, planned.memory_plan
    jobs, is_local = resources.jobs, resources.scheduler is None
    if not fits or jobs == 1 or (is_local and jobs is None):
        return
    if is_local and not (find_spec("distributed") and find_spec("cryptography")):
        raise InputError('--jobs needs the cluster extra: pip install ".[cluster]"')
    train = planned.task(fits[0].plan, fits[0].split).train
    # Another tool's files are on this machine, and take no time to fit.
    runs = [run for run in dict.fromkeys(fit.plan for fit in fits) if not run.model.file_fields]
    with_stores = {run for run in runs if _has_stores(run, train, plan)}
    if jobs is None:  # all of the cluster then works on the blocks of one fit
        runs = [run for run in runs if run not in with_stores]
    tasks = list(planned.tasks([fit for fit in fits if fit.plan in runs]))
    tasks.sort(key=lambda task: task[0].run.depth)  # so that no ablation waits for its parent
    most = sum(_jobs_at_once(own, task.run in with_stores) for task, own in tasks)
    plan = replace(plan, fixed_block=plan.block)  # the same blocks give the same rounding
    if is_local and jobs:
        jobs = _jobs_that_fit(min(jobs, most), runs, train, plan, listener)
    del train
    if not most or jobs == 1:
        return

    from recbench.study.running.cluster import local_client, remote_client
    from recbench.study.running.dispatch import ClusterExecutor
    from recbench.study.running.remote import JobSettings

    connection: AbstractContextManager[Any]
    if is_local and jobs:
        plan, shared_by, connection = _share(plan, jobs), f"{jobs} jobs", local_client(jobs)
        listener.say(f"{shared_by} of {plan.workers} thread{'s' * (plan.workers > 1)} each")
    else:
        shared_by, connection = "a cluster's jobs", remote_client(str(resources.scheduler))
    study, common = planned.study, [planned.dataset, *planned.splits]
    plugins = tuple(Plugin.loaded_from(study.base / path) for path in study.spec.plugins)
    with resources.cache.scratch() as scratch, connection as client:
        settings = JobSettings.of(
            common, resources=resources, plan=plan, shared_by=shared_by, scratch=scratch,
            checkpoints=checkpoints, plugins=plugins,
        )  # fmt: skip
        executor = ClusterExecutor(client, settings, common, with_stores, jobs, is_local, listener)
        executor.run(partial(complete, task, own, executor) for task, own in tasks)


def _has_stores(run: RunPlan, train: Training, plan: MemoryPlan) -> bool:
    return any(model.needs(input_of(model, train), plan).disk for model in run.extremes())


def _jobs_at_once(fits: Sequence[Fit], has_stores: bool) -> int:
    """The most processes that one run on one split can keep busy."""
    run = fits[0].plan
    trials = min(run.most_trials, 1) if has_stores else run.most_trials
    return max(trials, 0 if run.is_race else len(fits))


def _share(plan: MemoryPlan, jobs: int) -> MemoryPlan:
    """One job's part of the threads, and of the memory that this process leaves."""
    budget = (plan.budget - RUNTIME_BYTES - plan.held) // jobs
    return replace(plan, budget=budget, workers=max(1, plan.workers // jobs))


def _jobs_that_fit(
    wanted: int, runs: Sequence[RunPlan], train: Training, plan: MemoryPlan, listener: Listener
) -> int:
    jobs = max(1, min(wanted, plan.budget // (RUNTIME_BYTES + plan.held) - 1))
    while jobs > 1:
        try:
            check_memory(runs, train, _share(plan, jobs))
            break
        except InputError:
            jobs -= 1
    if jobs < wanted:
        listener.say(
            f"{format_bytes(plan.budget)} of memory has room for {jobs} of the {wanted} jobs; "
            "raise --memory for more"
        )
    return jobs
