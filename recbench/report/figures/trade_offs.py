"""Accuracy against what it costs, and against what the lists hold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean

from recbench.report.datasets import DatasetResults
from recbench.report.figures.frames import leave_margins
from recbench.report.figures.looks import Look
from recbench.report.figures.panels import Panel, Series, panel_pictures
from recbench.report.figures.style import Picture
from recbench.report.machines import timed_on
from recbench.report.metric_names import metric_title, parse_name
from recbench.report.model_rows import ModelRow, one_for_each_label
from recbench.report.prose import captions
from recbench.report.prose.words import join, sentence
from recbench.report.tables.cost import Cost, costs

_BEYOND_ACCURACY = ("novelty", "tail_share", "gini", "diversity", "coverage", "popularity")
_LEAST = 0.01  # seconds or MiB


def cost_pictures(
    datasets: Sequence[DatasetResults], looks: Mapping[str, Look]
) -> Iterator[Picture]:
    """A row of panels for each data set and machine, since only their own times share an axis."""
    groups: dict[tuple, list[Cost]] = {}
    for data in datasets:
        metric = data.lead_metrics[-1]
        for cost in costs(one_for_each_label(data.drawn, metric)):
            if cost.fit is not None:
                groups.setdefault((data, metric, cost.machine), []).append(cost)
    machines, panels = list(dict.fromkeys(machine for *_, machine in groups)), []
    for (data, metric, machine), own in groups.items():
        title = join(data.name, f"M{machines.index(machine) + 1}" * (len(machines) > 1))
        scores = {cost.row: fmean(cost.row.scores(metric)) for cost in own}
        times = ((c.row, max(c.fit or 0, _LEAST), scores[c.row]) for c in own)
        sizes = ((c.row, max(c.size, _LEAST), scores[c.row]) for c in own if c.size is not None)
        panels.append(_points(title, "Time to fit (s)", metric_title(metric), times, looks, "x"))
        panels.append(_points("", "Model size (MiB)", "", sizes, looks, "x"))
    readers = captions.side_readers([row for data in datasets for row in data.drawn])
    caption = join(
        f"Each model's test score on {captions.titles(datasets)} against its cost.",
        sentence(readers, timed_on(machines), f"less than {_LEAST} is drawn at {_LEAST}"),
    )
    yield from panel_pictures("cost", caption, panels, across=2)


def trade_off_pictures(data: DatasetResults, looks: Mapping[str, Look]) -> Iterator[Picture]:
    """A panel for each beyond-accuracy metric that the study names."""
    names = [*map(parse_name, [*data.headline_metrics(), *data.usual_metrics()])]
    accuracy = next((n for n in names if n.k and n.metric not in _BEYOND_ACCURACY), None)
    if accuracy is None:
        return
    evaluated = data.manifest.study.get("evaluate", {}).get("metrics", ())
    asked_for = {*evaluated, *(name.metric for name in names)}
    x, panels = f"{accuracy.metric}@{accuracy.k}", []
    for y in (f"{name}@{accuracy.k}" for name in _BEYOND_ACCURACY if name in asked_for):
        if shown := one_for_each_label(data.drawn, x, y):
            points = ((row, fmean(row.scores(x)), fmean(row.scores(y))) for row in shown)
            panels.append(_points("", metric_title(x), metric_title(y), points, looks))
    caption = f"What the lists on {data.title} hold, against their accuracy."
    yield from panel_pictures("beyond-accuracy", caption, panels)


def _points(
    title: str,
    x_label: str,
    y_label: str,
    points: Iterable[tuple[ModelRow, float, float]],
    looks: Mapping[str, Look],
    log: str = "",
) -> Panel:
    series = []
    for row, x, y in points:
        look = looks[row.label]
        larger = {"linestyle": "none", "markersize": 1.3 * look["markersize"]}
        series.append(Series(row.name, look | larger, [x], [y]))
    return Panel(title, x_label, y_label, series, log * bool(series), finish=leave_margins)
