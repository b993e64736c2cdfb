"""A table's row: one label and solver, over the study's splits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from recbench.report.table import TIMED_OUT, Cell, Column
from recbench.saved.records import FitRecord
from recbench.saved.results import Results

UNSCORED = ("diverged", "failed")


@dataclass(frozen=True, eq=False)
class Entry:
    label: str
    solver: str
    name: str  # the label, and the solver where the label has several
    fits: list[FitRecord]  # in the order of the splits
    splits: int  # how many the study has

    @property
    def problem(self) -> str:
        """Why there is no mean to show. One over the splits that went well would flatter."""
        counts = Counter[str](fit.status for fit in self.fits if fit.status in UNSCORED)
        counts["not run"] = self.splits - len(self.fits)
        return ", ".join(self._share(word, count) for word, count in counts.items() if count > 0)

    @property
    def timed_out(self) -> bool:
        return any(fit.status == "time-limit" for fit in self.fits)

    @property
    def status(self) -> str:
        counts = Counter(_status(fit) for fit in self.fits)
        counts["not run"] = self.splits - len(self.fits)
        return ", ".join(self._share(word, count) for word, count in counts.items() if count > 0)

    def _share(self, word: str, count: int) -> str:
        return word if count == self.splits else f"{word} {count}/{self.splits}"

    def scores(self, column: str) -> list[float]:
        """A value for each split that has such test rows; none if any split went wrong."""
        if self.problem:
            return []
        return [fit.scores[column] for fit in self.fits if column in fit.scores]


def _status(fit: FitRecord) -> str:
    if fit.status == "time-limit" and fit.time_limit is not None:
        return f"time-limit ({fit.time_limit:g}s)"  # no space to wrap at
    return fit.status


def entries_of(results: Results) -> list[Entry]:
    """The rows in study order, with a label's solvers together."""
    order = {split.name: number for number, split in enumerate(results.manifest.splits)}
    labels: dict[str, dict[str, list[FitRecord]]] = {}
    for fit in results.fits:
        labels.setdefault(fit.label, {}).setdefault(fit.solver, []).append(fit)
    return [
        Entry(
            label,
            solver,
            f"{label} ({solver})" if len(solvers) > 1 else label,
            sorted(fits, key=lambda fit: order.get(fit.split, len(order))),
            max(len(order), len(fits)),
        )
        for label, solvers in labels.items()
        for solver, fits in solvers.items()
    ]


def first_with_label(entries: Sequence[Entry], label: str | None) -> Entry | None:
    return next((entry for entry in entries if entry.label == label), None)


def name_columns(entries: Sequence[Entry]) -> list[Column]:
    """The columns that say which row is which. CSV gets the status in place of the mark."""
    labels = [
        Cell(entry.label, {"": entry.label}, TIMED_OUT if entry.timed_out else "")
        for entry in entries
    ]
    solvers = [
        Cell(entry.solver or "–", {"solver": entry.solver, "status": entry.status})
        for entry in entries
    ]
    return [
        Column("label", "Model", labels, numeric=False),
        Column("", "Solver", solvers, numeric=False),
    ]
