"""Decides how many processes fit at once, and which steps they get."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec

from dask.utils import format_bytes

from recbench.blocks.engine import Engine
from recbench.blocks.memory import RUNTIME_BYTES, MemoryPlan
from recbench.common.errors import InputError
from recbench.data.training import Training
from recbench.study.listener import Listener
from recbench.study.planning.estimate import check_memory
from recbench.study.planning.keys import Fit
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.study_plan import StudyPlan
from recbench.study.running.steps import Chain
from recbench.study.training.fitting import input_of


def run_as_jobs(
    planned: StudyPlan, fits: Sequence[Fit], chains: list[Chain], engine: Engine, listener: Listener
) -> list[Chain]:
    """Do what other processes can of these chains, and return those that are left to this one."""
    resources, plan = planned.resources, planned.memory_plan
    jobs, is_local = resources.jobs, resources.scheduler is None
    if not fits or jobs == 1 or (is_local and jobs is None):
        return chains
    if is_local and not (find_spec("distributed") and find_spec("cryptography")):
        raise InputError('--jobs needs the cluster extra: pip install ".[cluster]"')
    train = planned.task(fits[:1]).train
    # Another tool's files are on this machine, and take no time to fit.
    runs = [run for run in dict.fromkeys(fit.plan for fit in fits) if not run.model.file_fields]
    with_stores = {run for run in runs if _has_stores(run, train, plan)}
    if jobs is None:  # all of the cluster then works on the blocks of one fit
        runs = [run for run in runs if run not in with_stores]
    groups = [group for group in planned.by_task(fits) if group[0].plan in runs]
    most = sum(_steps_at_once(group, group[0].plan in with_stores) for group in groups)
    plan = replace(plan, fixed_block=plan.block)  # the same blocks give the same rounding
    if is_local and jobs:
        jobs = _jobs_that_fit(min(jobs, most), runs, train, plan, listener)
    del train
    if not most or jobs == 1:
        return chains

    from recbench.study.running.clusters import local_cluster, remote_cluster
    from recbench.study.running.dispatch import Dispatcher
    from recbench.study.running.remote import Site

    with ExitStack() as stack:
        scratch = stack.enter_context(resources.cache.scratch())
        if is_local and jobs:
            plan, company = _share(plan, jobs), f"{jobs} jobs"
            listener.say(f"{company} of {plan.workers} thread{'s' * (plan.workers > 1)} each")
            cluster = stack.enter_context(local_cluster(jobs, plan.workers))
        else:
            company = "a cluster's jobs"
            cluster = stack.enter_context(remote_cluster(str(resources.scheduler)))
        common = [planned.dataset, *planned.splits]
        site = Site.of(resources, plan, company, scratch, common)
        dispatcher = Dispatcher(cluster, site, common, {*runs}, with_stores, jobs, engine, listener)
        return dispatcher.run(chains)


def _has_stores(run: RunPlan, train: Training, plan: MemoryPlan) -> bool:
    return any(model.needs(input_of(model, train), plan).disk for model in run.extremes())


def _steps_at_once(fits: Sequence[Fit], has_stores: bool) -> int:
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
