"""Scores by user activity and by item popularity. Groups follow from training counts alone."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recbench.common.bands import distinct, map_bands, occurrences, sums_by, take
from recbench.data.dataset import Rows
from recbench.data.training import Training
from recbench.evaluation.columns import error_metrics, list_metrics
from recbench.evaluation.metrics import Lists, RankingMetric
from recbench.evaluation.predictions import rated_rows
from recbench.evaluation.protocol import Protocol
from recbench.evaluation.relevance import Relevant
from recbench.evaluation.scoring import Scores, losses_of
from recbench.evaluation.spec import EvaluateSpec

_QUARTERS = np.array([0.25, 0.5, 0.75])
_GROUPS = 5  # those with no row, and four more
_LISTED_AT_ONCE = 1 << 17
_COLUMNS = ["by", "group", "low", "high", "metric", "n", "value"]

_Totals = tuple[str, np.ndarray, np.ndarray]  # a score column, and each group's sum and count


def group_scores(
    scores: Scores, train: Training, test: Rows, spec: EvaluateSpec, protocol: Protocol
) -> pd.DataFrame:
    """A row for each group and score column. The group's members have `low` to `high` rows.

    Group 0 has no row. Groups 1 to 4 hold about a quarter each of the training users, or the
    items behind about a quarter each of the training rows. Equal counts are never parted.
    """
    user_counts, item_counts = protocol.user_counts(train), train.item_counts
    active = train.user_counts[train.user_counts > 0]
    user_group = _groups(user_counts, np.quantile(active, _QUARTERS, method="inverted_cdf"))
    ascending = np.sort(item_counts)
    ends = np.searchsorted(np.cumsum(ascending), _QUARTERS * len(train.rows))
    item_group = _groups(item_counts, ascending[ends])
    by_item = [
        *_errors_by_item(scores, take(item_group, rated_rows(train, test).item), spec),
        *_lists_by_item(scores, item_group, train, test, spec, protocol),
    ]
    by_user = _by_user(scores, user_group[distinct(test.user)], spec)
    roots = {name for name, metric in error_metrics(spec).items() if metric.pooling == "root-mean"}
    rows = []
    for by, counts, group, totals in (
        ("user", user_counts, user_group, by_user),
        ("item", item_counts, item_group, by_item),
    ):
        spans = {g: (counts[group == g].min(), counts[group == g].max()) for g in np.unique(group)}
        for column, sums, sizes in totals:
            for g in np.flatnonzero(sizes):
                value = (sums[g] / sizes[g]) ** (0.5 if column in roots else 1)
                rows.append((by, g, *spans[g], column, int(sizes[g]), value))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _groups(counts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return np.where(counts > 0, 1 + np.searchsorted(ends, counts), 0).astype(np.int8)


def _by_user(scores: Scores, group: np.ndarray, spec: EvaluateSpec) -> Iterator[_Totals]:
    ranking = [f"{name}@{k}" for k in spec.k for name in list_metrics(spec)]
    for column in (*error_metrics(spec), *ranking):
        if f"{column}:sum" in scores.users:
            parts = (scores.users[f"{column}:{part}"] for part in ("sum", "count"))
            sums, sizes = (np.bincount(group, part, _GROUPS) for part in parts)
            yield column, sums, sizes


def _errors_by_item(scores: Scores, group: np.ndarray, spec: EvaluateSpec) -> Iterator[_Totals]:
    if (rows := scores.predictions) is None:
        return
    for name, metric in error_metrics(spec).items():
        loss = losses_of(name, metric, rows["value"].to_numpy(), rows["prediction"].to_numpy())
        yield name, sums_by(group, loss, _GROUPS), occurrences(group, _GROUPS)


def _lists_by_item(
    scores: Scores,
    item_group: np.ndarray,
    train: Training,
    test: Rows,
    spec: EvaluateSpec,
    protocol: Protocol,
) -> list[_Totals]:
    """The lists stay as they are, and only one group's test items count as relevant."""
    if scores.lists is None or not scores.summary["n_ranked_users"]:
        return []
    users, width = distinct(test.user), scores.lists.shape[1]
    relevant = Relevant(train, test, spec, protocol)
    cells = map_bands(lambda u, i: u * _GROUPS + item_group[i], relevant.user, relevant.item)
    n_relevant = occurrences(cells, len(train.users) * _GROUPS).reshape(-1, _GROUPS)
    metrics = {
        f"{name}@{k}": (k, metric)
        for k in spec.k
        for name, metric in list_metrics(spec).items()
        if isinstance(metric, RankingMetric) and metric.uses_hits
        if min(k, len(train.items)) <= width
    }
    totals = {column: np.zeros((2, _GROUPS)) for column in metrics}
    size = _LISTED_AT_ONCE // width + 1
    for start in range(0, len(users), size):
        some, items = users[start : start + size], scores.lists[start : start + size]
        hit_group = np.where(relevant.hits(some, items), item_group[items], -1)
        for group in np.flatnonzero(n_relevant[some].any(axis=0)):
            rows = np.flatnonzero(n_relevant[some, group])
            who, top, hits = some[rows], items[rows], hit_group[rows] == group
            for column, (k, metric) in metrics.items():
                lists = Lists(k, who, top[:, :k], hits[:, :k], n_relevant[who, group], train)
                values = np.asarray(metric.per_user(lists), np.float64)
                totals[column][:, group] += np.nansum(values), np.count_nonzero(~np.isnan(values))
    return [(column, sums, sizes) for column, (sums, sizes) in totals.items()]
