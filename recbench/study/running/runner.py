"""Runs a study: makes the fits that are missing, and writes the index."""

from time import perf_counter

from recbench.blocks.memory import MIB
from recbench.common.compiled import load_kernels
from recbench.saved.fits import fit_files, update_fit
from recbench.saved.folder import FitFolder
from recbench.saved.output import Output
from recbench.saved.records import FitRecord
from recbench.saved.results import MANIFEST_FILE, RUNS_FILE, write_index
from recbench.study.file.automatic import study_file
from recbench.study.listener import Listener
from recbench.study.planning.study_plan import StudyPlan, check_pending
from recbench.study.running.agenda import Agenda, run_here
from recbench.study.running.assessment import reassess
from recbench.study.running.jobs import run_as_jobs
from recbench.study.running.manifest import build_manifest
from recbench.study.running.meter import MemoryMeter
from recbench.study.running.resume import STUDY_FILE, other_rows, set_aside_other_study, work_left
from recbench.study.running.worker import Worker


def run_study(
    planned: StudyPlan, output: Output, fresh: bool, meter: MemoryMeter, listener: Listener
) -> list[FitRecord]:
    started = perf_counter()
    work, others = work_left(planned, output.path, fresh), other_rows(planned, output)
    done, pending = work.done, work.to_fit
    to_do = [*pending, *work.to_vary]
    needed = [path for fit in (*to_do, *work.to_rescore) for path in fit_files(fit.run)]
    output.check_free([MANIFEST_FILE, RUNS_FILE, *needed])
    if to_do or work.to_rescore:
        load_kernels()  # off every fit's clock
    check_pending(planned, to_do, listener)
    if place := set_aside_other_study(planned, output, pending):
        listener.say(f"The results on other data that were here have been moved to {place}")
    if planned.study.is_bare_data and (text := study_file(planned.study, output.path)):
        kept = "saved as" if output.write_unless_edited(STUDY_FILE, text) else "not the edited"
        listener.say(f"The study in use is {kept} {output.path / STUDY_FILE}")
    if saved := len(done) + len(work.to_rescore):
        listener.say(f"{saved} of {len(planned.chosen)} fits are already in {output.path}")
    keys = {fit.run: fit.key for fit in planned.fits}
    for label in {f.label: None for f in others.values() if keys.get(f.run, f.key) != f.key}:
        listener.say(f"{label} keeps its earlier fits, though its settings or code have changed")
    listener.planned(len(pending))

    with planned.resources.workspace(planned.memory_plan) as workspace:
        if work.to_rescore:
            listener.say(f"Scoring {len(work.to_rescore)} of them again, with no refit")
        for fits in planned.by_task(work.to_rescore):
            task = planned.task(fits)
            for fit in fits:
                listener.working(f"{fit.plan.label} on {fit.split.name}: scoring")
                record, tables = reassess(
                    task, FitFolder(output.path / "runs" / fit.run), workspace
                )
                update_fit(output, record, tables)
                done[fit.run] = record
        agenda = Agenda(planned, output, done, pending, fresh, listener)
        left = run_as_jobs(planned, to_do, agenda.chains(to_do), workspace.engine, listener)
        run_here(left, Worker(workspace, meter, listener))
        if agenda.reused:
            listener.say(f"Trials reused from earlier runs: {agenda.reused}")

        in_study = [(others | done).get(fit.run) for fit in planned.fits]
        records = [record for record in in_study if record is not None]
        records += [record for record in others.values() if record not in records]
        manifest = build_manifest(planned, records, workspace.engine)
    if len(pending) == len(records) and not agenda.reused:  # else they cover a part of the work
        manifest.peak_mib, manifest.seconds = meter.peak / MIB, perf_counter() - started
    write_index(output, manifest, records)
    return records
