"""Scores by user activity and by item popularity. Groups follow from training counts alone."""

import numpy as np
import pandas as pd

from recbench.data.training import Training
from recbench.evaluation.columns import error_metrics, ranking_metrics
from recbench.evaluation.lists import Lists
from recbench.evaluation.protocol import Protocol
from recbench.evaluation.scoring import Band
from recbench.evaluation.spec import EvaluateSpec

_QUARTERS = np.array([0.25, 0.5, 0.75])
_GROUPS = 5  # those with no row, and four more


class GroupScores:
    """Group 0 has no training row, and equal counts are never parted.

    Groups 1 to 4 hold about a quarter each of the training users, or the items behind about a
    quarter each of the training rows.
    """

    def __init__(self, train: Training, spec: EvaluateSpec, protocol: Protocol) -> None:
        self._errors, self._ranking = error_metrics(spec), ranking_metrics(spec)
        self._counts = {"user": protocol.user_counts(train), "item": train.item_counts}
        active, ascending = train.user_counts[train.user_counts > 0], np.sort(train.item_counts)
        ends = {
            "user": np.quantile(active, _QUARTERS, method="inverted_cdf"),
            "item": ascending[np.searchsorted(np.cumsum(ascending), _QUARTERS * len(train.rows))],
        }
        self._group = {
            by: np.where(counts > 0, 1 + np.searchsorted(ends[by], counts), 0).astype(np.int8)
            for by, counts in self._counts.items()
        }
        # Each group's sum and count, by "user" or "item" and by score column.
        self._totals = {
            by: {column: np.zeros((2, _GROUPS)) for column in (*self._errors, *self._ranking)}
            for by in self._counts
        }

    def add(self, band: Band) -> None:
        group = self._group["user"][band.users]
        for column, totals in self._totals["user"].items():
            if column in band.totals:
                totals += [np.bincount(group, part, _GROUPS) for part in band.totals[column]]
        for name, loss in band.losses.items():
            group = self._group["item"][band.rated_items]
            self._totals["item"][name] += [np.bincount(group, w, _GROUPS) for w in (loss, None)]
        if band.lists:
            self._add_lists(band.lists)

    def _add_lists(self, lists: Lists) -> None:
        """The lists stay as they are, and only one group's test items count as relevant."""
        item_group, n = self._group["item"], len(lists.users)
        relevant_group = item_group[lists.relevant_items]
        cells = np.repeat(np.arange(n), lists.n_relevant) * _GROUPS + relevant_group
        n_relevant = np.bincount(cells, minlength=n * _GROUPS).reshape(n, _GROUPS)
        hit_group = np.where(lists.hits, item_group[lists.items], -1)
        for group in np.flatnonzero(n_relevant.any(axis=0)):
            rows = np.flatnonzero(n_relevant[:, group])
            own = relevant_group == group
            within = Lists(
                lists.k, lists.users[rows], lists.items[rows], hit_group[rows] == group,
                n_relevant[rows, group], lists.train,
                lists.relevant_items[own], lists.relevant_values[own],
            )  # fmt: skip
            for column, (k, metric) in self._ranking.items():
                if metric.uses_hits:
                    values = np.asarray(metric.per_user(within.top(k)), np.float64)
                    scored = np.count_nonzero(~np.isnan(values))
                    self._totals["item"][column][:, group] += np.nansum(values), scored

    def frame(self) -> pd.DataFrame:
        """A row for each group and score column. The group's members have `low` to `high` rows."""
        roots = {name for name, metric in self._errors.items() if metric.pooling == "root-mean"}
        rows = []
        for by, counts in self._counts.items():
            members = {g: counts[self._group[by] == g] for g in np.unique(self._group[by])}
            spans = {g: (own.min(), own.max()) for g, own in members.items()}
            for column, (sums, sizes) in self._totals[by].items():
                for g in np.flatnonzero(sizes):
                    value = (sums[g] / sizes[g]) ** (0.5 if column in roots else 1)
                    rows.append((by, g, *spans[g], column, int(sizes[g]), value))
        return pd.DataFrame(rows, columns=["by", "group", "low", "high", "metric", "n", "value"])
