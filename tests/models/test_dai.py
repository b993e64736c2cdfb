"""The paper's recipe, against its formula written out for every cell and rating."""

import itertools
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

from recbench.blocks.folder import Folder
from recbench.blocks.shared import Shared
from recbench.blocks.workspace import Workspace
from recbench.data.dataset import Rows, Side, Tags
from recbench.data.training import Training
from recbench.models.model import Context, Search
from recbench.models.ssvd.dai import DaiSSVD
from recbench.neighbors.pruning import tie_ranks
from recbench.neighbors.rule import item_rule
from recbench.testing import sample_training
from tests.support import generators, plain_similarity, workspace

models = st.builds(
    DaiSSVD,
    ratings_per_cell=st.sampled_from([1, 2, 5, 5, 30]),
    self_weight=st.sampled_from([0.3, 1.0, 20.0]),
    stranger_weight=st.sampled_from([0.5, 0.5, 0.0]),
    item_similarity=st.sampled_from(["auto", "auto", "auto", "interactions", "identity"]),
    untagged=st.sampled_from(["alone", "together", "empty"]),
    empty_cells=st.sampled_from(["user-mean", "global-mean", "zero"]),
    kernel_constant=st.sampled_from([0.0, 0.5, 2.0]),
    bandwidth=st.sampled_from([None, 4.0]),
    cold_kernel=st.sampled_from(["other-side", "none"]),
    user_neighbors=st.sampled_from(["auto", "all", 0, 1, 4, 100]),
    item_neighbors=st.sampled_from(["auto", "all", 0, 1, 4, 100]),
)


@st.composite
def trainings(draw):
    n_users, n_items, generator = (
        draw(st.integers(3, 40)),
        draw(st.integers(3, 24)),
        draw(generators),
    )
    rated = generator.random((n_users, n_items)) < draw(st.sampled_from([0.1, 0.5]))
    rated[generator.random(n_users) < 0.15] = rated[:, generator.random(n_items) < 0.15] = False
    rated[:3, :3] |= np.eye(3, dtype=bool)
    user, item = (index.astype(np.int32) for index in np.nonzero(rated))
    values = generator.uniform(-1, 3, len(user))
    friends = (generator.random((n_users, n_users)) < 0.2) & ~np.eye(n_users, dtype=bool)
    links = sparse.csr_array(friends.astype(np.float32)) if draw(st.booleans()) else None
    owner, tag = (
        index.astype(np.int32) for index in np.nonzero(generator.random((n_items, 6)) < 0.25)
    )
    users, items, tags = (np.arange(n).astype(str).astype(object) for n in (n_users, n_items, 6))
    sides = Side(users, links=links), Side(items, tags=Tags(owner, tag, tags, tags))
    return Training(Rows(user, item, values, values), *sides)


def plain_covariates(owners, values, size):
    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    return np.array(
        [
            np.quantile(values[owners == n], levels) if n in owners else [np.nan] * 5
            for n in range(size)
        ]
    )


def pruned(similarity, k, *keys):
    """Each row's own entry and k others, the first by `keys`, of which the last key counts most."""
    for n, row in enumerate(similarity if isinstance(k, int) else []):
        order = np.lexsort([key[n] for key in keys])
        row[order[order != n][k:]] = 0
    return similarity


