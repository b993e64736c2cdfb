"""Sequential rules: Ludewig and Jannach, "Evaluation of session-based recommendation algorithms",
UMUAI 28 (2018), with the weights that Petrov et al. (RecSys 2026) chose for the Amazon data."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.data.training import Training
from recbench.models.model import Context
from recbench.models.transitions.model import MOST_HISTORY, MOST_WINDOW, WindowModel
from recbench.predictors.transitions import Recency, TransitionPredictor


class SequentialRules(WindowModel):
    """Adds up how often an item came soon after each of the user's newest items.

    The score of item a is Σ_j j^-history_power·C[h_j, a], where h_j is the user's j-th newest
    item. Each time that a follows b at a distance d, it adds 1 / log₁₀(d + 1.7) to C[b, a].
    """

    window: int = Field(20, ge=1, le=MOST_WINDOW)
    """The greatest distance, in events, at which one item counts as following another."""
    history: int = Field(20, ge=1, le=MOST_HISTORY)
    """How many of the user's newest events count."""
    history_power: float = Field(1.5, ge=0, le=10)
    """How fast an event's weight falls with its age."""

    search_space: ClassVar[dict[str, Any]] = {
        "window": {"low": 2, "high": 50, "log": True},
        "history": {"low": 1, "high": 50, "log": True},
        "history_power": {"low": 0.0, "high": 3.0},
    }
    cheap_parameters: ClassVar[tuple[str, ...]] = ("neighbors", "history", "history_power")

    def gaps(self) -> np.ndarray:
        return 1 / np.log10(np.arange(1, self.window + 1) + 1.7)

    def fit(self, train: Training, context: Context) -> TransitionPredictor:
        counts, offsets = self.counts(train, context), np.zeros(len(train.items))
        recency = Recency(np.arange(1.0, self.history + 1) ** -self.history_power)
        return TransitionPredictor(train.sequences, (recency,), counts, offsets)
