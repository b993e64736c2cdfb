"""Predictors for users and items outside training, made from histories, friends or tags."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from recbench.common.bands import BAND_CELLS, slices
from recbench.common.errors import InputError
from recbench.data.sequences import Sequences
from recbench.data.training import Training
from recbench.evaluation.cold_users import ColdStart
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.predictor import Predictor

if TYPE_CHECKING:
    from recbench.evaluation.protocol import Protocol


@dataclass(eq=False)
class HeldOutUsers:
    """The users who brought a history to the test, which the model was not fitted on."""

    is_held_out: np.ndarray  # by user
    histories: sparse.csr_array | Sequences  # as `fold_in` takes them, with a row for every user

    @classmethod
    def of(cls, protocol: "Protocol", train: Training, predictor: Predictor) -> Self | None:
        if protocol.history is None or not protocol.folds_in:
            return None
        has_history = np.bincount(protocol.history.user, minlength=len(train.users)) > 0
        histories = protocol.histories(train, predictor.for_ranking().reads_order)
        return cls(has_history | protocol.continues, histories)

    def added_to(self, fitted: Predictor) -> Predictor:
        """A predictor that scores these users by fold-in, and all others as `fitted` does."""
        both = _WithHeldOutUsers(fitted, self)
        return both.folded if self.is_held_out.all() else both


class _WithHeldOutUsers(Predictor):
    def __init__(self, fitted: Predictor, held_out: HeldOutUsers) -> None:
        self._fitted, self._held_out, self.n_items = fitted, held_out, fitted.n_items

    @cached_property
    def folded(self) -> Predictor:
        # All at once, as in scoring: one history alone might round differently.
        return (self._fitted.folded_in(self._held_out.histories) or self._fitted).for_ranking()

    def _parts(self, users: np.ndarray) -> Iterator[tuple[Predictor, np.ndarray]]:
        """Each predictor that is needed, and which of `users` it scores."""
        is_held_out = self._held_out.is_held_out[users]
        if is_held_out.any():
            yield self.folded, is_held_out
        if not is_held_out.all():
            yield self._fitted, ~is_held_out

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = np.empty(len(users))
        for predictor, rows in self._parts(users):
            scores[rows] = predictor.predict(users[rows], items[rows])
        return scores

    def score_users(self, users: np.ndarray) -> np.ndarray:
        scores = np.empty((len(users), self.n_items))
        for predictor, rows in self._parts(users):
            scores[rows] = predictor.score_users(users[rows])
        return scores

    def embeddings(self) -> dict[str, np.ndarray]:
        vectors, is_held_out = self._fitted.embeddings(), self._held_out.is_held_out[:, None]
        if "user" not in vectors:
            return vectors
        new = self.folded.embeddings().get("user", 0)
        return vectors | {"user": np.where(is_held_out, new, vectors["user"])}


def from_history(
    predictor: Predictor, items: np.ndarray, popularity: np.ndarray
) -> Predictor | None:
    """A predictor whose only user, number 0, had these items in this order."""
    n_items, known = len(popularity), items[popularity[items] > 0]
    if predictor.reads_order:  # as in scoring, an item that it has never met takes no place
        folded = predictor.folded_in(Sequences(np.array([0, len(known)]), known, n_items))
    else:
        folded = predictor.folded_in(Sequences(np.array([0, len(items)]), items, n_items).matrix())
    cold_start = ColdStart(np.array([not len(known)]), popularity, is_known=False)
    return folded and cold_start.applied_to(folded)


def new_user(predictor: Predictor, friends: np.ndarray) -> Predictor:
    """A predictor whose only user, number 0, is the mean of the friends."""
    if isinstance(predictor, FactorPredictor) and predictor.known_users is not None:
        friends = friends[predictor.known_users[friends]]
    if len(friends) == 0:
        raise InputError("none of these friends has a training rating; name one who has")
    return _MeanOfUsers(predictor, friends)


def new_item(predictor: Predictor, similarities: np.ndarray) -> Predictor:
    """A predictor whose only item, number 0, is the similarity-weighted mean of all items."""
    if isinstance(predictor, FactorPredictor) and predictor.known_items is not None:
        similarities = similarities * predictor.known_items
    neighbors = np.flatnonzero(similarities).astype(np.int32)
    if len(neighbors) == 0:
        raise InputError("no item that this model was fitted on is similar by these tags; add tags")
    weights = similarities[neighbors] / similarities.sum()
    if not isinstance(predictor, FactorPredictor):
        return _MeanOfItems(predictor, neighbors, weights)
    # The mean of the factors gives the same scores at far less cost, and `similar` ranks by it.
    return replace(
        predictor,
        item_offset=np.array([weights @ predictor.item_offset[neighbors]]),
        item_factors=(weights @ predictor.item_factors[neighbors])[None],
        known_items=None,
    )


@dataclass(eq=False)
class _MeanOfUsers(Predictor):
    source: Predictor
    friends: np.ndarray

    def __post_init__(self) -> None:
        self.n_items = self.source.n_items

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        total = np.zeros(len(items))
        for friend in self.friends:
            total += self.source.predict(np.full_like(items, friend), items)
        return total / len(self.friends)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        total = np.zeros((len(users), self.n_items))
        for friend in self.friends:
            total += self.source.score_users(np.array([friend]))
        return total / len(self.friends)


@dataclass(eq=False)
class _MeanOfItems(Predictor):
    source: Predictor
    neighbors: np.ndarray
    weights: np.ndarray
    n_items: int = 1

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores, count = np.empty(len(users)), len(self.neighbors)
        # Many users a call, since a model may compute similarities anew in each.
        for band in slices(len(users), max(1, BAND_CELLS // count)):
            pairs = np.repeat(users[band], count), np.tile(self.neighbors, len(users[band]))
            scores[band] = self.source.predict(*pairs).reshape(-1, count) @ self.weights
        return scores
