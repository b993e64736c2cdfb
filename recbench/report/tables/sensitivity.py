"""Tables of validation scores around the chosen parameters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import metric_title
from recbench.report.prose.words import listed, spaced
from recbench.report.sweeps import Level, Sweep, sweeps
from recbench.report.table import (
    Cell,
    Column,
    Table,
    decimals_for,
    fixed,
    heading_column,
    named_cells,
    spread_cell,
    text_column,
)
from recbench.report.tables.tuning import value_text
from recbench.saved.records import Manifest

CHOSEN = "*"
_CHOSEN_NOTE = f"{CHOSEN} Chosen."


def sensitivity_tables(data: DatasetResults) -> list[Table]:
    """One table of all the single parameters, and one for each run's pair."""
    lines, pairs = sweeps(data)
    tables = [_lines_table(data, lines)] if lines else []
    return tables + [_pair_table(data, pair, number) for number, pair in enumerate(pairs, 1)]


def whose_rows(manifest: Manifest, shown: Sequence[Sweep]) -> str:
    """A caption's clause on where the scores of a study with several splits come from."""
    if all(len(sweep.scores) == 1 for sweep in shown):
        return "scores and chosen values are the first split's" * (len(manifest.splits) > 1)
    return (
        "scores are means over the splits that tried these values, so the first split's chosen"
        " values need not be the best"
    )


def level_texts(levels: Sequence[Level]) -> list[str]:
    """As short as still tells the values apart."""
    texts = [value_text(level) for level in levels]
    return texts if len(set(texts)) == len(texts) else [value_text(level, 9) for level in levels]


def _lines_table(data: DatasetResults, lines: Sequence[Sweep]) -> Table:
    rows = [(line, number) for line in lines for number in range(len(line.axes[0]))]
    values, scores, changes = [], [], []
    for line in lines:
        decimals, chosen = _decimals(line), line.mean[line.centre]
        for number, text in enumerate(level_texts(line.axes[0])):
            is_chosen = (number,) == line.centre
            facts = {"": line.axes[0][number], "_chosen": is_chosen}
            values.append(Cell(text, facts, CHOSEN * is_chosen))
            scores.append(_score_cell(line.scores[:, number], decimals))
            changes.append(_change_cell(line.mean[number], chosen, is_chosen))
    names = [Cell(spaced(line.names[0]) * (not n), {"": line.names[0]}) for line, n in rows]
    metrics = [metric_title(line.metric) for line, _ in rows]
    splits = [Cell(str(len(line.scores)), {"": len(line.scores)}) for line, _ in rows]
    columns = [
        heading_column("label", "Model", named_cells(line.label for line, _ in rows)),
        Column("parameter", "Parameter", names, numeric=False, repeated=True),
        Column("value", "Value", values, repeated=True),
        replace(text_column("metric", "Metric", metrics), csv_only=len(set(metrics)) == 1),
        Column("score", "Validation", scores),
        Column("change", "Change", changes),
        Column("splits", "Splits", splits, csv_only=len({cell.text for cell in splits}) == 1),
    ]
    subject = (
        f"Validation {listed(metrics, 'or')} on {data.title} as one parameter varies and the"
        " others keep their chosen values."
    )
    marks = [_CHOSEN_NOTE, "±: s.d. over the splits." * any(cell.spread for cell in scores)]
    groups, cautions = [(s.label, s.names) for s, _ in rows], [whose_rows(data.manifest, lines)]
    return Table("sensitivity", "Sensitivity", subject, columns, groups, cautions, marks)


def _pair_table(data: DatasetResults, pair: Sweep, number: int) -> Table:
    (down, across), mean, decimals = pair.names, pair.mean, _decimals(pair)
    sides = zip(pair.axes[0], level_texts(pair.axes[0]), strict=True)
    names = [Cell(text, {"": level}) for level, text in sides]
    columns = [Column(down, spaced(down), names, repeated=True)]
    for column, text in enumerate(level_texts(pair.axes[1])):
        cells = [
            Cell(
                fixed(score, decimals) if np.isfinite(score) else "failed",
                {"": float(score) if np.isfinite(score) else None},
                CHOSEN * ((row, column) == pair.centre),
            )
            for row, score in enumerate(mean[:, column])
        ]
        columns.append(Column(f"{across}={text}", text, cells, group=spaced(across)))
    title = f"{pair.label}: {spaced(down)} and {spaced(across)}"
    subject = (
        f"Validation {metric_title(pair.metric)} of {pair.label} on {data.title} as two parameters"
        " vary and any other keeps its chosen value."
    )
    name = "sensitivity-pairs" + f"-{number}" * (number > 1)
    cautions = [whose_rows(data.manifest, [pair])]
    return Table(name, title, subject, columns, (), cautions, [_CHOSEN_NOTE])


def _decimals(sweep: Sweep) -> int:
    """One more than usual, since neighbouring values score nearly alike."""
    return decimals_for(sweep.mean.ravel().tolist()) + 1


def _score_cell(scores: np.ndarray, decimals: int) -> Cell:
    if not np.isfinite(scores).all():
        return Cell("failed", {"": None, "_sd": None})
    return spread_cell(scores.tolist(), decimals)


def _change_cell(score: float, chosen: float, is_chosen: bool) -> Cell:
    if not (np.isfinite([score, chosen]).all() and chosen):
        return Cell(data={"": None})
    share = float((score - chosen) / abs(chosen))
    return Cell("" if is_chosen else f"{fixed(100 * share, 1, '+')}%", {"": share})
