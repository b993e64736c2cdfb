"""A study's index, manifest.json and runs.csv, and the results that it lists."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from recbench.common.errors import InputError, unknown_name
from recbench.common.text import csv_bytes
from recbench.saved.folder import TABLE_FILES, FitFolder
from recbench.saved.json_files import damaged, json_text, read_document, seal
from recbench.saved.output import Output
from recbench.saved.records import FitRecord, FitTables, Manifest, Status

MANIFEST_FILE = "manifest.json"
RUNS_FILE = "runs.csv"
SOURCES = STUDY_FILE, REQUIREMENTS_FILE, PLUGINS_FOLDER = (
    "study.toml", "requirements.txt", "plugins/",
)  # fmt: skip

_NAMES = ("run", "label", "model", "solver", "split", "status")
_COSTS = (
    *("steps", "objective", "train_mse"),
    *("prepare_seconds", "fit_seconds", "score_seconds", "peak_mib"),
)
_ERRORS = ("n_test", "rmse", "mae", "rmse_warm", "rmse_cold_item", "rmse_cold_user")
_FIRST_RANKING = re.compile(r"(precision|recall|ndcg)@\d+")
_SETTINGS = ("prepare_reused", "time_limit", "params", "solver_params", "cpu", "threads", "notes")
# Every other column of runs.csv is a score.
RECORD_COLUMNS = (*_NAMES, "model_seed", *_COSTS, *_SETTINGS)


class Results:
    """A study's results, read from its output folder.

    Attributes
    ----------
    manifest
        What the study was, and how it was run.
    fits
        The record of each fit that was made under the study's settings, in the study's order.
    planned
        The same, with a record whose status is "missing" for each fit that is yet to be made.
    """

    def __init__(
        self,
        path: Path,
        manifest: Manifest,
        folders: Sequence[FitFolder],
        planned: Sequence[FitRecord] = (),
    ) -> None:
        self.path = path
        self.manifest = manifest
        self.fits = [folder.record for folder in folders]
        self.planned = list(planned or self.fits)
        self._folders = {folder.record.run: folder for folder in folders}

    def table(self, run: str, name: str) -> pd.DataFrame | None:
        """One of a fit's tables, or None if the fit has no such table.

        Parameters
        ----------
        run
            The fit's folder under `runs/`, as in the first column of `runs.csv`.
        name
            "predictions", "users", "lists", "groups", "trace", "trials" or "sensitivity".
        """
        if run not in self._folders:
            if run not in (runs := [fit.run for fit in self.planned]):
                raise unknown_name("run", run, runs)
            return None
        return self._folders[run].table(name)

    def tables(self, run: str) -> FitTables:
        """All of a fit's tables."""
        return FitTables(**{name: self.table(run, name) for name in TABLE_FILES})

    def frame(self) -> pd.DataFrame:
        """A row for each fit, as in `runs.csv`."""
        return runs_frame(self.fits)


class ManifestEntry(BaseModel):
    """What a manifest says of a fit: which one it must be, and how to show it if it is not."""

    run: str
    key: str
    scoring_hash: str
    sensitivity_key: str
    label: str
    model: str
    solver: str
    split: str
    model_seed: int | None
    seeded: bool
    ablation_of: str | None

    def is_met_by(self, record: FitRecord) -> bool:
        wanted = self.run, self.key, self.scoring_hash
        return (record.run, record.key, record.scoring_hash) == wanted

    def record(self, status: Status) -> FitRecord:
        """A record with no result in it."""
        return FitRecord(**self.model_dump(exclude={"sensitivity_key"}), status=status)


def load_results(path: str | Path) -> Results:
    """Open an output folder. Every table is checked now, so that no report stops halfway."""
    path = Path(path)
    manifest, content = read_manifest(path)
    if "planned" in content:
        planned = [ManifestEntry.model_validate(fit) for fit in content["planned"]]
        found = [_folder_of(path, fit, fit.run in content["keys"]) for fit in planned]
        records = [
            folder.record if folder else fit.record("missing")
            for fit, folder in zip(planned, found, strict=True)
        ]
        results = Results(path, manifest, folders := [*filter(None, found)], records)
    else:
        folders = _listed_folders(path, manifest.runs, content.get("keys", {}))
        results = Results(path, manifest, folders)
    for folder in folders:
        folder.verify(TABLE_FILES.values())
    return results


