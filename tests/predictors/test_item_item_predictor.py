import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from recbench.common.errors import InputError, NonFinitePredictions
from recbench.neighbors.top_k import select_top_k, tie_keys
from recbench.predictors import item_item
from recbench.predictors.item_item import ItemItemPredictor
from tests.support import generators, store_of, workspace

FORMS = [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_array, np.asfortranarray]


@st.composite
def products(draw):
    """Small whole weights, so that sums are exact and many scores tie."""
    generator, users, items = draw(generators), draw(st.integers(1, 9)), draw(st.integers(1, 150))
    density = draw(st.sampled_from([0.02, 0.06, 0.3]))
    history = generator.random((users, items)) < density
    weights = generator.integers(-2, 3, (items, items)) * (
        generator.random((items, items)) < density
    )
    return history, weights


def check_scores(predictor, history, weights):
    expected, generator = history @ weights, np.random.default_rng(0)
    users, items = (generator.integers(0, n, 30).astype(np.int32) for n in history.shape)
    np.testing.assert_array_equal(predictor.score_users(users), expected[users])
    np.testing.assert_array_equal(predictor.predict(users, items), expected[users, items])
    assert predictor.predict(users[:0], items[:0]).shape == (0,)
    np.testing.assert_array_equal(predictor.item_similarities(items[0]), weights[items[0]])
    new = predictor.fold_in(sparse.csr_array(history[users].astype(np.float32)))
    np.testing.assert_array_equal(new.score_users(np.arange(30)), expected[users])


@given(products(), st.sampled_from(FORMS), st.sampled_from(FORMS), st.sampled_from([1, 400]))
def test_scores_are_the_product(monkeypatch, product, history_form, weights_form, cells):
    monkeypatch.setattr(item_item, "_CELLS_AT_ONCE", cells)
    history, weights = product
    predictor = ItemItemPredictor(history_form(history), weights_form(weights))
    check_scores(ItemItemPredictor.from_arrays(predictor.to_arrays()), history, weights)


@pytest.mark.parametrize("block", [4, 7, 32])
def test_weights_may_be_a_block_matrix(block):
    generator = np.random.default_rng(block)
    history, weights = generator.random((9, 17)) < 0.3, generator.integers(-2, 3, (17, 17))
    weights[:8, 8:] = 0
    with workspace(block) as space:
        store = store_of(weights.astype(np.float32), (block, block), space)
        check_scores(ItemItemPredictor(history, store), history, weights)


@settings(max_examples=150)
@given(products(), st.sampled_from([0, 1, 2, 5, 25]), generators, st.booleans())
def test_fused_lists_are_those_selected_from_the_scores(product, k, generator, inexact):
    history, weights = product
    weights = weights * generator.random(weights.shape) if inexact else weights
    predictor = ItemItemPredictor(history, sparse.csr_array(weights))
    users = generator.permutation(len(history)).astype(np.int32)
    asked = sparse.csr_array(generator.random(history.shape) < 0.3), k, tie_keys(3, users)
    expected = select_top_k(predictor.score_users(users), *asked)
    np.testing.assert_array_equal(predictor.top_k(users, *asked), expected)


@pytest.mark.parametrize("weight", [np.nan, np.inf])
def test_a_score_that_is_not_finite_is_reported(weight):
    weights = sparse.csr_array([[0, weight, 1], [1, 0, 0], [0, 0, 0]])
    predictor = ItemItemPredictor(np.eye(2, 3), weights)
    users = np.arange(2)
    with pytest.raises(NonFinitePredictions):
        predictor.top_k(users, predictor.history, 1, tie_keys(0, users))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones((2, 2)), "must be 3 × 3 .*, not 2 × 2"),
        (sparse.csr_array((3, 4)), "not 3 × 4"),
        (np.ones(3), r"a matrix of real numbers, .* shape \(3,\)"),
        (None, "not a NoneType"),
        (np.ones((3, 3), complex), "complex128"),
    ],
)
def test_wrong_weights_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        ItemItemPredictor(np.ones((2, 3)), weights)


@pytest.mark.slow
def test_it_loads_neither_zarr_nor_dask():
    code = "import sys, recbench.predictors.item_item; sys.exit(any(map(sys.modules.get, {!r})))"
    subprocess.run([sys.executable, "-c", code.format(["zarr", "dask"])], check=True)
