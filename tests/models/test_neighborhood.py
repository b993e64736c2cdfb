"""The neighbourhood models against their formulas on dense matrices."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.blocks.memory import MemoryPlan
from recbench.data.dataset import Rows, Side, Tags
from recbench.data.training import Training
from recbench.models.item_item.item_knn import ItemKNN
from recbench.models.item_item.rp3beta import RP3Beta
from recbench.models.item_item.user_knn import UserKNN
from recbench.models.model import Context, Search
from recbench.neighbors import pruning
from recbench.neighbors.top_k import tie_keys
from recbench.predictors import knn
from tests.neighbors.plain import plain_top
from tests.support import generators

neighbor_counts = st.sampled_from([1, 2, 3, 7, 10**30])
shrinkages = st.sampled_from([0.0, 2.5, 1e6])
sharpnesses = st.sampled_from([0.5, 1.0, 2.0])
worker_counts = st.sampled_from([1, 3])


def training(generator, shape, density, implicit=True):
    """Some users and items have no rows. Items have tags, and links that go one way."""
    cells = generator.random(shape) < density
    cells[generator.random(shape[0]) < 0.15] = cells[:, generator.random(shape[1]) < 0.15] = False
    cells[0, 0] = True
    user, item = (ids.astype(np.int32) for ids in np.nonzero(cells))
    values = np.ones(len(user)) if implicit else generator.integers(-1, 6, len(user)).astype(float)
    users, items, names = (np.arange(n).astype(str).astype(object) for n in (*shape, 4))
    owner, tag = (ids.astype(np.int32) for ids in np.nonzero(generator.random((shape[1], 4)) < 0.3))
    links = (generator.random((shape[1],) * 2) < 0.1) & ~np.eye(shape[1], dtype=bool)
    side = Side(
        items, links=sparse.csr_array(links, dtype=np.float32), tags=Tags(owner, tag, names, names)
    )
    return Training(Rows(user, item, values, values), Side(users), side, implicit)


def trainings(implicit=True):
    shapes = st.tuples(st.integers(1, 25), st.integers(1, 25))
    return st.builds(training, generators, shapes, st.sampled_from([0.1, 0.5]), st.just(implicit))


def fit(model, train, workers=1):
    with Engine(workers) as engine:
        return model.fit(train, Context(engine=engine))


def all_scores(predictor, train):
    return predictor.score_users(np.arange(train.shape[0], dtype=np.int32))


def dense(matrix):
    return matrix.toarray().astype(np.float64)


def cosine(left, right, shrinkage):
    norms = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1))
    return left @ right.T / np.maximum(norms + shrinkage, 1)


def off_diagonal(matrix):
    return matrix - np.diag(np.diag(matrix))


def item_similarities(train, item_similarity, similarity_shrinkage, min_similarity, neighbors):
    source, shrinkage = item_similarity, similarity_shrinkage
    vectors = dense(train.matrix()).T if source == "interactions" else dense(train.items.tag_matrix)
    similar = cosine(vectors, vectors, shrinkage) * (source not in ("links", "identity"))
    similar[similar.round(12) < min_similarity] = 0
    if source in ("links", "auto"):
        similar = np.maximum(similar, dense(train.items.links))
    return plain_top(off_diagonal(similar), neighbors)


item_parameters = st.fixed_dictionaries(
    {
        "item_similarity": st.sampled_from(["interactions", "tags", "links", "auto", "identity"]),
        "similarity_shrinkage": shrinkages,
        "min_similarity": st.sampled_from([0.0, 0.0, 0.5]),
        "neighbors": neighbor_counts,
    }
)


@given(trainings(), item_parameters, sharpnesses, worker_counts)
def test_item_knn_sums_the_targets_nearest_neighbors(train, parameters, sharpness, workers):
    weights = item_similarities(train, **parameters) ** sharpness
    predictor = fit(ItemKNN(sharpness=sharpness, **parameters), train, workers)
    np.testing.assert_allclose(all_scores(predictor, train), train.matrix() @ weights.T, rtol=1e-5)
    np.testing.assert_allclose(predictor.item_similarities(0), weights[0], rtol=1e-5)


@given(trainings(), item_parameters, sharpnesses)
def test_normalized_item_knn_adds_the_mean_deviation_to_the_items_mean(
    train, parameters, sharpness
):
    weights, x = item_similarities(train, **parameters) ** sharpness, dense(train.matrix())
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    expected = (x - x.mean(axis=0)) @ weights.T + x.mean(axis=0)
    predictor = fit(ItemKNN(normalize=True, sharpness=sharpness, **parameters), train)
    np.testing.assert_allclose(all_scores(predictor, train), expected, atol=1e-5)
    users, folded = np.arange(len(x)), predictor.fold_in(train.matrix()[::-1])
    _, best = folded.top_k(users, sparse.csr_array(x.shape), 1, tie_keys(0, users))
    np.testing.assert_allclose(best[::-1, 0], expected.max(axis=1), atol=1e-5)


@given(trainings(implicit=False), item_parameters, sharpnesses, st.booleans(), generators)
def test_item_knn_rates_by_a_weighted_mean(
    monkeypatch, train, parameters, sharpness, pruned, generator
):
    monkeypatch.setattr(knn, "_WEIGHTS_AT_ONCE", 30)
    parameters["neighbors"] = parameters["neighbors"] if pruned else 10**30
    weights = item_similarities(train, **parameters) ** sharpness + np.eye(train.shape[1])
    parameters["neighbors"] = parameters["neighbors"] if pruned else None
    model = ItemKNN(sharpness=sharpness, shrinkage=0.3, **parameters)
    base, rated = all_scores(fit(model.baseline, train), train), dense(train.matrix())
    residuals = dense(train.matrix(train.rows.value)) - base * rated
    expected = base + residuals @ weights.T / (rated @ weights.T + 0.3)
    predictor = fit(model, train)
    np.testing.assert_allclose(all_scores(predictor, train), expected, atol=1e-5)
    users, items = (generator.integers(0, n, 20).astype(np.int32) for n in train.shape)
    np.testing.assert_allclose(predictor.predict(users, items), expected[users, items], atol=1e-5)


@given(trainings(), neighbor_counts, shrinkages, sharpnesses, worker_counts, generators)
def test_user_knn_sums_the_nearest_users(train, k, shrinkage, sharpness, workers, generator):
    model = UserKNN(neighbors=k, similarity_shrinkage=shrinkage, sharpness=sharpness)
    predictor, x = fit(model, train, workers), dense(train.matrix())
    weights = plain_top(off_diagonal(cosine(x, x, shrinkage)), k) ** sharpness
    np.testing.assert_allclose(all_scores(predictor, train), weights @ x, rtol=1e-5)
    new = (generator.random(x.shape) < 0.3).astype(np.float64)
    weights = (
        plain_top(cosine(new, x, shrinkage), k, new.astype(int) @ np.arange(x.shape[1]))
        ** sharpness
    )
    folded = predictor.fold_in(sparse.csr_array(new))
    np.testing.assert_allclose(all_scores(folded, train), weights @ x, rtol=1e-5)


@given(trainings(), neighbor_counts, *[st.sampled_from([0, 0.57, 1, 3])] * 2, worker_counts)
def test_rp3beta_prunes_rows_then_columns(train, k, alpha, beta, workers):
    x = dense(train.matrix())
    steps = (np.maximum(x.sum(axis=1), 1) ** -alpha).astype(np.float32)
    walks = (x.T * steps) @ x / np.maximum(x.sum(axis=0), 1) ** beta
    walks = plain_top(off_diagonal(walks), k).astype(np.float32).astype(np.float64)
    columns = walks.T / np.maximum(walks.sum(axis=1), 1e-300)
    weights = plain_top(columns, k, candidates=np.cumsum(columns > 0, axis=1) - 1).T
    predictor = fit(RP3Beta(alpha=alpha, beta=beta, neighbors=k), train, workers)
    np.testing.assert_allclose(all_scores(predictor, train), x @ weights, rtol=1e-5)
    np.testing.assert_allclose(predictor.item_similarities(0), weights[0], rtol=1e-5)


@pytest.mark.parametrize("kind", [ItemKNN, UserKNN, RP3Beta])
def test_tied_neighbors_are_not_those_of_the_low_ids(kind):
    train = training(np.random.default_rng(0), (200, 200), 1.0)
    weights = fit(kind(neighbors=5), train).weights.tocoo()
    for ids in weights.coords:
        assert 0.35 < np.mean(ids < 100) < 0.65


def test_a_new_users_tied_neighbors_do_not_depend_on_the_batch():
    train = training(np.random.default_rng(0), (60, 4), 0.5)
    predictor, histories = fit(UserKNN(neighbors=3), train), train.matrix()
    forwards, backwards = (predictor.fold_in(h) for h in (histories, histories[::-1]))
    np.testing.assert_array_equal(all_scores(forwards, train), all_scores(backwards, train)[::-1])


@pytest.mark.parametrize("kind", [ItemKNN, UserKNN, RP3Beta])
def test_trials_share_one_product_and_equal_plain_fits(monkeypatch, kind):
    train = training(np.random.default_rng(0), (40, 50), 0.3)
    models = [kind(neighbors=k) for k in (12, 3, 12, 20)]
    plain = [all_scores(fit(model, train, workers=3), train) for model in models]
    rows_built, build = [], pruning.prune_product_rows

    def counting(*arguments):
        zero_diagonal, _, rows = arguments[9:12]  # cutting a list from a longer one leaves it be
        rows_built.extend(rows if zero_diagonal else [])
        build(*arguments)

    monkeypatch.setattr(pruning, "prune_product_rows", counting)
    context = Context(search=Search({"neighbors": 20.0}))
    for model, expected in zip(models, plain, strict=True):
        np.testing.assert_array_equal(all_scores(model.fit(train, context), train), expected)
    assert rows_built == list(range(40 if kind is UserKNN else 50))


@pytest.mark.parametrize("kind", [ItemKNN, UserKNN, RP3Beta])
def test_needs_follow_the_lists(kind):
    train, plan = training(np.random.default_rng(0), (200, 200), 0.2), MemoryPlan(2**30)
    held = [kind(neighbors=k).needs(train, plan).held for k in (5, 50, 200, 10**30)]
    stored = [8 * fit(kind(neighbors=k), train).weights.nnz for k in (5, 50)]
    assert stored[1] - stored[0] <= held[1] - held[0] <= 8 * 200 * 45
    assert held[2] == held[3]


def test_item_knn_ignores_side_data_unless_asked():
    train = training(np.random.default_rng(1), (20, 20), 0.3)
    bare = replace(train, items=Side(train.items.ids))
    np.testing.assert_array_equal(*(all_scores(fit(ItemKNN(), t), t) for t in (train, bare)))
    assert ItemKNN().resolved(train)["item_similarity"] == "interactions"
    assert ItemKNN(item_similarity="auto").resolved(train)["item_similarity"] == "links+tags"


def test_on_ratings_item_knn_ranks_as_on_the_positive_rows():
    train = training(np.random.default_rng(1), (20, 20), 0.5, implicit=False)
    both, explicit = (fit(ItemKNN(feedback=kind), train) for kind in ("auto", "explicit"))
    implicit = fit(ItemKNN(feedback="implicit"), train.for_model(rates=False))
    np.testing.assert_array_equal(*(all_scores(p, train) for p in (both.for_ranking(), implicit)))
    np.testing.assert_array_equal(*(all_scores(p, train) for p in (both, explicit.for_ranking())))
