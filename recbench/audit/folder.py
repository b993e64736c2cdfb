"""Audits one output folder: its files, and each step from the saved models to the tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recbench import __version__, registry
from recbench.audit.files import check_hashes, intact_fits, runs_differences, table_differences
from recbench.audit.findings import Findings, listed
from recbench.audit.models import model_differences
from recbench.audit.scores import pooling_differences, rescoring_differences
from recbench.blocks.memory import MemoryPlan
from recbench.common.errors import InputError, NonFinitePredictions, RunError
from recbench.report.paths import PAGE
from recbench.saved.arrays import DAMAGE
from recbench.saved.folder import FitFolder
from recbench.saved.joint import INDEX_FILE, is_joint, joint_frame, part_folder, read_index
from recbench.saved.json_files import Damaged, read_document
from recbench.saved.output import JOURNAL
from recbench.saved.results import MANIFEST_FILE, RUNS_FILE, read_manifest, runs_frame
from recbench.serving.storage import read_model
from recbench.study.listener import Listener
from recbench.study.planning.resources import Resources
from recbench.study.saved_study import SavedStudy

_ONLY_A_FULL_FOLDER_HAS = ("runs", JOURNAL, PAGE)
_COLUMN = re.compile(r"(.*?)(?:@(\d+))?(?:_warm|_cold_\w+)?(?::sum|:count)?", re.DOTALL)
_NAME_IT = "check runs no code unless you name its file with --plugin"


@dataclass(frozen=True)
class Recomputing:
    """What it takes to score the lists, and to have the models rank, once more."""

    resources: Resources
    study: Any
    plugins: Sequence[str]  # the modules that the user has named
    listener: Listener


def is_trimmed(folder: Path) -> bool:
    return not any((folder / name).exists() for name in _ONLY_A_FULL_FOLDER_HAS)


def audit(folder: Path, recomputing: Recomputing | None) -> Findings:
    """Without `recomputing`, it reads neither the data nor the models."""
    found, index = Findings(), INDEX_FILE if is_joint(folder) else MANIFEST_FILE
    if not (folder / index).exists() and (is_trimmed(folder) or not (folder / RUNS_FILE).exists()):
        read_manifest(folder)  # says that this is no output folder
    if is_trimmed(folder):
        found.unchecked.append("anything but the index, since this copy has no runs/ and no hashes")
        read_document(folder / index, verify=recomputing is not None)
        return found
    try:
        content = read_document(folder / index)
        parts = read_index(folder).datasets if index == INDEX_FILE else [""]
    except Damaged:
        state = "has been changed" if (folder / index).exists() else "is missing"
        return Findings([f"{index} {state}"])
    frames, releases = {}, set[str]()
    for name in parts:
        own = Findings()
        frames[name] = _audit_study(own, part_folder(folder, name), recomputing, releases)
        found.add(own, name and f"{name}/")
    if index == INDEX_FILE:
        check_hashes(found, folder, content)
    if any(frame is None for frame in frames.values()):
        found.unchecked.append("the tables against the scores, until the fits are whole")
        return found
    other_release = listed(filter(None, releases))
    if index == INDEX_FILE:
        found.recomputed(runs_differences(folder, joint_frame(frames)), other_release)
    with _as_a_problem(found, "the tables cannot be built again"):
        tables = [line for line in table_differences(found, folder) if line not in found.problems]
        found.recomputed(tables, other_release)
    return found


def _audit_study(
    found: Findings, folder: Path, recomputing: Recomputing | None, releases: set[str]
) -> Any:
    """Of one data set. It returns what runs.csv should hold, or None if a fit is not whole."""
    try:
        manifest, content = read_manifest(folder)
    except InputError:
        state = "has been changed" if (folder / MANIFEST_FILE).exists() else "is missing"
        found.problems.append(f"{MANIFEST_FILE} {state}")
        return None
    version = manifest.versions.get("recbench", __version__)
    is_ours = version == __version__ and "sources" in content
    other = (
        "" if is_ours else "an earlier release" if version == __version__ else f"release {version}"
    )
    releases.add(other)
    check_hashes(found, folder, content)
    keys = {run: content.get("keys", {}).get(run) for run in manifest.runs}
    fits = intact_fits(found, folder, keys)
    if not_made := [fit["run"] for fit in content.get("planned", []) if fit["run"] not in keys]:
        found.unchecked.append(f"the fits that the study has yet to make: {listed(not_made)}")
    for fit in fits:
        with _as_a_problem(found, f"runs/{fit.record.run} cannot be read"):
            found.problems += _of(fit, pooling_differences(fit, manifest.metrics))
    if recomputing:
        _check_scores(found, folder, fits, recomputing, other)
        _check_models(found, fits, recomputing, other)
    if len(fits) < len(keys):
        return None
    frame = runs_frame([fit.record for fit in fits])
    found.recomputed(runs_differences(folder, frame), other)
    return frame


def _check_scores(
    found: Findings, folder: Path, fits: Sequence[FitFolder], how: Recomputing, other_release: str
) -> None:
    saved = SavedStudy(folder, how.resources, how.study)
    how.listener.working("reading the data")
    try:  # scoring needs no model, but a plan needs a run
        planned = saved.plan([{"model": "popularity"}], Listener())
    except (InputError, RunError) as error:
        found.unchecked.append(
            f"the lists and predictions against the test rows: {error}. {saved.advice}"
        )
        return
    metrics = saved.table.get("evaluate", {}).get("metrics", [])
    if lacking := [name for name in metrics if saved.lacks(registry.metrics, name)]:
        found.unchecked.append(f"{listed(lacking)}, which a plug-in computes; {_NAME_IT}")
    splits, cut = {split.name: split for split in planned.splits}, []
    longest = min(max(planned.study.spec.evaluate.k, default=0), len(planned.dataset.items))
    for fit in (fit for fit in fits if fit.record.scores):
        record = fit.record
        how.listener.working(f"{record.run}: scoring")
        if (split := splits.get(record.split)) is None or split.digest != record.split_hash:
            found.recomputed(_of(fit, ["the data gives another split"]), other_release)
            continue
        length = record.list_length if 0 < record.list_length < longest else None
        cut += [record.run] * bool(length)

        def is_left_out(column: str, length: int | None = length) -> bool:
            name, cutoff = _COLUMN.fullmatch(column).groups()  # type: ignore[union-attr]
            return name in lacking or bool(length and cutoff and int(cutoff) > length)

        with _as_a_problem(found, f"runs/{record.run} cannot be scored again"):
            task = planned.task(planned.runs[0], split)
            differences = _of(fit, rescoring_differences(fit, task, is_left_out))
            found.recomputed(differences, other_release)
            found.counts["fits"] += not differences
    if cut:
        found.unchecked.append(f"the scores past the end of the saved lists of {listed(cut)}")


def _check_models(
    found: Findings, fits: Sequence[FitFolder], how: Recomputing, other_release: str
) -> None:
    plan, left = MemoryPlan(how.resources.memory, how.resources.workers), defaultdict(list)
    for fit in (fit for fit in fits if fit.record.scores.get("n_test")):
        run = fit.record.run
        how.listener.working(f"{run}: asking the saved model")
        if fit.record.model_saved != "arrays":
            left["their weights are not saved"].append(run)
            continue
        with _as_a_problem(found, f"runs/{run}: the saved model does not fit its tables"):
            try:
                model = read_model(fit.path, how.plugins)
            except InputError as error:  # it needs a plug-in or a library
                if isinstance(error, Damaged):
                    raise
                left[str(error)].append(run)
                continue
            differences = _of(fit, model_differences(found, fit, model, plan))
            found.recomputed(differences, other_release)
            found.counts["models"] += not differences
    for reason, runs in left.items():
        found.unchecked.append(f"the lists of {listed(runs)} against their models: {reason}")


def _of(fit: FitFolder, lines: Iterable[str]) -> list[str]:
    return [f"runs/{fit.record.run}: {line}" for line in lines]


@contextmanager
def _as_a_problem(found: Findings, what: str) -> Iterator[None]:
    """A file may hold anything once its hash has been rewritten."""
    try:
        yield
    except (*DAMAGE, IndexError, AttributeError, NonFinitePredictions) as error:
        found.problems.append(f"{what}: {error}")
