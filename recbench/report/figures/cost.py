"""Each model's times beside its memory and size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from recbench.report import captions
from recbench.report.datasets import DatasetResults
from recbench.report.figures.style import (
    Picture,
    batches,
    line_style,
    log_ticks,
    pages,
    picture,
    shorten,
)
from recbench.report.machines import machines_sentence
from recbench.report.tables.cost import MEANINGS, Cost, costs

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MODELS_PER_PANEL, _MODELS_PER_FIGURE = 30, 42
_LEAST = 0.01  # seconds or MiB
_MEASURES = {"Time (s)": ("tuning", "fit", "ranking"), "MiB": ("memory", "size")}
_STYLES = [measure for measures in _MEASURES.values() for measure in measures]


@dataclass(frozen=True)
class _Panel:
    title: str
    names: list[str]
    values: Mapping[str, np.ndarray]  # by measure; NaN where a model has none


def cost_pictures(datasets: Sequence[DatasetResults]) -> Iterator[Picture]:
    """A panel for each data set and machine, since only their own times share an axis."""
    groups: dict[tuple, list[Cost]] = {}
    for data in datasets:
        for cost in costs(data.rows):
            if cost.fit is not None:
                groups.setdefault((data.name, cost.machine), []).append(cost)
    if not groups:
        return
    machines = list(dict.fromkeys(machine for _, machine in groups))
    panels = [
        _Panel(
            captions.join(name, f"M{machines.index(machine) + 1}" * (len(machines) > 1)),
            [cost.row.name + " (time-limit)" * cost.row.timed_out for cost in batch],
            {m: np.array([getattr(cost, m) for cost in batch], float) for m in _STYLES},
        )
        for (name, machine), group in groups.items()
        for batch in batches(group, _MODELS_PER_PANEL)
    ]
    caption = captions.join(
        f"Time, memory and size of each model; less than {_LEAST} is drawn at {_LEAST}.",
        MEANINGS,
        machines_sentence(machines),
        captions.settings(datasets),
    )
    per_figure = max(1, _MODELS_PER_FIGURE // (4 + max(len(panel.names) for panel in panels)))
    for name, shown in pages("cost", panels, per_figure):
        height = 0.45 + sum(0.3 + 0.15 * (len(p.names) + bool(p.title)) for p in shown)
        yield picture(name, caption, height, partial(_draw, shown))


def _draw(panels: Sequence[_Panel], figure: "Figure") -> None:
    ratios = {"width_ratios": [3, 2], "height_ratios": [len(panel.names) for panel in panels]}
    grid = figure.subplots(len(panels), 2, squeeze=False, gridspec_kw=ratios)
    for panel, pair in zip(panels, grid, strict=True):
        for axes, (unit, measures) in zip(pair, _MEASURES.items(), strict=True):
            _draw_dots(axes, panel, measures)
            axes.set_xlabel(unit if panel is panels[-1] else "", labelpad=1)
        pair[0].set_yticks(range(len(panel.names)), [shorten(name, 24) for name in panel.names])
        pair[0].set_title(shorten(panel.title, 30), pad=2)
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    figure.legend(
        lines.values(), lines, loc="outside lower center", ncols=5, columnspacing=0.6,
        handletextpad=0,
    )  # fmt: skip


def _draw_dots(axes: "Axes", panel: _Panel, measures: Sequence[str]) -> None:
    places = np.arange(len(panel.names))
    shown = {m: np.maximum(panel.values[m], _LEAST) for m in measures}
    for measure, values in shown.items():
        if np.isfinite(values).any():
            style = line_style(_STYLES.index(measure))
            style.update(linestyle="none", markersize=3.5, alpha=0.85)
            axes.plot(values, places, label=measure, **style)
    known = [value for values in shown.values() for value in values if np.isfinite(value)] or [1]
    limits = min(known) / 2, max(known) * 2
    axes.hlines(places, *limits, color="0.92", linewidth=0.5, zorder=0)
    axes.set(xscale="log", xlim=limits, ylim=(len(places) - 0.5, -0.5), yticks=[])
    axes.tick_params(axis="y", length=0)
    log_ticks(axes.xaxis, most=len(measures) + 1)
