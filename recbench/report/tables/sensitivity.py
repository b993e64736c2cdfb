"""Tables of validation scores around the chosen parameters."""

from collections.abc import Sequence

import numpy as np

from recbench.report import captions
from recbench.report.metric_names import metric_title
from recbench.report.sweeps import Level, Sweep, sweeps
from recbench.report.table import (
    Cell,
    Column,
    Table,
    decimals_for,
    fixed,
    spread_cell,
    text_column,
)
from recbench.report.tables.tuning import value_text
from recbench.saved.records import Manifest
from recbench.saved.results import Results

CHOSEN = "*"


def sensitivity_tables(results: Results) -> list[Table]:
    """One table of all the single parameters, and one for each run's pair."""
    lines, pairs = sweeps(results)
    tables = [_lines_table(results.manifest, lines)] if lines else []
    return tables + [_pair_table(results.manifest, pair, n) for n, pair in enumerate(pairs, 1)]


def whose_rows(manifest: Manifest, shown: Sequence[Sweep]) -> str:
    """The caption's sentences on where the scores come from."""
    counts = {len(sweep.scores) for sweep in shown}
    if len(manifest.splits) == 1:
        return "No test row is used."
    first = manifest.splits[0].name
    if counts == {1}:
        return f"Scores and chosen values are those of split {first}. No test row of it is used."
    some = "the splits that tried these values" if len(counts) > 1 else f"{max(counts)} splits"
    return (
        f"Scores are means over {some}, each without its test rows. The chosen values are those of"
        f" split {first}, so they need not have the best mean."
    )


def level_texts(levels: Sequence[Level]) -> list[str]:
    """As short as still tells the values apart."""
    texts = [value_text(level) for level in levels]
    return texts if len(set(texts)) == len(texts) else [value_text(level, 9) for level in levels]


def _lines_table(manifest: Manifest, lines: Sequence[Sweep]) -> Table:
    rows = [(line, number) for line in lines for number in range(len(line.axes[0]))]
    values, scores, changes = [], [], []
    for line in lines:
        decimals, chosen = _decimals(line), line.mean[line.centre]
        for number, text in enumerate(level_texts(line.axes[0])):
            is_chosen = (number,) == line.centre
            data = {"": line.axes[0][number], "_chosen": is_chosen}
            values.append(Cell(text, data, CHOSEN * is_chosen))
            scores.append(_score_cell(line.scores[:, number], decimals))
            changes.append(_change_cell(line.mean[number], chosen, is_chosen))
    splits = [Cell(str(len(line.scores)), {"": len(line.scores)}) for line, _ in rows]
    columns = [
        text_column("label", "Model", (line.label for line, _ in rows), repeated=True),
        text_column("parameter", "Parameter", (line.names[0] for line, _ in rows), repeated=True),
        Column("value", "Value", values, repeated=True),
        text_column("metric", "Metric", (metric_title(line.metric) for line, _ in rows)),
        Column("score", "Validation", scores),
        Column("change", "Change", changes),
        Column("splits", "Splits", splits, csv_only=len({cell.text for cell in splits}) == 1),
    ]
    caption = captions.join(
        f"Validation score as one parameter varies and the others keep their chosen values"
        f" ({CHOSEN}). The change is from the score at the chosen value.",
        whose_rows(manifest, lines),
        "± is the standard deviation over the splits." * any(cell.spread for cell in scores),
        captions.setting(manifest),
    )
    groups = [(line.label, line.names) for line, _ in rows]
    return Table("sensitivity", "Sensitivity to each parameter", caption, columns, groups)


def _pair_table(manifest: Manifest, pair: Sweep, number: int) -> Table:
    (down, across), mean, decimals = pair.names, pair.mean, _decimals(pair)
    sides = zip(pair.axes[0], level_texts(pair.axes[0]), strict=True)
    names = [Cell(text, {"": level}) for level, text in sides]
    columns = [Column(down, f"{down} / {across}", names, repeated=True)]
    for column, text in enumerate(level_texts(pair.axes[1])):
        cells = [
            Cell(
                fixed(score, decimals) if np.isfinite(score) else "failed",
                {"": float(score) if np.isfinite(score) else None},
                CHOSEN * ((row, column) == pair.centre),
            )
            for row, score in enumerate(mean[:, column])
        ]
        columns.append(Column(f"{across}={text}", text, cells))
    caption = captions.join(
        f"Validation {metric_title(pair.metric)} of {pair.label}"
        f" ({'higher' if pair.higher_is_better else 'lower'} is better), with {down} in the rows"
        f" and {across} in the columns. {CHOSEN} marks the chosen values, which any other"
        " parameter keeps.",
        whose_rows(manifest, [pair]),
        captions.setting(manifest),
    )
    name = "sensitivity-pairs" + f"-{number}" * (number > 1)
    return Table(name, f"{pair.label}: {down} and {across}", caption, columns)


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
