"""A fit's scores by user, by item and by group, gathered from scoring's bands."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from recbench.common.bands import distinct
from recbench.data.dataset import Rows
from recbench.data.training import Training
from recbench.evaluation.columns import ranking_metrics
from recbench.evaluation.groups import GroupScores
from recbench.evaluation.parquet_bands import ParquetBands
from recbench.evaluation.protocol import Protocol
from recbench.evaluation.scoring import Band
from recbench.evaluation.spec import EvaluateSpec


class Breakdowns:
    """Give `add` to `score` as its `each_band`. `by_item` is for a split that draws items."""

    def __init__(
        self, train: Training, test: Rows, spec: EvaluateSpec, protocol: Protocol, by_item: bool
    ) -> None:
        self._ids = train.users.ids
        self.users = ParquetBands()
        self.items = ItemTotals(train, test, spec) if by_item else None
        self.groups = GroupScores(train, spec, protocol)
        self.seconds = 0.0  # spent here, which is no cost of the model

    def add(self, band: Band) -> None:
        started = perf_counter()
        self.users.add(_columns("user", self._ids[band.users], band.totals))
        self.groups.add(band)
        if self.items:
            self.items.add(band)
        self.seconds += perf_counter() - started


class ItemTotals:
    """Each score as a sum and a count for each test item, where it can be split so.

    A user's ranking score is credited to the items that were hit, and the user's count of 1 is
    shared among their relevant items.
    """

    def __init__(self, train: Training, test: Rows, spec: EvaluateSpec) -> None:
        self._items, self._metrics = distinct(test.item), ranking_metrics(spec)
        self._ids = train.items.ids[self._items]
        self._totals: dict[str, np.ndarray] = {}

    def add(self, band: Band) -> None:
        if band.rated_items is not None:
            for suffix, chosen in band.row_subsets.items():
                items = band.rated_items[chosen]
                for name, loss in band.losses.items():
                    self._add(name + suffix, (items, loss[chosen]), (items, None))
        if (lists := band.lists) is None:
            return
        for column, (k, metric) in self._metrics.items():
            top = lists.top(k)
            if (credit := metric.per_hit(top)) is None:
                continue
            for suffix, chosen in band.user_subsets.items():
                hits, shares = top.hits & chosen[:, None], chosen / lists.n_relevant
                counts = lists.relevant_items, np.repeat(shares, lists.n_relevant)
                self._add(column + suffix, (top.items[hits], credit[hits]), counts)

    def _add(self, column: str, *sums_and_counts: tuple[np.ndarray, np.ndarray | None]) -> None:
        totals = self._totals.setdefault(column, np.zeros((2, len(self._items))))
        for total, (items, weights) in zip(totals, sums_and_counts, strict=True):
            total += np.bincount(np.searchsorted(self._items, items), weights, len(total))

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(_columns("item", self._ids, self._totals))


def _columns(unit: str, ids: np.ndarray, totals: Mapping[str, Any]) -> dict[str, Any]:
    columns = {unit: pd.array(ids, dtype="string")}
    for column, (sums, counts) in totals.items():
        columns |= {f"{column}:sum": sums, f"{column}:count": counts}
    return columns
