"""Validation score against each tuned parameter."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite, log10
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recbench.report.datasets import DatasetResults
from recbench.report.figures.looks import Look
from recbench.report.figures.style import Picture, pages, picture, round_numbers, shorten
from recbench.report.metric_names import metric_title
from recbench.report.prose.words import spaced
from recbench.report.tables.tuning import value_text
from recbench.saved.records import TuningRecord

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANELS_PER_FIGURE = 10
_LETTERS_PER_AXIS = 20  # of all tick labels together
_MOST_SPLITS = 10


@dataclass(frozen=True)
class _Profile:
    """One split's best score at each value of a parameter."""

    scores: pd.Series
    search: TuningRecord
    look: Look


def tuning_pictures(data: DatasetResults, looks: Mapping[str, Look]) -> Iterator[Picture]:
    profiles: dict[tuple[str, str], list[_Profile]] = {}
    splits = [split.name for split in data.manifest.splits[:_MOST_SPLITS]]
    drawn = {row.label for row in data.drawn}
    fits = (fit for fit in data.complete_fits if fit.label in drawn and fit.split in splits)
    for fit in {(fit.label, fit.split): fit for fit in fits if fit.tuning}.values():
        if fit.tuning is None or (trials := data.results.table(fit.run, "trials")) is None:
            continue
        trials = trials[np.isfinite(trials["score"])]
        best = "max" if fit.tuning.higher_is_better else "min"
        for name in trials.columns.intersection(list(fit.tuning.best)):
            if len(scores := trials.groupby(name)["score"].agg(best)) > 1:
                profile = _Profile(scores, fit.tuning, looks[fit.label])
                profiles.setdefault((fit.label, name), []).append(profile)
    caption = (
        f"The best validation score on {data.title} at each value that was tried, with a ring at"
        " the chosen one. The other parameters change from point to point"
        + f"; the first {_MOST_SPLITS} splits are shown"
        * bool(data.manifest.splits[_MOST_SPLITS:])
    )
    for name, group in pages("tuning", list(profiles.items()), PANELS_PER_FIGURE):
        yield picture(name, f"{caption}.", panels_height(len(group)), partial(_draw, group))


def panels_height(count: int) -> float:
    return 1.9 if count == 1 else 1.3 * -(-count // 2)


def parameter_panels(figure: "Figure", titles: Sequence[tuple[str, str, str]]) -> Iterator["Axes"]:
    """Two abreast, one for each label, parameter and metric. A label's panels share a y axis."""
    grid = figure.add_gridspec(-(-len(titles) // 2), min(2, len(titles)))
    firsts: dict[str, Axes] = {}
    for number, (label, parameter, metric) in enumerate(titles):
        axes = figure.add_subplot(grid[number], sharey=firsts.get(label))
        firsts.setdefault(label, axes)
        axes.set_title(shorten(label, 20), fontsize=7.5, pad=3)
        axes.set_xlabel(shorten(spaced(parameter), 22), labelpad=1)
        axes.set_ylabel(shorten(metric_title(metric), 18), labelpad=2)
        axes.locator_params("y", nbins=3)
        axes.margins(0.08, 0.12)
        yield axes


def place_values(axes: "Axes", values: Sequence[Any], log: bool | None = None) -> dict[Any, float]:
    """Where each value of a parameter lies on the x axis, whose ticks this sets.

    Numbers are to scale. Words and infinity follow them, and on a log scale 0 goes before them.
    """
    numbers = sorted(value for value in values if type(value) in (int, float) and isfinite(value))
    positive = [number for number in numbers if number > 0]
    if log is None:
        log = len(positive) > 1 and numbers[0] >= 0 and positive[-1] >= 8 * positive[0]
    scaled, scale = (positive, log10) if log else (numbers, float)
    place: dict[Any, float] = {number: scale(number) for number in scaled}
    low, high = min(place.values(), default=0), max(place.values(), default=0)
    others, gap = [value for value in values if value not in place], (high - low) / 3 or 1
    for number, value in enumerate((v for v in others if v not in numbers), 1):
        place[value] = high + number * gap
    place |= {zero: low - gap for zero in others if zero in numbers}
    marked = round_numbers(scaled[0], scaled[-1], 3, log) if scaled else []
    ticks = {scale(tick): tick for tick in marked} | {place[value]: value for value in others}
    labels = [shorten(value_text(value), 10) for value in ticks.values()]
    is_crowded = sum(map(len, labels)) > _LETTERS_PER_AXIS
    axes.set_xticks(list(ticks), labels, **{"rotation": 30, "ha": "right"} if is_crowded else {})
    return place


def ring(axes: "Axes", x: float, y: float) -> None:
    axes.plot(x, y, "o", ms=8, mfc="none", mec="black", mew=0.8, zorder=4, clip_on=False)


def _draw(panels: Sequence[tuple[tuple[str, str], list[_Profile]]], figure: "Figure") -> None:
    titles = [(*names, profiles[0].search.metric) for names, profiles in panels]
    for ((_, name), profiles), axes in zip(panels, parameter_panels(figure, titles), strict=True):
        values = dict.fromkeys(v for profile in profiles for v in profile.scores.index.tolist())
        searched = profiles[0].search.space.get(name)
        log = searched.get("log", False) if isinstance(searched, dict) else None
        place = place_values(axes, list(values), log)
        for profile in profiles:
            scores, search = profile.scores, profile.search
            # A line would join points that differ in the other parameters by chance.
            line = "-" if search.is_exhaustive or len(search.best) == 1 else "none"
            look = profile.look | {"markersize": 0.7 * profile.look["markersize"], "linewidth": 0.7}
            axes.plot([place[value] for value in scores.index], scores, ls=line, **look)
            for value, score in scores.items():
                if value in (search.best[name], str(search.best[name])):
                    ring(axes, place[value], score)
