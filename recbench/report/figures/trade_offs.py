"""Each beyond-accuracy metric against accuracy."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

from recbench.report import captions
from recbench.report.datasets import DatasetResults
from recbench.report.figures.style import Panel, Picture, line_style, stacked_pictures
from recbench.report.metric_names import metric_title, parse_name
from recbench.report.model_rows import first_of_each_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BEYOND_ACCURACY = ("novelty", "tail_share", "gini", "diversity", "coverage", "popularity")


def trade_off_pictures(data: DatasetResults) -> Iterator[Picture]:
    """A panel for each such metric that the study names, with a point per label."""
    manifest = data.manifest
    names = [*map(parse_name, [*data.headline_metrics(), *data.usual_metrics()])]
    accuracy = next((n for n in names if n.k and n.metric not in _BEYOND_ACCURACY), None)
    if accuracy is None:
        return
    asked_for = {*manifest.study.get("evaluate", {}).get("metrics", ()), *(n.metric for n in names)}
    x = f"{accuracy.metric}@{accuracy.k}"
    panels = {}
    for y in (f"{name}@{accuracy.k}" for name in _BEYOND_ACCURACY if name in asked_for):
        if shown := first_of_each_label(data.rows, x, y):
            points = [(fmean(row.scores(x)), fmean(row.scores(y))) for row in shown]
            draw = partial(_draw, points, metric_title(x), metric_title(y))
            panels[y] = Panel("", [row.name for row in shown], draw)
    if panels:
        caption = captions.join(
            "What the lists hold, against their accuracy.",
            captions.setting(manifest),
            captions.protocol(manifest),
            captions.variants(manifest, [x, *panels]),
        )
        yield from stacked_pictures("beyond-accuracy", caption, list(panels.values()))


def _draw(points: Sequence[tuple[float, float]], x: str, y: str, axes: "Axes") -> None:
    for number, point in enumerate(points):
        style = line_style(number)
        style.update(linestyle="none", markersize=5)
        # Colours and shapes both come round after seven, so later points differ in shape or fill.
        style["marker"] = line_style(number + number // 14)["marker"]
        axes.plot(*point, **style, fillstyle="none" if number // 7 % 2 else "full")
    axes.set(xlabel=x, ylabel=y)
    axes.margins(0.1)
