"""Cold users get the popularity order, unless the model has learnt about them from side data."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from recbench.data.dataset import Side
from recbench.data.sequences import Sequences
from recbench.data.training import Training
from recbench.evaluation.wrappers import ByUser
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.predictor import Predictor

if TYPE_CHECKING:
    from recbench.evaluation.protocol import Protocol
    from recbench.models.model import Context

_SIDE_DATA = frozenset({"links", "tags", "features"})


@dataclass(frozen=True, eq=False)
class ColdStart:
    """Which users get the popularity order from one fitted model."""

    is_cold: np.ndarray  # by user: there is no positive row from which to learn a taste
    popularity: np.ndarray  # by item
    # For all users or by user: the model has learnt about them from side data. Such a cold user
    # keeps the model's order, unless all of their scores tie.
    is_known: np.ndarray | bool = True

    @classmethod
    def of(cls, predictor: Predictor, train: Training, protocol: "Protocol") -> Self:
        positives = train.for_model(rates=False)
        is_cold, popularity = positives.user_counts == 0, positives.item_counts
        if predictor.ranking != "full":  # another tool's lists stay as given
            return cls(np.zeros_like(is_cold), popularity)
        history = protocol.history
        if history and (not protocol.continues or _can_fold_in(predictor, popularity)):
            is_cold[history.user[train.is_positive(history) & (popularity[history.item] > 0)]] = 0
        known = predictor.knows_cold_users
        return cls(is_cold, popularity, _have(train.users, _SIDE_DATA) if known is None else known)

    def applied_to(self, predictor: Predictor) -> Predictor:
        """A predictor for ranking, whose scores for such users are the items' popularity."""
        predictor = predictor.for_ranking()
        if not self.is_cold.any():
            return predictor
        no_offsets = np.broadcast_to(0.0, self.is_cold.shape)
        popular = FactorPredictor.of_offsets(0, no_offsets, self.popularity)
        choice = self.is_cold.astype(np.int8) + (self.is_cold & self.is_known)
        return ByUser([predictor, popular, _UnlessAllTie(predictor, self.popularity)], choice)


def _can_fold_in(predictor: Predictor, popularity: np.ndarray) -> bool:
    """One that cannot knows a user from training alone. It is tried on a history of one item."""
    ranker = predictor.for_ranking()
    history = Sequences(np.arange(2), np.array([popularity.argmax()], np.int32), len(popularity))
    return ranker.folded_in(history if ranker.reads_order else history.matrix()) is not None


class _UnlessAllTie(Predictor):
    def __init__(self, source: Predictor, popularity: np.ndarray) -> None:
        self._source, self._popularity, self.n_items = source, popularity, len(popularity)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        scores = self._source._checked_scores(users, (len(users), self.n_items)).astype(np.float64)
        scores[(scores == scores[:, :1]).all(axis=1) & np.isfinite(scores[:, 0])] = self._popularity
        return scores

    def for_workers(self) -> Predictor | None:
        remote = self._source.for_workers()
        return remote and _UnlessAllTie(remote, self._popularity)


class SideDataWatch:
    """Notes which links, tags and features a fit reads from `self.train`."""

    def __init__(self, train: Training, context: "Context") -> None:
        # Trials share work, so one may build on side data that an earlier one read.
        self._read = context.shared("side data read", None, lambda: defaultdict[str, set[str]](set))
        self._sides = {"user": train.users, "item": train.items}
        users, items = (_WatchedSide.of(self._sides[r], self._read[r]) for r in self._sides)
        self.train = replace(train, users=users, items=items)

    @property
    def side_data(self) -> list[str]:
        """The kinds that were read and that the data has, such as "item_tags"."""
        return sorted(
            f"{role}_{kind}"
            for role, side in self._sides.items()
            for kind in self._read[role]
            if getattr(side, kind) is not None
        )

    def mark(self, predictor: Predictor) -> Predictor:
        """Set its `knows_cold_users` from what was read, unless the model has set it."""
        if predictor.knows_cold_users is None:
            vars(predictor)["knows_cold_users"] = _have(self._sides["user"], self._read["user"])
        return predictor


class _WatchedSide(Side):
    @classmethod
    def of(cls, side: Side, read: set[str]) -> Self:
        watched = cls(*(vars(side)[field.name] for field in fields(side)))
        vars(watched)["_read"] = read
        return watched

    def copy(self) -> Side:
        return self.of(super().copy(), vars(self).get("_read", set()))

    def __getattribute__(self, name: str) -> Any:
        if name in _SIDE_DATA:
            vars(self).get("_read", set()).add(name)
        return super().__getattribute__(name)


def _have(users: Side, kinds: frozenset[str] | set[str]) -> np.ndarray | bool:
    """Who has side data of these kinds; False if nobody has."""
    found = np.zeros(len(users), bool)
    if "links" in kinds and users.links is not None:
        found[users.links.indices] = True
        found |= np.diff(users.links.indptr) > 0
    if "tags" in kinds and users.tags is not None:
        found[users.tags.owner] = True
    if "features" in kinds and users.features is not None:
        found |= ~np.isnan(users.features).all(axis=1)
    return found if found.any() else False
