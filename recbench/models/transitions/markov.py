"""The first-order Markov chain."""

import numpy as np

from recbench.data.training import Training
from recbench.models.model import Context
from recbench.models.transitions.model import CountingModel
from recbench.predictors.transitions import Recency, TransitionPredictor


class Markov(CountingModel):
    """Ranks items by how often they came right after the user's newest item."""

    def gaps(self) -> np.ndarray:
        return np.ones(1)

    def fit(self, train: Training, context: Context) -> TransitionPredictor:
        counts, offsets = self.counts(train, context), np.zeros(len(train.items))
        return TransitionPredictor(train.sequences, (Recency(np.ones(1)),), counts, offsets)
