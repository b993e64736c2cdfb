"""`recbench.check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recbench.audit.compare import DEFAULT_TOLERANCE, compare_outputs
from recbench.audit.findings import Findings, listed
from recbench.audit.folder import Recomputing, audit, is_trimmed
from recbench.common.errors import InputError
from recbench.study.listener import Listener
from recbench.study.planning.resources import Resources
from recbench.study.reopen import load_plugins


def check(
    out: str | Path,
    expected: str | Path | None = None,
    *,
    tolerance: float | None = None,
    subset: bool = False,
    data: str | Path | None = None,
    study: Any = None,
    plugins: Sequence[str | Path] | str | Path = (),
    memory: str | int | None = None,
    workers: int | None = None,
    listener: Listener | None = None,
) -> Findings:
    """Audit an output folder, or compare it with another. Nothing is fitted or written.

    An audit checks files against their hashes, the saved lists and predictions against the saved
    models, the scores against those lists and predictions, and the tables against the scores.
    A comparison checks both folders' files and tables, and then their scores against each other.

    Parameters
    ----------
    out
        The output folder of a study.
    expected
        Another output folder, or a copy of just its `runs.csv` and `manifest.json`.
    tolerance
        How far two folders' scores may differ, 0.002 by default. It is relative above 1.
    subset
        Let `out` hold fewer fits or data sets than `expected`.
    data, study
        As in `refit`. An audit needs the data to score the lists.
    plugins
        Files or modules to run first. No other code of a plug-in is run.
    memory, workers, listener
        As in `run`.

    Returns
    -------
    Findings
        Its `passed` says whether all is well, and printing it says why.
    """
    folder = Path(out).expanduser()
    if expected is not None:
        return _compared(folder, Path(expected).expanduser(), tolerance, subset)
    if tolerance is not None or subset:
        raise InputError("--tolerance and --subset are for comparing two folders; name a second")
    resources = Resources.of(data, None, memory, workers)
    with resources.thread_limits():
        how = Recomputing(resources, study, load_plugins(plugins), listener or Listener())
        found = audit(folder, how)
    counts = found.counts
    outcome = "The folder passes"
    if found.problems:
        outcome = f"The folder fails, with {len(found.problems)} problem"
        outcome += "s" * (len(found.problems) > 1)
    elif found.unchecked:
        outcome = "Nothing is wrong in what could be checked"
    found.verdict = (
        f"{outcome}. Files hashed: {counts['files']}; models that give their saved lists and "
        f"predictions: {counts['models']}; fits with their scores confirmed on the data: "
        f"{counts['fits']}; table files confirmed: {counts['tables']}."
    )
    return found


def _compared(out: Path, expected: Path, tolerance: float | None, subset: bool) -> Findings:
    found = Findings()
    for folder in dict.fromkeys([out, expected]):
        found.add(audit(folder, None), f"{folder}: ")
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    try:
        compared = compare_outputs(out, expected, tolerance, subset)
    except InputError:
        if found.passed:
            raise
        found.verdict = "The outputs cannot be compared."
        return found
    outcome = "The outputs agree"
    if compared.problems:
        outcome = "The outputs differ"
    elif found.problems:
        outcome = "The scores in runs.csv match, but a folder is not as it was written"
    elif compared.settings:
        outcome = "The scores agree, but the settings differ"
    elif is_trimmed(out):
        outcome = "The scores in runs.csv agree"
    found.problems += compared.problems
    found.settings = compared.settings
    if compared.time_limited:
        runs = listed(compared.time_limited, len(compared.time_limited))
        found.unchecked.append(f"the scores of fits that ended at their time limit: {runs}")
    found.verdict = (
        f"{outcome}. Fits compared: {compared.fits}; scores: {compared.scores}; largest "
        f"difference: {compared.largest_difference:.2g}; tolerance: {tolerance:g}."
    )
    return found
