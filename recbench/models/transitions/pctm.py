"""PCTM: Petrov, Chandar, Bennett, Bouchard and Lalmas, "Do sequential recommendation benchmarks
really require higher-order sequence modelling?", RecSys 2026."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from recbench.data.training import Training
from recbench.models.model import Context
from recbench.models.transitions.counts import event_counts
from recbench.models.transitions.model import MOST_HISTORY, MOST_WINDOW, WindowModel
from recbench.predictors.transitions import Recency, TransitionPredictor

# The authors chose their values on five data sets, with 14 to 1,100 events an item. They all lie
# near the rule in `_unset`, which has these two constants.
_FEW_EVENTS, _DENSE_POPULARITY_PENALTY = 15, 0.45


class PCTM(WindowModel):
    """Multiplies the smoothed probabilities that an item follows each of the user's items.

    The score of item a is Σ_j w_j·log(1 + C[h_j, a]·items / prior) + popularity_weight·log(1 +
    a's events), where h_j is the user's j-th newest item and the w_j sum to 1. Each time that a
    follows b at a distance d, it adds d^-gap_power·gap_decay^(d − 1) to C[b, a].
    """

    window: int = Field(15, ge=1, le=MOST_WINDOW)
    """The greatest distance, in events, at which one item counts as following another."""
    gap_power: float = Field(0.7, ge=0, le=10)
    """A transition's weight is divided by this power of its distance."""
    gap_decay: float = Field(1.0, gt=0, le=1)
    """A transition's weight is multiplied by this for each event in between."""
    prior: float | None = Field(None, ge=1e-6, le=1e12)
    """The made-up transitions from each item, spread evenly over all items. Unset: s·items, where
    s is 15 divided by the mean number of events of an item, and at most 1."""
    history: int = Field(50, ge=1, le=MOST_HISTORY)
    """How many of the user's newest events count."""
    recent: int = Field(10, ge=1, le=MOST_HISTORY)
    """How many of those are recent. The others all get the same weight."""
    recent_share: float = Field(0.85, gt=0, le=1)
    """The share of the weight that the recent events have together."""
    recency_decay: float = Field(0.6, ge=0, le=1)
    """A recent event's weight, as a share of that of the next newer one."""
    popularity_weight: float | None = Field(None, ge=-100, le=100)
    """The weight of an item's popularity. Unset: −0.45·(1 − s), with s as for `prior`."""

    search_space: ClassVar[dict[str, Any]] = {
        "window": {"low": 3, "high": 40, "log": True},
        "gap_power": {"low": 0.0, "high": 1.5},
        "prior": {"low": 30.0, "high": 100_000.0, "log": True},
        "recent_share": {"low": 0.5, "high": 1.0},
        "recency_decay": {"low": 0.3, "high": 0.9},
        "popularity_weight": {"low": -0.7, "high": 0.3},
    }
    cheap_parameters: ClassVar[tuple[str, ...]] = (
        "neighbors", "prior", "history", "recent", "recent_share", "recency_decay",
        "popularity_weight",
    )  # fmt: skip

    def gaps(self) -> np.ndarray:
        distances = np.arange(1.0, self.window + 1)
        return distances**-self.gap_power * self.gap_decay ** (distances - 1)

    def fit(self, train: Training, context: Context) -> TransitionPredictor:
        weights, offsets = self._log_counts(train, context), self._offsets(train)
        return TransitionPredictor(train.sequences, (self._recency(),), weights, offsets)

    def resolved(self, train: Training) -> dict[str, Any]:
        return super().resolved(train) | self._settled(train)

    def _settled(self, train: Training) -> dict[str, Any]:
        unset = self._unset(train)
        return unset | self.model_dump(include=set(unset), exclude_none=True)

    def _unset(self, train: Training) -> dict[str, Any]:
        """What the parameters that are left to the data mean on this data."""
        share = sparsity(train)
        return {
            "prior": share * len(train.items),
            "popularity_weight": _DENSE_POPULARITY_PENALTY * (share - 1),
        }

    def _log_counts(self, train: Training, context: Context) -> sparse.csr_array:
        counts = self.counts(train, context)
        counts.data *= len(train.items) / self._settled(train)["prior"]
        np.log1p(counts.data, out=counts.data)
        return counts

    def _offsets(self, train: Training) -> np.ndarray:
        return self._settled(train)["popularity_weight"] * np.log1p(event_counts(train.sequences))

    def _recency(self) -> Recency:
        newest = self.recency_decay ** np.arange(min(self.recent, self.history))
        older = self.history - len(newest) if self.recent_share < 1 else 0
        newest *= self.recent_share / newest.sum()
        return Recency(newest, older, 1 - self.recent_share, normalize=True)


def sparsity(train: Training) -> float:
    """1 where the items have few events, and towards 0 where they have many."""
    return min(_FEW_EVENTS * len(train.items) / max(len(train.sequences.items), 1), 1.0)
