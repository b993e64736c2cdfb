"""Validation scores over two parameters."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from recbench.report.datasets import DatasetResults
from recbench.report.figures.looks import ACCENT
from recbench.report.figures.style import Picture, pages, picture, shorten
from recbench.report.metric_names import metric_title
from recbench.report.prose.words import join, sentence, spaced
from recbench.report.sweeps import Sweep, sweeps
from recbench.report.table import decimals_for, fixed
from recbench.report.tables.sensitivity import level_texts, whose_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAPS_PER_FIGURE = 3
_LETTERS_PER_ROW = 50  # that the numbers in a heat map's row may take together
_MOST_TICKS = 8


def heat_map_pictures(data: DatasetResults) -> Iterator[Picture]:
    pairs = [pair for pair in sweeps(data)[1] if data.draws(pair.label)]
    for name, group in pages("sensitivity-pairs", pairs, _MAPS_PER_FIGURE):
        caption = join(
            f"Validation score on {data.title} over two parameters, darker where it is better, with"
            " a frame at the chosen values.",
            sentence(whose_rows(data.manifest, group)),
        )
        heights = [0.75 + 0.24 * min(len(pair.axes[0]), _MOST_TICKS) for pair in group]
        yield picture(name, caption, sum(heights), partial(_draw_maps, group, heights))


def _draw_maps(pairs: Sequence[Sweep], heights: list[float], figure: "Figure") -> None:
    grid = figure.subplots(len(pairs), squeeze=False, height_ratios=[h - 0.7 for h in heights])
    for pair, axes in zip(pairs, grid.flat, strict=True):
        _draw_map(pair, axes)


def _draw_map(pair: Sweep, axes: "Axes") -> None:
    from matplotlib.patches import Rectangle

    mean = np.ma.masked_invalid(pair.mean)
    mesh = axes.pcolormesh(mean, cmap="Blues" if pair.higher_is_better else "Blues_r")
    decimals = decimals_for(pair.mean.ravel().tolist()) + 1
    texts = {
        at: fixed(v, decimals) if np.isfinite(v) else "–" for at, v in np.ndenumerate(pair.mean)
    }
    rows, columns = mean.shape
    if rows <= _MOST_TICKS and columns * (max(map(len, texts.values())) + 1) <= _LETTERS_PER_ROW:
        for (row, column), text in texts.items():
            is_dark = text != "–" and sum(mesh.to_rgba(mean[row, column])[:3]) < 1.6
            colour = "white" if is_dark else "black"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=6.5, c=colour)
    else:
        axes.figure.colorbar(mesh, ax=axes, pad=0.02)
    corner = pair.centre[1], pair.centre[0]
    axes.add_patch(Rectangle(corner, 1, 1, fill=False, ec=ACCENT, lw=1.5, clip_on=False))
    for axis, name, levels in zip((axes.yaxis, axes.xaxis), pair.names, pair.axes, strict=True):
        stride = -(-len(levels) // _MOST_TICKS)
        labels = [shorten(text, 8) for text in level_texts(levels)]
        axis.set_ticks(np.arange(len(levels))[::stride] + 0.5, labels[::stride])
        axis.set_label_text(shorten(spaced(name), 22))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title(f"{shorten(pair.label, 28)}: {shorten(metric_title(pair.metric), 18)}")
