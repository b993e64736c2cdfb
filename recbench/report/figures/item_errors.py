"""Test error by the number of training ratings that the item has."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from recbench.report import captions
from recbench.report.figures.style import (
    LINES_PER_PANEL,
    Panel,
    Picture,
    batches,
    line_style,
    stacked_pictures,
)
from recbench.report.long_tables import open_table
from recbench.report.model_rows import ModelRow
from recbench.saved.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EDGES = np.array([0, 1, 2, 4, 10, 30, 100, 1000, 10_000])
_NAMES = ("0", "1", "2–3", "4–9", "10–29", "30–99", "100+", "1k+", "10k+")


def item_error_pictures(results: Results, rows: Sequence[ModelRow]) -> Iterator[Picture]:
    """A line per label, from its solver that got furthest: the one with the lowest objective."""
    chosen: dict[str, ModelRow] = {}
    for row in rows:
        rival = chosen.get(row.label)
        if row.scores("rmse") and (rival is None or _objective(row) < _objective(rival)):
            chosen[row.label] = row
    totals = {row: error_totals(results, row) for row in chosen.values()}
    shown = [row for row, (_, counts) in totals.items() if counts.any()]
    if not shown:
        return
    counts = totals[shown[0]][1] // shown[0].seeds
    bins = np.flatnonzero(counts)
    panels = [
        Panel(
            "",
            [row.name + (" (time-limit)" if row.timed_out else "") for row in group],
            partial(_draw, [totals[row] for row in group], bins),
        )
        for group in batches(shown, LINES_PER_PANEL)
    ]
    caption = captions.join(
        "Test error by the item's number of training ratings, pooled over all splits' rows.",
        captions.setting(results.manifest),
        captions.variants(results.manifest, ["rmse"]),
        "Of a model's solvers, the one with the lowest objective is shown."
        if any(row.name != row.label for row in shown)
        else "",
        "Rows, from the left: " + "; ".join(f"{count:,}" for count in counts[bins]) + ".",
    )
    yield from stacked_pictures("error-by-item-ratings", caption, panels)


def error_totals(results: Results, row: ModelRow) -> tuple[np.ndarray, np.ndarray]:
    """Squared error and number of rows per bin, read in batches: a fit may have millions."""
    squares, counts = np.zeros(len(_EDGES)), np.zeros(len(_EDGES), np.int64)
    columns = ["value", "prediction", "item_ratings"]
    for fit in row.fits:
        table = open_table(results, fit.run, "predictions")
        for value, prediction, ratings in table.batches(columns) if table else ():
            bins = np.searchsorted(_EDGES, ratings, side="right") - 1
            squares += np.bincount(bins, (value - prediction) ** 2, len(_EDGES))
            counts += np.bincount(bins, minlength=len(_EDGES))
    return squares, counts


def _objective(row: ModelRow) -> float:
    return sum(np.inf if fit.objective is None else fit.objective for fit in row.fits)


def _draw(totals: Sequence[tuple[np.ndarray, np.ndarray]], bins: np.ndarray, axes: "Axes") -> None:
    for number, (squares, counts) in enumerate(totals):
        with np.errstate(invalid="ignore"):
            axes.plot(np.sqrt(squares[bins] / counts[bins]), **line_style(number))
    axes.set_xticks(range(len(bins)), [_NAMES[number] for number in bins])
    axes.set(xlabel="Training ratings of the item", ylabel="Test RMSE")
