"""The tables of paired differences: from the reference, and of ablations from their full model."""

import math
from collections.abc import Sequence
from dataclasses import replace

from recbench.evaluation.significance import LEVEL
from recbench.report import captions
from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import is_ranking, metric_title
from recbench.report.model_rows import ModelRow, name_columns, repeats
from recbench.report.paired_tests import Comparisons, method, why_untested
from recbench.report.table import Cell, Column, Table, fixed
from recbench.report.tables.scores import Score, pivot

_Line = tuple[str, ModelRow | None, ModelRow]  # a metric, an ablation's full model, and the row


def differences_table(data: DatasetResults) -> Table | None:
    tests = {metric: data.tests[metric] for metric in data.headline_metrics() if data.tests[metric]}
    if not tests:
        return None
    lines = [(m, None, row) for m in tests for row in data.rows if row in tests[m] or row.problem]
    bases = [next(iter(column.values())).base.name for column in tests.values()]
    for_ranking = f", and in ranking metrics minus that of {bases[-1]}" * (bases[0] != bases[-1])
    opening = captions.join(
        f"Each row's score minus that of {bases[0]}{for_ranking}.",
        captions.setting(data.manifest),
        captions.protocol(data.manifest),
        repeats(data.manifest, data.rows).replace(" ± standard deviation", ""),
    )
    return _table("differences", "Paired differences", opening, data, lines, tests)


def ablations_table(data: DatasetResults) -> Table | None:
    # Ablations that all went wrong are still listed, under the full model's metrics.
    metrics = data.headline_metrics([row for rows in data.ablations.values() for row in rows])
    if not (metrics := metrics or data.headline_metrics(data.ablation_rows)):
        return None
    lines = [
        (metric, full, row)
        for metric in metrics
        for full, ablations in data.ablations.items()
        if any(row.scores(metric) for row in (full, *ablations))
        for row in (full, *ablations)
    ]
    opening = captions.join(
        "Each group starts with a full model; a difference is a row's score minus that model's.",
        captions.scoring(data.manifest, data.ablation_rows),
    )
    scores = (Score(data, row, m, (m, full, row), "", (m, full)) for m, full, row in lines)
    column = Column("score", "Score", pivot(scores, lines).get("", []))
    tests = data.test_ablations(metrics)
    return _table("ablations", "Ablations", opening, data, lines, tests, column)


def _table(
    name: str,
    title: str,
    opening: str,
    data: DatasetResults,
    lines: Sequence[_Line],
    tests: Comparisons,
    *scores: Column,
) -> Table:
    rows = [row for _, _, row in lines]
    ranked = [row for metric, _, row in lines if is_ranking(metric)]
    metrics = [Cell(metric_title(metric), {"": metric}) for metric, _, _ in lines]
    cells = [_test_cells(data, tests[metric], metric, full, row) for metric, full, row in lines]
    heads = [("", "Difference"), ("", "95% interval"), ("p", "p (Holm)"), ("verdict", "Verdict")]
    *numbers, verdicts = (
        Column(*head, [line[n] for line in cells], attached=True) for n, head in enumerate(heads)
    )
    columns = [
        Column("metric", "Metric", metrics, numeric=False, repeated=True),
        *name_columns(rows, ranked=bool(ranked)),
        *scores,
        *numbers,
        replace(verdicts, numeric=False),
    ]
    caption = captions.join(
        opening,
        captions.variants(data.manifest, list(tests), ranked),
        captions.ranked_users(data.manifest, ranked),
        "Bold: best of its group." * bool(scores),
        f"Intervals and p-values come from a {method([data.manifest])}, jointly across splits. The"
        " p-values are Holm-corrected within a metric and the intervals are not. A side is named"
        f" as better at p < {LEVEL}.",
        why_untested([tests]),
        captions.given_lists(ranked),
        captions.statuses(data.ablation_rows if scores else rows),
    )
    return Table(name, title, caption, columns, [line[:2] for line in lines])


def _test_cells(
    data: DatasetResults, tests: dict, metric: str, full: ModelRow | None, row: ModelRow
) -> list[Cell]:
    """Difference, interval, p and verdict. A full model's are blank."""
    if row is full or (test := tests.get(row)) is None:
        text = "" if row is full else row.problem or "–"
        return [Cell(text), Cell(""), Cell(""), Cell("", {"": ""})]
    decimals = data.decimals(value for each in tests.values() for value in each.base.scores(metric))
    found, p, verdict = test.difference, test.p_holm, test.verdict(row)
    estimate, low, high = (fixed(value, decimals + 1, "+") for value in found[:3])
    interval = "–" if math.isnan(found.low) else f"[{low}, {high}]"
    p_text = "–" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"
    return [
        Cell(estimate, {"from": test.base.name, "difference": found.estimate}),
        Cell(interval, {"low": found.low, "high": found.high}),
        Cell(p_text, {"": found.p, "_holm": p}),
        Cell(verdict, {"": verdict}),
    ]
