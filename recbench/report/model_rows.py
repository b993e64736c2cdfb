"""A table's row: one label and solver, over the study's splits and model seeds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

from recbench.report.metric_names import is_ranking
from recbench.report.table import GIVEN, SAMPLED, SIDE_DATA, TIMED_OUT, Cell, Column, Value
from recbench.saved.records import FitRecord, Manifest
from recbench.saved.results import Results

UNSCORED = ("diverged", "failed", "missing")
# Results of release 0.2 do not say which fits a seed changes. These models were known not to.
_UNSEEDED_IN_0_2 = (
    *("global-mean", "user-mean", "item-mean", "popularity", "baseline", "smoother", "precomputed"),
    *("item-knn", "user-knn", "rp3beta", "ease", "pure-svd", "gf-cf", "cheby-cf", "irspack-ease"),
    *("irspack-item-knn", "irspack-rp3beta", "similaripy-item-knn", "similaripy-rp3beta"),
)


@dataclass(frozen=True, eq=False)
class ModelRow:
    label: str
    solver: str
    name: str  # the label, and the solver where the label has several
    fits: list[FitRecord]  # by split, then by model seed; none for published figures alone
    expected_fits: int  # one for each split and model seed
    seeded: bool = False  # another seed would give other fits

    @property
    def key(self) -> tuple[str, str]:
        """What names it on every data set."""
        return self.label, self.solver

    @property
    def lacks_seeds(self) -> bool:
        """Whether it is seeded, and has only one fit."""
        return self.seeded and len(self.fits) == 1

    @property
    def has_missing_fits(self) -> bool:
        return any(fit.status == "missing" for fit in self.fits)

    @property
    def seeds(self) -> int:
        """The most fits that it has on one split."""
        return max(1, len({fit.model_seed for fit in self.fits}))

    def by_split(self) -> list[list[FitRecord]]:
        return [list(fits) for _, fits in groupby(self.fits, key=lambda fit: fit.split)]

    @property
    def problem(self) -> str:
        """Why it shows no mean. A mean of only the fits that went well would be too good."""
        return self._tally(fit.status for fit in self.fits if fit.status in UNSCORED)

    @property
    def timed_out(self) -> bool:
        return any(fit.status == "time-limit" for fit in self.fits)

    @property
    def status(self) -> str:
        return self._tally(map(_status, self.fits))

    @property
    def ranking(self) -> str:
        """How its ranked lists came about: "full", "given" or "sampled", as in `FitRecord`."""
        kinds = set(map(_ranking, self.fits))
        return next((kind for kind in ("sampled", "given") if kind in kinds), "full")

    def competes(self, column: str) -> bool:
        """Whether it may be bold, be tested or be the reference. Sampled lists may not."""
        return bool(self.fits) and not (is_ranking(column) and self.ranking == "sampled")

    def has_cells(self, columns: Iterable[str]) -> bool:
        """Whether it has a score to show in these columns, or a reason why it has none."""
        return bool(self.problem) or any(map(self.scores, columns))

    def mark(self, ranked: bool) -> str:
        """For a time limit and, beside ranking metrics, for another tool's lists."""
        lists = {"given": GIVEN, "sampled": SAMPLED}.get(self.ranking, "")
        return TIMED_OUT * self.timed_out + lists * ranked

    def facts(self, ranked: bool) -> dict[str, Value]:
        """What CSV says in place of those marks."""
        ranking = {"ranking": self.ranking if self.fits else None} if ranked else {}
        kinds = " ".join(sorted({kind for fit in self.fits for kind in fit.side_data}))
        return {"status": self.status or "published", **ranking, "side_data": kinds}

    def _tally(self, words: Iterable[str]) -> str:
        """Such as "converged 4/5, not run 1/5"."""
        expected = self.expected_fits
        counts = Counter([*words, *["not run"] * (expected - len(self.fits))])
        return ", ".join(w if n == expected else f"{w} {n}/{expected}" for w, n in counts.items())

    def scores(self, column: str) -> list[float]:
        """A value for each split that has such test rows; none if any fit went wrong.

        Each is a mean over the model seeds. With only one split, each seed gives a value.
        """
        if self.problem:
            return []
        splits = self.by_split()
        repeats = splits if len(splits) > 1 else [[fit] for fit in self.fits]
        values = ([fit.scores[column] for fit in fits if column in fit.scores] for fits in repeats)
        return [each[0] if len(each) == 1 else fmean(each) for each in values if each]


