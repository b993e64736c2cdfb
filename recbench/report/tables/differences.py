"""The tables of paired differences: from one model, and of ablations from their full model."""

import math
from collections.abc import Sequence
from dataclasses import replace

from recbench.evaluation.significance import LEVEL
from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import is_ranking, metric_title
from recbench.report.model_rows import ModelRow, first_with_label, name_columns
from recbench.report.paired_tests import Comparisons, compare_rows
from recbench.report.prose import captions
from recbench.report.table import (
    Cell,
    Column,
    Table,
    decimals_for,
    fixed,
    heading_column,
    named_cells,
)
from recbench.report.tables.scores import Score, pivot

_Line = tuple[str, ModelRow | None, ModelRow]  # a metric, an ablation's full model, and the row
_HOLM = f"Verdict: at p < {LEVEL} after Holm's correction. The intervals are not corrected."


def differences_table(data: DatasetResults) -> Table | None:
    """From the highlighted model, in the metrics that it has, and else from the reference."""
    ours, metrics = first_with_label(data.rows, data.options.highlight), data.headline_metrics()
    rows = data.main_rows if ours else data.rows
    own = compare_rows(data.results, [(ours, r) for r in rows if ours and r is not ours], metrics)
    if not (tests := {m: found for m in metrics if (found := own[m] or data.tests[m])}):
        return None
    lines = [(m, None, row) for m in tests for row in rows if row in tests[m] or row.problem]
    bases = [next(iter(column.values())).base.name for column in tests.values()]
    whose = bases[0] + f", or in {metric_title([*tests][-1])} of {bases[-1]}" * (len({*bases}) > 1)
    subject = f"Each model's score on {data.title} minus that of {whose}."
    return _table("differences", "Paired differences", subject, data, lines, tests)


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
    subject = f"Ablations on {data.title}, each with its difference from the full model above it."
    scores = (Score(data, row, m, (m, full, row), "", (m, full)) for m, full, row in lines)
    column = Column("score", "Score", pivot(scores, lines).get("", []))
    tests = data.test_ablations(metrics)
    return _table("ablations", "Ablations", subject, data, lines, tests, column)


def _table(
    name: str,
    title: str,
    subject: str,
    data: DatasetResults,
    lines: Sequence[_Line],
    tests: Comparisons,
    *scores: Column,
) -> Table:
    rows = [row for _, _, row in lines]
    metrics = [metric for metric, _, _ in lines]
    cells = [_test_cells(data, tests[metric], metric, full, row) for metric, full, row in lines]
    heads = [("", "Difference"), ("", "95% interval"), ("p", "p (Holm)"), ("verdict", "Verdict")]
    *numbers, verdicts = (
        Column(*head, [line[n] for line in cells], attached=True) for n, head in enumerate(heads)
    )
    columns = [
        heading_column("metric", "Metric", named_cells(metrics, metric_title)),
        *name_columns(rows, ranked=any(map(is_ranking, metrics))),
        *scores,
        *numbers,
        replace(verdicts, numeric=False),
    ]
    table = Table(name, title, subject, columns, [line[:2] for line in lines])
    table = replace(captions.with_tests(table, [tests]), marks=[_HOLM])
    return captions.explained(table, {data: rows}, metrics)


def _test_cells(
    data: DatasetResults, tests: dict, metric: str, full: ModelRow | None, row: ModelRow
) -> list[Cell]:
    """Difference, interval, p and verdict. A full model's are blank."""
    if row is full or (test := tests.get(row)) is None:
        text = "" if row is full else row.problem or "–"
        return [Cell(text), Cell(""), Cell(""), Cell("", {"": ""})]
    decimals = data.options.decimals
    if decimals is None:
        decimals = 1 + decimals_for(v for each in tests.values() for v in each.base.scores(metric))
    found, p, verdict = test.difference, test.p_holm, test.verdict(row)
    estimate, low, high = (fixed(value, decimals, "+") for value in found[:3])
    interval = "–" if math.isnan(found.low) else f"[{low}, {high}]"
    p_text = "–" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"
    return [
        Cell(estimate, {"from": test.base.name, "difference": found.estimate}),
        Cell(interval, {"low": found.low, "high": found.high}),
        Cell(p_text, {"": found.p, "_holm": p}),
        Cell(verdict, {"": verdict}),
    ]
