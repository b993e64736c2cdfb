"""Scores one fitted model on one split's test rows, a band of users at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from recbench.blocks.engine import Engine
from recbench.common.bands import distinct, row_bands, slices
from recbench.common.errors import NonFinitePredictions
from recbench.common.on_disk import page_out
from recbench.data.dataset import Rows
from recbench.data.training import Training
from recbench.evaluation.columns import describe_metrics, error_metrics, list_metrics
from recbench.evaluation.lists import Lists
from recbench.evaluation.metrics import CatalogueMetric, RankingMetric
from recbench.evaluation.predictions import predict_rows, rated_rows
from recbench.evaluation.protocol import FULL_RANKING, Protocol, is_candidate, is_relevant
from recbench.evaluation.ranking import ranked_lists
from recbench.evaluation.spec import EvaluateSpec
from recbench.predictors.predictor import Predictor

_MOST_KEPT_ITEMS = 4_000_000  # in all users' lists together; longer lists are kept in part
_USERS_PER_BAND = 1 << 15
_LISTED_PER_BAND = 1 << 19


@dataclass(eq=False)
class Scores:
    """What scoring found. `summary` leaves out a score that has no rows or users to go by."""

    summary: dict[str, float | int]
    predicted: np.ndarray | None = None  # for each rated test row
    lists: np.ndarray | None = None  # the top items of each user with a test row, padded with -1
    users_without_list: int = 0


@dataclass(eq=False)
class Band:
    """The scores of some consecutive test users, and what they were taken from."""

    users: np.ndarray
    # By score column, a sum and a count for each user. The score is Σ sums / Σ counts, or the
    # root of that where the pooling is "root-mean".
    totals: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    # The rated test rows: their items, their losses by metric, and masks by column suffix.
    rated_items: np.ndarray | None = None
    losses: dict[str, np.ndarray] = field(default_factory=dict)
    row_subsets: dict[str, np.ndarray] = field(default_factory=dict)
    # The users who have a relevant item: their lists, and masks.
    lists: Lists | None = None
    user_subsets: dict[str, np.ndarray] = field(default_factory=dict)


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
    each_band: Callable[[Band], None] = lambda band: None,
) -> Scores:
    """Take the errors if `rate`, and the ranking metrics if `rank` and `spec` has a cut-off.

    The lists are made `keep` items long if every cut-off is smaller. They are made for all test
    users, so that they serve any `min_relevant`.
    """
    predicted = lists = None
    if rate and protocol.history is None and len(rated := rated_rows(train, test)):
        predicted = predict_rows(predictor, train, rated, clip=spec.clip)
    if rank and spec.k and len(test):
        users = distinct(test.user)
        kept = max(1, min(max(*spec.k, keep), _MOST_KEPT_ITEMS // len(users)))
        lists = ranked_lists(
            predictor, train, protocol, is_candidate(train, spec), users, max(*spec.k, kept),
            engine=engine, seed=seed, memory_bytes=memory_bytes,
        )  # fmt: skip
    scores = rescore(predicted, lists, train, test, spec, protocol, each_band)
    if lists is not None:
        scores.lists = lists[:, :kept]
        if predictor.ranking != "full" and protocol.candidates is None:
            relevant = test.where(is_relevant(train, test, spec, protocol))
            predictor.check_lists(relevant.user, relevant.item)
    return scores


def rescore(
    predicted: np.ndarray | None,
    lists: np.ndarray | None,
    train: Training,
    test: Rows,
    spec: EvaluateSpec,
    protocol: Protocol = FULL_RANKING,
    each_band: Callable[[Band], None] = lambda band: None,
) -> Scores:
    """The same from the predictions and the lists that `score` gave earlier."""
    users = distinct(test.user)
    errors = None if predicted is None else _Errors(predicted, train, test, spec)
    ranking = _Ranking(lists, train, test, spec, protocol) if lists is not None and spec.k else None
    pooled: dict[str, np.ndarray] = {}
    for span in _bands(users, test, min(max(spec.k, default=1), len(train.items))):
        band = Band(users[span])
        if errors:
            errors.measure(band)
        if ranking:
            ranking.measure(band, span)
        for column, (sums, counts) in band.totals.items():
            pooled[column] = pooled.get(column, 0) + np.array([sums.sum(), counts.sum()])
        each_band(band)
        page_out()

    found = dict(ranking.catalogue_scores()) if ranking else {}
    columns = describe_metrics(spec)
    for column, (total, count) in pooled.items():
        if count and not np.isfinite(total):
            raise NonFinitePredictions(f"{column} is not finite for these predictions")
        if count:
            is_root = columns[column]["pooling"] == "root-mean"
            found[column] = float(np.sqrt(total / count) if is_root else total / count)
    summary: dict[str, float | int] = {"n_test": len(test)}
    for part, of_lists in ((errors, False), (ranking, True)):
        if part:
            summary |= {c: found[c] for c in columns if c in found and ("@" in c) == of_lists}
            summary |= part.counts
    if ranking is None:
        return Scores(summary, predicted)
    return Scores(summary, predicted, lists, ranking.users_without_list)


def _bands(users: np.ndarray, test: Rows, list_length: int) -> Iterator[slice]:
    """Ranges of the test users, none with too many users, test rows or listed items."""
    starts = np.append(np.searchsorted(test.user, users), len(test))
    most = min(_USERS_PER_BAND, _LISTED_PER_BAND // list_length + 1)
    for span in row_bands(starts):
        yield from slices(span.stop, most, span.start)


def _rows_of(band: Band, rows: Rows) -> tuple[slice, np.ndarray]:
    """Where the band's users' rows are, and each row's user as a position in the band."""
    first, last = band.users[[0, -1]]
    span = slice(np.searchsorted(rows.user, first), np.searchsorted(rows.user, last, "right"))
    return span, np.searchsorted(band.users, rows.user[span])


