import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from recbench.common.errors import NonFinitePredictions
from recbench.neighbors.csr import as_csr
from recbench.neighbors.offset_top_k import Offsets
from recbench.neighbors.sparse_product import SparseProduct
from recbench.neighbors.top_k import select_top_k, tie_keys
from tests.support import generators


def few_values(generator, shape, density):
    """Whole numbers of either sign, so that sums are exact and many tie."""
    return generator.integers(-2, 4, shape) * (generator.random(shape) < density)


@settings(max_examples=100)
@given(generators, st.integers(1, 200), st.sampled_from([0, 0.02, 0.5]), st.integers(0, 30))
def test_lists_and_cells_are_those_of_the_dense_scores(generator, items, density, k):
    left, right = few_values(generator, (8, 6), 0.4), few_values(generator, (6, items), density)
    offsets = few_values(generator, items, generator.choice([0, 1]))
    masked = sparse.csr_array(generator.random((8, items)) < generator.choice([0.1, 0.9]))
    asked = masked, k, tie_keys(1, np.arange(8))
    product = SparseProduct(
        as_csr(left), as_csr(right), Offsets(offsets) if offsets.any() else None
    )
    scores, allowed = left @ right + offsets, generator.random(items) < 0.5
    np.testing.assert_array_equal(product.dense(), scores)
    np.testing.assert_array_equal(product.cells(masked), scores[masked.nonzero()])
    for among, wanted in ((None, scores), (allowed, np.where(allowed, scores, -np.inf))):
        np.testing.assert_array_equal(product.top_k(*asked, among), select_top_k(wanted, *asked))


@pytest.mark.parametrize("items", [2, 100])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_score_that_is_no_number_is_an_error(items, value):
    right = as_csr(sparse.csr_array(([value], ([0], [1])), shape=(1, items)))
    asked = sparse.csr_array((1, items)), 1, tie_keys(0, np.arange(1))
    with pytest.raises(NonFinitePredictions):
        Offsets(np.zeros(items)).top_k(as_csr(np.ones((1, 1))), right, *asked)
