"""The table of tuned parameters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import metric_title
from recbench.report.prose import captions
from recbench.report.prose.words import count_of, listed, number_text, spaced
from recbench.report.table import (
    Cell,
    Column,
    Table,
    Value,
    csv_column,
    heading_column,
    named_cells,
    number_column,
    text_column,
)
from recbench.saved.records import FitRecord, TuningRecord

ON_EDGE = "*"


def tunings(fits: Sequence[FitRecord]) -> dict[str, dict[str, TuningRecord]]:
    """By label and split. A label's solvers share one search."""
    found: dict[str, dict[str, TuningRecord]] = {}
    for fit in fits:
        if fit.tuning:
            # A default that is left to the data is shown as the value that it took.
            best = {k: fit.params.get(k) if v is None else v for k, v in fit.tuning.best.items()}
            search = fit.tuning.model_copy(update={"best": best})
            found.setdefault(fit.label, {}).setdefault(fit.split, search)
    return found


def value_text(value: Any, digits: int = 3) -> str:
    if value is None:
        return "auto"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return number_text(value, digits)
    return str(value).lower() if isinstance(value, bool) else str(value)


def tuning_table(datasets: Sequence[DatasetResults]) -> Table | None:
    """A row for each tuned parameter, and a column of chosen values for each data set."""
    found = {data: tunings(data.complete_fits) for data in datasets}
    lines: dict[str, dict[str, list[TuningRecord]]] = {}  # by label and parameter
    for label, by_split in (each for own in found.values() for each in own.items()):
        for search in by_split.values():
            for name in search.best:
                lines.setdefault(label, {}).setdefault(name, []).append(search)
    if not (rows := [(label, name, own) for label in lines for name, own in lines[label].items()]):
        return None
    ranges = (" or ".join({_searched(s, name): None for s in own}) for _, name, own in rows)
    trials = (fmean(search.trials for search in own) for *_, own in rows)
    columns = [
        heading_column("label", "Model", named_cells(label for label, *_ in rows)),
        Column("parameter", "Parameter", named_cells((row[1] for row in rows), spaced), False),
        text_column("searched", "Searched", ranges),
        *(
            Column(
                f"{data.name}/" * bool(data.name),
                data.name or "Chosen",
                [_chosen(own.get(label, {}), name) for label, name, _ in rows],
            )
            for data, own in found.items()
        ),
        csv_column("metric", (metric_title(own[0].metric) for *_, own in rows)),
        replace(number_column("trials", "Trials", trials), csv_only=True),
    ]
    searches = [search for *_, own in rows for search in own]
    metrics = listed((metric_title(search.metric) for search in searches), "or")
    subject = (
        f"The parameters that were chosen by validation {metrics} on {captions.titles(found)}."
    )
    missing = listed(row.label for data in datasets for row in data.rows if row.has_missing_fits)
    cautions = [
        budget(searches),
        "trials that were clearly behind were dropped early" * any(s.pruned for s in searches),
        *captions.by_dataset(datasets, lambda d: captions.leaks(d.manifest, d.complete_fits)),
        f"fits are missing for {missing}" * bool(missing),
    ]
    cells = [cell for column in columns[3:] for cell in column.cells]
    marks = [
        f"{ON_EDGE} At an end of its range, so a wider search may do better."
        * any(cell.mark for cell in cells),
        "×: how many splits chose it." * any("×" in cell.text for cell in cells),
    ]
    groups = [label for label, *_ in rows]
    return Table("tuning", "Tuned parameters", subject, columns, groups, cautions, marks)


def budget(searches: Sequence[TuningRecord]) -> str:
    """Whether the models had an equal chance, judged by the trials that were made."""
    most, least = (end(search.trials for search in searches) for end in (max, min))
    if least == most:
        return f"every search has the same budget of {count_of(most, 'trial')}"
    if all(search.is_exhaustive for search in searches):
        return "every grid is tried in full"
    if all(search.trials == most or search.is_exhaustive for search in searches):
        return f"every search has a budget of {most} trials, and smaller grids are tried in full"
    return f"the searches' budgets differ, from {least} to {most} trials"


def _searched(search: TuningRecord, name: str) -> str:
    values = search.space.get(name)
    if isinstance(values, dict):
        step = f" by {value_text(values['step'])}" if "step" in values else ""
        ends = f"{value_text(values['low'])} to {value_text(values['high'])}"
        return ends + step + ", log" * values.get("log", False)
    if values and len(values) > 5 and all(type(value) in (int, float) for value in values):
        return f"{len(values)} from {value_text(min(values))} to {value_text(max(values))}"
    return ", ".join(map(value_text, values or "–"))


def _chosen(searches: dict[str, TuningRecord], name: str) -> Cell:
    chosen = {split: search.best[name] for split, search in searches.items() if name in search.best}
    if not chosen:
        return Cell()
    counts = Counter(map(value_text, chosen.values()))
    text = ", ".join(f"{value} ×{n}" if n > 1 else value for value, n in counts.most_common())
    if len(counts) > 3 and all(isinstance(value, int | float) for value in chosen.values()):
        text = f"{value_text(min(chosen.values()))} to {value_text(max(chosen.values()))}"
    if len(chosen) < len(searches):
        text += f", as set ×{len(searches) - len(chosen)}"
    data: dict[str, Value] = {
        f"chosen_{split}": value if isinstance(value, int | float) else str(value)
        for split, value in chosen.items()
    }
    edges = sum(name in search.on_edge for search in searches.values())
    return Cell(text, data | {"on_edge": edges}, ON_EDGE * bool(edges))