class _Errors:
    def __init__(
        self, predicted: np.ndarray, train: Training, test: Rows, spec: EvaluateSpec
    ) -> None:
        self._predicted, self._rated = predicted, rated_rows(train, test)
        self._train, self._metrics = train.for_model(rates=True), error_metrics(spec)
        self.counts = dict.fromkeys(["n_warm", "n_cold_item", "n_cold_user"], 0)
        if train.unrated_code is not None:
            self.counts["n_rated"] = len(self._rated)

    def measure(self, band: Band) -> None:
        rows, owner = _rows_of(band, self._rated)
        band.rated_items = self._rated.item[rows]
        cold_item = self._train.item_counts[band.rated_items] == 0
        cold_user = self._train.user_counts[self._rated.user[rows]] == 0
        subsets = {"_warm": ~(cold_item | cold_user), "_cold_item": cold_item}
        subsets["_cold_user"] = cold_user
        for suffix, chosen in subsets.items():
            self.counts[f"n{suffix}"] += int(np.count_nonzero(chosen))
        band.row_subsets = {"": np.ones(len(owner), bool), **subsets}
        for name, metric in self._metrics.items():
            with np.errstate(over="ignore"):  # copies, since a plug-in metric may work in place
                loss = metric.per_row(self._rated.value[rows].copy(), self._predicted[rows].copy())
            band.losses[name] = _one_each(name, loss, len(owner))
        for suffix, chosen in band.row_subsets.items():
            owners, size = owner[chosen], len(band.users)
            counts = np.bincount(owners, minlength=size).astype(np.int32)
            for name, loss in band.losses.items():
                sums = np.bincount(owners, loss[chosen], size).astype(float, copy=False)
                band.totals[name + suffix] = sums, counts


class _Ranking:
    def __init__(
        self, lists: np.ndarray, train: Training, test: Rows, spec: EvaluateSpec, protocol: Protocol
    ) -> None:
        self._lists, self._train, self._spec = lists[:, : max(spec.k)], train, spec
        self._relevant = test.where(is_relevant(train, test, spec, protocol))
        self._is_cold = protocol.user_counts(train) == 0
        self._metrics = list_metrics(spec)
        self._times_listed = {k: np.zeros(len(train.items), np.int64) for k in spec.k}
        self.users_without_list = 0
        self.counts = {"n_test_users": len(lists)}
        self.counts |= dict.fromkeys(["n_ranked_users", "n_ranked_warm", "n_ranked_cold_user"], 0)
        if protocol.candidates is not None:  # so that no check takes it for a full ranking
            self.counts["n_candidates"] = int(protocol.candidates.nnz)

    def measure(self, band: Band, span: slice) -> None:
        rows, owner = _rows_of(band, self._relevant)
        n_relevant = np.bincount(owner, minlength=len(band.users))
        ranked = np.flatnonzero(n_relevant)
        is_cold = self._is_cold[band.users[ranked]]
        band.user_subsets = {"": np.ones_like(is_cold), "_warm": ~is_cold, "_cold_user": is_cold}
        for suffix, chosen in band.user_subsets.items():
            self.counts[f"n_ranked{suffix or '_users'}"] += int(np.count_nonzero(chosen))
        if len(ranked):
            items, n_items = self._lists[span][ranked], len(self._train.items)
            relevant, values = self._relevant.item[rows], self._relevant.raw[rows]
            if (code := self._train.unrated_code) is not None:
                values = np.where(values == code, 1.0, values)
            wanted, listed = owner * n_items + relevant, ranked[:, None] * n_items + items
            hits = (wanted.take(np.searchsorted(wanted, listed), mode="clip") == listed) & (
                items >= 0
            )
            longest = max(self._spec.k)
            users = band.users[ranked]
            band.lists = Lists(
                longest, users, items, hits, n_relevant[ranked], self._train, relevant, values
            )
            self.users_without_list += int(np.count_nonzero(items[:, 0] < 0))

        for k, times_listed in self._times_listed.items():
            top = band.lists and band.lists.top(k)
            if top:
                times_listed += np.bincount(top.items[top.items >= 0], minlength=len(times_listed))
            for name, metric in self._metrics.items():
                if isinstance(metric, RankingMetric):
                    values = _one_each(name, metric.per_user(top) if top else [], len(ranked))
                    for suffix, chosen in band.user_subsets.items():
                        scored = chosen & ~np.isnan(values)
                        sums, counts = (
                            np.zeros(len(n_relevant)),
                            np.zeros(len(n_relevant), np.int32),
                        )
                        sums[ranked], counts[ranked] = np.where(scored, values, 0), scored
                        band.totals[f"{name}@{k}{suffix}"] = sums, counts

    def catalogue_scores(self) -> Iterator[tuple[str, float]]:
        candidates = is_candidate(self._train, self._spec)
        for k, times_listed in self._times_listed.items():
            for name, metric in self._metrics.items():
                if isinstance(metric, CatalogueMetric) and self.counts["n_ranked_users"]:
                    value = float(metric.overall(times_listed[candidates]))
                    if not np.isnan(value):
                        yield f"{name}@{k}", value


def _one_each(name: str, values: np.ndarray | list[float], n: int) -> np.ndarray:
    array = np.asarray(values, np.float64)
    if array.shape != (n,):
        raise ValueError(f"metric {name!r} gave shape {array.shape}, not {(n,)}")
    return array
