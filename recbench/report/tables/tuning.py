"""The table of tuned parameters."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from recbench.report import captions
from recbench.report.metric_names import metric_title
from recbench.report.model_rows import tuned_once
from recbench.report.table import Cell, Column, Table, Value, number_column, text_column
from recbench.saved.records import FitRecord, Manifest, TuningRecord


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


def parameters_of(searches: dict[str, TuningRecord]) -> list[str]:
    return list(dict.fromkeys(name for search in searches.values() for name in search.best))


def value_text(value: Any, digits: int = 3) -> str:
    if value is None:
        return "auto"
    if not isinstance(value, float):
        return str(value).lower() if isinstance(value, bool) else str(value)
    is_whole = value.is_integer() and abs(value) < 1e6
    return f"{value if is_whole else float(f'{value:.{digits}g}'):.{max(digits, 6)}g}"


def tuning_table(manifest: Manifest, fits: Sequence[FitRecord]) -> Table | None:
    missing = {fit.label: None for fit in fits if fit.status == "missing"}
    fits = [fit for fit in fits if fit.label not in missing]
    found = tunings(fits)
    rows = [(label, name) for label, searches in found.items() for name in parameters_of(searches)]
    if not rows:
        return None
    searches = [list(found[label].values()) for label, _ in rows]
    columns = [
        text_column("label", "Model", (label for label, _ in rows)),
        text_column("parameter", "Parameter", (name for _, name in rows)),
        text_column(
            "searched", "Searched", (_searched(found[label], name) for label, name in rows)
        ),
        Column("chosen", "Chosen", [_chosen(found[label], name) for label, name in rows], False),
        Column("on_edge", "On an edge", [_edges(found[label], name) for label, name in rows]),
        text_column("metric", "By", (metric_title(each[0].metric) for each in searches)),
        number_column(
            "trials", "Trials", (fmean(s.trials for s in each) for each in searches), "g"
        ),
    ]
    methods: dict[str, list[str]] = {}
    for label, by_split in found.items():
        methods.setdefault(next(iter(by_split.values())).method, []).append(label)
    how = "; ".join(
        f"{method} ({', '.join(labels)})" if len(methods) > 1 else method
        for method, labels in methods.items()
    )
    varies = any(len({search.method for search in each}) > 1 for each in searches)
    untuned = {fit.label: None for fit in fits if not (fit.label in found or fit.inherited)}
    caption = captions.join(
        captions.setting(manifest),
        _budget(found),
        tuned_once(manifest, fits) or "Chosen anew on each split." * (len(manifest.splits) > 1),
        f"Validation{' on the first split' * varies}: {how}.",
        "Trials are per search; × counts the splits that chose a value, and a range spans many"
        " values."
        if len(manifest.splits) > 1
        else "",
        "On an edge: the best value was at an end of its range, so a wider search may do better.",
        f"Not tuned: {', '.join(untuned)}." if untuned else "",
        f"Left out, since fits are missing: {', '.join(missing)}." if missing else "",
    )
    return Table("tuning", "Tuned parameters", caption, columns, [label for label, _ in rows])


def _budget(found: dict[str, dict[str, TuningRecord]]) -> str:
    """Whether the models had an equal chance, judged by the trials that were made."""
    searches = [search for by_split in found.values() for search in by_split.values()]
    most, least = (end(search.trials for search in searches) for end in (max, min))
    if len(found) == 1:
        return ""
    if least == most:
        return f"Every tuned model had the same budget of {most} trials."
    if all(search.is_exhaustive for search in searches):
        return "Every grid was tried in full."
    if all(search.trials == most or search.is_exhaustive for search in searches):
        return f"Every tuned model had a budget of {most} trials; smaller grids were tried in full."
    return f"The models' budgets differ, from {least} to {most} trials."


def _searched(searches: dict[str, TuningRecord], name: str) -> str:
    values = next(iter(searches.values())).space.get(name)
    if isinstance(values, dict):
        step = f" by {value_text(values['step'])}" if "step" in values else ""
        ends = f"{value_text(values['low'])} to {value_text(values['high'])}"
        return ends + step + ", log" * values.get("log", False)
    if values and len(values) > 5 and all(type(value) in (int, float) for value in values):
        return f"{len(values)} from {value_text(min(values))} to {value_text(max(values))}"
    return ", ".join(map(value_text, values or "–"))


def _chosen(searches: dict[str, TuningRecord], name: str) -> Cell:
    chosen = {split: search.best[name] for split, search in searches.items() if name in search.best}
    counts = Counter(map(value_text, chosen.values()))
    text = ", ".join(f"{value} ×{n}" if n > 1 else value for value, n in counts.most_common())
    if len(counts) > 5 and all(isinstance(value, int | float) for value in chosen.values()):
        text = f"{value_text(min(chosen.values()))} to {value_text(max(chosen.values()))}"
    if len(chosen) < len(searches):
        text += f", as set ×{len(searches) - len(chosen)}"
    data: dict[str, Value] = {
        f"_{split}": value if isinstance(value, int | float) else str(value)
        for split, value in chosen.items()
    }
    return Cell(text, data)


def _edges(searches: dict[str, TuningRecord], name: str) -> Cell:
    count = sum(name in search.on_edge for search in searches.values())
    text = "no" if not count else "yes" if len(searches) == 1 else f"{count}/{len(searches)} splits"
    return Cell(text, {"": count})