def _ranking(fit: FitRecord) -> str:
    # Older folders do not record that lists were given.
    unrecorded = fit.model == "precomputed" and fit.ranking == "full"
    return "given" if unrecorded and any(map(is_ranking, fit.scores)) else fit.ranking


def _status(fit: FitRecord) -> str:
    if fit.status == "time-limit" and fit.time_limit is not None:
        return f"time-limit ({fit.time_limit:g}s)"  # no space to wrap at
    return fit.status


def model_rows(results: Results) -> list[ModelRow]:
    """The rows in study order, with a label's solvers together."""
    order = {split.name: number for number, split in enumerate(results.manifest.splits)}
    labels: dict[str, dict[str, list[FitRecord]]] = {}
    for fit in results.planned:
        labels.setdefault(fit.label, {}).setdefault(fit.solver, []).append(fit)
    rows = []
    for label, solvers in labels.items():
        for solver, fits in solvers.items():
            fits.sort(key=lambda fit: order.get(fit.split, len(order)))
            per_split = Counter(fit.split for fit in fits)
            not_run = len(order.keys() - per_split.keys()) * max(per_split.values())
            name = f"{label} ({solver})" if len(solvers) > 1 else label
            seeded = any(_is_seeded(fit, results.manifest) for fit in fits)
            rows.append(ModelRow(label, solver, name, fits, len(fits) + not_run, seeded))
    return rows


def _is_seeded(fit: FitRecord, manifest: Manifest) -> bool:
    if fit.seeded is not None:
        return fit.seeded
    if manifest.study.get("model_seeds"):  # then only seeded models were given one
        return fit.model_seed is not None
    return fit.model not in _UNSEEDED_IN_0_2


def first_with_label(rows: Sequence[ModelRow], label: str | None) -> ModelRow | None:
    return next((row for row in rows if row.label == label), None)


def extra_side_data(rows: Sequence[ModelRow]) -> dict[tuple[str, str], set[str]]:
    """By a row's key, the kinds of side data that it reads and some other row does not."""
    read: dict[tuple[str, str], set[str]] = {}
    for row in rows:
        if row.fits and not row.problem:
            read.setdefault(row.key, set()).update(*(fit.side_data for fit in row.fits))
    shared = set.intersection(*read.values()) if read else set()
    return {key: kinds - shared for key, kinds in read.items() if kinds - shared}


def name_columns(rows: Sequence[ModelRow], *, ranked: bool = False) -> list[Column]:
    """The columns that say which row is which. A solver is named only where there is a choice."""
    extra = extra_side_data(rows)
    labels = []
    for row in rows:  # a model may read nothing on one of a study's data sets
        reads = any(extra.get(row.key, set()).intersection(fit.side_data) for fit in row.fits)
        labels.append(Cell(row.name, {"": row.label}, row.mark(ranked) + SIDE_DATA * reads))
    facts = [Cell("", {"solver": row.solver, **row.facts(ranked)}) for row in rows]
    return [
        Column("label", "Model", labels, numeric=False, repeated=True),
        Column("", "", facts, csv_only=True),
    ]


def one_for_each_label(rows: Iterable[ModelRow], *columns: str) -> list[ModelRow]:
    """Among the rows that compete in all of `columns`, the solver with the lowest objective."""
    labels: dict[str, list[ModelRow]] = {}
    for row in rows:
        if all(row.scores(column) and row.competes(column) for column in columns):
            labels.setdefault(row.label, []).append(row)
    return [
        min(own, key=lambda r: sum(f.objective or 0 for f in r.fits)) for own in labels.values()
    ]


def mean_count(rows: Sequence[ModelRow], name: str) -> float | None:
    """A count of test rows or users, such as `n_warm`, as a mean over the splits."""
    counts = {fit.split: fit.scores[name] for row in rows for fit in row.fits if name in fit.scores}
    mean = fmean(counts.values()) if counts else None
    return int(mean) if mean is not None and mean.is_integer() else mean


def has_cold_users(rows: Sequence[ModelRow]) -> bool:
    """Whether any ranked user has no training row."""
    return bool(mean_count(rows, "n_ranked_cold_user"))
