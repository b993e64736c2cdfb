"""A paper's main table and its ablations, with a group of columns for each data set."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from recbench.evaluation.significance import LEVEL
from recbench.report import captions
from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import is_ranking, metric_title
from recbench.report.model_rows import ModelRow, first_with_label, label_column, repeats
from recbench.report.paired_tests import Comparisons, compare_rows, method, why_untested
from recbench.report.table import (
    BETTER,
    SIGNIFICANT,
    WORSE,
    Cell,
    Column,
    Table,
    Value,
    csv_column,
    fixed,
    underline_second,
)
from recbench.report.tables.published import Published, source_letters, sources_sentence
from recbench.report.tables.scores import Score, pivot

_Rows = Mapping[DatasetResults, list[ModelRow]]
_Tests = Mapping[DatasetResults, Comparisons]
_IMPROVEMENT = "Improvement: the last fitted model's gain over its column's best other model."


def main_table(datasets: Sequence[DatasetResults]) -> Table | None:
    """The other models, the highlighted one, its improvement, and then published figures."""
    highlight = datasets[0].options.highlight
    rows = {
        data: [
            row
            for row in data.rows
            if row.fits[0].ablation_of is None and row.has_cells(data.paper_metrics)
        ]
        for data in datasets
    }
    shown = _in_study_order(datasets, (row for own in rows.values() for row in own))
    if not (shown := sorted(shown, key=lambda row: row.label == highlight)):
        return None
    rivalries = {  # the best other row and the highlighted one
        (data, metric): pair
        for data in datasets
        for metric in data.paper_metrics
        if (pair := _best_other(data, rows[data], metric))
    }
    tests = {
        data: {
            metric: compare_rows(data.results, [pair], [metric])[metric]
            for (own, metric), pair in rivalries.items()
            if own is data
        }
        if highlight
        else data.test_against_reference(rows[data], data.paper_metrics)
        for data in datasets
    }
    quoted = {data: Published(data.manifest, data.paper_metrics) for data in datasets}
    records = [record for each in quoted.values() for record in each.records.values()]
    letters, quoted_labels = source_letters(records), list({r.label: None for r in records})

    improves = bool(rivalries)
    kinds = ["fitted"] * len(shown) + ["improvement"] * improves
    kinds += ["published"] * len(quoted_labels)
    names = [*label_column(shown).cells, *[Cell("Improvement", {"": highlight})] * improves]
    names += [Cell(f"{label} (published)", {"": label}, italic=True) for label in quoted_labels]
    columns = [
        replace(label_column(shown), cells=names),
        csv_column("solver", [row.solver for row in shown] + [""] * (len(kinds) - len(shown))),
        csv_column("row", kinds),
    ]
    scores = [
        _main_score(data, row, metric, tests[data], quoted[data].decimals(metric))
        for data in datasets
        for metric in data.paper_metrics
        for row in rows[data]
    ]
    fitted = pivot(scores, [row.key for row in shown])
    for data in datasets:
        for metric in data.paper_metrics:
            cells = fitted.get((data, metric), [Cell(data={"": None})] * len(shown))
            cells = underline_second(cells, data.higher_is_better(metric))
            if highlight:
                cells = [replace(c, mark=c.mark.replace(BETTER, SIGNIFICANT)) for c in cells]
            cells += [_improvement(data, metric, rivalries.get((data, metric)))] * improves
            cells += [_quoted(quoted[data], label, metric, letters) for label in quoted_labels]
            columns.append(_column(data, metric, cells))

    titles = list(dict.fromkeys(metric_title(m) for data in datasets for m in data.paper_metrics))
    on = captions.listed([data.name or data.manifest.data.name for data in datasets])
    caption = captions.join(
        f"{captions.listed(titles)} on {on}.",
        "The best is bold and the second underlined.",
        captions.protocols(datasets),
    )
    legend = _highlight_legend if highlight else _reference_legend
    note = captions.join(
        _IMPROVEMENT * improves,
        legend(rows, tests) if any(_tested(each) for each in tests.values()) else "",
        why_untested(tests.values()),
        sources_sentence(letters),
        _details(rows),
    )
    groups = [row.label == highlight for row in shown] + [True] * improves
    groups += [None] * len(quoted_labels)  # type: ignore[list-item]
    return Table("main", "Main results", caption, columns, groups, note, for_paper=True)


def joint_ablations_table(datasets: Sequence[DatasetResults]) -> Table | None:
    """Each full model above its ablations."""
    if not (datasets := [data for data in datasets if data.ablations]):
        return None
    families: dict[Hashable, list[ModelRow]] = {}
    for data in datasets:
        for full, ablations in data.ablations.items():
            families.setdefault(full.key, [full]).extend(ablations)
    lines = [
        (family, row)
        for family, (full, *ablations) in families.items()
        for row in (full, *_in_study_order(datasets, ablations))
    ]
    tests = {data: data.test_ablations(data.paper_metrics) for data in datasets}
    scores = [
        # A full model that is itself an ablation is tested in the group of its own full model.
        replace(_score(data, row, metric), line=(full.key, row.key), block=full, test=test)
        for data in datasets
        for metric in data.paper_metrics
        for full, ablations in data.ablations.items()
        for row, test in [(full, None), *((r, tests[data][metric].get(r)) for r in ablations)]
    ]
    cells, shown = pivot(scores, [(f, row.key) for f, row in lines]), [row for _, row in lines]
    columns = [
        label_column(shown),
        csv_column("solver", (row.solver for row in shown)),
        *(_column(data, m, cells[data, m]) for data in datasets for m in data.paper_metrics),
    ]
    caption = captions.join(
        "Each group starts with a full model, and its best is bold.", captions.protocols(datasets)
    )
    note = captions.join(
        f"{BETTER} better and {WORSE} worse than the full model at p < {LEVEL}"
        f" ({method(data.manifest for data in datasets)}, Holm-corrected within a column).",
        why_untested(tests.values()),
        _details({data: data.ablation_rows for data in datasets}),
    )
    groups = [family for family, _ in lines]
    return Table("ablations", "Ablations", caption, columns, groups, note, for_paper=True)


def _in_study_order(datasets: Sequence[DatasetResults], rows: Iterable[ModelRow]) -> list[ModelRow]:
    """One row for each label and solver. A model may be absent from the first data set."""
    places = {label: place for data in datasets for place, label in enumerate(data.runs)}
    return [*{r.key: r for r in sorted(rows, key=lambda r: places.get(r.label, 0))}.values()]


def _score(data: DatasetResults, row: ModelRow, metric: str) -> Score:
    """It takes its row's marks and status, which vary by data set."""
    ranked = is_ranking(metric)
    facts = {f"_{name}": fact for name, fact in row.facts(ranked=ranked).items()}
    return Score(data, row, metric, row.key, (data, metric), facts=facts, mark=row.mark(ranked))


