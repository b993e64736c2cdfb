"""The one builder of every table of test scores: a long list of scores, pivoted into cells."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import stdev

import numpy as np

from recbench.report.datasets import DatasetResults
from recbench.report.model_rows import ModelRow
from recbench.report.paired_tests import Comparison
from recbench.report.table import BETTER, WORSE, Cell, Value, decimals_for, embolden, spread_cell


@dataclass(frozen=True)
class Score:
    """One model's score, and its place in a table."""

    data: DatasetResults
    row: ModelRow
    metric: str
    line: Hashable
    column: Hashable
    block: Hashable = None  # a column's scores in one block compete for bold, and share decimals
    test: Comparison | None = None
    least_decimals: int = 0
    facts: Mapping[str, Value] = field(default_factory=dict)  # more columns for CSV
    mark: str = ""  # follows the test's mark


def pivot(scores: Iterable[Score], lines: Sequence[Hashable]) -> dict[Hashable, list[Cell]]:
    """By column, a cell for each of `lines`."""
    blocks: dict[tuple[Hashable, Hashable], list[Score]] = {}
    for score in scores:
        blocks.setdefault((score.column, score.block), []).append(score)
    columns: dict[Hashable, dict[Hashable, Cell]] = {}
    for (column, _), block in blocks.items():
        placed = zip((score.line for score in block), _cells(block), strict=True)
        columns.setdefault(column, {}).update(placed)
    absent = Cell(data={"": None})
    return {key: [cells.get(line, absent) for line in lines] for key, cells in columns.items()}


def score_cells(data: DatasetResults, rows: Sequence[ModelRow], metric: str) -> list[Cell]:
    """One column with no tests, in which all rows compete."""
    scores = [Score(data, row, metric, row, "") for row in rows]
    return pivot(scores, rows).get("", [])


def _cells(block: Sequence[Score]) -> list[Cell]:
    data, metric = block[0].data, block[0].metric
    higher_is_better = data.higher_is_better(metric)
    rivals = [number for number, score in enumerate(block) if score.row.competes(metric)]
    values = [score.row.scores(metric) for score in block]
    sizes = [value for number in rivals or range(len(block)) for value in values[number]]
    # Weak rows set no scale: neither a huge error nor a score near zero.
    scale = [max(sizes, default=0)] if higher_is_better else sizes
    decimals = data.options.decimals
    if decimals is None or higher_is_better is None:
        decimals = max(decimals_for(scale), block[0].least_decimals)
        spreads = (stdev(own) for own in values if len(own) > 1 and np.isfinite(own).all())
        decimals += any(round(s, decimals + 1) and not round(s, decimals) for s in spreads)
    cells = []
    for score, own in zip(block, values, strict=True):
        empty = Cell(score.row.problem or "–", {"": None, "_sd": None})
        cell = spread_cell(own, decimals) if own else empty
        tested = {"_p_holm": score.test.p_holm} if score.test else {}
        mark = {True: BETTER, False: WORSE, None: ""}[score.test.better] if score.test else ""
        facts = {**cell.data, **tested, **score.facts}
        cells.append(replace(cell, data=facts, mark=mark + score.mark))
    ranked = embolden([cells[number] for number in rivals], higher_is_better)
    winners = dict(zip(rivals, ranked, strict=True))
    # A row that does not compete takes no place in the order.
    return [winners.get(number, replace(cell, rank=None)) for number, cell in enumerate(cells)]
