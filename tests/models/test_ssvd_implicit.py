"""`ssvd-implicit` beside its dense formula."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import rankdata

from recbench.blocks.memory import MemoryPlan
from recbench.data.dataset import Rows, Side, Tags
from recbench.data.training import Training
from recbench.models.model import Context, Search
from recbench.models.ssvd import implicit
from recbench.models.ssvd.implicit import ImplicitSSVD
from recbench.solvers import sparse_product
from recbench.solvers.svd import SVD
from recbench.study.file.spec import Stop
from recbench.study.training.trainer import SolverPlan, Trainer
from recbench.testing import sample_training
from tests.neighbors.plain import plain_top
from tests.support import generators


def side(size, links=None, tags=None):
    """`tags` counts how often each user or item got each tag."""
    ids = np.array([str(n) for n in range(size)], object)
    if tags is not None:
        cells = (np.repeat(index, tags[tags > 0]).astype(np.int32) for index in np.nonzero(tags))
        names = np.array([str(n) for n in range(tags.shape[1])], object)
        tags = Tags(*cells, names, names)
    return Side(ids, None, None if links is None else sparse.csr_array(links, dtype="f4"), tags)


def training(values, users=(), items=()):
    user, item = (index.astype(np.int32) for index in np.nonzero(values))
    rated = values[user, item].astype(float)
    sides = side(len(values), *users), side(values.shape[1], *items)
    return Training(Rows(user, item, rated, rated), *sides)


def fitted(model, train):
    plan = SolverPlan("svd", SVD(), Stop(tolerance=1e-7))
    return Trainer(model, train, Context()).fit(plan).predictor


@st.composite
def data(draw):
    generator = draw(generators)
    shape = generator.integers(1, 14, 2)
    values = generator.integers(1, 4, shape) * (generator.random(shape) < 0.4)
    values[generator.random(shape[0]) < 0.2] = 0
    values[:, generator.random(shape[1]) < 0.2] = 0
    values[0, 0] = 2
    sides = []
    for size in shape:
        links = (generator.random((size, size)) < 0.25) & ~np.eye(size, dtype=bool)
        tags = generator.integers(1, 4, (size, 5)) * (generator.random((size, 5)) < 0.4)
        sides.append([part if draw(st.booleans()) else None for part in (links, tags)])
    return values, *sides


models = st.builds(
    ImplicitSSVD,
    rank=st.sampled_from([13, 40]),
    reg_ratio=st.sampled_from([0.1, 0.8]),
    residual_share=st.sampled_from([0, 0.3, 1]),
    user_weight=st.sampled_from([0, 0.5]),
    item_weight=st.sampled_from([0, 5]),
    user_neighbors=st.sampled_from([0, 2, "all"]),
    item_neighbors=st.sampled_from([1, 3, "all"]),
    min_similarity=st.sampled_from([0, 0.45]),
    similarity_shrinkage=st.sampled_from([0, 3]),
    sharpness=st.sampled_from([0.5, 2]),
    user_shrinkage=st.sampled_from([0, 5]),
    item_shrinkage=st.sampled_from([0, 2]),
    value_weight=st.sampled_from([0, 1]),
    user_power=st.sampled_from([0, 0.3]),
    item_power=st.sampled_from([0, 0.4]),
    popularity_power=st.sampled_from([0, 0.2]),
)


def cosines(vectors, shrinkage):
    norms = np.linalg.norm(vectors, axis=1)
    return vectors @ vectors.T / np.maximum(np.outer(norms, norms) + shrinkage, 1e-30)


def plain_weights(model, has, links, tags, k, shrinkage):
    size = len(has)
    counts = tags if tags is not None else has * (links is None)
    links = np.zeros((size, size)) if links is None else links
    plain = cosines(1.0 * (counts > 0), 0).round(6)
    plain = np.maximum(plain * (plain >= model.min_similarity), links)
    plain *= has.any(axis=1) * (1 - np.eye(size))
    is_neighbor = plain_top(plain, size if k == "all" else k) > 0
    rarity = np.log1p(size / np.maximum((counts > 0).sum(axis=0), 1)) * (counts > 0)
    vectors = np.sqrt(counts * rarity / (rarity[counts > 0].mean() if counts.any() else 1))
    similarities = np.maximum(cosines(vectors, model.similarity_shrinkage), links)
    weights = is_neighbor * similarities**model.sharpness
    return weights / np.maximum(weights.sum(axis=1, keepdims=True) + shrinkage, 1e-30)


def plain_matrices(model, values, users, items):
    """y, its last factor, and the items' smoothed counts."""
    has, x = values > 0, np.zeros(values.shape)
    for row, own, rated in zip(x, has, values, strict=True):
        if count := own.sum():
            standing = (2 * rankdata(rated[own]) - 1) / count - 1
            row[own] = (1 + model.value_weight * standing) / count**model.user_power
    a = plain_weights(model, has, *users, model.user_neighbors, model.user_shrinkage)
    b = plain_weights(model, has.T, *items, model.item_neighbors, model.item_shrinkage)
    right = (np.eye(len(b)) + model.item_weight * b / np.maximum(has.sum(axis=0), 1) ** 0.5).T
    counts = np.maximum((has @ right).sum(axis=0), 1)
    right /= counts**model.item_power
    return (np.eye(len(a)) + model.user_weight * a) @ x @ right, right, counts