def plain_weights(model, train):
    """Users × items × ratings."""
    (n_users, n_items), rows = train.shape, train.rows
    users = plain_covariates(rows.user, rows.value, n_users)
    items = plain_covariates(rows.item, rows.value, n_items)
    user_squares, item_squares = (((z[:, None] - z) ** 2).sum(axis=2) for z in (users, items))
    bandwidth = model.bandwidth or np.median(pdist(np.hstack([users[rows.user], items[rows.item]])))

    links = train.users.links
    strangers = np.ones((n_users, n_users), bool) if links is None else links.toarray() == 0
    a = np.where(strangers, model.stranger_weight, model.friend_weight)
    np.fill_diagonal(a, model.self_weight)
    rule = item_rule(train, model.item_similarity)
    b = plain_similarity(rule)
    if rule.vectors is not None and model.untagged != "alone":
        untagged = rule.vectors.sum(axis=1) == 0
        b[np.ix_(untagged, untagged)] = model.untagged == "together"
    apart = cdist(np.where(np.isnan(users), np.nanmean(users, axis=0), users), users)
    a = pruned(a, model.user_neighbors, apart, strangers, np.isnan(apart))
    b = pruned(b, model.item_neighbors, -tie_ranks(*np.indices(b.shape)), -b.round(6))

    of_user, of_item = user_squares[:, None, rows.user], item_squares[None, :, rows.item]
    squares = np.nan_to_num(of_user + of_item)
    if model.cold_kernel == "other-side":
        squares = np.nan_to_num(of_user) + np.nan_to_num(of_item)
    kernel = np.exp(-model.kernel_constant * squares / bandwidth**2)
    return kernel * a[:, None, rows.user] * b[None, :, rows.item]


def plain_fill(model, train):
    rows = train.rows
    if model.empty_cells == "zero":
        return np.zeros(train.shape[0])
    own = [rows.value[rows.user == user] for user in range(train.shape[0])]
    by_user = model.empty_cells == "user-mean"
    return np.array([(values if by_user and len(values) else rows.value).mean() for values in own])


def plain_bounds(model, train):
    """The least and the greatest y, as ties for the last places fall one way or the other."""
    weights, k = plain_weights(model, train), model.ratings_per_cell
    last = np.sort(weights)[..., -min(k, weights.shape[2]), None]
    tied = np.where(np.isclose(weights, last, rtol=1e-5, atol=0), last, weights)
    for sign in (1, -1):
        order = np.lexsort((np.broadcast_to(sign * train.rows.value, tied.shape), -tied))[..., :k]
        kept = np.take_along_axis(weights, order, axis=2)
        y, totals = (
            np.repeat(plain_fill(model, train)[:, None], train.shape[1], 1),
            kept.sum(axis=2),
        )
        yield np.divide((kept * train.rows.value[order]).sum(axis=2), totals, y, where=totals > 0)


def smoothed(model, train, block=8):
    with workspace(block) as space:
        problem = model.prepare(train, Context(0, space.engine, space)).problem
        return problem.products(right=np.eye(train.shape[1]))[1]


@pytest.mark.slow
@settings(max_examples=40)
@given(models, trainings(), st.integers(5, 20))
def test_y_is_the_mean_of_each_cells_heaviest_ratings_at_any_block_size(model, train, block):
    y, (least, greatest) = smoothed(model, train, block), plain_bounds(model, train)
    assert (y >= least - 1e-4).all() and (y <= greatest + 1e-4).all()
    np.testing.assert_allclose(y, smoothed(model, train, 64), atol=1e-5)


def all_alike(values):
    """A full table of ratings, and 100 cold users and items. All items have the same tag."""
    user, item = (index.astype(np.int32).ravel() for index in np.indices(values.shape))
    users, items = (np.arange(n + 100).astype(str).astype(object) for n in values.shape)
    owners = np.arange(len(items), dtype=np.int32)
    tags = Tags(owners, 0 * owners, items[:1], items[:1])
    values = values.ravel().astype(float)
    return Training(Rows(user, item, values, values), Side(users), Side(items, tags=tags))


@pytest.mark.parametrize("count", ["all", 200])
@pytest.mark.parametrize("axis", [0, 1])
def test_ties_for_a_cells_last_places_do_not_follow_the_ids(axis, count):
    train = all_alike(np.indices((40, 40))[axis])  # a rating's value is its user's or item's id
    model = DaiSSVD(kernel_constant=0, user_neighbors=count, item_neighbors=count)
    assert smoothed(model, train, 256)[40:, 40:].mean() == pytest.approx(19.5, abs=5)


