from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recbench.common.errors import InputError
from recbench.data.dataset import Rows, Side, Tags
from recbench.data.training import Training
from recbench.models.baselines.baseline import Baseline


def fit_base(train, tags=True, slopes=False, **ridges):
    return Baseline(baseline_tags=tags, baseline_slopes=slopes, **ridges).fit_base(train)


def ids(count):
    return np.array([str(number) for number in range(count)], object)


def training(values, seen, tagged=None):
    user, item = (index.astype(np.int32) for index in np.nonzero(seen))
    value = np.asarray(values, float)[user, item]
    tags = None
    if tagged is not None:
        names = ids(tagged.shape[1])
        tags = Tags(*(index.astype(np.int32) for index in np.nonzero(tagged)), names, names)
    n_users, n_items = seen.shape
    return Training(
        Rows(user, item, value, value), Side(ids(n_users)), Side(ids(n_items), tags=tags)
    )


@st.composite
def trainings(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    shape = draw(st.integers(1, 12)), draw(st.integers(1, 15))
    seen = rng.random(shape) < draw(st.floats(0.05, 1))
    seen[0, 0] = True
    tagged = rng.random((shape[1], 4)) < draw(st.floats(0, 1)) if draw(st.booleans()) else None
    return training(rng.normal(3, 2, shape), seen, tagged)


def table(base):
    return base.predictor.score_users(np.arange(len(base.predictor.user_offset)))


def dense_fit(train, ridges):
    """Every cell's prediction, from the written-out design matrix."""
    n_users, n_items = train.shape
    user, item = np.divmod(np.arange(n_users * n_items), n_items)
    seen = train.rows.user * n_items + train.rows.item

    def standard(x):
        return (x - x[seen].mean()) / x[seen].std() if np.ptp(x[seen]) else 0 * x

    groups = {"constant": np.ones((len(user), 1))}
    groups |= {"user": np.eye(n_users)[user], "item": np.eye(n_items)[item]}
    if "tag" in ridges:
        tagged = train.items.tag_matrix.toarray()[item].astype(float)
        count = tagged.sum(axis=1)
        groups["tag"] = tagged / np.sqrt(np.maximum(count, 1))[:, None]
        groups["summary"] = np.c_[standard(np.log1p(count)), standard(1.0 * (count == 0))]
    if "slope" in ridges:
        groups["slope"] = groups["user"] * groups["summary"][:, :1]
    design = np.hstack(list(groups.values()))
    penalty = np.concatenate([[ridges.get(name, 0)] * x.shape[1] for name, x in groups.items()])
    normal = design[seen].T @ design[seen] + np.diag(penalty)
    weights = np.linalg.solve(normal, design[seen].T @ train.rows.value)
    return (design @ weights).reshape(train.shape)


ridge = st.none() | st.floats(0.01, 1000)


@given(trainings(), st.booleans(), st.booleans(), ridge, ridge, ridge)
def test_fit_equals_a_dense_solve(train, tags, slopes, user, item, tag):
    base = fit_base(
        train, tags=tags, slopes=slopes, user_ridge=user, item_ridge=item, tag_ridge=tag
    )
    has_tags = tags and train.items.tags is not None
    assert ("tag" in base.ridges) == has_tags
    for name, wanted in ("user", user), ("item", item), ("tag", tag if has_tags else None):
        assert wanted is None or base.ridges[name] == wanted
    np.testing.assert_allclose(table(base), dense_fit(train, base.ridges), atol=1e-4)


@given(trainings(), st.sampled_from([1e-6, -3.0, 20.0, 1e9]), st.floats(-100, 100))
def test_fit_follows_a_change_of_scale_and_origin(train, scale, shift):
    value = (train.rows.value + shift) * scale
    moved = replace(train, rows=replace(train.rows, value=value, raw=value))
    base, other = fit_base(train, slopes=True), fit_base(moved, slopes=True)
    assert other.ridges == pytest.approx(base.ridges, rel=1e-2)
    np.testing.assert_allclose(table(other) / scale - shift, table(base), atol=1e-2)


def simulated(ridges):
    """Long-tailed ratings with unit noise, and the truth without the noise."""
    rng = np.random.default_rng(0)
    n_users, n_items, n_tags = 600, 1500, 200
    tagged = rng.random((n_items, n_tags)) < rng.uniform(0, 0.04, (n_items, 1))
    count = tagged.sum(axis=1)
    seen = rng.random((n_users, n_items)) < 0.7 / np.arange(1, n_items + 1) ** 0.5
    breadth = np.log1p(count) - np.average(np.log1p(count), weights=seen.sum(axis=0))
    breadth /= np.sqrt(np.average(breadth**2, weights=seen.sum(axis=0)))
    sizes = {"user": (n_users, 1), "slope": (n_users, 1), "item": n_items, "tag": n_tags}
    drawn = {name: rng.normal(0, ridges[name] ** -0.5, size) for name, size in sizes.items()}
    truth = 5 + drawn["user"] + drawn["slope"] * breadth + drawn["item"]
    truth += tagged @ drawn["tag"] / np.sqrt(np.maximum(count, 1))
    return training(truth + rng.normal(size=truth.shape), seen, tagged), truth


@pytest.mark.parametrize(
    "ridges",
    [
        {"user": 0.5, "slope": 20, "item": 30, "tag": 10},
        {"user": 10, "slope": 5, "item": 2, "tag": 1},
    ],
)
def test_estimates_recover_the_variances_that_made_the_data(ridges):
    estimates = fit_base(simulated(ridges)[0], slopes=True).ridges
    assert {name: estimates[name] for name in ridges} == pytest.approx(ridges, rel=0.35)


def test_tags_and_slopes_each_bring_cold_items_nearer_the_truth():
    train, truth = simulated({"user": 1, "slope": 5, "item": 20, "tag": 2})
    train = replace(train, rows=train.rows.take(np.flatnonzero(train.rows.item % 5)))
    errors = [
        np.mean((table(fit_base(train, tags=tags, slopes=slopes)) - truth)[:, ::5] ** 2)
        for tags, slopes in [(False, False), (True, False), (True, True)]
    ]
    assert errors[1] < 0.7 * errors[0]
    assert errors[2] < 0.7 * errors[1]


@pytest.mark.parametrize("value", [0.0, 0.1, 1.0])
@pytest.mark.parametrize("n_rows", [1, 3, 7])
def test_constant_values_are_predicted_everywhere(value, n_rows):
    seen = (np.arange(20) < n_rows).reshape(4, 5)
    base = fit_base(training(np.full((4, 5), value), seen, np.tri(5, 3) > 0), slopes=True)
    np.testing.assert_allclose(table(base), value, rtol=1e-12)
    assert all(0 < ridge < np.inf for ridge in base.ridges.values())


def test_tags_that_only_cold_items_have_change_nothing():
    values = np.random.default_rng(0).normal(size=(5, 6))
    seen = np.tile(np.arange(6) < 3, (5, 1))
    train = training(values, seen, sparse.eye_array(6, 3, k=-3).toarray() > 0)
    ridges = {"user_ridge": 1.0, "item_ridge": 2.0}
    with_tags = fit_base(train, slopes=True, **ridges)
    np.testing.assert_allclose(table(with_tags), table(fit_base(train, tags=False, **ridges)))


def test_without_slopes_the_predictor_has_offsets_only():
    train, _ = simulated({"user": 1, "slope": 5, "item": 20, "tag": 2})
    assert fit_base(train, slopes=False).predictor.item_factors.shape == (1500, 0)


@pytest.mark.parametrize("bad", [0, -1, float("inf"), float("nan")])
def test_ridges_must_be_positive_and_finite(bad):
    with pytest.raises(InputError, match="item_ridge"):
        Baseline.parse({"item_ridge": bad}, "params")