def _main_score(
    data: DatasetResults, row: ModelRow, metric: str, tests: Comparisons, decimals: int
) -> Score:
    score = _score(data, row, metric)
    facts: dict[str, Value] = {}
    if test := tests.get(metric, {}).get(row):
        facts = {"_against": test.base.name, "_low": test.difference.low}
        facts["_high"] = test.difference.high
    return replace(score, test=test, least_decimals=decimals, facts={**facts, **score.facts})


def _column(data: DatasetResults, metric: str, cells: Sequence[Cell]) -> Column:
    key = f"{data.name}/{metric}" if data.name else metric  # no data set's name has a slash
    heading = data.name + " (sampled)" * bool(data.name and "negative" in data.manifest.protocol)
    return Column(key, metric_title(metric), cells, group=heading)


def _best_other(
    data: DatasetResults, rows: Sequence[ModelRow], metric: str
) -> tuple[ModelRow, ModelRow] | None:
    """The best row of another label and the highlighted row, if the two can be compared."""
    if any(row.has_missing_fits for row in rows):  # the best other model is not known yet
        return None
    ours, higher = first_with_label(rows, data.options.highlight), data.higher_is_better(metric)
    able = [row for row in rows if row.scores(metric) and row.competes(metric)]
    others = [row for row in able if row.label != data.options.highlight]
    if ours is None or ours not in able or higher is None or not others:
        return None
    return (max if higher else min)(others, key=lambda row: fmean(row.scores(metric))), ours