def test_ties_fall_alike_with_and_without_lists():
    train = all_alike(np.random.default_rng(0).random((10, 12)))
    dense, listed = (
        smoothed(DaiSSVD(kernel_constant=0, user_neighbors=count, item_neighbors=count), train, 256)
        for count in ("all", 200)
    )
    np.testing.assert_allclose(dense, listed, atol=1e-5)


def test_tied_users_are_not_listed_by_their_ids():
    lists = DaiSSVD(user_neighbors=20).recipe(all_alike(np.ones((200, 2)))).user_lists
    assert lists[200:, :200].indices.mean() == pytest.approx(99.5, abs=35)


@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_the_unit_of_the_values_does_not_matter(factor):
    train = sample_training(1, 5)
    values = np.random.default_rng(0).random(len(train.rows))
    y, scaled = (
        smoothed(DaiSSVD(), replace(train, rows=replace(train.rows, value=values * unit)))
        for unit in (1, factor)
    )
    np.testing.assert_allclose(scaled / factor, y, rtol=1e-4)


@pytest.mark.parametrize("bandwidth", [1e-300, np.inf])
def test_extreme_bandwidths_give_means_of_ratings(bandwidth):
    y = smoothed(DaiSSVD(bandwidth=bandwidth), sample_training(1, 5))
    assert y.min() >= 1 and y.max() <= 5


def test_y_is_the_same_when_its_arrays_reach_the_tasks_through_a_file(monkeypatch, tmp_path):
    train, files = sample_training(1, 5), itertools.count()
    models = DaiSSVD(user_neighbors=2), DaiSSVD(user_neighbors=2, item_neighbors=3)
    expected = [smoothed(model, train) for model in models]

    def share(workspace, **arrays):
        return nullcontext(Shared.saved(Folder(str(tmp_path)), str(next(files)), arrays))

    monkeypatch.setattr(Workspace, "share", share)
    np.testing.assert_array_equal([smoothed(model, train) for model in models], expected)


def test_it_records_the_bandwidth_that_it_used():
    train = sample_training(1, 5)
    chosen = DaiSSVD().resolved(train)
    assert chosen["item_similarity"] == "tags"
    assert DaiSSVD(**chosen).resolved(train) == {}
    np.testing.assert_array_equal(smoothed(DaiSSVD(**chosen), train), smoothed(DaiSSVD(), train))


def test_trials_share_y_and_reach_the_optimum_of_each_penalty():
    train = sample_training(1, 5)
    left, values, right = np.linalg.svd(smoothed(DaiSSVD(), train))
    with workspace(8) as space:
        built, context = [], Context(0, space.engine, space, Search({}))
        space.on_build = built.append
        for reg in (1.0, 20.0):
            scores = DaiSSVD(rank=1, reg=reg).fit_trial(train, context).score_users(np.arange(9))
            expected = np.outer(left[:, 0], right[0]) * (values[0] - reg)
            np.testing.assert_allclose(scores, expected, atol=1e-3)
    assert built == ["smoothed"]


def test_two_counts_make_the_disk_follow_the_ratings():
    size, generator = 3000, np.random.default_rng(0)
    index, ids = np.arange(size, dtype=np.int32), np.arange(size).astype(str).astype(object)
    values = generator.random(size)
    tags = Tags(index, index // 10, ids, ids)
    train = Training(Rows(index, index, values, values), Side(ids), Side(ids, tags=tags))
    model = DaiSSVD(user_neighbors=2, item_neighbors=3)
    with workspace(1024) as space:
        store = model.prepare(train, Context(0, space.engine, space)).problem.store
        [estimate] = model.needs(train, space.plan).disk.values()
        all_cells = DaiSSVD().needs(train, space.plan)
    assert store.nnz == pytest.approx(size * 3 * 4, rel=0.1)
    assert estimate / 3 < sum(store.sizes.values()) < 1.5 * estimate
    assert sum(all_cells.disk.values()) >= 4 * size**2 > 50 * estimate
    assert "user_neighbors and item_neighbors" in all_cells.advice
