"""Marks in tables rest on `seeded`, so it must say whether the seed changes a fit."""

import numpy as np
import pytest
from scipy import sparse

import recbench

RATINGS = sparse.random_array((30, 40), density=0.3, rng=np.random.default_rng(0))
SETTINGS = {
    "global-mean": {},
    "user-mean": {},
    "item-mean": {},
    "popularity": {},
    "baseline": {},
    "mf": {"rank": 3},
    "mf-residual": {"rank": 3, "reg_ratio": 0.1},
    "mf-implicit": {"rank": 3},
    "mf-bpr": {"rank": 3, "negatives": 1},
    "mf-bayes": {"rank": 3, "steps": 5},
    "ssvd-dai": {"rank": 3, "reg": 0.1},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SETTINGS)
def test_the_seed_changes_a_fit_if_and_only_if_the_model_says_so(name):
    first, again, other = (
        recbench.fit(name, RATINGS, seed=seed, **SETTINGS[name]).predictor.score_users(np.arange(9))
        for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).any() == recbench.registry.models.get(name).seeded
