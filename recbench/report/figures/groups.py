"""Scores by user activity and by item popularity."""

from collections.abc import Iterator, Mapping
from math import nan
from statistics import fmean

from recbench.report.datasets import DatasetResults
from recbench.report.figures.looks import Look
from recbench.report.figures.panels import Panel, Series, panel_pictures
from recbench.report.figures.style import Picture
from recbench.report.metric_names import metric_title
from recbench.report.model_rows import one_for_each_label
from recbench.report.prose.captions import side_readers
from recbench.report.prose.words import join, sentence
from recbench.report.score_groups import TRAITS, definition, score_groups


def group_pictures(data: DatasetResults, looks: Mapping[str, Look]) -> Iterator[Picture]:
    """A panel for users and one for items, each with a line for every label."""
    panels, grouped = [], []
    for by, metrics in score_groups(data).items():
        metric = next((m for m in data.lead_metrics if m in metrics), next(iter(metrics)))
        groups = metrics[metric]
        series = [
            Series(
                row.name,
                looks[row.label],
                range(len(groups)),
                [fmean(group.rows[row].scores(metric) or [nan]) for group in groups],
            )
            for row in one_for_each_label(data.drawn, metric)
        ]
        if series:
            ticks = [f"{group.name}\n{group.span}" for group in groups]
            x_label = f"{TRAITS[by].capitalize()} (interactions per {by})"
            panels.append(Panel("", x_label, metric_title(metric), series, x_ticks=ticks))
            grouped.append(definition(by))
    subject = f"Test scores on {data.title}, {', and '.join(grouped)}."
    caption = join(subject, sentence(side_readers(data.drawn)))
    yield from panel_pictures("by-group", caption, panels)
