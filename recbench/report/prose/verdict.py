"""How the model under study, or else the best one, stands against its best rival."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import metric_title
from recbench.report.model_rows import ModelRow, extra_side_data, first_with_label
from recbench.report.paired_tests import compare_rows
from recbench.report.prose.words import join, listed, spaced
from recbench.report.table import significant


class Rivalry(NamedTuple):
    other: ModelRow
    ours: ModelRow

    def gain(self, data: DatasetResults, metric: str) -> float | None:
        """As a share of the other's score. Positive where ours is better, for an error too."""
        theirs, ours = (fmean(row.scores(metric)) for row in self)
        sign = 1 if data.higher_is_better(metric) else -1
        return sign * (ours - theirs) / abs(theirs) if theirs else None


def rivalry(data: DatasetResults, metric: str) -> Rivalry | None:
    """None unless the two can be compared. While fits are missing, the best is not known."""
    rows, higher = data.main_rows, data.higher_is_better(metric)
    if higher is None or any(row.has_missing_fits for row in rows):
        return None
    able = [row for row in rows if row.scores(metric) and row.competes(metric)]
    able.sort(key=lambda row: fmean(row.scores(metric)), reverse=higher)
    highlight = data.options.highlight
    ours = first_with_label(rows, highlight) if highlight else next(iter(able), None)
    if ours is None or ours not in able:
        return None
    return next((Rivalry(row, ours) for row in able if row.label != ours.label), None)


def verdicts(datasets: Sequence[DatasetResults]) -> Iterator[str]:
    """A few sentences for each data set's leading error and ranking metric."""
    for data in datasets:
        for metric in data.lead_metrics:
            if (pair := rivalry(data, metric)) and (gain := pair.gain(data, metric)) is not None:
                yield _verdict(data, metric, pair, gain)


def _verdict(data: DatasetResults, metric: str, pair: Rivalry, gain: float) -> str:
    theirs, ours = (significant(fmean(row.scores(metric)), 4) for row in pair)
    test = compare_rows(data.results, [pair], [metric])[metric].get(pair.ours)
    if test is None or test.difference.untested:
        certainty = "The difference could not be tested."
    else:
        p = "p < 0.001" if test.p_holm < 0.001 else f"p = {test.p_holm:.3f}"
        certainty = f"The difference is {'not ' * (test.better is None)}significant ({p})."
    kinds = listed(map(spaced, sorted(extra_side_data(pair).get(pair.ours.key, ()))))
    return join(
        f"On {data.title}, {pair.ours.name} has {metric_title(metric)} {ours}. That is"
        f" {abs(gain):.1%} {'better' if gain >= 0 else 'worse'} than {pair.other.name} ({theirs}),"
        " the best other model.",
        certainty,
        f"Of the two, only {pair.ours.name} reads {kinds}." * bool(kinds),
    )
