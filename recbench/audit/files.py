"""Files against their hashes, runs.csv against the fits, and tables against the scores."""

import io
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from recbench.audit.findings import Findings
from recbench.common.errors import InputError
from recbench.common.text import csv_bytes
from recbench.report.paths import FIGURES_FOLDER, PAGE, TABLES_FOLDER
from recbench.saved.folder import ARRAYS_FILE, MODEL_FILE, RECORD_FILE, TABLE_FILES, FitFolder
from recbench.saved.journal import Journal
from recbench.saved.json_files import file_checksum
from recbench.saved.output import JOURNAL
from recbench.saved.records import FitRecord
from recbench.saved.results import MANIFEST_FILE, RUNS_FILE

_REPORT = (PAGE, f"{FIGURES_FOLDER}/", f"{TABLES_FOLDER}/")


def check_hashes(found: Findings, folder: Path, content: Mapping[str, Any]) -> None:
    """Of the report and of the study's copy. `content` is the manifest's or the joint index's."""
    hashes = dict(content.get("sources", {}))
    if not hashes:
        found.unchecked.append("the study file and plug-ins, which that release did not keep")
    if (folder / JOURNAL).is_file():
        written = Journal(folder / JOURNAL).checksums
        hashes |= {name: sha for name, sha in written.items() if name.startswith(_REPORT)}
    else:
        found.unchecked.append(f"the figures and {PAGE}, whose hashes were in {JOURNAL}")
    _compare(found, folder, hashes, "")


def intact_fits(found: Findings, folder: Path, keys: Mapping[str, str]) -> list[FitFolder]:
    """Those of the manifest's fits in which nothing is missing or changed."""
    fits = []
    for run, key in keys.items():
        before, place = len(found.problems), f"runs/{run}"
        try:
            fit = FitFolder(folder / place)
        except InputError:
            is_there = (folder / place / RECORD_FILE).exists()
            found.problems.append(f"{place}/{RECORD_FILE} {_state(is_there)}")
            continue
        _compare(found, fit.path, fit.checksums, f"{place}/")
        found.counts["files"] += 1
        if (fit.record.run, fit.record.key) != (run, key):
            found.problems.append(f"{place} is not the fit that {MANIFEST_FILE} lists")
        lost = (name for name in _files_of(fit.record) if name not in fit.checksums)
        found.problems += [f"{place}/{name} is missing from its {RECORD_FILE}" for name in lost]
        fits += [fit] * (len(found.problems) == before)
    return fits


def runs_differences(folder: Path, wanted: pd.DataFrame) -> Iterator[str]:
    """Between runs.csv and the table that the fits' own records give."""
    try:
        saved = _cells((folder / RUNS_FILE).read_bytes())
    except (OSError, ValueError):
        yield f"{RUNS_FILE} {_state((folder / RUNS_FILE).exists())}"
        return
    rows = _cells(csv_bytes(wanted))
    if [row.get("run") for row in saved] != [row["run"] for row in rows]:
        yield f"{RUNS_FILE} does not list the folder's fits"
        return
    for row, own in zip(saved, rows, strict=True):
        name = "/".join(filter(None, [own.get("dataset"), own["run"]]))
        for column in (c for c in row | own if row.get(c, "") != own.get(c, "")):
            yield (
                f"{RUNS_FILE}: {column} of {name} is {row.get(column) or 'missing'}, but its "
                f"{RECORD_FILE} has {own.get(column) or 'none'}"
            )


def table_differences(found: Findings, folder: Path) -> Iterator[str]:
    """Between the tables and those that the saved scores give."""
    from recbench.report.build import tables_as_built  # it brings matplotlib

    for name, content in tables_as_built(folder).items():
        if not (folder / name).is_file():
            yield f"{name} is missing"
            continue
        pairs = zip_longest((folder / name).read_bytes().splitlines(), content.splitlines())
        if line := next((n for n, (saved, own) in enumerate(pairs, 1) if saved != own), 0):
            yield f"{name}, line {line}, is not what the saved scores give"
        else:
            found.counts["tables"] += 1


def _compare(found: Findings, folder: Path, hashes: Mapping[str, str], prefix: str) -> None:
    found.counts["files"] += len(hashes)
    for name, wanted in hashes.items():
        if (actual := file_checksum(folder / name)) != wanted:
            found.problems.append(f"{prefix}{name} {_state(actual is not None)}")


def _state(is_there: bool) -> str:
    return "has been changed" if is_there else "is missing"


def _files_of(record: FitRecord) -> list[str]:
    """Those that must be there, to judge by what the record says."""
    tables = {
        "predictions": "rmse" in record.scores,
        "lists": record.list_length > 0 and record.scores.get("n_ranked_users"),
        "trials": record.tuning and record.tuning.searched_on in (None, record.split),
        "users": "rmse" in record.scores or record.scores.get("n_ranked_users"),
    }
    model = [MODEL_FILE, ARRAYS_FILE] if record.model_saved else []
    return [TABLE_FILES[name] for name, is_needed in tables.items() if is_needed] + model


def _cells(text: bytes) -> list[dict[Any, str]]:
    return pd.read_csv(io.BytesIO(text), dtype=str, keep_default_na=False).to_dict("records")
