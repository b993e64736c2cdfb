"""The tables of scores by user activity and by item popularity."""

from dataclasses import replace

from recbench.report import captions
from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import is_ranking, metric_title
from recbench.report.model_rows import name_columns, repeats
from recbench.report.score_groups import Group, definition, score_groups
from recbench.report.table import Column, Table, Value
from recbench.report.tables.scores import Score, pivot

_TRAITS = {"user": "user activity", "item": "item popularity"}


def group_tables(data: DatasetResults) -> list[Table]:
    """None for results that were saved without groups."""
    return [_table(data, *each) for each in score_groups(data).items()]


def _table(data: DatasetResults, by: str, metrics: dict[str, list[Group]]) -> Table:
    manifest, ranks = data.manifest, any(map(is_ranking, metrics))
    shown = [row for row in data.rows if row.has_cells(metrics)]
    columns = name_columns(shown, ranked=ranks)
    for metric, group in ((name, each) for name in metrics for each in metrics[name]):
        facts: dict[str, Value] = {"_n": group.size, "_training_rows": group.span}
        scores = (Score(data, group.rows[row], metric, row, "", facts=facts) for row in shown)
        cells = pivot(scores, shown).get("", [])
        if len({cell.text for cell in cells if cell.rank is not None}) == 1:  # as with no hit
            cells = [replace(cell, bold=False) for cell in cells]
        column = Column(f"{metric}_{group.name.lower()}", group.name, cells, subtitle=group.span)
        columns.append(replace(column, group=metric_title(metric), section=metric))
    sizes = {is_ranking(metric): groups for metric, groups in metrics.items()}
    note = captions.join(
        definition(manifest, by),
        "The lists stay whole, and only the group's test items count as relevant."
        * (ranks and by == "item"),
        *(
            f"{'Ranked users' if of_lists else 'Test rows'} per split, from the left: "
            f"{'; '.join(captions.count_text(group.size) for group in groups)}."
            for of_lists, groups in sizes.items()
        ),
        captions.setting(manifest),
        captions.protocol(manifest),
        captions.variants(manifest, list(metrics), shown),
        captions.given_lists(shown) if ranks else "",
        captions.statuses(shown),
    )
    title = f"Results by {_TRAITS[by]}"
    caption = captions.join(repeats(manifest, shown), "Bold: best. Differences are not tested.")
    return Table(f"by-{_TRAITS[by].replace(' ', '-')}", title, caption, columns, note=note)
