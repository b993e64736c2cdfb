"""The table of ranking metrics."""

from collections.abc import Sequence
from dataclasses import replace

from recbench.report import captions
from recbench.report.metric_names import is_ranking, metric_title, parse_name
from recbench.report.paired_tests import Comparisons
from recbench.report.rows import Row, mean_count, name_columns
from recbench.report.table import Column, Table, number_column
from recbench.report.tables.published import Published, published_column, published_metrics
from recbench.report.tables.scores import legend, score_cells, scored_columns, usual_columns
from recbench.saved.records import Manifest

_USERS = {"": "", "_warm": "warm users", "_cold_user": "cold users"}


def topk_table(
    manifest: Manifest, rows: Sequence[Row], tests: Comparisons, reference: Row | None
) -> Table | None:
    """A column per metric, and a group of rows per cut-off. Published metrics come first."""
    scored = [column for column in scored_columns(manifest, rows) if is_ranking(column)]
    quoted = [column for column in published_metrics(manifest) if is_ranking(column)]
    if not (metrics := list(dict.fromkeys([*quoted, *scored]))):
        return None
    published = Published(manifest, metrics)
    names = {metric: parse_name(metric) for metric in metrics}
    cutoffs = sorted({name.k for name in names.values() if name.k})
    rows_at = {
        k: published.rows_for(rows, [metric for metric in metrics if names[metric].k == k])
        for k in cutoffs
    }
    shown = [row for k in cutoffs for row in rows_at[k]]
    row_cutoffs = [k for k in cutoffs for _ in rows_at[k]]
    only_k = f"@{cutoffs[0]}" if len(cutoffs) == 1 else ""
    k_column = number_column("k", "k", row_cutoffs, "d")
    with_published = []
    others = []
    for name, subset in dict.fromkeys((name.metric, name.subset) for name in names.values()):
        ours, theirs = [], []
        for k, group in rows_at.items():
            metric = f"{name}@{k}{subset}"
            decimals = published.decimals(metric)
            ours += score_cells(manifest, group, metric, tests.get(metric, {}), decimals)
            theirs += published.cells(group, metric)
        if subset:
            count = mean_count(rows, f"n_ranked{subset}")
            ours = [replace(cell, data={**cell.data, "_n": count}) for cell in ours]
        users = _USERS.get(subset, subset)
        column = Column(name + subset, metric_title(name + only_k), ours, subtitle=users)
        if any(cell.text for cell in theirs):
            with_published += [replace(column, subtitle=users or "ours")]
            with_published += [published_column(column, theirs)]
        else:
            others.append(replace(column, section=subset))
    with_published += published.source_columns(shown)
    columns = [
        *name_columns(shown, ranked=True),
        replace(k_column, repeated=True, csv_only=bool(only_k)),
        *(replace(column, section="published") for column in with_published),
        *sorted(others, key=lambda column: list(_USERS).index(column.section)),
    ]
    defined = {names[metric].metric: metric for metric in scored[::-1] if not names[metric].subset}
    by_users = [m for m in usual_columns(manifest, rows) if is_ranking(m) and names[m].subset]
    caption = captions.join(
        captions.scoring(manifest, rows),
        captions.ranked_users(manifest, rows),
        captions.variants(manifest, [m for m in scored if m in defined.values()], shown),
        *(captions.some_splits(manifest, rows, m) for m in by_users),
        legend(manifest, reference, tests, scored),
        captions.given_lists(shown),
        captions.statuses(shown),
        published.caption(),
    )
    groups = [(k, bool(row.fits)) for k, row in zip(row_cutoffs, shown, strict=True)]
    return Table("topk", "Top-K ranking", caption, columns, groups)