def _folder_of(path: Path, fit: ManifestEntry, was_saved: bool) -> FitFolder | None:
    """None unless it holds this very fit. One that has been lost or damaged since is an error."""
    try:
        folder = FitFolder(path / "runs" / fit.run)
    except InputError:
        if was_saved:
            raise
        return None
    if folder.record.sensitivity and folder.record.sensitivity.key != fit.sensitivity_key:
        folder.record.sensitivity = None
        folder.checksums.pop(TABLE_FILES["sensitivity"], None)
    return folder if fit.is_met_by(folder.record) else None


def _listed_folders(path: Path, runs: Sequence[str], keys: dict[str, str]) -> list[FitFolder]:
    """For a manifest of release 0.2.0 or earlier, which was written only at the end of a run."""
    folders = [FitFolder(path / "runs" / run) for run in runs]
    for run, folder in zip(runs, folders, strict=True):
        fit, scoring = folder.record, folders[0].record.scoring_hash
        if (fit.run, fit.key, fit.scoring_hash) != (run, keys.get(run), scoring):
            raise InputError(
                f"{folder.path} is not the fit that {MANIFEST_FILE} lists, as happens when a run"
                " is interrupted; run the study again to finish it"
            )
    return folders


def read_manifest(path: Path, *, verify: bool = True) -> tuple[Manifest, dict[str, Any]]:
    """The manifest of an output folder, and all that its file holds."""
    if not (path / MANIFEST_FILE).exists():
        raise InputError(
            f"{path} holds no {MANIFEST_FILE}; name the --out folder of a finished run,"
            " or run the study again"
        )
    content = read_document(path / MANIFEST_FILE, verify=verify)
    try:
        return Manifest.model_validate(content), content
    except ValidationError:
        raise damaged(path / MANIFEST_FILE) from None


def write_index(
    output: Output,
    manifest: Manifest,
    fits: Sequence[FitRecord],
    planned: Sequence[ManifestEntry] | None = None,
    **more: Any,
) -> None:
    """Write manifest.json and runs.csv, both or neither. `fits` are those of `planned` so far."""
    keys = {fit.run: fit.key for fit in fits}
    content = manifest.model_dump() | {"runs": list(keys), "keys": keys} | more
    if planned is not None:
        content["planned"] = [fit.model_dump() for fit in planned]
    output.change({MANIFEST_FILE: seal(content), RUNS_FILE: csv_bytes(runs_frame(fits))})


def runs_frame(fits: Sequence[FitRecord]) -> pd.DataFrame:
    """A row per fit. A score that a fit does not have is missing, never 0."""
    names = dict.fromkeys(name for fit in fits for name in fit.scores if name not in _ERRORS)
    others = sorted(names, key=lambda name: not _FIRST_RANKING.fullmatch(name))
    seeds = ["model_seed"] * any(fit.model_seed is not None for fit in fits)
    columns = {name: _column(name, fits) for name in (*_NAMES, *seeds, *_COSTS)}
    for name in (*_ERRORS, *others):
        scores = [fit.scores.get(name) for fit in fits]
        counts = {type(score) for score in scores if score is not None} == {int}
        columns[name] = pd.Series(scores, dtype="Int64" if counts else float)
    return pd.DataFrame(columns | {name: _column(name, fits) for name in _SETTINGS})


def _column(name: str, fits: Sequence[FitRecord]) -> pd.Series:
    values: list[Any] = [getattr(fit, name) for fit in fits]
    if name in ("params", "solver_params"):
        return pd.Series([json_text(value) for value in values])
    if name == "notes":
        return pd.Series(["; ".join(notes) for notes in values])
    if name in ("steps", "model_seed"):
        return pd.Series(values, dtype="Int64")
    return pd.Series(values, dtype=float if name in (*_COSTS, "time_limit") else None)
