"""The tables of all test errors and of all ranking metrics, with published figures beside ours."""

from collections.abc import Sequence
from dataclasses import replace

from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import SUBSETS, is_ranking, metric_title, parse_name
from recbench.report.model_rows import ModelRow, mean_count, name_columns
from recbench.report.prose import captions
from recbench.report.prose.words import count_text
from recbench.report.table import Column, Table, Value, number_column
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
        size = "" if count is None else f"n = {count_text(count)}"
        columns.append(Column(metric, metric_title(metric), pivot(scores, rows)[""], subtitle=size))
        if metric in quoted:
            columns.append(published_column(columns[-1], published.cells(rows, metric)))
            columns += published.source_columns(rows) if metric == quoted[-1] else []
    each = " per split" * (len(manifest.splits) > 1)
    marks = [f"n: test rows{each}.", published.note()]
    subject, groups = f"Test error on {data.title}.", [bool(row.fits) for row in rows]
    table = Table("accuracy", "Test error", subject, columns, groups, marks=marks)
    return _explained(table, data, rows, scored)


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
    subject = f"All ranking metrics on {data.title}."
    groups = [(k, bool(row.fits)) for k, row in lines]
    table = Table("topk", "Top-K ranking", subject, columns, groups, marks=[published.note()])
    return _explained(table, data, shown, scored)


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


def _explained(
    table: Table, data: DatasetResults, rows: Sequence[ModelRow], metrics: Sequence[str]
) -> Table:
    reference = data.reference(data.rows, ranking=any(map(is_ranking, metrics)))
    if (
        reference
        and metrics
        and not any(map(reference.competes, filter(reference.scores, metrics)))
    ):
        why = f"nothing is tested, since the reference, {reference.name}, has no comparable scores"
        table = replace(table, cautions=[why])
    table = captions.with_tests(table, [{metric: data.tests[metric] for metric in metrics}])
    # One cut-off of one metric shows how many splits have warm and cold users.
    usual = [m for m in metrics if m in data.usual_metrics() or not is_ranking(m)]
    return captions.explained(table, {data: rows}, usual or metrics[:1])
