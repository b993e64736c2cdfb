"""Scores one fitted model on one split's test rows."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from recbench.blocks.engine import Engine
from recbench.common.bands import distinct, map_bands, occurrences, positions_of, sums_by, take
from recbench.common.errors import NonFinitePredictions
from recbench.data.dataset import Rows
from recbench.data.training import Training
from recbench.evaluation.columns import error_metrics, list_metrics
from recbench.evaluation.metrics import ErrorMetric, Lists, RankingMetric
from recbench.evaluation.predictions import predict_rows, rated_rows
from recbench.evaluation.protocol import FULL_RANKING, Protocol, is_candidate
from recbench.evaluation.ranking import Ranker, ranker_under
from recbench.evaluation.relevance import Relevant
from recbench.evaluation.spec import EvaluateSpec
from recbench.predictors.predictor import Predictor

_MOST_KEPT_ITEMS = 4_000_000  # in all users' lists together; longer lists are kept in part


@dataclass(eq=False)
class Scores:
    """What scoring found.

    `summary` leaves out a score that has no rows or users to be taken over. `users` has a row per
    user with a test row: `user`, and `c:sum` and `c:count` for each score column c that pools over
    users. The score is Σ sum / Σ count, or its root where the pooling is "root-mean".
    """

    summary: dict[str, float | int]
    users: pd.DataFrame
    predictions: pd.DataFrame | None = None
    lists: np.ndarray | None = None  # the top items of each of `users`, padded with -1
    users_without_list: int = 0


def score(
    predictor: Predictor,
    train: Training,
    test: Rows,
    spec: EvaluateSpec,
    *,
    engine: Engine,
    seed: int,
    memory_bytes: int,
    rate: bool,
    rank: bool,
    protocol: Protocol = FULL_RANKING,
    keep: int = 0,
) -> Scores:
    """Take the errors if `rate`, and the ranking metrics if `rank` and `spec` has a cut-off.

    The lists are made `keep` items long if every cut-off is smaller.
    """
    predicted = ranker = None
    if rate and protocol.history is None and len(rated := rated_rows(train, test)):
        predicted = predict_rows(predictor, train, rated, clip=spec.clip)
    if rank and spec.k:
        ranker = ranker_under(
            protocol, predictor, train, is_candidate(train, spec),
            engine=engine, seed=seed, memory_bytes=memory_bytes,
        )  # fmt: skip
    scores = _measure(predicted, ranker, train, test, spec, protocol, keep)
    if scores.lists is not None and predictor.ranking != "full" and protocol.candidates is None:
        relevant = Relevant(train, test, spec, protocol)
        predictor.check_lists(relevant.user, relevant.item)
    return scores


def rescore(
    predicted: np.ndarray | None,
    lists: np.ndarray | None,
    train: Training,
    test: Rows,
    spec: EvaluateSpec,
    protocol: Protocol = FULL_RANKING,
) -> Scores:
    """The same from the predictions and the lists that `score` gave earlier."""

    def replay(reduce: Callable[[slice, np.ndarray, Any], None], users: np.ndarray, k: int) -> None:
        assert lists is not None
        reduce(slice(0, len(users)), lists[:, :k], None)

    ranker = replay if lists is not None and spec.k else None
    return _measure(predicted, ranker, train, test, spec, protocol)


class _Tally:
    """The summary and the per-user sums, filled together so that they agree."""

    def __init__(self, test: Rows, n_users: int) -> None:
        self.users, self._n_users = distinct(test.user), n_users
        self.summary: dict[str, float | int] = {"n_test": len(test)}
        self.per_user: dict[str, np.ndarray] = {}

    def pool(self, column: str, users: np.ndarray, values: np.ndarray, pooling: str) -> None:
        sums = self.per_user[f"{column}:sum"] = sums_by(users, values, self._n_users)[self.users]
        counts = occurrences(users, self._n_users)[self.users]
        self.per_user[f"{column}:count"] = counts.astype(np.int32)
        if len(values):
            mean = sums.sum() / len(values)
            if not np.isfinite(mean):
                raise NonFinitePredictions(f"{column} is not finite for these predictions")
            self.summary[column] = float(np.sqrt(mean) if pooling == "root-mean" else mean)


def _measure(
    predicted: np.ndarray | None,
    ranker: Ranker | None,
    train: Training,
    test: Rows,
    spec: EvaluateSpec,
    protocol: Protocol,
    keep: int = 0,
) -> Scores:
    tally = _Tally(test, len(train.users))
    predictions, lists, without_list = None, None, 0
    if predicted is not None:
        rated = rated_rows(train, test)
        predictions = _score_errors(tally, predicted, train.for_model(rates=True), rated, spec)
    if ranker is not None and len(test):
        lists, without_list = _score_lists(tally, ranker, train, test, spec, protocol, keep)
    users = {"user": pd.array(train.users.ids[tally.users], dtype="string"), **tally.per_user}
    return Scores(tally.summary, pd.DataFrame(users, copy=False), predictions, lists, without_list)


def _score_errors(
    tally: _Tally, predicted: np.ndarray, train: Training, test: Rows, spec: EvaluateSpec
) -> pd.DataFrame:
    user_ratings = take(train.user_counts.astype(np.int32), test.user)
    item_ratings = take(train.item_counts.astype(np.int32), test.item)
    cold_item, cold_user = item_ratings == 0, user_ratings == 0
    masks = {"warm": ~(cold_item | cold_user), "cold_item": cold_item, "cold_user": cold_user}
    groups = {group: positions_of(mask) for group, mask in masks.items()}
    losses = []
    for name, metric in error_metrics(spec).items():
        loss = losses_of(name, metric, test.value, predicted)
        tally.pool(name, test.user, loss, metric.pooling)
        losses.append((name, loss, metric.pooling))
    for name, loss, pooling in losses:
        for group, rows in groups.items():
            tally.pool(f"{name}_{group}", take(test.user, rows), take(loss, rows), pooling)
    tally.summary |= {f"n_{group}": len(rows) for group, rows in groups.items()}
    if train.unrated_code is not None:
        tally.summary["n_rated"] = len(test)
    columns = {
        "user": ids_of(train.users.ids, test.user),
        "item": ids_of(train.items.ids, test.item),
        "value": test.value,
        "prediction": predicted,
        "user_ratings": user_ratings,
        "item_ratings": item_ratings,
    }
    return pd.DataFrame(columns, copy=False)


def losses_of(
    name: str, metric: ErrorMetric, values: np.ndarray, predicted: np.ndarray
) -> np.ndarray:
    @np.errstate(over="ignore")
    def of_band(*columns: np.ndarray) -> np.ndarray:
        # Copies, since a plug-in metric may work in place.
        return _one_each(name, metric.per_row(*map(np.copy, columns)), len(columns[0]))

    return map_bands(of_band, values, predicted)


def _score_lists(
    tally: _Tally,
    ranker: Ranker,
    train: Training,
    test: Rows,
    spec: EvaluateSpec,
    protocol: Protocol,
    keep: int,
) -> tuple[np.ndarray, int]:
    """Lists for all test users, so that they serve any `min_relevant`; and how many are empty."""
    users, n_items, relevant = tally.users, len(train.items), Relevant(train, test, spec, protocol)
    n_relevant = occurrences(relevant.user, len(train.users))[users]
    metrics = list_metrics(spec)
    of_users = {name: m for name, m in metrics.items() if isinstance(m, RankingMetric)}
    values = {f"{name}@{k}": np.full(len(users), np.nan) for k in spec.k for name in of_users}
    times_listed = {k: np.zeros(n_items, np.int64) for k in spec.k}
    length = max(1, min(max(*spec.k, keep), n_items, _MOST_KEPT_ITEMS // len(users)))
    kept = np.empty((len(users), length), np.int32)
    one_at_a_time = Lock()

    def measure(block: slice, items: np.ndarray, _: Any) -> None:
        kept[block] = items[:, :length]
        ranked = np.flatnonzero(n_relevant[block])
        if len(ranked) == 0:
            return
        items, rows = items[ranked], block.start + ranked
        hits = relevant.hits(users[rows], items)
        for k in spec.k:
            top = items[:, :k]
            lists = Lists(k, users[rows], top, hits[:, :k], n_relevant[rows], train)
            with one_at_a_time:  # so a plug-in metric need not be thread-safe
                np.add.at(times_listed[k], top[top >= 0], 1)
                for name, metric in of_users.items():
                    values[f"{name}@{k}"][rows] = _one_each(name, metric.per_user(lists), len(top))

    ranker(measure, users, max(*spec.k, length))
    is_ranked, is_cold = n_relevant > 0, protocol.user_counts(train)[users] == 0
    candidates = is_candidate(train, spec)

    def pool(column: str, suffix: str, chosen: np.ndarray) -> None:
        chosen = chosen & ~np.isnan(values[column])
        tally.pool(column + suffix, users[chosen], values[column][chosen], "mean")

    for k in spec.k:
        for name, metric in metrics.items():
            if isinstance(metric, RankingMetric):
                pool(f"{name}@{k}", "", is_ranked)
            elif is_ranked.any():
                overall = float(metric.overall(times_listed[k][candidates]))
                tally.summary |= {} if np.isnan(overall) else {f"{name}@{k}": overall}
    groups = {"warm": is_ranked & ~is_cold, "cold_user": is_ranked & is_cold}
    for column in values:
        for group, chosen in groups.items():
            pool(column, f"_{group}", chosen)
    tally.summary |= {"n_test_users": len(users), "n_ranked_users": int(is_ranked.sum())}
    tally.summary |= {f"n_ranked_{group}": int(chosen.sum()) for group, chosen in groups.items()}
    if protocol.candidates is not None:  # so that no check takes these for a full ranking's scores
        tally.summary["n_candidates"] = int(protocol.candidates.nnz)
    return kept, int(np.count_nonzero(is_ranked & (kept[:, 0] < 0)))


def _one_each(name: str, values: np.ndarray, n: int) -> np.ndarray:
    values = np.asarray(values, np.float64)
    if values.shape != (n,):
        raise ValueError(f"metric {name!r} gave shape {values.shape}, not {(n,)}")
    return values


def ids_of(ids: np.ndarray, numbers: np.ndarray) -> pd.Categorical:
    occurs = occurrences(numbers, len(ids)) > 0
    position = np.cumsum(occurs, dtype=np.int32) - 1
    return pd.Categorical.from_codes(take(position, numbers), ids[occurs])
