"""Which held-out rows a list can hit."""

import numpy as np

from recbench.common.bands import map_bands, positions_of, take
from recbench.data.dataset import Rows
from recbench.data.training import Training
from recbench.evaluation.protocol import Protocol, is_candidate
from recbench.evaluation.spec import EvaluateSpec


def is_relevant(train: Training, test: Rows, spec: EvaluateSpec, protocol: Protocol) -> np.ndarray:
    """A repeat of a pair that the user already has is masked, so it is never relevant."""
    wanted = train.is_positive(test, spec.min_relevant)
    wanted = wanted & train.is_new(test, protocol.validation, protocol.history)
    wanted = wanted & take(is_candidate(train, spec), test.item)
    return (
        wanted if spec.users == "all" else wanted & take(protocol.user_counts(train) > 0, test.user)
    )


class Relevant:
    """The relevant pairs."""

    def __init__(self, train: Training, test: Rows, spec: EvaluateSpec, protocol: Protocol) -> None:
        rows = positions_of(is_relevant(train, test, spec, protocol))
        self.user, self.item = take(test.user, rows), take(test.item, rows)
        self._n_items = len(train.items)
        self._pairs = map_bands(self._key, self.user, self.item)  # ascending

    def _key(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return user.astype(np.int64) * self._n_items + item

    def hits(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Which entries of these users' lists are relevant. Some pair must be."""
        listed = self._key(users[:, None], items)
        nearest = self._pairs.take(np.searchsorted(self._pairs, listed), mode="clip")
        return (nearest == listed) & (items >= 0)
