"""One data set's results, with what its tables and figures share: rows, metrics and tests."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from recbench.report.metric_names import is_ranking, parse_name
from recbench.report.model_rows import ModelRow, first_with_label, has_cold_users, model_rows
from recbench.report.paired_tests import Comparisons, compare_rows
from recbench.report.prose.bibliography import dataset_title
from recbench.saved.joint import JointResults
from recbench.saved.records import FitRecord
from recbench.saved.results import Results
from recbench.study.file.report_spec import ReportSpec

_MOST_DRAWN = 8  # labels, with the ablations


class DatasetResults:
    """`name` is that of the data set in a study of several, and otherwise empty."""

    def __init__(self, results: Results, name: str = "") -> None:
        self.results, self.name, self.manifest = results, name, results.manifest
        self.rows = model_rows(results)
        self.options = ReportSpec.parse(self.manifest.study.get("report", {}), "[report]")
        self.runs = {  # the entries of [[runs]], by label
            run.get("label") or run["model"]: run for run in self.manifest.study.get("runs", [])
        }

    @property
    def title(self) -> str:
        """What a paper calls the data. A file's name is the last resort."""
        data, study = self.manifest.data, self.manifest.study
        if named := study.get("data", {}).get("name"):
            return self.name or data.title or dataset_title(named)
        return self.name or data.title or study.get("name") or data.name.partition(".")[0]

    @cached_property
    def complete_fits(self) -> list[FitRecord]:
        """The fits of the labels that have none missing."""
        incomplete = {row.label for row in self.rows if row.has_missing_fits}
        return [fit for fit in self.results.fits if fit.label not in incomplete]

    @cached_property
    def main_rows(self) -> list[ModelRow]:
        full = (row for row in self.rows if row.fits[0].ablation_of is None)
        return [row for row in full if row.has_cells(self.paper_metrics)]

    @cached_property
    def drawn(self) -> list[ModelRow]:
        """The rows that figures show."""
        if labels := self.options.figure_models:
            return [row for row in self.rows if row.label in labels]
        is_crowded = len({row.label for row in self.rows}) > _MOST_DRAWN
        return [row for row in self.rows if not (is_crowded and row.fits[0].ablation_of)]

    def draws(self, label: str) -> bool:
        return any(row.label == label for row in self.drawn)

    @property
    def latex_labels(self) -> dict[str, str]:
        return {label: run["latex"] for label, run in self.runs.items() if run.get("latex")}

    @property
    def published_metrics(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.manifest.published for name in each.scores))

    def scored_metrics(self, rows: Iterable[ModelRow] | None = None) -> list[str]:
        """The score columns to show for these rows, by default all, in the manifest's order.

        Of the errors, only RMSE is broken down by warm and cold. The ranking metrics are broken
        down if a ranked user is cold.
        """
        rows = self.rows if rows is None else list(rows)
        cold_users = has_cold_users(rows)

        def is_shown(column: str) -> bool:
            metric, k, subset = parse_name(column)
            is_wanted = not subset or column in self.options.metrics
            if k is not None:
                return is_wanted or cold_users
            return not self.manifest.data.implicit and (is_wanted or metric == "rmse")

        scored = {column for row in rows for fit in row.fits for column in fit.scores}
        return [column for column in self.manifest.metrics if column in scored and is_shown(column)]

    def usual_metrics(self, rows: Iterable[ModelRow] | None = None) -> list[str]:
        """RMSE, cold items' RMSE and one NDCG by kind of user; failing those, the first metric."""
        columns = self.scored_metrics(rows)
        cutoffs = [k for metric, k, _ in map(parse_name, columns) if metric == "ndcg"]
        ndcg = f"ndcg@{10 if 10 in cutoffs else next(iter(cutoffs), 10)}"
        chosen = ["rmse", "rmse_cold_item", ndcg, f"{ndcg}_warm", f"{ndcg}_cold_user"]
        return [column for column in chosen if column in columns] or columns[:1]

    def headline_metrics(self, rows: list[ModelRow] | None = None) -> list[str]:
        """Those that `[report]` asks for and that have scores, or else the usual ones."""
        columns = self.scored_metrics(rows)
        return [c for c in self.options.metrics if c in columns] or self.usual_metrics(rows)

    @cached_property
    def paper_metrics(self) -> list[str]:
        """Those that `[report]` asks for, or else the published ones, or RMSE, recall and NDCG."""
        scored = self.scored_metrics()
        if asked_for := self.options.metrics:
            return [m for m in asked_for if m in scored or m in self.published_metrics] or asked_for
        if quoted := [m for m in self.published_metrics if m in scored]:
            return quoted
        usual = [m for m in self.usual_metrics() if not parse_name(m).subset]
        wanted = dict.fromkeys(name for m in usual for name in (m.replace("ndcg", "recall"), m))
        # A data set on which every fit failed keeps a column, to say so.
        return [m for m in wanted if m in scored] or ["rmse"]

    @property
    def lead_metrics(self) -> list[str]:
        """Of the paper's metrics, one error and one of ranking, which is NDCG if it is there."""
        by_choice = sorted(self.paper_metrics, key=lambda metric: not metric.startswith("ndcg@"))
        firsts = (next((m for m in by_choice if is_ranking(m) == kind), "") for kind in (0, 1))
        return list(filter(None, firsts))

    def higher_is_better(self, metric: str) -> bool | None:
        record = self.manifest.metrics.get(metric)  # None for one that is only published
        return None if record is None else record.higher_is_better

    def reference(self, rows: list[ModelRow], *, ranking: bool) -> ModelRow | None:
        """For errors or for ranking. Sampled lists give way to popularity, if it is there."""
        wanted = first_with_label(rows, self.manifest.reference)
        if not ranking:
            return wanted
        wanted = first_with_label(rows, self.manifest.ranking_reference) or wanted
        if wanted is None or wanted.ranking != "sampled":
            return wanted
        return next((row for row in rows if row.fits[0].model == "popularity"), wanted)

    def test_against_reference(self, rows: list[ModelRow], metrics: list[str]) -> Comparisons:
        tests: Comparisons = {}
        for ranking in (False, True):
            base = self.reference(rows, ranking=ranking)
            pairs = [(base, row) for row in rows if base and row is not base]
            columns = [metric for metric in metrics if is_ranking(metric) == ranking]
            tests |= compare_rows(self.results, pairs, columns)
        return tests

    @cached_property
    def tests(self) -> Comparisons:
        """Every row against the reference."""
        return self.test_against_reference(self.rows, self.scored_metrics())

    @cached_property
    def ablations(self) -> dict[ModelRow, list[ModelRow]]:
        """By full model, which is the one with the ablation's solver if there is one."""
        families: dict[ModelRow, list[ModelRow]] = {}
        for row in self.rows:
            same_solver = [other for other in self.rows if other.solver == row.solver]
            if full := first_with_label([*same_solver, *self.rows], row.fits[0].ablation_of):
                families.setdefault(full, []).append(row)
        return families

    @property
    def ablation_rows(self) -> list[ModelRow]:
        """Each full model, followed by its ablations."""
        return [row for full, rows in self.ablations.items() for row in (full, *rows)]

    def test_ablations(self, metrics: list[str]) -> Comparisons:
        pairs = [(full, row) for full, rows in self.ablations.items() for row in rows]
        return compare_rows(self.results, pairs, metrics)


def in_study_order(datasets: Sequence[DatasetResults], rows: Iterable[ModelRow]) -> list[ModelRow]:
    """One row for each label and solver. A model may be absent from the first data set."""
    order: list[str] = []
    for labels in (list(data.runs) for data in datasets):
        for before, label in zip([None, *labels], labels, strict=False):
            if label not in order:
                order.insert(order.index(before) + 1 if before else 0, label)
    places = {label: place for place, label in enumerate(order)}
    return [*{r.key: r for r in sorted(rows, key=lambda r: places.get(r.label, 0))}.values()]


def datasets_of(results: Results | JointResults) -> list[DatasetResults]:
    by_name = results if isinstance(results, JointResults) else {"": results}
    return [DatasetResults(each, name) for name, each in by_name.items()]
