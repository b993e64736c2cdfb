"""The table of test errors."""

from collections.abc import Sequence
from dataclasses import replace

from recbench.report import captions
from recbench.report.metric_names import is_ranking, metric_title, parse_name
from recbench.report.paired_tests import Comparisons
from recbench.report.rows import Row, mean_count, name_columns
from recbench.report.table import Column, Table
from recbench.report.tables.published import Published, published_column, published_metrics
from recbench.report.tables.scores import legend, score_cells, scored_columns
from recbench.saved.records import Manifest


def accuracy_table(
    manifest: Manifest, rows: Sequence[Row], tests: Comparisons, reference: Row | None
) -> Table | None:
    scored = [column for column in scored_columns(manifest, rows) if not is_ranking(column)]
    quoted = [column for column in published_metrics(manifest) if not is_ranking(column)]
    metrics = list(dict.fromkeys([*quoted, *scored]))
    if not metrics or manifest.data.implicit:
        return None
    published = Published(manifest, metrics)
    rows = published.rows_for(rows, metrics)
    columns = name_columns(rows)
    for metric in metrics:
        cells = score_cells(
            manifest, rows, metric, tests.get(metric, {}), published.decimals(metric)
        )
        column = Column(metric, metric_title(metric), cells)
        if (count := mean_count(rows, "n" + (parse_name(metric).subset or "_test"))) is not None:
            counted = [replace(cell, data={**cell.data, "_n": count}) for cell in cells]
            column = replace(column, cells=counted, subtitle=f"n = {captions.count_text(count)}")
        columns.append(column)
        if metric in quoted:
            columns.append(published_column(column, published.cells(rows, metric)))
            columns += published.source_columns(rows) if metric == quoted[-1] else []
    several = len(manifest.splits) > 1
    caption = captions.join(
        captions.scoring(manifest, rows),
        captions.variants(manifest, metrics),
        "n: test rows" + (" per split, on average." if several else "."),
        *(captions.some_splits(manifest, rows, metric) for metric in metrics),
        legend(manifest, reference, tests, scored),
        captions.statuses(rows),
        published.caption(),
    )
    return Table("accuracy", "Test error", caption, columns, [bool(row.fits) for row in rows])
