import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit

from recbench.predictors.pairwise import PairwisePredictor
from tests.support import generators


def new_factors(q, offsets, histories, reg):
    predictor = PairwisePredictor(
        0.0, np.zeros(1), offsets, 0 * q[:1], q, reg=reg, trained_items=np.ones(len(q), bool)
    )
    return predictor.fold_in(sparse.csr_array(histories.astype(np.float32))).user_factors


@settings(max_examples=25)
@given(
    generators,
    st.sampled_from([3, 200, 4500]),  # with the most, the first steps use a sample of the items
    st.sampled_from([1e-4, 0.01, 10.0]),
    st.sampled_from([0.1, 1.0, 10.0]),
)
def test_new_users_have_no_gradient_over_all_their_pairs(generator, n_items, reg, scale):
    q, offsets = generator.normal(size=(n_items, 6)), generator.normal(size=n_items)
    histories = expit(2 * q.T - 6) > generator.random((6, n_items))
    histories[0], histories[1], histories[2] = True, False, np.arange(n_items) == 0
    q *= scale
    factors = new_factors(q, offsets, histories, reg)
    for seen, p in zip(histories, factors, strict=True):
        scores = q @ p + offsets
        slopes = expit(scores[~seen] - scores[seen, None])
        pull = slopes.sum(axis=1) @ q[seen] - slopes.sum(axis=0) @ q[~seen]
        np.testing.assert_allclose(reg * p, pull / max(slopes.size, 1), atol=2e-5 + 1e-5 * scale)


def test_without_a_penalty_a_history_that_can_go_first_does_so_with_finite_factors():
    q = np.array([[1.0], [0.999], [-1.0]])
    (p,) = new_factors(q, np.zeros(3), np.array([[True, False, False]]), reg=0.0)
    assert 100 < p[0] < 400
