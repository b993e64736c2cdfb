"""Runs a study: makes the fits that its output folder lacks, and writes the index."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from time import perf_counter

import pandas as pd

from recbench.blocks.memory import MIB
from recbench.common.compiled import load_kernels
from recbench.saved.fits import fit_files
from recbench.saved.folder import FitFolder
from recbench.saved.output import Output
from recbench.saved.records import FitRecord, FitTables
from recbench.saved.results import MANIFEST_FILE, RUNS_FILE
from recbench.serving.storage import update_names
from recbench.study.listener import Listener
from recbench.study.planning.keys import Fit
from recbench.study.planning.study_plan import StudyPlan, check_pending
from recbench.study.planning.task import Task
from recbench.study.running.assessment import reassess
from recbench.study.running.fit import FitJob
from recbench.study.running.jobs import run_as_jobs
from recbench.study.running.manifest import build_manifest
from recbench.study.running.meter import MemoryMeter
from recbench.study.running.saved_work import (
    SavedWork,
    set_aside_other_study,
    work_left,
)
from recbench.study.running.study_copy import StudyCopy
from recbench.study.running.tuner import Tuner
from recbench.study.running.worker import Executor, Worker


def run_study(
    planned: StudyPlan, output: Output, fresh: bool, meter: MemoryMeter, listener: Listener
) -> list[FitRecord]:
    """The records of the study's fits, those that were there before included."""
    started = perf_counter()
    work = work_left(planned, output.path, fresh)
    to_do = [*work.to_fit, *work.to_vary]
    needed = [path for fit in (*to_do, *work.to_rescore) for path in fit_files(fit.run)]
    output.check_free([MANIFEST_FILE, RUNS_FILE, *needed])
    copy = StudyCopy(planned.study, output)
    if needed:
        load_kernels()  # off every fit's clock
    check_pending(planned, to_do, listener)
    if place := set_aside_other_study(planned, output, work.to_fit):
        listener.say(f"The results on other data that were here have been moved to {place}")
    if found := sum(fit.run in work.records for fit in planned.chosen):
        listener.say(f"{found} of {found + len(work.to_fit)} fits are already in {output.path}")
    listener.planned(len(work.to_fit))

    with planned.resources.workspace(planned.memory_plan) as workspace:
        manifest = cache(partial(build_manifest, planned, workspace.engine))
        saved = SavedWork(planned, output, work.records, manifest, copy, fresh)
        if work.to_rescore:
            listener.say(f"Scoring {len(work.to_rescore)} of them again, with no refit")
        for task, fits in planned.tasks(work.to_rescore):
            listener.working(f"{task.name}: scoring")
            for fit in fits:
                saved.update(*reassess(task, FitFolder(output.path / "runs" / fit.run), workspace))

        update_names(output, [*work.records], planned.dataset.items)

        tuner = Tuner(planned, saved)
        complete = partial(_complete, tuner, saved, listener)
        run_as_jobs(planned, to_do, complete, saved.checkpoints, listener)
        with Worker(workspace, meter, listener, saved.checkpoints) as worker:
            for task, fits in planned.tasks(to_do):  # all, or those that the jobs have left
                complete(task, fits, worker)
        if tuner.reused:
            listener.say(f"Trials reused from earlier runs: {tuner.reused}")

        if found or tuner.reused or planned.only:  # its cost would cover only a part of the work
            saved.write_index()
        else:
            saved.write_index(peak_mib=meter.study_peak / MIB, seconds=perf_counter() - started)
    if not planned.only:
        saved.drop_checkpoints()
    if planned.study.is_bare_data and copy.file:
        listener.say(f"The study in use is saved as {copy.file}, which you can edit and run")
    if copy.lacking and planned.chosen:
        listener.say(f"The folder's copy of the study lacks {'; '.join(copy.lacking)}")
    records = saved.current()
    if missing := _missing_labels(planned, records):
        listener.say(f"Marked as missing until they are run with these settings: {missing}")
    return records


def _complete(
    tuner: Tuner,
    saved: SavedWork,
    listener: Listener,
    task: Task,
    fits: Sequence[Fit],
    executor: Executor,
) -> None:
    """Do what these fits of one task still lack: the search, the fits, and their sensitivity."""
    # Solvers of one seed share the prepared problem. A third seed waits for the other two.
    fits = sorted(fits, key=lambda fit: task.run.seeds.index(fit.model_seed))
    for is_third in (False, True):
        now = [fit for fit in fits if bool(fit.needless_if_equal) == is_third]
        if now := [f for f in now if f.run not in saved.records and f.is_needed(saved.records)]:
            choice = tuner.choice(task, executor)
            for _, result in executor.map(task, [FitJob(fit, choice) for fit in now]):
                listener.working(f"{task.name}: saving")
                saved.add(result)
                listener.finished(result.record)
                del result  # before the next fit takes memory
    for fit in fits:
        if (record := saved.records.get(fit.run)) and not fit.has_its_sensitivity(record):
            found = tuner.sensitivity(task, fit, executor) if fit.sensitivity_key else None
            facts, table = found or (None, None)
            record = record.model_copy(update={"sensitivity": facts})
            saved.update(record, FitTables(sensitivity=table), dropped=["sensitivity"])


def _missing_labels(planned: StudyPlan, records: Sequence[FitRecord]) -> str:
    made = {record.run: record for record in records}
    missing = (fit for fit in planned.fits if fit.run not in made and fit.is_needed(made))
    return ", ".join(dict.fromkeys(fit.plan.label for fit in missing))


def fits_to_come(planned: StudyPlan, out: Path, fresh: bool, listener: Listener) -> pd.DataFrame:
    """What a run would fit, once it has passed the checks that a run makes."""
    pending = work_left(planned, out, fresh).to_fit
    check_pending(planned, pending, listener)
    rows = [
        (f.run, f.plan.label, f.plan.model_name, f.solver.name, f.split.name, f.plan.trials)
        for f in pending
    ]
    return pd.DataFrame(rows, columns=["run", "label", "model", "solver", "split", "trials"])
