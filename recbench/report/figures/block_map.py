"""The item similarity's non-empty blocks, before and after reordering."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from recbench.report.figures.looks import COLOURS
from recbench.report.figures.style import Picture, picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from recbench.report.datasets import DatasetResults


def block_map_pictures(data: "DatasetResults") -> Iterator[Picture]:
    """The first store of several blocks that has both maps."""
    for fit in data.results.fits:
        for store in fit.stores:
            if not (store.block_map and store.block_map_unordered and store.grid_blocks > 1):
                continue
            maps = {"Id order": store.block_map_unordered, "Store order": store.block_map}
            coarse = len(store.block_map) ** 2 < store.grid_blocks
            caption = (
                f"Non-empty blocks of the item similarity of {fit.label} on {data.title}, for"
                f" {store.shape[0]:,} items in blocks of {store.block_shape[0]:,}."
            ) + " A square stands for several blocks." * coarse
            yield picture("block-map", caption, 2.1, partial(_draw, maps))
            return


def _draw(maps: dict[str, list[str]], figure: "Figure") -> None:
    from matplotlib.colors import ListedColormap
    from matplotlib.ticker import MaxNLocator

    colours = ListedColormap(["0.94", COLOURS[0]])
    for axes, (title, rows) in zip(figure.subplots(1, 2, sharey=True), maps.items(), strict=True):
        filled = np.array([list(row) for row in rows]) == "1"
        if len(rows) <= 48:  # few enough to outline each block
            axes.pcolormesh(filled, cmap=colours, vmin=0, vmax=1, edgecolor="w", linewidth=0.3)
        else:
            extent = (0, filled.shape[1], len(rows), 0)
            axes.imshow(filled, colours, vmin=0, vmax=1, extent=extent, interpolation="none")
        axes.set(aspect="equal", ylim=(len(rows), 0), xlabel="Block column")
        axes.set_title(f"{title}: {filled.mean():.0%} filled", fontsize=7.5)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.spines[:].set_visible(False)
    figure.axes[0].set_ylabel("Block row")
