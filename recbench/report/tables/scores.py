"""What the tables of test scores share: their columns, cells and legend."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from recbench.evaluation.significance import LEVEL
from recbench.report.metric_names import is_ranking, metric_title, parse_name
from recbench.report.options import report_options
from recbench.report.paired_tests import Comparison, Comparisons, compare_rows, method, why_untested
from recbench.report.rows import Row, first_with_label, has_cold_users
from recbench.report.table import BETTER, WORSE, Cell, decimals_for, embolden, spread_cell
from recbench.saved.records import Manifest
from recbench.saved.results import Results


def scored_columns(manifest: Manifest, rows: Sequence[Row]) -> list[str]:
    """The metrics to show, in the manifest's order.

    Of the errors, only RMSE is broken down by warm and cold. The ranking metrics are broken down
    if a ranked user is cold.
    """
    cold_users, asked_for = has_cold_users(rows), report_options(manifest).metrics

    def is_shown(column: str) -> bool:
        metric, k, subset = parse_name(column)
        if k is not None:
            return cold_users or not subset or column in asked_for
        return not manifest.data.implicit and (
            metric == "rmse" or not subset or column in asked_for
        )

    scored = {column for row in rows for fit in row.fits for column in fit.scores}
    return [column for column in manifest.metrics if column in scored and is_shown(column)]


def headline_columns(manifest: Manifest, rows: Sequence[Row]) -> list[str]:
    """Those that `[report]` asks for and that have scores, or else the usual ones."""
    columns = scored_columns(manifest, rows)
    asked_for = [column for column in report_options(manifest).metrics if column in columns]
    return asked_for or usual_columns(manifest, rows)


def usual_columns(manifest: Manifest, rows: Sequence[Row]) -> list[str]:
    """RMSE, cold items' RMSE and one NDCG with its parts; failing those, the first metric."""
    columns = scored_columns(manifest, rows)
    cutoffs = [k for metric, k, _ in map(parse_name, columns) if metric == "ndcg"]
    ndcg = f"ndcg@{10 if 10 in cutoffs else next(iter(cutoffs), 10)}"
    chosen = ["rmse", "rmse_cold_item", ndcg, f"{ndcg}_warm", f"{ndcg}_cold_user"]
    return [column for column in chosen if column in columns] or columns[:1]


def decimals_of(manifest: Manifest, values: Iterable[float], least: int = 0) -> int:
    """Those that `[report]` asks for, or else as many as suit the values."""
    asked_for = report_options(manifest).decimals
    return max(decimals_for(values), least) if asked_for is None else asked_for


def reference_row(manifest: Manifest, rows: Sequence[Row], *, ranking: bool) -> Row | None:
    """For errors or for ranking. Sampled lists give way to popularity, where the study has it."""
    wanted = first_with_label(rows, manifest.reference)
    if not ranking:
        return wanted
    wanted = first_with_label(rows, manifest.ranking_reference) or wanted
    if wanted is None or wanted.ranking != "sampled":
        return wanted
    return next((row for row in rows if row.fits[0].model == "popularity"), wanted)


def reference_tests(results: Results, rows: Sequence[Row], columns: Sequence[str]) -> Comparisons:
    """Each row against the reference."""
    tests: Comparisons = {}
    for ranking in (False, True):
        base = reference_row(results.manifest, rows, ranking=ranking)
        pairs = [(base, row) for row in rows if base and row is not base]
        tests |= compare_rows(results, pairs, [c for c in columns if is_ranking(c) == ranking])
    return tests


def score_cells(
    manifest: Manifest,
    rows: Sequence[Row],
    column: str,
    tests: Mapping[Row, Comparison],
    least_decimals: int = 0,
) -> list[Cell]:
    metric = manifest.metrics.get(column)  # None for one that is only published
    higher_is_better = None if metric is None else metric.higher_is_better
    rivals = [row for row in rows if row.competes(column)]
    scores = [value for row in rivals or rows for value in row.scores(column)]
    # Weak rows set no scale: neither a huge error nor a score near zero.
    scale = [max(scores, default=0)] if higher_is_better else scores
    decimals = decimals_of(manifest, scale, least_decimals)
    cells = {}
    for row in rows:
        values = row.scores(column)
        empty = Cell(row.problem or "–", {"": None, "_sd": None})
        cell = spread_cell(values, decimals) if values else empty
        if test := tests.get(row):
            mark = {True: BETTER, False: WORSE, None: ""}[test.better]
            cell = replace(cell, mark=mark, data={**cell.data, "_p_holm": test.p_holm})
        cells[row] = cell
    cells |= zip(rivals, embolden([cells[row] for row in rivals], higher_is_better), strict=True)
    return [cells[row] for row in rows]


def legend(
    manifest: Manifest, reference: Row | None, tests: Comparisons, metrics: Sequence[str]
) -> str:
    """What bold and the marks mean, or why there are no marks."""
    if not metrics:
        return ""
    if reference is None:
        return "Bold: best."
    if not any(map(reference.scores, metrics)):
        return f"Bold: best. No tests, since the reference, {reference.name}, has no such scores."
    if not any(map(reference.competes, metrics)):
        return f"Bold: best. No tests, since the lists of {reference.name} look sampled."
    untested = [
        metric
        for metric in metrics
        if all(test.difference.untested for test in tests.get(metric, {}).values())
    ]
    why = why_untested([{metric: tests.get(metric, {}) for metric in metrics}])
    if untested == list(metrics):
        return f"Bold: best. {why}".strip()
    named = []
    for metric in untested:
        whole = metric.removesuffix(parse_name(metric).subset)
        if not is_ranking(metric) or whole == metric or whole not in untested:
            named.append(metric_title(metric))
    return (
        f"Bold: best. {BETTER} better and {WORSE} worse than {reference.name} at p < {LEVEL}"
        f" ({method([manifest])}, Holm-corrected within a column)."
        + (f" Not tested: {'; '.join(named)}." if named else "")
        + (why and f" {why}")
    )
