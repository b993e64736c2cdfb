"""mult-vae against RecBole's: `python -m benchmarks.networks.mult_vae_race RECBOLES_PYTHON`."""

import sys

from recbench.models.networks.mult_vae import MultVAE

from ..cases import MOVIELENS
from .race import race

# Its default batch holds all of these users, so it also gets smaller ones and a larger step.
_SETTINGS = [{}, {"train_batch_size": 256}, {"train_batch_size": 256, "learning_rate": 0.005}]

if __name__ == "__main__":
    race(MultVAE(), MOVIELENS, sys.argv[1], "MultiVAE", _SETTINGS, epochs=150, every=2)