@pytest.mark.slow
@settings(max_examples=60)
@given(models, data(), generators)
def test_it_equals_the_dense_formula(model, drawn, generator):
    train, (y, right, counts) = training(*drawn), plain_matrices(model, *drawn)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse_product, "BAND_CELLS", 40)
        problem = pickle.loads(pickle.dumps(model.prepare(train, Context()).problem))
        users, items, cells = map(np.concatenate, zip(*problem.cell_blocks(), strict=True))
    assert np.array_equal([users, items], np.indices(y.shape).reshape(2, -1))
    assert np.allclose(cells, y.ravel(), atol=1e-6)
    assert np.allclose([problem.energy, problem.largest], [np.sum(y**2), y.max()])
    p, q = (generator.normal(size=(size, 35)) for size in y.shape)
    assert np.isclose(problem.loss(p, q), np.sum((y - p @ q.T) ** 2))

    noise = np.linalg.norm(y) * (y.any(axis=0).sum() ** -0.5 + y.any(axis=1).sum() ** -0.5)
    _, values, vectors = np.linalg.svd(y, full_matrices=False)
    kept = np.maximum(1 - model.reg_ratio * noise / np.maximum(values, 1e-30), 0)
    low_rank = (vectors.T * kept) @ vectors
    residual = np.eye(len(low_rank)) - low_rank
    to_scores = (low_rank + model.residual_share * residual) * counts**model.popularity_power
    new = 1.0 * (generator.random((len(y), y.shape[1])) < 0.3)
    folded = new / np.maximum(new.sum(axis=1, keepdims=True), 1) ** model.user_power @ right
    for predictor in (fitted(model, train), model.fit_trial(train, Context())):
        scores = predictor.score_users(np.arange(len(y)))
        assert np.allclose(scores, y @ to_scores, atol=1e-4)
        assert np.allclose(predictor.predict(users, items), scores.ravel(), atol=1e-5)
        assert not scores[~y.any(axis=1)].any() and not scores[:, ~y.any(axis=0)].any()
        scores = predictor.fold_in(sparse.csr_array(new)).score_users(np.arange(len(y)))
        assert np.allclose(scores, folded @ to_scores, atol=1e-4)


def test_cold_users_follow_their_friends_and_cold_items_their_tags():
    """Two tastes. The cold items outnumber an item's neighbours, and come first among equals."""
    user_taste, item_taste = np.arange(22) % 2, np.arange(40) % 2
    same = user_taste[:, None] == item_taste
    values = same * (np.random.default_rng(0).random(same.shape) < 0.7)
    values[:2] = values[:, :20] = 0
    friends = np.zeros((22, 22))
    friends[[0, 1], [2, 3]] = 1
    train = training(values, [friends], [None, np.eye(2, dtype=int)[item_taste]])
    scores = fitted(ImplicitSSVD(rank=10, item_neighbors=5), train).score_users(np.arange(22))
    assert scores[same].min() > 100 * np.abs(scores[~same]).max()


def test_only_the_order_of_rated_values_counts():
    def scores(values, zeros_unrated=False):
        rows = replace(train.rows, value=values, raw=values)
        changed = replace(train, rows=rows, zeros_unrated=zeros_unrated)
        return fitted(ImplicitSSVD(rank=4), changed).score_users(np.arange(9))

    train = sample_training(1, 5)
    values = train.rows.value
    assert np.array_equal(scores(values), scores(np.exp(20 * values)))
    assert not np.allclose(scores(values), scores(6 - values), atol=1e-3)
    assert np.array_equal(scores(3.0 * (values > 2), True), scores(np.ones(len(values))))


def test_auto_means_side_data_or_else_interactions():
    found = ImplicitSSVD().resolved(sample_training(1, 5))
    assert list(found.values()) == ["links", "tags", 100, 100, 0.1]
    assert ImplicitSSVD().resolved(sample_training(1, 5, False))["residual_share"] == 0.75
    model = ImplicitSSVD(
        user_similarity="identity", user_neighbors=3, item_neighbors="all", residual_share=0
    )
    assert model.resolved(sample_training(1, 5, False)) == {"item_similarity": "interactions"}


def test_trials_share_their_searches_and_spectra(monkeypatch):
    calls = []
    for owner, name in ((implicit.Neighbors, "find"), (implicit, "leading_spectrum")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, n=name, f=real: calls.append(n) or f(*a))
    train, context = sample_training(1, 5), Context(search=Search({"rank": 5}))
    trials = [
        ({"rank": 2}, ["find", "find", "leading_spectrum"]),
        ({"rank": 5, "reg_ratio": 0.2, "popularity_power": 0.3, "residual_share": 0.5}, []),
        ({"rank": 5, "item_weight": 1, "sharpness": 1}, ["leading_spectrum"]),
        ({"rank": 5, "item_neighbors": 1}, ["find", "leading_spectrum"]),
    ]
    for params, expected in trials:
        model = ImplicitSSVD(**params)
        calls.clear()
        scores = model.fit_trial(train, context).score_users(np.arange(9))
        assert calls == expected
        assert np.allclose(scores, fitted(model, train).score_users(np.arange(9)), atol=1e-4)


def test_needs_follow_the_neighbours():
    train, plan = training(np.ones((2, 3000))), MemoryPlan(2**30, 1)
    few, every = (ImplicitSSVD(item_neighbors=k).needs(train, plan) for k in (10, "all"))
    y = ImplicitSSVD(item_neighbors=10).prepare(train, Context()).problem.y
    assert 16 * y.right.nnz <= few.held < 2**21
    assert every.held > 16 * 3000**2 and "item_neighbors" in every.advice
