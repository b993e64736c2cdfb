"""lightgcn against RecBole's: `python -m benchmarks.networks.lightgcn_race RECBOLES_PYTHON`."""

import sys

from recbench.models.networks.lightgcn import LightGCN

from ..cases import MOVIELENS
from .race import race

# Beside its defaults it gets our depth, with larger batches and steps, which make it faster.
_SETTINGS = [
    {},
    {"n_layers": 3, "reg_weight": 1e-3, "train_batch_size": 8192, "learning_rate": 0.01},
]

if __name__ == "__main__":
    race(LightGCN(), MOVIELENS, sys.argv[1], "LightGCN", _SETTINGS, epochs=100, every=2)
