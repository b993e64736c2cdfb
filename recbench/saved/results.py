"""A study's index, manifest.json and runs.csv, and the results that it lists."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from recbench.common.errors import InputError, unknown_name
from recbench.common.text import csv_bytes
from recbench.saved.folder import TABLE_FILES, FitFolder
from recbench.saved.json_files import damaged, json_text, read_document, seal
from recbench.saved.output import Output
from recbench.saved.records import FitRecord, FitTables, Manifest

MANIFEST_FILE = "manifest.json"
RUNS_FILE = "runs.csv"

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
    """A finished study, read from its output folder."""

    def __init__(self, path: Path, manifest: Manifest, folders: Sequence[FitFolder]) -> None:
        self.path = path
        self.manifest = manifest
        self.fits = [folder.record for folder in folders]
        self._folders = {folder.record.run: folder for folder in folders}

    def table(self, run: str, name: str) -> pd.DataFrame | None:
        """One of a fit's tables, such as "predictions", "users", "lists", "trace" or "trials"."""
        if run not in self._folders:
            raise unknown_name("run", run, self._folders)
        return self._folders[run].table(name)

    def tables(self, run: str) -> FitTables:
        return FitTables(**{name: self.table(run, name) for name in TABLE_FILES})

    def frame(self) -> pd.DataFrame:
        """What runs.csv holds."""
        return runs_frame(self.fits)


def load_results(path: str | Path) -> Results:
    """Open an output folder. Every table is checked now, so that no report stops halfway."""
    path = Path(path)
    manifest, keys = read_manifest(path)
    folders = [FitFolder(path / "runs" / run) for run in manifest.runs]
    for run, folder in zip(manifest.runs, folders, strict=True):
        if (folder.record.run, folder.record.key) != (run, keys.get(run)):
            raise InputError(
                f"{folder.path} is not the fit that {MANIFEST_FILE} lists, as happens when a run"
                " is interrupted; run the study again to finish it"
            )
        folder.verify(TABLE_FILES.values())
    return Results(path, manifest, folders)


def read_manifest(path: Path, *, verify: bool = True) -> tuple[Manifest, dict[str, str]]:
    """The manifest of an output folder, and the key of each run that it lists."""
    if not (path / MANIFEST_FILE).exists():
        raise InputError(
            f"{path} holds no {MANIFEST_FILE}; name the --out folder of a finished run,"
            " or run the study again"
        )
    content = read_document(path / MANIFEST_FILE, verify=verify)
    try:
        return Manifest.model_validate(content), content.get("keys", {})
    except ValidationError:
        raise damaged(path / MANIFEST_FILE) from None


def write_index(output: Output, manifest: Manifest, fits: Sequence[FitRecord]) -> None:
    """Write manifest.json and runs.csv, both or neither, listing `fits` in order."""
    keys = {fit.run: fit.key for fit in fits}
    content = manifest.model_dump() | {"runs": list(keys), "keys": keys}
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
