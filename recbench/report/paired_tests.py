"""Paired tests between a table's rows, from their fits' saved totals by user and by item."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.evaluation.significance import LEVEL, Difference, FitTotals, Totals, compare, holm
from recbench.report.long_tables import open_table
from recbench.report.model_rows import ModelRow
from recbench.saved.records import FitRecord, Manifest
from recbench.saved.results import Results

_HELD_BYTES = 16 * 2**20  # with many users, columns are read a few at a time
_BYTES_PER_UNIT = 16  # a sum and a count

_REASONS = {
    "few users": "too few users to test",
    "few items": "too few items to test",
    "by item": "not tested: no score by item",
}


@dataclass(frozen=True)
class Comparison:
    """A row's score minus that of `base`."""

    base: ModelRow
    difference: Difference
    p_holm: float
    wins: bool | None  # whether the fits that were made beat those of `base`; None if unclear

    @property
    def better(self) -> bool | None:
        """Whether the model beats `base`, whatever their seeds; None if the test cannot tell."""
        return None if self.difference.untested else self.wins

    def verdict(self, row: ModelRow) -> str:
        if reason := _REASONS.get(self.difference.untested):
            return reason
        scope = " in this fit" * bool(self.difference.untested)
        if self.wins is None:
            return f"no clear difference{scope}"
        return f"{(row if self.wins else self.base).name} is better{scope}"


Comparisons = dict[str, dict[ModelRow, Comparison]]  # by score column and row


def draws_items(manifest: Manifest) -> bool:
    # Results of release 0.2 do not record it.
    return manifest.draws_items or manifest.study.get("split", {}).get("kind") == "cold-item"


def compare_rows(
    results: Results, pairs: Sequence[tuple[ModelRow, ModelRow]], columns: Sequence[str]
) -> Comparisons:
    """Test each (base, row) pair in each column. A column is one family for Holm's correction."""
    metrics = results.manifest.metrics
    testable = [
        column
        for column in columns
        if column in metrics and metrics[column].pooling
        if metrics[column].higher_is_better is not None
    ]
    families: dict[str, list[tuple[ModelRow, ModelRow, Difference]]] = {
        column: [] for column in columns
    }
    saved = _SavedTotals(results, max((len(a.fits) + len(b.fits) for a, b in pairs), default=1))
    for start in range(0, len(testable), saved.columns_at_once):
        batch = tuple(testable[start : start + saved.columns_at_once])
        for base, row in pairs:
            for column in batch:
                if all(side.scores(column) and side.competes(column) for side in (base, row)):
                    difference = saved.compare(base, row, column, batch)
                    families[column] += [(base, row, difference)] if difference else []

    comparisons: Comparisons = {column: {} for column in columns}
    # Tests that await a fit count too, so that no mark rests on a study being unfinished.
    awaited = [1.0 for pair in pairs if any(row.has_missing_fits for row in pair)]
    for column, family in families.items():
        corrected = holm([*(found.p_of_these_fits for _, _, found in family), *awaited])
        for (base, row, difference), p in zip(family, corrected, strict=False):
            wins = (difference.estimate > 0) == metrics[column].higher_is_better
            p_holm = math.nan if difference.untested else p
            comparisons[column][row] = Comparison(
                base, difference, p_holm, wins if p < LEVEL else None
            )
    return comparisons


class _SavedTotals:
    """Reads the fits' tables `users` and `items`, and holds only a few columns of them."""

    def __init__(self, results: Results, fits_per_test: int) -> None:
        manifest = results.manifest
        self._results = results
        self._tables = ("users", "items") if draws_items(manifest) else ("users",)
        units = manifest.data.users + manifest.data.items * draws_items(manifest)
        per_column = _BYTES_PER_UNIT * max(1, min(units, max(s.n_test for s in manifest.splits)))
        self.columns_at_once = max(1, _HELD_BYTES // (per_column * fits_per_test))
        held = min(fits_per_test, _HELD_BYTES // per_column) * len(self._tables)
        self._read = lru_cache(held)(self._read_columns)
        self._open: Callable[[str, str], Any] = cache(partial(open_table, results))
        self._numbers: dict[tuple[str, str], np.ndarray] = {}  # by table and split
        self._ids = {table: pa.array([], pa.large_string()) for table in self._tables}

    def compare(
        self, base: ModelRow, row: ModelRow, column: str, batch: tuple[str, ...]
    ) -> Difference | None:
        """None if a fit has no totals by user. `batch` holds the columns to read with this one."""
        splits = [
            [[fit for fit in fits if column in fit.scores] for fits in pair]
            for pair in zip(base.by_split(), row.by_split(), strict=True)
        ]
        splits = [pair for pair in splits if all(pair)]
        fits = [fit for pair in splits for side in pair for fit in side]
        tables = [t for t in self._tables if all(self._has(fit, t, column) for fit in fits)]
        if not fits or "users" not in tables:
            return None

        def totals(fits: Sequence[FitRecord]) -> Iterator[FitTotals]:
            return ([self._totals(fit, t, column, batch) for t in tables] for fit in fits)

        pooling = str(self._results.manifest.metrics[column].pooling)
        found = compare(
            ((totals(first), totals(second)) for first, second in splits),
            pooling,
            (base.seeded, row.seeded),
            max(split.n_test / split.n_train for split in self._results.manifest.splits),
        )
        is_whole = len(tables) == len(self._tables)
        return found if is_whole else Difference(found.estimate, untested="by item")

    def _has(self, fit: FitRecord, table: str, column: str) -> bool:
        saved = self._open(fit.run, table)
        return saved is not None and f"{column}:sum" in saved.columns

    def _totals(self, fit: FitRecord, table: str, column: str, batch: tuple[str, ...]) -> Totals:
        if (table, fit.split) not in self._numbers:  # a split's fits list the same ids in one order
            (ids,) = self._open(fit.run, table).read([table.removesuffix("s")]).columns
            self._numbers[table, fit.split] = self._number(table, ids)
        found = self._read(fit.run, table, batch)
        sums, counts = (found[f"{column}:{part}"].to_numpy() for part in ("sum", "count"))
        return Totals(self._numbers[table, fit.split], sums, counts)

    def _read_columns(self, run: str, table: str, batch: tuple[str, ...]) -> pa.Table:
        names = [f"{column}:{part}" for column in batch for part in ("sum", "count")]
        return self._open(run, table).read(names)

    def _number(self, table: str, ids: pa.ChunkedArray) -> np.ndarray:
        """A number for each id, which is the same in every split."""
        if len(self._results.manifest.splits) == 1:
            return np.arange(len(ids), dtype=np.int32)
        known = pa.chunked_array([self._ids[table], *ids.cast(pa.large_string()).chunks])
        self._ids[table] = pc.unique(known)  # in the order of first appearance
        return pc.index_in(ids.cast(pa.large_string()), self._ids[table]).to_numpy()
