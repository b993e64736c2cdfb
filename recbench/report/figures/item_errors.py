"""Test error by the number of training ratings that the item has."""

from collections.abc import Iterator, Mapping

import numpy as np

from recbench.report.datasets import DatasetResults
from recbench.report.figures.looks import Look
from recbench.report.figures.panels import Panel, Series, panel_pictures
from recbench.report.figures.style import Picture
from recbench.report.long_tables import open_table
from recbench.report.model_rows import ModelRow, one_for_each_label
from recbench.saved.results import Results

_EDGES = np.array([0, 1, 2, 4, 10, 30, 100, 1000, 10_000])
_NAMES = ("0", "1", "2–3", "4–9", "10–29", "30–99", "100+", "1k+", "10k+")


def item_error_pictures(data: DatasetResults, looks: Mapping[str, Look]) -> Iterator[Picture]:
    rows = one_for_each_label(data.drawn, "rmse")
    totals = {row: error_totals(data.results, row) for row in rows}
    shown = [row for row, (_, counts) in totals.items() if counts.any()]
    if not shown:
        return
    counts = totals[shown[0]][1] // shown[0].seeds
    bins = np.flatnonzero(counts)
    series = []
    for row in shown:
        squares, sizes = (total[bins] for total in totals[row])
        name = row.name + " (time-limit)" * row.timed_out
        errors = np.sqrt(squares / np.where(sizes, sizes, np.nan))
        series.append(Series(name, looks[row.label], range(len(bins)), errors))
    ticks = [_NAMES[number] for number in bins]
    panel = Panel("", "Training ratings of the item", "Test RMSE", series, x_ticks=ticks)
    caption = (
        f"Test error on {data.title} by the item's number of training ratings. The smallest group"
        f" has {counts[bins].min():,} test rows."
    )
    yield from panel_pictures("error-by-item-ratings", caption, [panel])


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
