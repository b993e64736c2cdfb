"""The tables of test scores: accuracy and top-K."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from recbench.report import captions
from recbench.report.entries import Entry, name_columns
from recbench.report.paired import LEVEL, Comparison, Comparisons
from recbench.report.table import (
    BETTER,
    WORSE,
    Cell,
    Column,
    Table,
    decimals_for,
    embolden,
    number_column,
    spread_cell,
)
from recbench.saved.records import Manifest


def scored_columns(manifest: Manifest, entries: Sequence[Entry]) -> list[str]:
    """The metrics that some fit has, in the manifest's order; warm and cold for RMSE only."""
    return [
        column
        for column in manifest.metrics
        if (column.startswith("rmse_") or not captions.subset_of(column))
        and any(column in fit.scores for entry in entries for fit in entry.fits)
    ]


def headline_columns(manifest: Manifest, entries: Sequence[Entry]) -> list[str]:
    """RMSE, cold items' RMSE and one NDCG; the first metric in a study with none of those."""
    columns = scored_columns(manifest, entries)
    ndcg = [column for column in columns if column.startswith("ndcg@")]
    chosen = ["rmse", "rmse_cold_item", "ndcg@10" if "ndcg@10" in ndcg else next(iter(ndcg), "")]
    return [column for column in chosen if column in columns] or columns[:1]


def score_cells(
    manifest: Manifest,
    entries: Sequence[Entry],
    column: str,
    tests: Mapping[Entry, Comparison],
) -> list[Cell]:
    higher_is_better = manifest.metrics[column].higher_is_better
    scores = [value for entry in entries for value in entry.scores(column)]
    # Weak rows set no scale: neither a huge error nor a score near zero.
    decimals = decimals_for([max(scores, default=0)] if higher_is_better else scores)
    cells = []
    for entry in entries:
        values = entry.scores(column)
        empty = Cell(entry.problem or "–", {"": None, "_sd": None})
        cell = spread_cell(values, decimals) if values else empty
        if test := tests.get(entry):
            mark = {True: BETTER, False: WORSE, None: ""}[test.better]
            cell = replace(cell, mark=mark, data={**cell.data, "_p_holm": test.p_holm})
        cells.append(cell)
    return embolden(cells, higher_is_better)


def accuracy_table(
    manifest: Manifest, entries: Sequence[Entry], tests: Comparisons, reference: Entry | None
) -> Table | None:
    metrics = [column for column in scored_columns(manifest, entries) if "@" not in column]
    if not metrics:
        return None
    rows = _rows_with(entries, metrics)
    columns = name_columns(rows)
    for metric in metrics:
        cells = score_cells(manifest, rows, metric, tests.get(metric, {}))
        column = Column(metric, captions.metric_title(metric), cells)
        if (count := _test_rows(entries, metric)) is not None:
            counted = [replace(cell, data={**cell.data, "_n": count}) for cell in cells]
            shown = f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
            column = replace(column, cells=counted, subtitle=f"n = {shown}")
        columns.append(column)
    several = len(manifest.splits) > 1
    caption = captions.join(
        captions.setting(manifest),
        captions.spread(manifest),
        captions.variants(manifest, metrics),
        "n: test rows" + (" per split, on average." if several else "."),
        *(_partial(manifest, rows, metric) for metric in metrics),
        _legend(reference, tests, metrics),
        captions.statuses(rows),
    )
    return Table("accuracy", "Test error", caption, columns)


def topk_table(
    manifest: Manifest, entries: Sequence[Entry], tests: Comparisons, reference: Entry | None
) -> Table | None:
    """A column per metric, and a group of rows per cut-off."""
    metrics = [column for column in scored_columns(manifest, entries) if "@" in column]
    if not metrics:
        return None
    rows = _rows_with(entries, metrics)
    names = list(dict.fromkeys(metric.rpartition("@")[0] for metric in metrics))
    cutoffs = sorted({int(metric.rpartition("@")[2]) for metric in metrics})
    groups = [k for k in cutoffs for _ in rows]
    columns = [*name_columns(rows * len(cutoffs)), number_column("k", "k", groups, "d")]
    for name in names:
        cells = []
        for metric in (f"{name}@{k}" for k in cutoffs):
            cells += score_cells(manifest, rows, metric, tests.get(metric, {}))
        columns.append(Column(name, captions.metric_title(name), cells))
    caption = captions.join(
        captions.setting(manifest),
        captions.spread(manifest),
        captions.variants(manifest, [f"{name}@{cutoffs[0]}" for name in names]),
        _legend(reference, tests, metrics),
        captions.statuses(rows),
    )
    return Table("topk", "Top-K ranking", caption, columns, groups)


def _rows_with(entries: Sequence[Entry], metrics: Sequence[str]) -> list[Entry]:
    return [entry for entry in entries if entry.problem or any(map(entry.scores, metrics))]


def _test_rows(entries: Sequence[Entry], metric: str) -> float | None:
    key = "n" + (captions.subset_of(metric) or "_test")
    counts = {fit.split: fit.scores[key] for e in entries for fit in e.fits if key in fit.scores}
    mean = fmean(counts.values()) if counts else None
    return int(mean) if mean is not None and mean.is_integer() else mean


def _partial(manifest: Manifest, entries: Sequence[Entry], metric: str) -> str:
    count = max(len(entry.scores(metric)) for entry in entries)
    if not 0 < count < len(manifest.splits):
        return ""
    title = captions.metric_title(metric)
    return f"{title}: only {count} of {len(manifest.splits)} splits have such rows."


def _legend(reference: Entry | None, tests: Comparisons, metrics: Sequence[str]) -> str:
    if reference is None:
        return "Bold: best."
    if not any(map(reference.scores, metrics)):
        return f"Bold: best. No tests, since the reference, {reference.name}, has no such scores."
    untested = [
        metric
        for metric in metrics
        if all(math.isnan(test.p) for test in tests.get(metric, {}).values())
    ]
    if untested == list(metrics):
        return "Bold: best."
    return (
        f"Bold: best. {BETTER} better and {WORSE} worse than {reference.name} at p < {LEVEL}"
        " (paired bootstrap over users, Holm-corrected within a column)."
        + (f" Not tested: {'; '.join(map(captions.metric_title, untested))}." if untested else "")
    )
