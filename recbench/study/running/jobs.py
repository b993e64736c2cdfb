"""Decides how many processes fit at once, and which runs they get."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from recbench.blocks.memory import RUNTIME_BYTES, MemoryPlan, format_bytes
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

# With fewer ratings the fits end before a second process has started. With more, each fit can keep
# all threads busy.
_RATINGS_FOR_TWO = range(20_000, 200_001)
_LEAST_FITS_FOR_TWO = 8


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
    if is_unasked := is_local and jobs is None:
        jobs = 2 if _has_many_small_fits(planned, fits) else 1
    if not fits or jobs == 1:
        return
    if is_local and not (is_unasked or (find_spec("distributed") and find_spec("cryptography"))):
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
        told = Listener() if is_unasked else listener
        jobs = _jobs_that_fit(min(jobs, most), runs, train, plan, told)
    del train
    if not most or jobs == 1:
        return

    from recbench.study.running.remote import JobSettings
    from recbench.study.running.second_process import Call, run_in_two

    shared_by = "a cluster's jobs"
    if is_local and jobs:
        plan, shared_by = _share(plan, jobs), f"{jobs} jobs"
        listener.say(f"{shared_by} of {plan.workers} thread{'s' * (plan.workers > 1)} each")
    study, common = planned.study, [planned.dataset, *planned.splits]
    plugins = tuple(Plugin.loaded_from(study.base / path) for path in study.spec.plugins)
    with resources.cache.scratch() as scratch:
        settings = JobSettings.of(
            common, resources=resources, plan=plan, shared_by=shared_by, scratch=scratch,
            checkpoints=checkpoints, plugins=plugins,
        )  # fmt: skip
        work: deque[Call] = deque(partial(complete, task, own) for task, own in tasks)
        del tasks  # each holds its rows once it has begun
        if is_unasked:
            return run_in_two(work, settings, common, listener)

        from recbench.study.running.cluster import local_client, remote_client
        from recbench.study.running.dispatch import ClusterExecutor

        address = resources.scheduler
        with remote_client(address) if address else local_client(jobs or 1) as client:
            cluster = ClusterExecutor(
                client, settings, common, with_stores, jobs, is_local, listener
            )
            cluster.run(partial(call, cluster) for call in work)


def _has_many_small_fits(planned: StudyPlan, fits: Sequence[Fit]) -> bool:
    """Only a first look at a bare file trades exact times for speed without being asked."""
    is_small = planned.study.is_bare_data and len(planned.dataset.rows) in _RATINGS_FOR_TWO
    return is_small and len(fits) >= _LEAST_FITS_FOR_TWO and planned.resources.workers > 1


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
