"""Validation score against one parameter: of a search's trials, and around the chosen values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite, log10
from typing import TYPE_CHECKING, Any

import numpy as np

from recbench.report.datasets import DatasetResults
from recbench.report.figures.looks import Look
from recbench.report.figures.style import Picture, pages, picture, round_numbers, shorten
from recbench.report.metric_names import metric_title
from recbench.report.prose.words import join, sentence, spaced
from recbench.report.sweeps import as_level, ordered, sweeps
from recbench.report.tables.sensitivity import whose_rows
from recbench.report.tables.tuning import value_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANELS_PER_FIGURE = 10
_LETTERS_PER_AXIS = 10  # of all tick labels together
_MOST_SPLITS = 10


@dataclass(frozen=True)
class _Profile:
    """The scores at a parameter's values."""

    values: list[Any]
    scores: np.ndarray
    chosen: Any
    look: Look
    log: bool | None = None  # of the x axis; None leaves it to the values
    spreads: np.ndarray | None = None


_Panels = dict[tuple[str, str, str], list[_Profile]]  # by label, parameter and metric


def tuning_pictures(data: DatasetResults, looks: Mapping[str, Look]) -> Iterator[Picture]:
    panels: _Panels = {}
    splits = [split.name for split in data.manifest.splits[:_MOST_SPLITS]]
    fits = (fit for fit in data.complete_fits if data.draws(fit.label) and fit.split in splits)
    for fit in {(fit.label, fit.split): fit for fit in fits if fit.tuning}.values():
        if not (search := fit.tuning) or (trials := data.results.table(fit.run, "trials")) is None:
            continue
        trials = trials[np.isfinite(trials["score"])]
        # A line would join points that differ in the other parameters by chance.
        line = "-" if search.is_exhaustive or len(search.best) == 1 else "none"
        look: Look = looks[fit.label] | {"linestyle": line, "linewidth": 0.7}
        look["markersize"] *= 0.7
        for name in trials.columns.intersection(list(search.best)):
            scores = trials["score"].groupby(trials[name].map(as_level), sort=False)
            best = (scores.max() if search.higher_is_better else scores.min()).to_dict()
            searched = search.space.get(name)
            log = searched.get("log", False) if isinstance(searched, dict) else None
            if len(values := ordered(list(best))) > 1:
                chosen = as_level(search.best[name])
                profile = _Profile(values, np.array([best[v] for v in values]), chosen, look, log)
                panels.setdefault((fit.label, name, search.metric), []).append(profile)
    subject = (
        f"The best validation score on {data.title} at each value that was tried, with a ring at"
        " the chosen one."
    )
    which = f"the first {_MOST_SPLITS} splits are shown" * (len(data.manifest.splits) > len(splits))
    is_pruned = any(fit.tuning and fit.tuning.pruned for fit in data.complete_fits)
    dropped = "trials that were dropped early are not shown" * is_pruned
    caution = sentence("any other tuned parameter changes from point to point", which, dropped)
    yield from _pictures("tuning", join(subject, caution), panels)


def sensitivity_pictures(data: DatasetResults, looks: Mapping[str, Look]) -> Iterator[Picture]:
    # For a search of one parameter, the figure of the trials shows the same.
    fits = (f for f in data.complete_fits if f.sensitivity or (f.tuning and len(f.tuning.best) > 1))
    labels = {fit.label for fit in fits if data.draws(fit.label)}
    lines, panels = [line for line in sweeps(data)[0] if line.label in labels], {}
    for line in lines:
        spreads = line.scores.std(axis=0, ddof=1) if len(line.scores) > 1 else None
        values, look = line.axes[0], looks[line.label]
        profile = _Profile(values, line.mean, values[line.centre[0]], look, spreads=spreads)
        panels[line.label, line.names[0], line.metric] = [profile]
    subject = (
        f"Validation score on {data.title} as one parameter varies and the others keep their"
        " chosen values, with a ring at the chosen one."
    )
    bars = "bars span a standard deviation" * any(len(line.scores) > 1 for line in lines)
    caption = join(subject, sentence(whose_rows(data.manifest, lines), bars))
    yield from _pictures("sensitivity", caption, panels)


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
    labels = [shorten(value_text(value), 12) for value in ticks.values()]
    is_crowded = sum(map(len, labels)) > _LETTERS_PER_AXIS
    axes.set_xticks(list(ticks), labels, rotation=30 * is_crowded)
    return place


def _pictures(name: str, caption: str, panels: _Panels) -> Iterator[Picture]:
    for page, own in pages(name, list(panels.items()), _PANELS_PER_FIGURE):
        height = 1.9 if len(own) == 1 else 1.3 * -(-len(own) // 2)
        yield picture(page, caption, height, partial(_draw, dict(own)))


def _draw(panels: _Panels, figure: "Figure") -> None:
    """Two abreast. A label's panels share their y axis."""
    grid = figure.add_gridspec(-(-len(panels) // 2), min(2, len(panels)))
    firsts: dict[str, Axes] = {}
    for number, ((label, parameter, metric), profiles) in enumerate(panels.items()):
        axes = figure.add_subplot(grid[number], sharey=firsts.get(label))
        firsts.setdefault(label, axes)
        axes.set_title(shorten(label, 20), fontsize=7.5, pad=3)
        axes.set_xlabel(shorten(spaced(parameter), 22), labelpad=1)
        axes.set_ylabel(shorten(metric_title(metric), 18), labelpad=2)
        axes.locator_params("y", nbins=3)
        axes.margins(0.08, 0.12)
        values = dict.fromkeys(value for profile in profiles for value in profile.values)
        place = place_values(axes, list(values), profiles[0].log)
        for profile in profiles:
            # A word has no place on a scale, so no line leads to it.
            look: Look = profile.look | ({"linestyle": "none"} if str in map(type, values) else {})
            x = [place[value] for value in profile.values]
            axes.errorbar(x, profile.scores, profile.spreads, elinewidth=0.4, **look)
            # A value that was read from CSV may have lost its last bit.
            for value, score in zip(profile.values, profile.scores, strict=True):
                if value_text(value, 9) == value_text(profile.chosen, 9):
                    axes.plot(place[value], score, "ko", ms=8, mfc="none", mew=0.8, zorder=4)
