"""The tables of paired differences: from the reference, and of ablations from their full model."""

import math
from collections.abc import Sequence

from recbench.evaluation.significance import REPLICATES
from recbench.report import captions
from recbench.report.entries import Entry, first_with_label, name_columns
from recbench.report.paired import LEVEL, Comparison, Comparisons, compare_rows
from recbench.report.scores import headline_columns, score_cells
from recbench.report.table import Cell, Column, Table, decimals_for, fixed, text_column
from recbench.saved.records import Manifest
from recbench.saved.results import Results

_METHOD = (
    "Intervals and p-values come from a paired bootstrap that resamples users, jointly across"
    f" splits, {REPLICATES:,} times. The p-values are Holm-corrected within a metric"
    " and the intervals are not."
    f" A side is named as better at p < {LEVEL}."
)


def differences_table(
    manifest: Manifest, entries: Sequence[Entry], tests: Comparisons
) -> Table | None:
    metrics = [metric for metric in headline_columns(manifest, entries) if tests.get(metric)]
    if not metrics:
        return None
    rows = [
        (metric, entry)
        for metric in metrics
        for entry in entries
        if entry in tests[metric] or entry.problem
    ]
    shown = [entry for _, entry in rows]
    first, last = (next(iter(tests[metrics[n]].values())).base.name for n in (0, -1))
    for_ranking = (
        "" if first == last else f", and for {captions.metric_title(metrics[-1])} of {last}"
    )
    caption = captions.join(
        f"Each row's score minus that of {first}{for_ranking}.",
        captions.setting(manifest),
        captions.variants(manifest, metrics),
        _METHOD,
        captions.statuses(shown),
    )
    columns = [_metric_column(rows), *name_columns(shown), *_test_columns(rows, tests)]
    return Table("differences", "Paired differences", caption, columns, [m for m, _ in rows])


def ablations_table(results: Results, entries: Sequence[Entry]) -> Table | None:
    manifest = results.manifest
    families: dict[Entry, list[Entry]] = {}
    for entry in entries:
        if parent := _full_model(entries, entry):
            families.setdefault(parent, []).append(entry)
    pairs = [(parent, child) for parent, children in families.items() for child in children]
    members = list(dict.fromkeys(entry for pair in pairs for entry in pair))
    # Ablations that all went wrong are still listed, under the full model's metrics.
    metrics = headline_columns(manifest, [child for _, child in pairs])
    metrics = metrics or headline_columns(manifest, members)
    if not metrics:
        return None
    tests = compare_rows(results, pairs, metrics)
    rows, scores, groups, heads = [], [], [], []
    for metric in metrics:
        for parent, children in families.items():
            family = [parent, *children]
            if any(entry.scores(metric) for entry in family):
                rows += [(metric, entry) for entry in family]
                scores += score_cells(manifest, family, metric, {})
                groups += [(metric, parent)] * len(family)
                heads += [True] + [False] * len(children)
    columns = [
        _metric_column(rows),
        *name_columns([entry for _, entry in rows]),
        Column("score", "Score", scores),
        *_test_columns(rows, tests, heads),
    ]
    caption = captions.join(
        "Each group starts with a full model; a difference is a row's score minus that model's.",
        captions.setting(manifest),
        captions.spread(manifest),
        captions.variants(manifest, metrics),
        "Bold: best of its group.",
        _METHOD,
        captions.statuses(members),
    )
    return Table("ablations", "Ablations", caption, columns, groups)


def _full_model(entries: Sequence[Entry], entry: Entry) -> Entry | None:
    """The row of which `entry` is an ablation, with the same solver if there is one."""
    label = entry.fits[0].ablation_of
    same_solver = [other for other in entries if other.solver == entry.solver]
    return first_with_label([*same_solver, *entries], label)


def _metric_column(rows: Sequence[tuple[str, Entry]]) -> Column:
    cells = [Cell(captions.metric_title(metric), {"": metric}) for metric, _ in rows]
    return Column("metric", "Metric", cells, numeric=False)


def _test_columns(
    rows: Sequence[tuple[str, Entry]], tests: Comparisons, heads: Sequence[bool] = ()
) -> list[Column]:
    """Difference, interval, p and verdict. Rows flagged in `heads` are bases, and stay blank."""
    decimals = {
        metric: decimals_for(value for test in found.values() for value in test.base.scores(metric))
        for metric, found in tests.items()
    }
    estimates, intervals, p_values, verdicts = [], [], [], []
    for (metric, entry), head in zip(rows, heads or [False] * len(rows), strict=True):
        test = None if head else tests[metric].get(entry)
        if test is None:
            estimates.append(Cell("" if head else entry.problem or "–"))
            intervals.append(Cell(""))
            p_values.append(Cell(""))
            verdicts.append("")
            continue
        estimate, low, high = (
            fixed(value, decimals[metric] + 1, "+")
            for value in (test.estimate, test.low, test.high)
        )
        estimates.append(Cell(estimate, {"from": test.base.name, "difference": test.estimate}))
        interval = "–" if math.isnan(test.p) else f"[{low}, {high}]"
        intervals.append(Cell(interval, {"low": test.low, "high": test.high}))
        p_values.append(Cell(_p_text(test.p_holm), {"": test.p, "_holm": test.p_holm}))
        verdicts.append(_verdict(entry, test))
    return [
        Column("", "Difference", estimates),
        Column("", "95% interval", intervals),
        Column("p", "p (Holm)", p_values),
        text_column("verdict", "Verdict", verdicts),
    ]


def _p_text(p: float) -> str:
    return "–" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def _verdict(entry: Entry, test: Comparison) -> str:
    if math.isnan(test.p):
        return "too few users to test"
    if test.better is None:
        return "no clear difference"
    return f"{(entry if test.better else test.base).name} is better"
