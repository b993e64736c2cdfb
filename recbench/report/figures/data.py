"""Figures of a data set."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from recbench.data.dataset import Dataset
from recbench.report.figures.looks import COLOURS
from recbench.report.figures.style import Picture, log_ticks, picture, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BINS = 40
_MOST_CELLS = 200  # along each side of the density plot
_CHUNK = 2**20


def histogram(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts and bin edges. Ratings on a short scale of whole or half steps get a bin each."""
    low, high = float(values.min()), float(values.max())
    if math.isclose(low, high, abs_tol=1e-300):  # too close for bins between them
        half = max(0.5, abs(low) / 100)
        return np.array([len(values)]), np.array([low - half, low + half])
    for step in (1, 0.5):
        chunks = (values[start : start + _CHUNK] for start in range(0, len(values), _CHUNK))
        if high - low <= _BINS * step and not any((chunk % step).any() for chunk in chunks):
            bins = round((high - low) / step) + 1
            return np.histogram(values, bins, (low - step / 2, high + step / 2))
    return np.histogram(values, _BINS, (low, high))


def values_picture(histograms: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Picture:
    draw = partial(_draw_values, histograms)
    return picture("values", "Histograms of the values.", 1.6 * len(histograms), draw)


def _draw_values(histograms: Mapping[str, tuple[np.ndarray, np.ndarray]], figure: "Figure") -> None:
    grid = figure.subplots(len(histograms), squeeze=False).flat
    for axes, (title, (counts, edges)) in zip(grid, histograms.items(), strict=True):
        axes.bar(edges[:-1], counts, np.diff(edges), align="edge", color=COLOURS[0], ec="w", lw=0.3)
        axes.set(xlabel=title, ylabel="Ratings")
        _whole_ticks(axes, "xy" if np.diff(edges).min() >= 1 else "y")
        if len(counts) > 1 and counts.max() > 0.8 * counts.sum():  # a long tail would vanish
            axes.set(yscale="log", ylim=(0.5, 2 * counts.max()), ylabel="Ratings (log scale)")
            log_ticks(axes.yaxis)


def density_grid(dataset: Dataset) -> np.ndarray:
    """The share of cells that hold a rating, in bins of users by bins of items, in id order."""
    sizes = len(dataset.users), len(dataset.items)
    shape = min(sizes[0], _MOST_CELLS), min(sizes[1], _MOST_CELLS)
    counts = np.zeros(shape[0] * shape[1])
    for start in range(0, len(dataset.rows), _CHUNK):
        part = slice(start, start + _CHUNK)
        row = dataset.rows.user[part].astype(np.int64) * shape[0] // sizes[0]
        column = dataset.rows.item[part].astype(np.int64) * shape[1] // sizes[1]
        counts += np.bincount(row * shape[1] + column, minlength=len(counts))
    heights, widths = (
        np.diff(-(-np.arange(bins + 1) * size // bins))
        for bins, size in zip(shape, sizes, strict=True)
    )
    return counts.reshape(shape) / np.outer(heights, widths)


def density_picture(dataset: Dataset) -> Picture:
    draw = partial(_draw_density, density_grid(dataset), len(dataset.users), len(dataset.items))
    return picture("density", "Where the ratings lie; white bins have none.", 2.5, draw)


def _draw_density(shares: np.ndarray, users: int, items: int, figure: "Figure") -> None:
    from matplotlib.colors import LogNorm

    grid = np.ma.masked_equal(shares, 0)
    axes = figure.subplots()
    image = axes.imshow(
        grid,
        cmap="viridis_r",
        norm=LogNorm(min(grid.min(), grid.max() / 10), grid.max()),
        extent=(0, items, users, 0),
        aspect="auto",
        interpolation="none",
    )
    axes.set(xlabel="Items, in id order", ylabel="Users, in id order")
    axes.spines[:].set_visible(True)
    _whole_ticks(axes, "xy")
    bar = figure.colorbar(image, label="Share of cells rated", pad=0.02)
    log_ticks(bar.ax.yaxis)


def user_tags_picture(user: str, tags: Sequence[str], shares: Mapping[str, list[float]]) -> Picture:
    """Bars per tag: its share in the user's own items, and in the friends'."""
    draw = partial(_draw_tags, user, tags, shares)
    return picture(
        "user-tags", "A user's top tags.", 0.9 + (0.1 + 0.09 * len(shares)) * len(tags), draw
    )


def _draw_tags(
    user: str, tags: Sequence[str], shares: Mapping[str, list[float]], figure: "Figure"
) -> None:
    axes = figure.subplots()
    height = 0.8 / len(shares)
    for number, (whose, values) in enumerate(shares.items()):
        places = np.arange(len(tags)) - 0.4 + height * (number + 0.5)
        colour = COLOURS[number]
        bars = axes.barh(places, 100 * np.array(values), height, color=colour, label=whose)
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=6.5)
    axes.set_yticks(range(len(tags)), [shorten(tag, 20) for tag in tags])
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set(xlabel="Share with the tag (%)", title=f"User {shorten(user, 24)}")
    figure.legend(loc="outside lower center", ncols=3)


def _whole_ticks(axes: "Axes", which: str) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    for name in which:
        axis = axes.xaxis if name == "x" else axes.yaxis
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(EngFormatter(sep=""))
