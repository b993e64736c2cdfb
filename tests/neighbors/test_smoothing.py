from dataclasses import dataclass
from itertools import product
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from recbench.blocks.memory import MemoryPlan
from recbench.models.ssvd.neighborhood import Neighborhood
from recbench.models.ssvd.smoothing import Prior, build_smoothed
from recbench.models.ssvd.weights import _damp
from recbench.neighbors.distance import build_distance
from recbench.neighbors.similarity import build_similarity
from tests.support import generators, in_id_order, plain_similarity, rules, workspace


@dataclass(frozen=True)
class NarrowPanels(MemoryPlan):
    def panel_width(self, rows, block):
        return min((w for w in range(2, block + 1) if block % w == 0), default=1)


@pytest.mark.slow
@settings(max_examples=120)
@given(
    user_rule=rules(9),
    item_rule=rules(19),
    block=st.sampled_from([2, 3, 4, 6, 9, 16, 20]),
    generator=generators,
    sharpness=st.sampled_from([0, 1, 2.5, 4, 17]),
    bandwidths=st.tuples(*[st.sampled_from([0.7, 2.6, inf])] * 2),
    shrinkage=st.sampled_from([0, 1e-6, 1]),
    narrow=st.booleans(),
    workers=st.integers(1, 2),
)
def test_smoothing_equals_the_four_level_sum(
    user_rule, item_rule, block, generator, sharpness, bandwidths, shrinkage, narrow, workers
):
    shape = user_rule.size, item_rule.size
    observed = generator.random(shape) < 0.3
    observed.flat[0] = True
    values = generator.integers(-2, 4, shape).astype(float)
    prior = Prior(*(generator.normal(size=(n, 2)) for n in shape))
    sides, weights = [], []
    with workspace(block, workers) as space:
        if narrow:
            space.plan = NarrowPanels(2**31, workers, 0, block)
        for side, rule, h in zip(("user", "item"), (user_rule, item_rule), bandwidths, strict=True):
            covariates = generator.random((rule.size, 2))
            built = build_similarity(side, rule, space)
            distance = None if h == inf else build_distance(side, built, covariates, space)
            sides.append(Neighborhood(built, distance, sharpness, h))
            similarity = plain_similarity(rule)
            kernel = np.exp(-cdist(covariates, covariates, "sqeuclidean") / (2 * h * h))
            weights.append(np.where(similarity > 0, similarity**sharpness * kernel, 0))
        cells = *np.nonzero(observed), values[observed]
        store = build_smoothed(cells, prior, *sides, shrinkage, space)
        found = in_id_order(store, sides[0].order, sides[1].order)

    expected = prior.user_part @ prior.item_part.T
    for u, i in product(*map(range, shape)):
        numerator, denominator = shrinkage * expected[u, i], shrinkage
        for v, j in product(*map(range, shape)):
            if observed[v, j]:
                numerator += weights[0][u, v] * weights[1][i, j] * values[v, j]
                denominator += weights[0][u, v] * weights[1][i, j]
        if denominator >= 1e-30:
            expected[u, i] = numerator / denominator
    np.testing.assert_allclose(found, expected, atol=2e-5)
    np.testing.assert_allclose(store.energy, (found.astype(float) ** 2).sum(), 1e-9)
    assert store.largest == np.abs(found).max()


def test_the_vectorised_exponential_is_exact_to_float32():
    distances = np.append(np.linspace(0, 12, 10_001), [np.nan, 1e20]).astype(np.float32)
    values = np.ones_like(distances)
    _damp(values, distances, 1.0)
    exponent = (distances[:-2] * distances[:-2]).astype(float)
    np.testing.assert_allclose(values[:-2], np.where(exponent < 120, 2**-exponent, 0), rtol=5e-7)
    assert values[-2:].tolist() == [0, 0]
