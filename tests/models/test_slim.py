"""`slim` beside scikit-learn's ElasticNet, and against the conditions of an optimum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recbench.blocks.memory import MemoryPlan
from recbench.common.errors import InputError
from recbench.models.item_item import slim
from recbench.models.item_item.slim import SLIM
from recbench.models.model import Context, Search
from tests.models.test_linear import check, fitted, interactions, training
from tests.support import workspace

EXACT = {"tolerance": 1e-6, "max_rounds": 10_000}


def tastes(users=90, items=50):
    generator = np.random.default_rng(0)
    liking = generator.normal(size=(users, 3)) @ generator.normal(size=(3, items))
    return 1.0 * (liking + generator.normal(size=items) > 1.5)


def weights_of(model, matrix, context=None):
    return model.fit(training(matrix), context or Context()).weights.toarray()


@settings(max_examples=25)
@given(interactions(), st.sampled_from([1, 30]), st.sampled_from([0, 0.05, 0.5, 1]))
def test_no_weight_could_lower_the_objective(matrix, reg, l1_ratio):
    predictor = SLIM(reg=reg, l1_ratio=l1_ratio, **EXACT).fit(training(matrix), Context())
    weights, gram = predictor.weights.toarray(), matrix.T @ matrix
    gradient = gram @ weights - gram + reg * (l1_ratio + (1 - l1_ratio) * weights)
    np.fill_diagonal(gradient, 0)
    assert weights.min() >= 0 and not weights.diagonal().any() and not weights[gram == 0].any()
    assert gradient.min() > -2e-4 and np.allclose(gradient[weights > 0], 0, atol=2e-4)
    check(predictor, matrix, weights)


@pytest.mark.slow
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.1, 1e-4), (0.02, 0.5)])
def test_alpha_and_l1_ratio_are_scikit_learns(alpha, l1_ratio):
    linear_model, matrix = pytest.importorskip("sklearn.linear_model"), tastes()
    net = linear_model.ElasticNet(
        alpha, l1_ratio=l1_ratio, positive=True, fit_intercept=False, tol=1e-8
    )
    others = 1 - np.eye(matrix.shape[1])
    theirs = [net.fit(matrix * others[item], column).coef_ for item, column in enumerate(matrix.T)]
    for stop, error in ((EXACT, 5e-5), ({}, 5e-3)):
        ours = weights_of(SLIM(alpha=alpha, l1_ratio=l1_ratio, **stop), matrix)
        assert np.allclose(ours.T, theirs, atol=error)


def test_each_column_keeps_its_largest_weights():
    every, few = (weights_of(SLIM(reg=5, neighbors=k), tastes()) for k in (50, 3))
    assert np.count_nonzero(every, axis=0).max() > 3 == np.count_nonzero(few, axis=0).max()
    assert np.array_equal(np.sort(few, axis=0)[-3:], np.sort(every, axis=0)[-3:])
    assert np.array_equal(few[few > 0], every[few > 0])


def test_threads_change_no_weight():
    with workspace(16, workers=3) as space:
        on_three = fitted(SLIM(reg=5), tastes(), space).weights.toarray()
    assert np.array_equal(on_three, weights_of(SLIM(reg=5), tastes()))


def test_trials_share_the_regressions_of_one_penalty(monkeypatch):
    trials = [SLIM(reg=5, neighbors=2), SLIM(reg=5, neighbors=9), SLIM(reg=6, neighbors=2)]
    alone, calls = [weights_of(model, tastes()) for model in trials], []
    real, context = slim.ElasticNets.lists, Context(search=Search({"neighbors": 9}))
    monkeypatch.setattr(slim.ElasticNets, "lists", lambda *a: calls.append(a[1]) or real(*a))
    assert np.array_equal([weights_of(model, tastes(), context) for model in trials], alone)
    assert calls == [9, 9]


def test_a_fit_says_when_it_was_cut_short_or_learnt_nothing():
    def notes(**params):
        return "".join(SLIM(**params).fit(training(tastes()), Context()).notes)

    assert notes() == ""
    assert "had not converged" in notes(reg=1, max_rounds=1)
    assert "every weight is 0" in notes(alpha=10, l1_ratio=0.5)


def test_the_penalty_is_given_once():
    with pytest.raises(InputError, match="only one of them"):
        SLIM.parse({"reg": 1, "alpha": 1}, "slim")


def test_needs_cover_the_weights():
    train, plan = training(np.ones((2, 300))), MemoryPlan(2**30, 1)
    for model in (SLIM(neighbors=10), SLIM(neighbors=299)):
        weights = model.fit(train, Context()).weights
        assert 8 * weights.nnz <= model.needs(train, plan).held < 20 * weights.nnz
