"""Do two output folders agree? Reads runs.csv and manifest.json, and nothing else."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from recbench.audit.settings import fit_differences, study_differences
from recbench.common.errors import InputError
from recbench.common.text import undefuse
from recbench.saved.joint import is_joint, read_index
from recbench.saved.json_files import damaged
from recbench.saved.records import Manifest
from recbench.saved.results import RECORD_COLUMNS, RUNS_FILE, read_manifest

DEFAULT_TOLERANCE = 0.002

_UNSCORED = ("diverged", "failed")

_Row = dict[str, str]


@dataclass
class Comparison:
    tolerance: float
    fits: int = 0  # whose scores were compared
    scores: int = 0
    largest_difference: float = 0.0  # on the tolerance's scale
    time_limited: list[str] = field(default_factory=list)  # the runs that were left aside
    problems: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)  # that differ

    @property
    def agrees(self) -> bool:
        return not self.problems


def compare_outputs(
    out: str | Path,
    expected: str | Path,
    tolerance: float = DEFAULT_TOLERANCE,
    subset: bool = False,
) -> Comparison:
    """Compare every score of every fit that no time limit stopped, data set by data set.

    A score agrees if |found − expected| ≤ tolerance · max(1, |expected|). Counts, and the hashes
    of the data and the splits, must be equal. With `subset`, `out` may lack some of the fits.
    """
    if not 0 <= tolerance < math.inf:
        raise InputError(f"the tolerance must be a number from 0 up, not {tolerance}")
    out, expected, comparison = Path(out), Path(expected), Comparison(tolerance)
    if not (joint := [path for path in (out, expected) if is_joint(path)]):
        _compare_study(comparison, out, expected, subset, "")
        return comparison
    found, wanted = (read_index(path, verify=False).datasets for path in (joint[0], joint[-1]))
    if len(joint) == 1:
        raise InputError(
            f"{joint[0]} holds several data sets and the other folder does not; name one of"
            f" them, such as {joint[0] / found[0]}"
        )
    problems = comparison.problems
    problems += [
        f"{name}: not among the expected data sets" for name in found if name not in wanted
    ]
    for name in wanted:
        if name in found:
            before = len(problems)
            _compare_study(comparison, out / name, expected / name, subset, f"{name}/")
            problems[before:] = [f"{name}: {problem}" for problem in problems[before:]]
        elif not subset:
            problems.append(f"{name}: expected, but missing")
    return comparison


def _compare_study(
    comparison: Comparison, out: Path, expected: Path, subset: bool, prefix: str
) -> None:
    """Of one data set. `prefix` goes before the names of the time-limited runs."""
    (manifest, found), (expected_manifest, wanted) = _read(out), _read(expected)
    scores_before = comparison.scores
    problems = comparison.problems
    splits = {row["split"] for row in found.values()}
    problems.extend(_other_inputs(manifest, expected_manifest, splits))
    problems.extend(f"{run}: not among the expected fits" for run in found if run not in wanted)
    settings = [*study_differences(manifest.study, expected_manifest.study)]
    settings += [
        s for run in wanted if run in found for s in fit_differences(found[run], wanted[run])
    ]
    comparison.settings += [prefix.replace("/", ": ") + line for line in dict.fromkeys(settings)]
    # A later release has scores that an earlier one did not take.
    is_one_format = manifest.format_version == expected_manifest.format_version
    for run, row in wanted.items():
        if run in found:
            columns = (name for name in row | found[run] if name not in RECORD_COLUMNS)
            columns = (name for name in columns if is_one_format or name in row.keys() & found[run])
            _compare_fit(comparison, found[run], row, columns, prefix)
        elif not subset:
            problems.append(f"{run}: expected, but missing")
    if comparison.scores == scores_before:
        problems.append("nothing was compared: no fit has scores on both sides and no time limit")


def _other_inputs(found: Manifest, expected: Manifest, used: set[str]) -> Iterator[str]:
    if found.data.hash != expected.data.hash:
        yield f"the data differ: hash {found.data.hash}, expected {expected.data.hash}"
    if found.protocol and expected.protocol and found.protocol != expected.protocol:
        yield f"the protocols differ: {found.protocol}; expected: {expected.protocol}"
    hashes = {split.name: split.hash for split in expected.splits}
    for split in found.splits:
        if split.name in used and hashes.get(split.name, split.hash) != split.hash:
            yield f"split {split.name} differs: hash {split.hash}, expected {hashes[split.name]}"


def _compare_fit(
    comparison: Comparison, found: _Row, expected: _Row, columns: Iterable[str], prefix: str
) -> None:
    run, statuses = found["run"], (found["status"], expected["status"])
    # Rounding may turn "converged" into "max-steps", so other statuses are judged by their scores.
    if any(status in _UNSCORED for status in statuses):
        if statuses[0] != statuses[1]:
            comparison.problems.append(f"{run}: status {statuses[0]}, expected {statuses[1]}")
        return
    if "time-limit" in statuses:
        comparison.time_limited.append(prefix + run)
        return
    before = comparison.scores
    for column in columns:
        cell, expected_cell = found.get(column, ""), expected.get(column, "")
        if not cell and not expected_cell:
            continue
        agrees = False
        if cell and expected_cell:
            value, target = float(cell), float(expected_cell)
            difference = 0.0 if value == target else abs(value - target) / max(1.0, abs(target))
            agrees = difference <= (0 if column.startswith("n_") else comparison.tolerance)
            comparison.scores += 1
            comparison.largest_difference = max(comparison.largest_difference, difference)
        if not agrees:
            comparison.problems.append(
                f"{run}: {column} is {cell or 'missing'}, expected {expected_cell or 'none'}"
            )
    comparison.fits += comparison.scores > before


def _record_columns(manifest: Manifest, present: Iterable[str]) -> set[str]:
    optional = {"model_seed", *["score_seconds"] * (manifest.format_version == 1)}
    return {*RECORD_COLUMNS} - optional.difference(present)


def _read(folder: Path) -> tuple[Manifest, dict[str, _Row]]:
    # Unverified, since a copy kept under version control may have had its line ends changed.
    manifest, _ = read_manifest(folder, verify=False)
    try:
        frame = pd.read_csv(folder / RUNS_FILE, dtype=str, keep_default_na=False).map(undefuse)
        scores = frame.drop(columns=list(_record_columns(manifest, frame.columns)))
        scores.map(lambda cell: float(cell or 0))
        frame[["params", "solver_params"]].map(lambda cell: json.loads(cell).keys())
    except (OSError, ValueError, KeyError, AttributeError):
        raise damaged(folder / RUNS_FILE) from None
    if sorted(frame["run"]) != sorted(manifest.runs):
        raise InputError(
            f"{folder / RUNS_FILE} does not hold the fits that its manifest lists;"
            " run the study again to rebuild it"
        )
    return manifest, {row["run"]: row for row in frame.to_dict("records")}
