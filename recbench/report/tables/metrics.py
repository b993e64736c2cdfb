"""The tables of all test errors and of all ranking metrics, with published figures beside ours."""

from collections.abc import Sequence
from dataclasses import replace

from recbench.evaluation.significance import LEVEL
from recbench.report import captions
from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import SUBSETS, is_ranking, metric_title, parse_name
from recbench.report.model_rows import ModelRow, mean_count, name_columns
from recbench.report.paired_tests import method, why_untested
from recbench.report.table import BETTER, WORSE, Column, Table, Value, number_column
from recbench.report.tables.published import Published, published_column
from recbench.report.tables.scores import Score, pivot

_USERS = {"": "", "_warm": "warm users", "_cold_user": "cold users"}


def accuracy_table(data: DatasetResults) -> Table | None:
    manifest, (scored, quoted, metrics) = data.manifest, _metrics(data, ranking=False)
    if not metrics or manifest.data.implicit:
        return None
    published = Published(manifest, metrics)
    rows = published.rows_for(data.rows, metrics)
    columns = name_columns(rows)
    for metric in metrics:
        count = mean_count(rows, "n" + (parse_name(metric).subset or "_test"))
        facts: dict[str, Value] = {} if count is None else {"_n": count}
        scores = [_score(data, published, row, metric, row, facts) for row in rows]
        size = "" if count is None else f"n = {captions.count_text(count)}"
        columns.append(Column(metric, metric_title(metric), pivot(scores, rows)[""], subtitle=size))
        if metric in quoted:
            columns.append(published_column(columns[-1], published.cells(rows, metric)))
            columns += published.source_columns(rows) if metric == quoted[-1] else []
    caption = captions.join(
        captions.scoring(manifest, rows),
        captions.variants(manifest, metrics),
        "n: test rows" + (" per split, on average." if len(manifest.splits) > 1 else "."),
        *(captions.some_splits(manifest, rows, metric) for metric in metrics),
        _legend(data, scored),
        captions.statuses(rows),
        published.caption(),
    )
    return Table("accuracy", "Test error", caption, columns, [bool(row.fits) for row in rows])


def topk_table(data: DatasetResults) -> Table | None:
    """A column per metric, and a block of rows per cut-off."""
    manifest, rows, (scored, _, metrics) = data.manifest, data.rows, _metrics(data, ranking=True)
    if not metrics:
        return None
    published = Published(manifest, metrics)
    names = {metric: parse_name(metric) for metric in metrics}
    cutoffs = sorted({name.k for name in names.values() if name.k})
    lines = [
        (k, row)
        for k in cutoffs
        for row in published.rows_for(rows, [metric for metric in metrics if names[metric].k == k])
    ]
    shown = [row for _, row in lines]
    only_k = f"@{cutoffs[0]}" if len(cutoffs) == 1 else ""
    with_published, others = [], []
    for name, subset in dict.fromkeys((name.metric, name.subset) for name in names.values()):
        facts: dict[str, Value] = {"_n": mean_count(rows, f"n_ranked{subset}")} if subset else {}
        scores = [
            _score(data, published, r, f"{name}@{k}{subset}", (k, r), facts) for k, r in lines
        ]
        theirs = [cell for s in scores for cell in published.cells([s.row], s.metric)]
        users, title = _USERS.get(subset, subset), metric_title(name + only_k)
        column = Column(name + subset, title, pivot(scores, lines)[""], subtitle=users)
        if any(cell.text for cell in theirs):
            ours = replace(column, subtitle=users or "ours")
            with_published += [ours, published_column(column, theirs)]
        else:
            others.append(replace(column, section=subset))
    with_published += published.source_columns(shown)
    k_column = number_column("k", "k", (k for k, _ in lines), "d")
    columns = [
        *name_columns(shown, ranked=True),
        replace(k_column, repeated=True, csv_only=bool(only_k)),
        *(replace(column, section="published") for column in with_published),
        *sorted(others, key=lambda column: ["", *SUBSETS].index(column.section)),
    ]
    defined = {names[metric].metric: metric for metric in scored[::-1] if not names[metric].subset}
    by_users = [m for m in data.usual_metrics() if is_ranking(m) and names[m].subset]
    caption = captions.join(
        captions.scoring(manifest, rows),
        captions.ranked_users(manifest, rows),
        captions.variants(manifest, [m for m in scored if m in defined.values()], shown),
        *(captions.some_splits(manifest, rows, m) for m in by_users),
        _legend(data, scored),
        captions.given_lists(shown),
        captions.statuses(shown),
        published.caption(),
    )
    groups = [(k, bool(row.fits)) for k, row in lines]
    return Table("topk", "Top-K ranking", caption, columns, groups)


def _metrics(data: DatasetResults, *, ranking: bool) -> tuple[list[str], list[str], list[str]]:
    """Those that were scored, those that were published, and both with the published first."""
    scored, quoted = (
        [metric for metric in metrics if is_ranking(metric) == ranking]
        for metrics in (data.scored_metrics(), data.published_metrics)
    )
    return scored, quoted, list(dict.fromkeys([*quoted, *scored]))


def _score(
    data: DatasetResults,
    published: Published,
    row: ModelRow,
    metric: str,
    line: object,
    facts: dict[str, Value],
) -> Score:
    test = data.tests.get(metric, {}).get(row)
    return Score(data, row, metric, line, "", metric, test, published.decimals(metric), facts)


def _legend(data: DatasetResults, metrics: Sequence[str]) -> str:
    """What bold and the marks mean, or why there are no marks."""
    if not metrics:
        return ""
    if (reference := data.reference(data.rows, ranking=is_ranking(metrics[0]))) is None:
        return "Bold: best."
    if not any(map(reference.scores, metrics)):
        return f"Bold: best. No tests, since the reference, {reference.name}, has no such scores."
    if not any(map(reference.competes, metrics)):
        return f"Bold: best. No tests, since the lists of {reference.name} look sampled."
    tests = {metric: data.tests[metric] for metric in metrics}
    untested = [m for m in metrics if all(test.difference.untested for test in tests[m].values())]
    if untested == list(metrics):
        return captions.join("Bold: best.", why_untested([tests]))
    named = []
    for metric in untested:
        whole = metric.removesuffix(parse_name(metric).subset)
        if not is_ranking(metric) or whole == metric or whole not in untested:
            named.append(metric_title(metric))
    return captions.join(
        f"Bold: best. {BETTER} better and {WORSE} worse than {reference.name} at p < {LEVEL}"
        f" ({method([data.manifest])}, Holm-corrected within a column).",
        f"Not tested: {'; '.join(named)}." if named else "",
        why_untested([tests]),
    )
