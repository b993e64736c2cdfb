import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.common.errors import NonFinitePredictions
from recbench.evaluation.cold_users import ColdStart
from recbench.evaluation.ranking import top_k
from recbench.evaluation.wrappers import among
from recbench.neighbors.top_k import select_top_k, tie_keys, tie_ranks
from recbench.predictors.factor import FactorPredictor


def rank(predictor, k, seen=None, users=None, seed=0, workers=1, memory=2**26):
    seen = sparse.csr_array(np.zeros(predictor.table.shape) if seen is None else seen)
    users = np.arange(seen.shape[0]) if users is None else users
    with Engine(workers) as engine:
        return top_k(predictor, seen, users, k, engine=engine, seed=seed, memory_bytes=memory)


@given(
    seed=st.integers(0, 10_000),
    n_items=st.integers(1, 700),
    k=st.integers(1, 40),
    levels=st.sampled_from([1, 3, 10**6]),
    dtype=st.sampled_from([np.float32, np.float64]),
    hidden=st.sampled_from([0, 0.3, 0.98]),
)
def test_lists_match_a_full_sort_at_any_block_size_and_worker_count(
    predictor_of, seed, n_items, k, levels, dtype, hidden
):
    rng = np.random.default_rng(seed)
    table = -rng.integers(levels, size=(9, n_items)).astype(dtype)
    table[rng.random(table.shape) < hidden] = -np.inf
    seen = rng.random(table.shape) < hidden
    items, scores = rank(predictor_of(table), k, seen)
    assert items.dtype == np.int32 and items.shape == scores.shape == (9, k)
    for user, allowed in enumerate(~seen & np.isfinite(table)):
        best = np.sort(table[user, allowed])[::-1][:k]
        listed, padding = np.split(items[user], [len(best)])
        assert np.array_equal(table[user, listed], best)
        assert np.array_equal(scores[user], [*best, *[-np.inf] * len(padding)])
        assert allowed[listed].all() and len(set(listed)) == len(listed)
        assert (padding == -1).all()
    some = rng.permutation(9)[:6]
    longer, _ = rank(predictor_of(table), k + 5, seen, some, workers=2, memory=1)
    assert np.array_equal(longer[:, :k], items[some])


def test_ties_fall_evenly_and_by_the_seed(predictor_of):
    constant = predictor_of(np.zeros((4000, 20)))
    items, _ = rank(constant, 2)
    for position in items.T:
        assert np.abs(np.bincount(position, minlength=20) - 200).max() < 55  # four deviations
    assert len({tuple(pair) for pair in items}) == 20 * 19
    assert (items != rank(constant, 2, seed=1)[0]).mean() > 0.9


def test_a_long_run_of_ties_falls_by_the_tie_ranks(predictor_of):
    items, _ = rank(predictor_of(np.ones((6, 3000))), 7)
    ranks = tie_ranks(tie_keys(0, np.arange(6)), np.arange(3000))
    assert np.array_equal(items, np.argsort(ranks)[:, :-8:-1])


def test_a_subclass_that_changes_the_scores_is_ranked_by_them():
    class Reversed(FactorPredictor):
        def score_users(self, users):
            return -super().score_users(users)

    predictor = Reversed.of_factors(np.ones((1, 1)), np.arange(4.0)[:, None])
    assert rank(predictor, 2, np.zeros((1, 4)))[0].tolist() == [[0, 1]]
    cells = sparse.csr_array([[0, 1, 0, 1]])
    assert predictor.score_candidates(np.arange(1), cells, 2**20).tolist() == [-1, -3]


def test_wrappers_keep_to_the_product_and_list_what_their_scores_say(monkeypatch):
    rng, users = np.random.default_rng(0), np.arange(30)
    source = FactorPredictor.of_factors(*(rng.integers(-3, 4, (n, 3)) * 1.0 for n in (30, 90)))
    cold_start = ColdStart(users % 3 == 0, rng.integers(5, size=90), is_known=False)
    wrapped, allowed = cold_start.applied_to(source), rng.random(90) < 0.5
    seen, scores = sparse.csr_array(rng.random((30, 90)) < 0.2), source.score_users(users)
    scores[cold_start.is_cold] = cold_start.popularity
    monkeypatch.setattr(FactorPredictor, "score_users", None)
    assert np.array_equal(wrapped.score_candidates(users, seen, 2**20), scores[seen.nonzero()])
    expected = select_top_k(np.where(allowed, scores, -np.inf), seen, 8, tie_keys(0, users))
    assert np.array_equal(rank(among(wrapped, allowed), 8, seen), expected)


def test_scores_that_differ_only_in_float64_are_no_tie(predictor_of):
    items, _ = rank(predictor_of([1 + 1e-12 * np.arange(300)]), 3)
    assert items.tolist() == [[299, 298, 297]]


def test_a_training_value_of_zero_counts_as_seen(predictor_of):
    seen = sparse.csr_array(([0.0], [2], [0, 1]), shape=(1, 3))
    assert rank(predictor_of([[1, 2, 3]]), 3, seen)[0].tolist() == [[1, 0, -1]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("position", [0, 200, 499])
def test_a_non_finite_score_anywhere_is_an_error(predictor_of, dtype, bad, position):
    table = -np.arange(1000, dtype=dtype).reshape(2, 500)
    table[1, position] = bad
    with pytest.raises(NonFinitePredictions):
        rank(predictor_of(table), 5, workers=2, memory=1)


def test_no_users_give_no_lists(predictor_of):
    assert rank(predictor_of([[1.0]]), 3, users=np.empty(0, int))[0].shape == (0, 3)


def test_memory_stays_under_the_budget():
    rng = np.random.default_rng(0)
    predictor = FactorPredictor.of_factors(rng.random((500, 2)), rng.random((20_000, 2)))
    seen, budget = sparse.csr_array((500, 20_000)), 4 * 2**20  # all scores at once are 80 MB
    with Engine(2) as engine:
        tracemalloc.start()
        top_k(predictor, seen, np.arange(500), 10, engine=engine, seed=0, memory_bytes=budget)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < budget
