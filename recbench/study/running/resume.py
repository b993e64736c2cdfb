"""What an output folder already holds of a study, and of any other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from recbench.common.errors import InputError
from recbench.saved.fits import find_fit
from recbench.saved.folder import RECORD_FILE, FitFolder
from recbench.saved.output import Output
from recbench.saved.records import FitRecord
from recbench.saved.results import MANIFEST_FILE, RUNS_FILE, read_manifest
from recbench.study.planning.keys import Fit
from recbench.study.planning.study_plan import StudyPlan
from recbench.study.running.assessment import can_reassess

STUDY_FILE = "study.toml"

_PARTS_OF_A_STUDY = (
    MANIFEST_FILE,
    RUNS_FILE,
    STUDY_FILE,
    "report.html",
    "runs/",
    "tables/",
    "figures/",
)


@dataclass
class Work:
    """The chosen fits, by what each needs."""

    done: dict[str, FitRecord] = field(default_factory=dict)
    to_rescore: list[Fit] = field(default_factory=list)
    to_fit: list[Fit] = field(default_factory=list)
    to_vary: list[Fit] = field(default_factory=list)  # saved, but with another sensitivity table


def work_left(planned: StudyPlan, out: Path, fresh: bool) -> Work:
    """A fit that failed is tried again."""
    work = Work()
    for fit in planned.chosen:
        record = None if fresh else find_fit(out, fit.run, fit.key)
        if record is None or record.status == "failed":
            work.to_fit.append(fit)
            continue
        if record.scoring_hash == planned.scoring_key:
            work.done[fit.run] = record
        elif can_reassess(planned.task([fit]), record):
            work.to_rescore.append(fit)
        else:
            work.to_fit.append(fit)
            continue
        if not fit.has_its_sensitivity(record):
            work.to_vary.append(fit)
    return work


def other_rows(planned: StudyPlan, output: Output) -> dict[str, FitRecord]:
    """Under --only, the fits in the index that have other labels."""
    if not planned.only or MANIFEST_FILE not in output.written():
        return {}
    listed = (find_fit(output.path, run, None) for run in read_manifest(output.path)[0].runs)
    others = {fit.run: fit for fit in listed if fit is not None and fit.label not in planned.only}
    current = {(planned.dataset.digest, s.digest, planned.scoring_key) for s in planned.splits}
    if any((f.data_hash, f.split_hash, f.scoring_hash) not in current for f in others.values()):
        raise InputError(
            f"the other rows of {output.path} are from other data or splits, or were scored under "
            "other [evaluate] settings or by another release, so they cannot share a table with "
            "these; run without --only, or choose another --out"
        )
    return others


def set_aside_other_study(
    planned: StudyPlan, output: Output, pending: Sequence[Fit]
) -> Path | None:
    """Keep the folder's study, whole, if it is on other data or one of its splits has changed."""
    splits = {split.name: split.digest for split in planned.splits}
    keys = {fit.run: fit.key for fit in planned.fits}
    is_other, still_good = False, [STUDY_FILE]  # which may be the file that is being run
    for name in output.written("runs/") if pending else ():
        if name.endswith(f"/{RECORD_FILE}") and (fit := _record_in((output.path / name).parent)):
            is_other |= fit.data_hash != planned.dataset.digest
            is_other |= fit.split_hash != splits.get(fit.split, fit.split_hash)
            if keys.get(fit.run) == fit.key:
                still_good += output.written(f"runs/{fit.run}/")
    if not is_other:
        return None
    names = [name for part in _PARTS_OF_A_STUDY for name in output.written(part)]
    return output.put_aside(names, copied=set(still_good))


def _record_in(folder: Path) -> FitRecord | None:
    try:
        return FitFolder(folder).record
    except InputError:  # a damaged file is set aside when it is replaced
        return None
