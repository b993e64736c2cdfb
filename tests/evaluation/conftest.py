import numpy as np
import pytest

from recbench.predictors.predictor import Predictor


class TablePredictor(Predictor):
    """Looks its scores up, those of cold users too."""

    knows_cold_users = True

    def __init__(self, table):
        self.table = np.asarray(table)
        self.n_items = self.table.shape[1]

    def predict(self, users, items):
        return self.table[users, items]

    def score_users(self, users):
        return self.table[users]


@pytest.fixture(scope="session")
def predictor_of():
    return TablePredictor
