"""A paper's main table: the chosen metrics on each data set, without the ablations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from recbench.evaluation.significance import LEVEL
from recbench.report import captions
from recbench.report.metric_names import is_ranking, metric_title
from recbench.report.options import report_options
from recbench.report.paired_tests import Comparisons, compare_rows, method, why_untested
from recbench.report.parts import Part, listed, per_part, protocols
from recbench.report.rows import Row, first_with_label
from recbench.report.table import (
    BETTER,
    SIGNIFICANT,
    WORSE,
    Cell,
    Column,
    Table,
    Value,
    fixed,
    text_column,
    underline_second,
)
from recbench.report.tables.grid import (
    Line,
    details,
    in_study_order,
    main_metrics,
    name_cell,
    score_column,
)
from recbench.report.tables.published import Published, source_letters, sources_sentence
from recbench.report.tables.scores import reference_row, reference_tests, score_cells


def main_table(parts: Sequence[Part]) -> Table | None:
    """The other models, the highlighted one, its improvement, and then published figures."""
    metrics = {part: main_metrics(part) for part in parts}
    rows = {part: _shown_rows(part, metrics[part]) for part in parts}
    highlight = report_options(parts[0].manifest).highlight
    ordered = in_study_order(parts, [row for part in parts for row in rows[part]])
    if not (lines := sorted(ordered, key=lambda line: line[0] == highlight)):
        return None
    tests = {
        part: _highlight_tests(part, rows[part], metrics[part], highlight)
        if highlight
        else reference_tests(part.results, rows[part], _known(part, metrics[part]))
        for part in parts
    }
    improves = any(_best_other(p, rows[p], m, highlight) for p in parts for m in metrics[p])
    quoted = {part: Published(part.manifest, metrics[part]) for part in parts}
    records = [record for part in parts for record in quoted[part].records.values()]
    letters = source_letters(records)
    quoted_labels = list(dict.fromkeys(record.label for record in records))

    kinds = (
        ["fitted"] * len(lines) + ["improvement"] * improves + ["published"] * len(quoted_labels)
    )
    names = [name_cell(ordered[line]) for line in lines]
    names += [Cell("Improvement", {"": highlight})] * improves
    names += [Cell(f"{label} (published)", {"": label}, italic=True) for label in quoted_labels]
    solvers = [solver for _, solver in lines] + [""] * (len(kinds) - len(lines))
    columns = [
        Column("label", "Model", names, numeric=False, repeated=True),
        replace(text_column("solver", "Solver", solvers), csv_only=True),
        replace(text_column("row", "Row", kinds), csv_only=True),
    ]
    for part in parts:
        for metric in metrics[part]:
            column = _fitted(part, rows[part], metric, lines, tests[part], highlight)
            below = [_improvement(part, rows[part], metric, highlight)] * improves
            below += [_quoted(quoted[part], label, metric, letters) for label in quoted_labels]
            columns.append(replace(column, cells=[*column.cells, *below]))

    titles = list(dict.fromkeys(metric_title(m) for part in parts for m in metrics[part]))
    on = listed([part.name or part.manifest.data.name for part in parts])
    caption = captions.join(
        f"{listed(titles)} on {on}.",
        "The best is bold and the second underlined.",
        protocols(parts),
    )
    note = captions.join(
        _IMPROVEMENT * improves,
        _highlight_legend(tests) if highlight else _reference_legend(rows, tests),
        why_untested(tests.values()),
        sources_sentence(letters),
        details(metrics, rows.__getitem__),
    )
    groups = (
        [label == highlight for label, _ in lines] + [True] * improves + [None] * len(quoted_labels)
    )
    return Table("main", "Main results", caption, columns, groups, note, for_paper=True)


_IMPROVEMENT = "Improvement: the last fitted model's gain over its column's best other model."


def _shown_rows(part: Part, metrics: Sequence[str]) -> list[Row]:
    rows = (row for row in part.rows if row.fits[0].ablation_of is None)
    return [row for row in rows if row.problem or any(map(row.scores, metrics))]


def _known(part: Part, metrics: Sequence[str]) -> list[str]:
    return [metric for metric in metrics if metric in part.manifest.metrics]


def _direction(part: Part, metric: str) -> bool | None:
    record = part.manifest.metrics.get(metric)
    return None if record is None else record.higher_is_better


def _best_other(
    part: Part, rows: Sequence[Row], metric: str, highlight: str | None
) -> tuple[Row, Row] | None:
    """The best row of another label and the highlighted row, if the two can be compared."""
    ours, higher = first_with_label(rows, highlight), _direction(part, metric)
    able = [row for row in rows if row.scores(metric) and row.competes(metric)]
    others = [row for row in able if row.label != highlight]
    if any(row.has_missing_fits for row in rows):  # the best other model is not known yet
        return None
    if ours is None or ours not in able or higher is None or not others:
        return None
    return (max if higher else min)(others, key=lambda row: fmean(row.scores(metric))), ours


def _highlight_tests(
    part: Part, rows: Sequence[Row], metrics: Sequence[str], highlight: str
) -> Comparisons:
    columns: dict[tuple[Row, Row], list[str]] = {}
    for metric in metrics:
        if pair := _best_other(part, rows, metric, highlight):
            columns.setdefault(pair, []).append(metric)
    tests: Comparisons = {}
    for pair, its_columns in columns.items():
        tests |= compare_rows(part.results, [pair], its_columns)
    return tests


def _fitted(
    part: Part,
    rows: Sequence[Row],
    metric: str,
    lines: Sequence[Line],
    tests: Comparisons,
    highlight: str | None,
) -> Column:
    decimals = Published(part.manifest, [metric]).decimals(metric)
    scores = score_cells(part.manifest, rows, metric, tests.get(metric, {}), decimals)
    cells = dict(zip(rows, scores, strict=True))
    rivals = [row for row in rows if row.competes(metric)]
    underlined = underline_second([cells[row] for row in rivals], _direction(part, metric))
    cells |= zip(rivals, underlined, strict=True)
    for row, test in tests.get(metric, {}).items():
        facts: dict[str, Value] = {
            "_against": test.base.name,
            "_low": test.difference.low,
            "_high": test.difference.high,
        }
        mark = SIGNIFICANT if highlight and test.better else cells[row].mark
        cells[row] = replace(cells[row], mark=mark, data={**cells[row].data, **facts})
    return score_column(part, metric, lines, cells)


def _improvement(part: Part, rows: Sequence[Row], metric: str, highlight: str | None) -> Cell:
    """Positive where the highlighted model is better, whichever way the metric points."""
    if (pair := _best_other(part, rows, metric, highlight)) is None:
        return Cell()
    theirs, ours = (fmean(row.scores(metric)) for row in pair)
    if not theirs:
        return Cell()
    gain = (ours - theirs if _direction(part, metric) else theirs - ours) / abs(theirs)
    return Cell(f"{fixed(100 * gain, 1, '+')}%", {"_improvement": gain})


def _quoted(published: Published, label: str, metric: str, letters: Mapping[str, str]) -> Cell:
    record = published.records.get(label)
    if record is None or metric not in record.scores:
        return Cell()
    score = record.scores[metric]
    data: dict[str, str | float] = {"_published": score, "_published_source": record.source}
    return Cell(fixed(score, published.decimals(metric)), data, letters[record.source], italic=True)


def _were_made(tests: Comparisons) -> bool:
    return any(
        not test.difference.untested for column in tests.values() for test in column.values()
    )


def _highlight_legend(tests: Mapping[Part, Comparisons]) -> str:
    if not any(map(_were_made, tests.values())):
        return ""
    untested = [m for each in tests.values() for m in each if not _were_made({m: each[m]})]
    names = "; ".join(dict.fromkeys(map(metric_title, untested)))
    return captions.join(
        f"{SIGNIFICANT} better and {WORSE} worse than that model at p < {LEVEL}"
        f" ({method(part.manifest for part in tests)};"
        " one test a column, not corrected across columns).",
        f"Not tested: {names}." if names else "",
    )


def _reference_legend(rows: Mapping[Part, Sequence[Row]], tests: Mapping[Part, Comparisons]) -> str:
    def references(part: Part) -> str:
        kinds = dict.fromkeys(is_ranking(m) for m, column in tests[part].items() if column)
        found = (reference_row(part.manifest, rows[part], ranking=kind) for kind in kinds)
        names = list(dict.fromkeys(row.name for row in found if row))
        if len(names) == 2:
            names = [
                f"{n} for {'ranking' if k else 'errors'}" for n, k in zip(names, kinds, strict=True)
            ]
        return f"Reference: {listed(names)}." if names else "No tests."

    if not any(map(_were_made, tests.values())):
        return ""
    return captions.join(
        f"{BETTER} better and {WORSE} worse than the reference at p < {LEVEL}"
        f" ({method(part.manifest for part in tests)}, Holm-corrected within a column).",
        per_part(list(rows), references),
    )
