"""The tables of scores by user activity and by item popularity."""

from dataclasses import replace

from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import is_ranking, metric_title
from recbench.report.model_rows import name_columns
from recbench.report.prose import captions
from recbench.report.prose.words import count_text, listed
from recbench.report.score_groups import TRAITS, Group, definition, score_groups, spans_note
from recbench.report.table import Column, Table, Value
from recbench.report.tables.scores import Score, pivot

_FEW = 100  # users or test rows in a group


def group_tables(data: DatasetResults) -> list[Table]:
    """None for results that were saved without groups."""
    return [_table(data, *each) for each in score_groups(data).items()]


def _table(data: DatasetResults, by: str, metrics: dict[str, list[Group]]) -> Table:
    ranks = any(map(is_ranking, metrics))
    shown = [row for row in data.rows if row.has_cells(metrics)]
    columns = name_columns(shown, ranked=ranks)
    for metric, group in ((name, each) for name in metrics for each in metrics[name]):
        facts: dict[str, Value] = {"_n": group.size, "_training_rows": group.span}
        scores = (Score(data, group.rows[row], metric, row, "", facts=facts) for row in shown)
        cells = pivot(scores, shown).get("", [])
        if len({cell.text for cell in cells if cell.rank is not None}) == 1:  # as with no hit
            cells = [replace(cell, bold=False) for cell in cells]
        column = Column(f"{metric}_{group.name.lower()}", group.name, cells, subtitle=group.span)
        columns.append(replace(column, group=metric_title(metric)))
    metric, groups = next(iter(metrics.items()))
    size, unit = min(group.size for group in groups), "users" if is_ranking(metric) else "test rows"
    cautions = [
        "the lists stay whole, and only a group's test items count" * (ranks and by == "item"),
        f"the smallest group has only {count_text(size)} {unit}" * (size < _FEW),
        "differences are not tested",
    ]
    subject = f"{listed(map(metric_title, metrics))} on {data.title}, {definition(by)}."
    name, marks = f"by-{TRAITS[by].replace(' ', '-')}", [spans_note(data.manifest, by)]
    table = Table(name, f"Results by {TRAITS[by]}", subject, columns, (), cautions, marks)
    return captions.explained(table, {data: shown}, metrics)
