"""Validation score against each tuned parameter."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recbench.report import captions
from recbench.report.figures.style import COLOURS, Picture, log_ticks, pages, picture, shorten
from recbench.report.metric_names import metric_title
from recbench.report.model_rows import complete_fits
from recbench.report.sweeps import NOT_PARAMETERS
from recbench.report.tables.tuning import value_text
from recbench.saved.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANELS_PER_FIGURE = 10
_LETTERS_PER_AXIS = 18  # of all tick labels together
_MOST_SPLITS = 10
_MOST_GRID_VALUES = 12  # more distinct values than this were sampled from a range


@dataclass(frozen=True)
class _Profile:
    """One split's best score at each value of a parameter."""

    scores: pd.Series
    metric: str
    chosen: Any
    sampled: bool  # each value was tried once, beside changing values of other parameters


def tuning_pictures(results: Results) -> Iterator[Picture]:
    profiles: dict[tuple[str, str], list[_Profile]] = {}
    splits = [split.name for split in results.manifest.splits[:_MOST_SPLITS]]
    seen = set()
    for fit in complete_fits(results):
        if not fit.tuning or fit.split not in splits or (fit.label, fit.split) in seen:
            continue
        trials = results.table(fit.run, "trials")
        if trials is None:
            continue
        seen.add((fit.label, fit.split))
        trials = trials[np.isfinite(trials["score"])]
        names = [name for name in trials if name not in NOT_PARAMETERS]
        for name in names:
            best = "max" if fit.tuning.higher_is_better else "min"
            scores = trials.groupby(name)["score"].agg(best)
            if len(scores) > 1:
                once = len(names) > 1 and len(scores) == trials[name].count()
                sampled = once or len(scores) > _MOST_GRID_VALUES
                profile = _Profile(scores, fit.tuning.metric, fit.tuning.best.get(name), sampled)
                profiles.setdefault((fit.label, name), []).append(profile)
    caption = captions.join(
        "The best validation score at each value tried, over the other parameters: a line per"
        " split, or dots where values were sampled from a range. Stars mark the chosen values.",
        captions.setting(results.manifest),
        f"Shown: the first {_MOST_SPLITS} splits."
        if results.manifest.splits[_MOST_SPLITS:]
        else "",
    )
    for name, group in pages("tuning", list(profiles.items()), _PANELS_PER_FIGURE):
        yield picture(name, caption, panels_height(len(group)), partial(_draw, group))


def panels_height(count: int) -> float:
    return 1.9 if count == 1 else 1.45 * -(-count // 2)


def parameter_panels(figure: "Figure", titles: Sequence[tuple[str, str, str]]) -> Iterator["Axes"]:
    """Two abreast, one for each label, parameter and metric."""
    grid = figure.add_gridspec(-(-len(titles) // 2), min(2, len(titles)))
    for number, (label, parameter, metric) in enumerate(titles):
        axes = figure.add_subplot(grid[number])
        axes.set_title(shorten(label, 20), fontsize=7.5)
        axes.set_xlabel(shorten(parameter, 22), labelpad=1)
        axes.set_ylabel(shorten(metric_title(metric), 18), labelpad=2)
        axes.locator_params("y", nbins=3)
        yield axes


@contextmanager
def place_values(axes: "Axes", values: list[Any]) -> Iterator[dict[Any, float]]:
    """Where each value of a parameter lies on the x axis. Its ticks are set after the drawing."""
    numbers = all(type(value) in (int, float) for value in values)
    values = sorted(values) if numbers else values
    # Short grids, words and an infinite bandwidth get evenly spaced places.
    spaced = len(values) <= 4 or not numbers or not np.isfinite(values).all()
    if not spaced and values[0] == 0:  # which has no log
        spaced = len(values) <= _MOST_GRID_VALUES and values[-1] >= 16 * values[1]
    yield {value: number if spaced else value for number, value in enumerate(values)}
    labels = [shorten(value_text(value), 8) for value in values]
    most = min(4, _LETTERS_PER_AXIS // max(map(len, labels)))
    if spaced:
        ticks = np.unique(np.linspace(0, len(values) - 1, most).round()).astype(int)
        axes.set_xticks(ticks, [labels[tick] for tick in ticks])
    elif values[0] > 0 and values[-1] >= 8 * values[0]:
        axes.set_xscale("log")
        log_ticks(axes.xaxis, most=max(most, 3))
    else:
        axes.locator_params("x", nbins=3)


def _draw(panels: Sequence[tuple[tuple[str, str], list[_Profile]]], figure: "Figure") -> None:
    titles = [(*names, profiles[0].metric) for names, profiles in panels]
    for (_, profiles), axes in zip(panels, parameter_panels(figure, titles), strict=True):
        values = dict.fromkeys(v for profile in profiles for v in profile.scores.index.tolist())
        with place_values(axes, list(values)) as place:
            for profile in profiles:
                _draw_profile(axes, profile, place)


def _draw_profile(axes: "Axes", profile: _Profile, place: dict[Any, float]) -> None:
    scores, line = profile.scores, "none" if profile.sampled else "-"
    x = [place[value] for value in scores.index]
    axes.plot(x, scores, color=COLOURS[0], ls=line, lw=0.7, marker="o", ms=1.8, alpha=0.75)
    for value, score in scores.items():
        if value in (profile.chosen, str(profile.chosen)):
            axes.plot(place[value], score, "*", color=COLOURS[1], markersize=6, zorder=3)