def _improvement(data: DatasetResults, metric: str, pair: Sequence[ModelRow] | None) -> Cell:
    """Positive where the highlighted model is better, whichever way the metric points."""
    theirs, ours = (fmean(row.scores(metric)) for row in pair) if pair else (0, 0)
    if not theirs:
        return Cell()
    gain = (ours - theirs if data.higher_is_better(metric) else theirs - ours) / abs(theirs)
    return Cell(f"{fixed(100 * gain, 1, '+')}%", {"_improvement": gain})


def _quoted(published: Published, label: str, metric: str, letters: Mapping[str, str]) -> Cell:
    record = published.records.get(label)
    if record is None or metric not in record.scores:
        return Cell()
    score = record.scores[metric]
    facts: dict[str, Value] = {"_published": score, "_published_source": record.source}
    text = fixed(score, published.decimals(metric))
    return Cell(text, facts, letters[record.source], italic=True)


def _tested(tests: Comparisons) -> list[str]:
    """The columns in which some row has a p-value."""
    return [m for m, own in tests.items() if not all(t.difference.untested for t in own.values())]


def _highlight_legend(rows: _Rows, tests: _Tests) -> str:
    untested = [m for each in tests.values() for m in each if m not in _tested(each)]
    names = "; ".join(dict.fromkeys(map(metric_title, untested)))
    return captions.join(
        f"{SIGNIFICANT} better and {WORSE} worse than that model at p < {LEVEL}"
        f" ({method(data.manifest for data in rows)};"
        " one test a column, not corrected across columns).",
        f"Not tested: {names}." if names else "",
    )


def _reference_legend(rows: _Rows, tests: _Tests) -> str:
    def references(data: DatasetResults) -> str:
        kinds = dict.fromkeys(is_ranking(m) for m, column in tests[data].items() if column)
        found = {kind: row for kind in kinds if (row := data.reference(rows[data], ranking=kind))}
        names = list({row.name: None for row in found.values()})
        if len(names) == 2:
            names = [f"{r.name} for {'ranking' if k else 'errors'}" for k, r in found.items()]
        return f"Reference: {captions.listed(names)}." if names else "No tests."

    return captions.join(
        f"{BETTER} better and {WORSE} worse than the reference at p < {LEVEL}"
        f" ({method(data.manifest for data in rows)}, Holm-corrected within a column).",
        captions.per_dataset(list(rows), references),
    )


def _details(rows: _Rows) -> str:
    """A note's account of the data, the splits, the metrics and the marks of single fits."""

    def ranked(data: DatasetResults) -> Sequence[ModelRow]:
        return rows[data] if any(map(is_ranking, data.paper_metrics)) else []

    def scope(data: DatasetResults) -> str:
        return captions.join(
            captions.ranked_users(data.manifest, ranked(data)),
            *(captions.some_splits(data.manifest, data.rows, m) for m in data.paper_metrics),
            captions.given_lists(ranked(data)),
        )

    return captions.join(
        captions.statuses([row for own in rows.values() for row in own]),
        captions.settings(
            list(rows),
            lambda data: repeats(data.manifest, rows[data]),
            lambda data: captions.variants(data.manifest, data.paper_metrics, ranked(data)),
            scope,
        ),
    )
