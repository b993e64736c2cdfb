"""Figures of lines or points, in panels over one legend."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from recbench.report.figures.looks import Look
from recbench.report.figures.style import Picture, log_ticks, pages, picture, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LETTERS_PER_LEGEND = 60  # in a row, where a line's sample takes the room of six


@dataclass(frozen=True)
class Series:
    name: str
    look: Look
    x: Any
    y: Any


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log: str = ""  # which of the axes "x" and "y" have a log scale
    x_ticks: Sequence[str] = ()  # the names of the places 0, 1, 2 and so on
    finish: Callable[["Axes"], None] | None = None


def panel_pictures(
    name: str, caption: str, panels: Sequence[Panel], across: int = 1
) -> Iterator[Picture]:
    """Three rows of panels to a figure. Panels that stand side by side share their y axis."""
    rows = [panels[start : start + across] for start in range(0, len(panels), across)]
    for page, own in pages(name, rows, 3):
        names = list({s.name: None for row in own for panel in row for s in panel.series})
        columns = max(1, min(4, _LETTERS_PER_LEGEND // (max(map(cell_len, names)) + 6)))
        height = (1.7 if len(own) == 1 else 1.45) * len(own) + 0.14 * -(-len(names) // columns)
        yield picture(page, caption, height + 0.1, partial(_draw, own, columns))


def _draw(rows: Sequence[Sequence[Panel]], legend_columns: int, figure: "Figure") -> None:
    from matplotlib.lines import Line2D

    grid = figure.subplots(len(rows), len(rows[0]), squeeze=False, sharey="row")
    samples: dict[str, Look] = {}
    for row, places in zip(rows, grid, strict=True):
        for panel, axes in zip(row, places, strict=True):
            _draw_panel(panel, axes, most_ticks=7 // len(row) + 1)
            samples |= {s.name: s.look | {"markevery": None} for s in panel.series}
    # Passing the names keeps those that begin with an underscore.
    figure.legend(
        [Line2D([], [], **look) for look in samples.values()],
        [shorten(name, 46) for name in samples],
        loc="outside lower center", ncols=legend_columns, columnspacing=1, handletextpad=0.4,
        labelspacing=0.25, borderpad=0, handlelength=2.2,
    )  # fmt: skip


def _draw_panel(panel: Panel, axes: "Axes", most_ticks: int) -> None:
    for series in panel.series:
        axes.plot(series.x, series.y, **series.look)
    axes.set(**{f"{axis}scale": "log" for axis in panel.log})
    axes.set_title(shorten(panel.title, 48), pad=3)
    axes.set_xlabel(panel.x_label, labelpad=2)
    axes.set_ylabel(shorten(panel.y_label, 28), labelpad=2)
    axes.grid(color="0.92", linewidth=0.5)
    if panel.x_ticks:
        axes.set_xticks(range(len(panel.x_ticks)), panel.x_ticks, size=6.5)
    if panel.finish:
        panel.finish(axes)
    for axis in panel.log:
        log_ticks(axes.xaxis if axis == "x" else axes.yaxis, most_ticks)
