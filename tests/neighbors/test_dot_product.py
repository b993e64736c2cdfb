from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from recbench.common.errors import NonFinitePredictions
from recbench.neighbors import dot_kernels, dot_product
from recbench.neighbors.dot_product import DotProduct
from recbench.neighbors.top_k import select_top_k, tie_keys
from recbench.predictors.factor import FactorPredictor
from tests.support import generators

USERS = np.arange(8)
KEYS = tie_keys(1, USERS)
dtypes = st.sampled_from([np.float32, np.float64])


def small_tiles():
    return patch.object(dot_product, "_TILE", 16)


@settings(max_examples=150)
@given(generators, st.integers(1, 200), st.sampled_from([0, 1, 5]), st.integers(0, 30), dtypes)
def test_lists_and_cells_are_those_of_the_dense_scores(generator, items, rank, k, dtype):
    def some(*shape):
        return generator.random(shape) < generator.choice([0, 0.2, 0.9, 1, 1])

    def whole(*shape):  # so that sums are exact, and many tie
        return (generator.integers(-2, 4, shape) * some(*shape)).astype(dtype)

    item_offset = np.where(some(items) & some(items) & some(items), -np.inf, whole(items) / 3)
    factors = whole(8, rank), whole(items, rank) * whole(items, 1)
    predictor = FactorPredictor(0.1, whole(8), item_offset, *factors, 1 / 3, some(8), some(items))
    product, scores = predictor._as_product(USERS), predictor.score_users(USERS)
    masked, allowed = sparse.csr_array(~some(8, items)), some(items)
    np.testing.assert_array_equal(product.cells(masked), scores[masked.nonzero()])
    with small_tiles():
        found = product.top_k(masked, k, KEYS, allowed)
    expected = select_top_k(np.where(allowed, scores, -np.inf), masked, k, KEYS)
    np.testing.assert_array_equal(found, expected)


@settings(max_examples=60)
@given(generators, st.sampled_from([1e-60, 1e-22, 1, 1e22, 1e60]), st.sampled_from([0, 1e4]))
def test_differences_that_float32_loses_still_order_a_list(generator, scale, offset):
    """Items are nearly parallel to the users, so that the bound by norms is tight too."""
    common = generator.normal(size=40)
    left, right = (common + 1e-7 * generator.normal(size=(n, 40)) for n in (8, 300))
    offsets = scale * offset * (1 + 1e-9 * generator.random(300))
    product = DotProduct(scale * left, right, -scale * offset, offsets)
    scores = product.cells(sparse.csr_array(np.ones((8, 300)))).reshape(8, 300)
    np.testing.assert_allclose(scores, scale * left @ right.T + offsets - scale * offset, 1e-10)
    asked = sparse.csr_array((8, 300)), 5, KEYS
    with small_tiles():
        np.testing.assert_array_equal(product.top_k(*asked), select_top_k(scores, *asked))


def test_items_whose_norms_are_too_small_are_never_multiplied():
    right = np.full((5000, 4), 0.01)
    right[::100] = 1 + np.random.default_rng(0).random((50, 4))
    with patch.object(dot_kernels, "offer_tile", wraps=dot_kernels.offer_tile) as offer_tile:
        items, _ = DotProduct(np.ones((8, 4)), right).top_k(sparse.csr_array((8, 5000)), 9, KEYS)
    assert offer_tile.call_count == 1 and (items % 100 == 0).all()


def test_masked_items_may_be_stored_in_any_order():
    masked = sparse.csr_array((np.ones(3), [3, 0, 2], [0, 3]), shape=(1, 5))
    items, _ = DotProduct(np.ones((1, 1)), np.arange(5.0)[:, None]).top_k(masked, 3, KEYS[:1])
    assert items.tolist() == [[4, 1, -1]]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("rank", "term"), [(2, 0), (2, 1), (2, 2), (2, 3), (0, 2), (0, 3)])
def test_a_term_that_is_no_number_is_an_error(rank, term, value):
    falling = np.linspace(9, 1, 2000)
    terms = [np.ones((8, rank)), np.ones((2000, rank)) * falling[:, None], np.ones(8), falling]
    terms[term][-1] = value
    with pytest.raises(NonFinitePredictions):
        DotProduct(*terms).top_k(sparse.csr_array((8, 2000)), 3, KEYS)


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="no product"):
        DotProduct(np.ones((8, 2)), np.ones((5, 3)))
    product, wider = DotProduct(np.ones((8, 2)), np.ones((5, 2))), sparse.csr_array((8, 6))
    for call in (lambda: product.cells(wider), lambda: product.top_k(wider, 1, KEYS)):
        with pytest.raises(ValueError, match="have shape"):
            call()
