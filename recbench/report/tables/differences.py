"""The tables of paired differences: from the reference, and of ablations from their full model."""

import math
from collections.abc import Sequence
from dataclasses import replace

from recbench.evaluation.significance import LEVEL
from recbench.report import captions
from recbench.report.metric_names import is_ranking, metric_title
from recbench.report.paired_tests import Comparisons, compare_rows, method, why_untested
from recbench.report.rows import Row, first_with_label, name_columns, repeats
from recbench.report.table import Cell, Column, Table, fixed, text_column
from recbench.report.tables.scores import decimals_of, headline_columns, score_cells
from recbench.saved.records import Manifest
from recbench.saved.results import Results


def _method(manifest: Manifest, tests: Comparisons) -> str:
    return captions.join(
        f"Intervals and p-values come from a {method([manifest])}, jointly across splits. The"
        " p-values are Holm-corrected within a metric and the intervals are not. A side is named"
        f" as better at p < {LEVEL}.",
        why_untested([tests]),
    )


def differences_table(manifest: Manifest, rows: Sequence[Row], tests: Comparisons) -> Table | None:
    metrics = [metric for metric in headline_columns(manifest, rows) if tests.get(metric)]
    if not metrics:
        return None
    lines = [
        (metric, row) for metric in metrics for row in rows if row in tests[metric] or row.problem
    ]
    shown = [row for _, row in lines]
    first, last = (next(iter(tests[metrics[n]].values())).base.name for n in (0, -1))
    for_ranking = "" if first == last else f", and in ranking metrics minus that of {last}"
    ranked = [row for metric, row in lines if is_ranking(metric)]
    caption = captions.join(
        f"Each row's score minus that of {first}{for_ranking}.",
        captions.setting(manifest),
        captions.protocol(manifest),
        repeats(manifest, rows).replace(" ± standard deviation", ""),
        captions.variants(manifest, metrics, ranked),
        captions.ranked_users(manifest, ranked),
        _method(manifest, tests),
        captions.given_lists(ranked),
        captions.statuses(shown),
    )
    columns = [
        _metric_column(lines),
        *name_columns(shown, ranked=bool(ranked)),
        *_test_columns(manifest, lines, tests),
    ]
    return Table("differences", "Paired differences", caption, columns, [m for m, _ in lines])


def ablations_table(results: Results, rows: Sequence[Row]) -> Table | None:
    manifest = results.manifest
    families = ablation_families(rows)
    pairs = [(parent, child) for parent, children in families.items() for child in children]
    members = list(dict.fromkeys(row for pair in pairs for row in pair))
    # Ablations that all went wrong are still listed, under the full model's metrics.
    metrics = headline_columns(manifest, [child for _, child in pairs])
    metrics = metrics or headline_columns(manifest, members)
    if not metrics:
        return None
    tests = compare_rows(results, pairs, metrics)
    lines, scores, groups, heads = [], [], [], []
    for metric in metrics:
        for parent, children in families.items():
            family = [parent, *children]
            if any(row.scores(metric) for row in family):
                lines += [(metric, row) for row in family]
                scores += score_cells(manifest, family, metric, {})
                groups += [(metric, parent)] * len(family)
                heads += [True] + [False] * len(children)
    ranked = [row for metric, row in lines if is_ranking(metric)]
    columns = [
        _metric_column(lines),
        *name_columns([row for _, row in lines], ranked=bool(ranked)),
        Column("score", "Score", scores),
        *_test_columns(manifest, lines, tests, heads),
    ]
    caption = captions.join(
        "Each group starts with a full model; a difference is a row's score minus that model's.",
        captions.scoring(manifest, members),
        captions.variants(manifest, metrics, ranked),
        captions.ranked_users(manifest, ranked),
        "Bold: best of its group.",
        _method(manifest, tests),
        captions.given_lists(ranked),
        captions.statuses(members),
    )
    return Table("ablations", "Ablations", caption, columns, groups)


def ablation_families(rows: Sequence[Row]) -> dict[Row, list[Row]]:
    """The ablations of each full model that has any."""
    families: dict[Row, list[Row]] = {}
    for row in rows:
        if parent := _full_model(rows, row):
            families.setdefault(parent, []).append(row)
    return families


def _full_model(rows: Sequence[Row], row: Row) -> Row | None:
    """The row of which `row` is an ablation, with the same solver if there is one."""
    label = row.fits[0].ablation_of
    same_solver = [other for other in rows if other.solver == row.solver]
    return first_with_label([*same_solver, *rows], label)


def _metric_column(lines: Sequence[tuple[str, Row]]) -> Column:
    cells = [Cell(metric_title(metric), {"": metric}) for metric, _ in lines]
    return Column("metric", "Metric", cells, numeric=False, repeated=True)


def _test_columns(
    manifest: Manifest,
    lines: Sequence[tuple[str, Row]],
    tests: Comparisons,
    heads: Sequence[bool] = (),
) -> list[Column]:
    """Difference, interval, p and verdict. Rows flagged in `heads` are bases, and stay blank."""
    decimals = {
        metric: decimals_of(
            manifest, [v for test in found.values() for v in test.base.scores(metric)]
        )
        for metric, found in tests.items()
    }
    estimates, intervals, p_values, verdicts = [], [], [], []
    for (metric, row), head in zip(lines, heads or [False] * len(lines), strict=True):
        test = None if head else tests[metric].get(row)
        if test is None:
            estimates.append(Cell("" if head else row.problem or "–"))
            intervals.append(Cell(""))
            p_values.append(Cell(""))
            verdicts.append("")
            continue
        found = test.difference
        estimate, low, high = (fixed(value, decimals[metric] + 1, "+") for value in found[:3])
        estimates.append(Cell(estimate, {"from": test.base.name, "difference": found.estimate}))
        interval = "–" if math.isnan(found.low) else f"[{low}, {high}]"
        intervals.append(Cell(interval, {"low": found.low, "high": found.high}))
        p_values.append(Cell(_p_text(test.p_holm), {"": found.p, "_holm": test.p_holm}))
        verdicts.append(test.verdict(row))
    return [
        Column("", "Difference", estimates, attached=True),
        Column("", "95% interval", intervals, attached=True),
        Column("p", "p (Holm)", p_values, attached=True),
        replace(text_column("verdict", "Verdict", verdicts), attached=True),
    ]


def _p_text(p: float) -> str:
    return "–" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"
