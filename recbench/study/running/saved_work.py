"""What an output folder holds of a study, and the writes that add to it.

The manifest says which fits the study has, each by its key. It is written before the first fit is,
so at no moment does it pass off a fit that was made under other settings.
"""

import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

from recbench.common.errors import InputError
from recbench.saved.fits import find_fit, save_fit, update_fit
from recbench.saved.folder import RECORD_FILE, FitFolder
from recbench.saved.output import Output
from recbench.saved.records import FitRecord, FitTables, Manifest
from recbench.saved.results import MANIFEST_FILE, RUNS_FILE, SOURCES, write_index
from recbench.saved.trial_log import TrialLog
from recbench.study.planning.keys import Fit
from recbench.study.planning.study_plan import StudyPlan
from recbench.study.running.assessment import can_reassess
from recbench.study.running.fit import FitResult
from recbench.study.running.study_copy import StudyCopy
from recbench.study.running.versions import merged_versions

CHECKPOINTS = ".recbench/checkpoints"
_PARTS_OF_A_STUDY = (MANIFEST_FILE, RUNS_FILE, "report.html", "runs/", "tables/", "figures/")


@dataclass
class WorkLeft:
    """The saved fits whose keys are right, and what each chosen fit still needs."""

    records: dict[str, FitRecord] = field(default_factory=dict)
    to_fit: list[Fit] = field(default_factory=list)
    to_rescore: list[Fit] = field(default_factory=list)
    to_vary: list[Fit] = field(default_factory=list)  # saved, but with another sensitivity table


def work_left(planned: StudyPlan, out: Path, fresh: bool) -> WorkLeft:
    """A fit that failed is tried again."""
    work, chosen = WorkLeft(), set(planned.chosen)
    for fit in planned.fits:
        if not (work.to_rescore or fit.is_needed(work.records)):  # new scores may differ
            continue
        record = None if fresh and fit in chosen else find_fit(out, fit.run, fit.key)
        if fit in chosen:
            if record and record.status != "failed" and record.scoring_hash != planned.scoring_key:
                can_rescore = can_reassess(planned.task(fit.plan, fit.split), record)
                work.to_rescore += [fit] * can_rescore
                record = record if can_rescore else None
            if record is None or record.status == "failed":
                work.to_fit.append(fit)
                continue
            work.to_vary += [fit] * (not fit.has_its_sensitivity(record))
        if record:
            work.records[fit.run] = record
    return work


class SavedWork:
    """A study's fits and trials in its output folder. Several threads may add to it."""

    def __init__(
        self,
        planned: StudyPlan,
        output: Output,
        records: dict[str, FitRecord],
        manifest: Callable[[], Manifest],
        copy: StudyCopy,
        fresh: bool,
    ) -> None:
        self.records, self._copy = records, copy
        self.checkpoints = output.path.absolute() / CHECKPOINTS
        self._planned, self._output, self._manifest = planned, output, manifest
        self._trials, self._fresh = TrialLog(output), fresh
        self._lock, self._has_index = Lock(), False
        if fresh:
            self.drop_checkpoints()

    def current(self) -> list[FitRecord]:
        """The study's fits that were made and scored under its settings, in order."""
        found = (self.records.get(fit.run) for fit in self._needed())
        return [fit for fit in found if fit and fit.scoring_hash == self._planned.scoring_key]

    def write_index(self, **facts: Any) -> None:
        fits = self.current()
        entries = [fit.entry(self._planned.scoring_key) for fit in self._needed()]
        versions = merged_versions(fit.versions for fit in fits)
        manifest = self._manifest().model_copy(update={"versions": versions, **facts})
        write_index(self._output, manifest, fits, entries, **self._copy.write(versions))
        self._has_index = True

    def add(self, result: FitResult) -> None:
        with self._lock:
            self._index_first()
            save_fit(self._output, result.record, result.tables, result.model)
            self.records[result.record.run] = result.record
        self.drop_checkpoints(result.record.key)

    def update(self, record: FitRecord, tables: FitTables, dropped: Collection[str] = ()) -> None:
        with self._lock:
            self._index_first()
            update_fit(self._output, record, tables, dropped)
            self.records[record.run] = record

    def trial(self, key: str) -> dict[str, Any] | None:
        """Among the trials of earlier runs."""
        return None if self._fresh else self._trials.get(key)

    def add_trial(self, key: str, trial: dict[str, Any]) -> None:
        with self._lock:
            self._trials.add(key, trial)
        self.drop_checkpoints(key)

    def drop_checkpoints(self, key: str = "") -> None:
        """Those of one trial or fit, or all."""
        shutil.rmtree(self.checkpoints / key, ignore_errors=True)

    def _needed(self) -> list[Fit]:
        return [fit for fit in self._planned.fits if fit.is_needed(self.records)]

    def _index_first(self) -> None:
        if not self._has_index:
            self.write_index()


def set_aside_other_study(
    planned: StudyPlan, output: Output, pending: Sequence[Fit]
) -> Path | None:
    """Keep the folder's study, whole, if it is on other data or one of its splits has changed."""
    splits = {split.name: split.digest for split in planned.splits}
    keys = {fit.run: fit.key for fit in planned.fits}
    is_other, still_good = False, output.written(*SOURCES)  # which may be what is being run
    for name in output.written("runs/") if pending else ():
        if name.endswith(f"/{RECORD_FILE}") and (fit := _record_in((output.path / name).parent)):
            is_other |= fit.data_hash != planned.dataset.digest
            is_other |= fit.split_hash != splits.get(fit.split, fit.split_hash)
            if keys.get(fit.run) == fit.key:
                still_good += output.written(f"runs/{fit.run}/")
    if not is_other:
        return None
    return output.put_aside(output.written(*_PARTS_OF_A_STUDY, *SOURCES), copied=set(still_good))


def _record_in(folder: Path) -> FitRecord | None:
    try:
        return FitFolder(folder).record
    except InputError:  # a damaged file is set aside when it is replaced
        return None
