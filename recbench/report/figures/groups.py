"""Scores by user activity and by item popularity."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import nan
from statistics import fmean
from typing import TYPE_CHECKING

from recbench.report import captions
from recbench.report.datasets import DatasetResults
from recbench.report.figures.style import (
    LINES_PER_PANEL,
    Panel,
    Picture,
    batches,
    line_style,
    stacked_pictures,
)
from recbench.report.metric_names import metric_title
from recbench.report.model_rows import first_of_each_label
from recbench.report.score_groups import definition, score_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def group_pictures(data: DatasetResults) -> Iterator[Picture]:
    """The first metric of each table, with a line per label."""
    found, panels = score_groups(data), []
    for by, metrics in found.items():
        metric, groups = next(iter(metrics.items()))
        ticks = [f"{group.name}\n{group.span}" for group in groups]
        for rows in batches(first_of_each_label(data.rows, metric), LINES_PER_PANEL):
            lines = [[fmean(g.rows[row].scores(metric) or [nan]) for g in groups] for row in rows]
            draw = partial(_draw, lines, ticks, metric_title(metric))
            title = "By user activity" if by == "user" else "By item popularity"
            panels.append(Panel(title, [row.name for row in rows], draw))
    if panels:
        caption = captions.join(
            "Test scores by group.",
            *(definition(data.manifest, by) for by in found),
            captions.setting(data.manifest),
            captions.protocol(data.manifest),
        )
        yield from stacked_pictures("by-group", caption, panels)


def _draw(lines: Sequence[Sequence[float]], ticks: Sequence[str], title: str, axes: "Axes") -> None:
    for number, line in enumerate(lines):
        axes.plot(line, **line_style(number))
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set_ylabel(title)
