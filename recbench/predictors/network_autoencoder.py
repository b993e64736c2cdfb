"""Scores from an autoencoder of a user's items, in NumPy, so that it opens without PyTorch."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from recbench.neighbors.dot_product import DotProduct
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.predictor import DataclassPredictor


@dataclass(eq=False)
class AutoencoderPredictor(DataclassPredictor):
    """A history of unit length passes four layers: tanh, linear, tanh and linear."""

    histories: sparse.csr_array
    weights: tuple[np.ndarray, ...]  # inputs × outputs, but items × inputs for the last
    biases: tuple[np.ndarray, ...]

    def __post_init__(self) -> None:
        self.n_items = self.histories.shape[1]

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        distinct, rows = np.unique(users, return_inverse=True)
        return self._last_layer(distinct).predict(rows, items)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        return self._last_layer(users).score_users(np.arange(len(users)))

    def _as_product(self, users: np.ndarray) -> DotProduct | None:
        return self._last_layer(users)._as_product(np.arange(len(users)))

    def fold_in(self, histories: sparse.csr_array) -> Self:
        return replace(self, histories=histories)

    def embeddings(self) -> dict[str, np.ndarray]:
        return {"item": self.weights[-1]}

    def _last_layer(self, users: np.ndarray) -> FactorPredictor:
        histories, weights, biases = self.histories[users], self.weights, self.biases
        norms = np.sqrt(np.diff(histories.indptr).clip(1), dtype=np.float32)[:, None]
        encoded = np.tanh(histories.astype(np.float32) @ weights[0] / norms + biases[0])
        decoded = np.tanh((encoded @ weights[1] + biases[1]) @ weights[2] + biases[2])
        return FactorPredictor(0.0, np.zeros(len(users)), biases[3], decoded, weights[3])
