"""A paper's main table and its ablations, with a group of columns for each data set."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from recbench.report.datasets import DatasetResults, in_study_order
from recbench.report.metric_names import is_ranking, metric_title
from recbench.report.model_rows import ModelRow, extra_side_data
from recbench.report.paired_tests import Comparison, compare_rows
from recbench.report.prose import captions
from recbench.report.prose.verdict import Rivalry, rivalry
from recbench.report.prose.words import listed
from recbench.report.table import (
    BETTER,
    SIDE_DATA,
    SIGNIFICANT,
    Cell,
    Column,
    Table,
    Value,
    csv_column,
    fixed,
    underline_second,
)
from recbench.report.tables.published import Published, source_letters, sources_note
from recbench.report.tables.scores import Score, pivot


def main_table(datasets: Sequence[DatasetResults]) -> Table | None:
    """The other models, the highlighted one and its improvement.

    Published figures stand under the model's own row, or at the end if it was not fitted.
    """
    highlight = datasets[0].options.highlight
    rows = {data: data.main_rows for data in datasets}
    everyone = [row for own in rows.values() for row in own]
    shown = sorted(in_study_order(datasets, everyone), key=lambda row: row.label == highlight)
    if not shown:
        return None
    places = [(data, metric) for data in datasets for metric in data.paper_metrics]
    rivalries = {place: found for place in places if highlight and (found := rivalry(*place))}
    tests = {
        data: {
            m: compare_rows(data.results, [r], [m])[m]
            for (d, m), r in rivalries.items()
            if d is data
        }
        if highlight
        else data.test_against_reference(rows[data], data.paper_metrics)
        for data in datasets
    }
    quoted = {data: Published(data.manifest, data.paper_metrics) for data in datasets}
    records = [record for each in quoted.values() for record in each.records.values()]
    letters, quoted_labels = source_letters(records), {record.label: None for record in records}

    lines: dict[tuple[str, Hashable], Cell] = {}  # by the kind of row, and the model
    last_rows = {row.label: row for row in shown}
    for row, name in zip(shown, _names(shown, everyone), strict=True):
        lines["fitted", row.key] = name
        if row.label in quoted_labels and row is last_rows[row.label]:
            lines["published", row.label] = Cell("\u2003published", name.data, italic=True)
    if rivalries:
        lines["improvement", highlight] = Cell("Improvement", {"": highlight})
    groups: list[object] = [name.data[""] == highlight for name in lines.values()]
    for label in (label for label in quoted_labels if label not in last_rows):
        lines["published", label] = Cell(label, {"": label}, italic=True)
        groups.append(None)

    solvers: dict[Hashable, str] = {row.key: row.solver for row in shown}
    columns = [
        Column("label", "Model", list(lines.values()), numeric=False, repeated=True),
        csv_column("solver", (solvers.get(model, "") for _, model in lines)),
        csv_column("row", (kind for kind, _ in lines)),
    ]
    for data, metric in places:
        scores = [
            _main_score(data, row, metric, tests[data].get(metric, {}).get(row), quoted[data])
            for row in rows[data]
        ]
        cells = pivot(scores, list(lines)).get((data, metric), [Cell(data={"": None})] * len(lines))
        cells = underline_second(cells, data.higher_is_better(metric))
        for number, (kind, model) in enumerate(lines):
            if kind == "published":
                cells[number] = _quoted(quoted[data], str(model), metric, letters)
            elif kind == "improvement":
                cells[number] = _improvement(data, metric, rivalries.get((data, metric)))
            elif highlight:
                mark = cells[number].mark.replace(BETTER, SIGNIFICANT)
                cells[number] = replace(cells[number], mark=mark)
        columns.append(_column(data, metric, cells))

    metrics = [metric for _, metric in places]
    subject = f"{listed(map(metric_title, metrics))} on {captions.titles(datasets)}"
    subject += ", with the improvement over the best other model fitted here" * bool(rivalries)
    table = Table("main", "Main results", f"{subject}.", columns, groups)
    table = replace(table, marks=[sources_note(letters)])
    against = ("the best other model", SIGNIFICANT) if highlight else ()
    return captions.explained(
        captions.with_tests(table, [*tests.values()], *against), rows, metrics
    )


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
        for row in (full, *in_study_order(datasets, ablations))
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
    rows = {data: data.ablation_rows for data in datasets}
    names = _names(shown, [row for own in rows.values() for row in own])
    columns = [
        Column("label", "Model", names, numeric=False, repeated=True),
        csv_column("solver", (row.solver for row in shown)),
        *(_column(data, m, cells[data, m]) for data in datasets for m in data.paper_metrics),
    ]
    subject = f"Ablations on {captions.titles(datasets)}, each under its full model."
    table = Table("ablations", "Ablations", subject, columns, [family for family, _ in lines])
    table = captions.with_tests(table, [*tests.values()], "the full model")
    return captions.explained(table, rows, (m for data in datasets for m in data.paper_metrics))


def _names(shown: Sequence[ModelRow], everyone: Sequence[ModelRow]) -> list[Cell]:
    extra = extra_side_data(everyone)
    return [Cell(row.name, {"": row.label}, SIDE_DATA * (row.key in extra)) for row in shown]


def _score(data: DatasetResults, row: ModelRow, metric: str) -> Score:
    """It takes its row's marks and status, which vary by data set."""
    ranked, line = is_ranking(metric), ("fitted", row.key)
    facts = {f"_{name}": fact for name, fact in row.facts(ranked=ranked).items()}
    return Score(data, row, metric, line, (data, metric), facts=facts, mark=row.mark(ranked))


def _main_score(
    data: DatasetResults, row: ModelRow, metric: str, test: Comparison | None, quoted: Published
) -> Score:
    score = _score(data, row, metric)
    facts: dict[str, Value] = {}
    if test:
        facts = {"_against": test.base.name, "_low": test.difference.low}
        facts["_high"] = test.difference.high
    decimals = quoted.decimals(metric)
    return replace(score, test=test, least_decimals=decimals, facts={**facts, **score.facts})


def _column(data: DatasetResults, metric: str, cells: Sequence[Cell]) -> Column:
    key = f"{data.name}/{metric}" if data.name else metric  # no data set's name has a slash
    heading = data.name + " (sampled)" * bool(data.name and "negative" in data.manifest.protocol)
    return Column(key, metric_title(metric), cells, group=heading)


def _improvement(data: DatasetResults, metric: str, pair: Rivalry | None) -> Cell:
    if pair is None or (gain := pair.gain(data, metric)) is None:
        return Cell()
    return Cell(f"{fixed(100 * gain, 1, '+')}%", {"_improvement": gain})


def _quoted(published: Published, label: str, metric: str, letters: Mapping[str, str]) -> Cell:
    record = published.records.get(label)
    if record is None or metric not in record.scores:
        return Cell()
    score = record.scores[metric]
    facts: dict[str, Value] = {"_published": score, "_published_source": record.source}
    text = fixed(score, published.decimals(metric))
    return Cell(text, facts, letters[record.source], italic=True)
