"""The model × solver race."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

from recbench.report.datasets import DatasetResults
from recbench.report.machines import (
    by_machine,
    machine_column,
    machine_of,
    machine_of_row,
    timed_on,
)
from recbench.report.model_rows import UNSCORED, ModelRow
from recbench.report.table import (
    Cell,
    Column,
    Table,
    as_shown,
    embolden,
    heading_column,
    named_cells,
    number_cell,
    significant,
    text_column,
)
from recbench.saved.records import FitRecord
from recbench.saved.results import Results

CLOSE = 0.01  # "within 1% of the best objective"

Best = dict[tuple[str, str], float]  # by label and split


def best_objectives(fits: Sequence[FitRecord]) -> Best:
    """The lowest final objective that any solver reached on each problem."""
    best: Best = {}
    for fit in fits:
        if (objective := _objective(fit)) is not None:
            best[fit.label, fit.split] = min(objective, best.get((fit.label, fit.split), math.inf))
    return best


def passes(fit: FitRecord) -> float | None:
    return None if fit.steps is None else fit.steps + fit.partial_pass


def mean_cell(
    row: ModelRow,
    measure: Callable[[FitRecord], float | None],
    show: Callable[[float], str] = significant,
) -> Cell:
    """The mean over splits, if every split has a value."""
    values = [value for fit in row.fits if (value := measure(fit)) is not None]
    if len(values) < len(row.fits):
        return Cell(data={"": None})
    return Cell(show(fmean(values)), {"": fmean(values)})


def steps_cell(row: ModelRow) -> Cell:
    return mean_cell(row, passes, lambda n: f"{n:,.0f}" if n >= 100 else f"{n:.3g}")


def race_table(data: DatasetResults) -> Table | None:
    """Only for a study in which some model has several solvers."""
    if all(row.name == row.label for row in data.rows):
        return None
    results = data.results
    rows = [own for row in data.rows if row.solver for own in by_machine(row)]
    fits = [fit for fit in results.fits if fit.solver]
    machines = list(dict.fromkeys(map(machine_of, fits)))
    best = best_objectives(results.fits)

    def gap(fit: FitRecord) -> float | None:
        objective, lowest = _objective(fit), best.get((fit.label, fit.split))
        if objective is None or lowest is None or (lowest == 0 and objective > 0):
            return None
        return (objective - lowest) / abs(lowest) if lowest else 0.0

    per_pass = [mean_cell(row, _seconds_per_pass) for row in rows]
    to_close = [_close_cell(results, row, best) for row in rows]
    objectives = [mean_cell(row, _objective, lambda value: significant(value, 5)) for row in rows]
    columns = [
        heading_column("label", "Model", named_cells(row.label for row in rows)),
        text_column("solver", "Solver", (row.solver for row in rows), repeated=True),
        machine_column(rows, machines),
        text_column("status", "Status", (row.status for row in rows)),
        Column("steps", "Steps", [steps_cell(row) for row in rows]),
        Column("prepare", "Preparation", [_preparation(row) for row in rows], subtitle="s"),
        Column(
            "fit_seconds", "Fit", [mean_cell(r, lambda f: f.fit_seconds) for r in rows], True, "s"
        ),
        Column("pass_seconds", "Per pass", _winners(rows, per_pass, timed=True), subtitle="s"),
        Column("seconds_to_1_percent", "To 1%", _winners(rows, to_close, timed=True), subtitle="s"),
        Column("objective", "Objective", _winners(rows, objectives, timed=False)),
        Column("gap", "Gap", [mean_cell(row, gap, _percent) for row in rows]),
        Column("peak_mib", "Peak memory", [_peak(row) for row in rows], subtitle="MiB"),
    ]
    subject = (
        f"Solvers on {data.title}, with each one's gap to the lowest objective that any reached for"
        " that model, and its time to come within 1% of it."
    )
    cautions = [
        timed_on(machines),
        "a pass that was cut short counts by the share done" * any(f.partial_pass for f in fits),
        "a fit that stopped early did not minimise its objective"
        * any(fit.status == "early-stop" for fit in fits),
    ]
    marks = [
        "Bold: best of a model's solvers.",
        "Reused: built by an earlier fit, and counted at its cost then."
        * any(fit.prepare_reused for fit in fits),
    ]
    groups = [row.label for row in rows]
    return Table("race", "Solver race", subject, columns, groups, cautions, marks)


def _objective(fit: FitRecord) -> float | None:
    if fit.status in UNSCORED or fit.objective is None or not math.isfinite(fit.objective):
        return None
    return fit.objective


def _seconds_per_pass(fit: FitRecord) -> float | None:
    done = passes(fit)
    return fit.fit_seconds / done if done and fit.fit_seconds is not None else None


def _close_cell(results: Results, row: ModelRow, best: Best) -> Cell:
    times = []
    for fit in row.fits:
        trace = None if _objective(fit) is None else results.table(fit.run, "trace")
        if trace is None or "objective" not in trace:
            return Cell(data={"": None})
        lowest = best[fit.label, fit.split]
        points = zip(trace["seconds"], trace["objective"], strict=True)
        # A problem with nothing to solve ends at its optimum without a step in the trace.
        for seconds, objective in [*points, (fit.fit_seconds, fit.objective)]:
            if objective is not None and objective <= lowest + CLOSE * abs(lowest):
                times.append(float(seconds or 0))
                break
    if len(times) < len(row.fits):
        missed = f" {len(row.fits) - len(times)}/{len(row.fits)}" if times else ""
        return Cell(f"not reached{missed}", {"": None})
    return Cell(significant(fmean(times)), {"": fmean(times)})


def _winners(rows: Sequence[ModelRow], cells: Sequence[Cell], *, timed: bool) -> list[Cell]:
    """Bold the lowest among rows of one label that cover the same splits, and one machine."""
    rivals: dict[str, list[int]] = {}
    for number, row in enumerate(rows):
        rivals.setdefault(row.label, []).append(number)
    marked = list(cells)
    for numbers in rivals.values():
        if timed and len({machine_of_row(rows[number]) for number in numbers} - {None}) > 1:
            continue
        numbers = [number for number in numbers if not rows[number].problem]
        if len({tuple(fit.split for fit in rows[number].fits) for number in numbers}) > 1:
            continue
        ranked = [replace(cells[number], rank=as_shown(cells[number].text)) for number in numbers]
        for number, cell in zip(numbers, embolden(ranked, False), strict=True):
            marked[number] = cell
    return marked


def _preparation(row: ModelRow) -> Cell:
    cell = mean_cell(row, lambda fit: fit.prepare_seconds)
    reused = any(fit.prepare_reused for fit in row.fits)
    seconds = cell.data[""]
    text = cell.text if not reused else "reused" if seconds is None else f"{cell.text} (reused)"
    return Cell(text, {"_seconds": seconds, "_reused": reused})


def _peak(row: ModelRow) -> Cell:
    peak = max((fit.peak_mib for fit in row.fits if fit.peak_mib is not None), default=None)
    return number_cell(None if row.has_missing_fits else peak, ",.0f")


def _percent(share: float) -> str:
    return f"{share:.2%}" if share < 1 else f"{significant(100 * share)}%"
