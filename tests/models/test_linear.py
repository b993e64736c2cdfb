"""EASE and the spectral models beside their dense formulas."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import sparse

from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.memory import MemoryPlan
from recbench.common.errors import InputError
from recbench.data.dataset import Rows, Side
from recbench.data.training import Training
from recbench.models.item_item import ease, spectral
from recbench.models.item_item.cheby_cf import ChebyCF
from recbench.models.item_item.ease import EASE
from recbench.models.item_item.gf_cf import GFCF
from recbench.models.item_item.pure_svd import PureSVD
from recbench.models.model import Context, Search
from recbench.neighbors.top_k import select_top_k, tie_keys
from recbench.predictors import inverse
from recbench.predictors.spectral import ProjectionPredictor
from tests.support import generators, workspace


def training(matrix):
    user, item = (index.astype(np.int32) for index in np.nonzero(matrix))
    rows = Rows(user, item, np.ones(len(user)), np.ones(len(user)))
    sides = (Side(np.array([str(n) for n in range(size)], object)) for size in matrix.shape)
    return Training(rows, *sides, implicit=True)


@st.composite
def interactions(draw, largest=40):
    """Some users and items have no rows."""
    generator = draw(generators)
    shape = generator.integers(1, largest, 2, endpoint=True)
    matrix = generator.random(shape) < draw(st.sampled_from([0.1, 0.3, 0.8]))
    matrix[generator.random(shape[0]) < 0.1] = False
    matrix[:, generator.random(shape[1]) < 0.1] = False
    return matrix.astype(np.float64)


def check(predictor, matrix, weights, tolerance=1e-4):
    """Every way of asking for scores gives history @ weights."""
    generator, (n_users, n_items) = np.random.default_rng(0), matrix.shape
    new = (generator.random((35, n_items)) < 0.3).astype(np.float32)
    margin = tolerance * max(np.abs(weights).sum(axis=0).max(), 1e-2)
    for scorer, history in ((predictor, matrix), (predictor.fold_in(sparse.csr_array(new)), new)):
        users = generator.permutation(len(history)).astype(np.int32)
        scores = scorer.score_users(users)
        assert np.allclose(scores, history[users] @ weights, 0, margin)
        pairs = generator.integers(len(history), size=60), generator.integers(n_items, size=60)
        assert np.allclose(scorer.predict(*pairs), (history @ weights)[pairs], 0, margin)
        if isinstance(scorer, ProjectionPredictor):  # it ranks by sums that BLAS has not rounded
            every_cell = sparse.csr_array(np.ones(scores.shape))
            scores = scorer.score_candidates(users, every_cell, 2**30).reshape(scores.shape)
            assert np.allclose(scores, history[users] @ weights, 0, margin)
        how = sparse.csr_array(history[users]), min(3, n_items), tie_keys(0, users)
        for found, wanted in zip(
            scorer.top_k(users, *how), select_top_k(scores, *how), strict=True
        ):
            assert np.array_equal(found, wanted)
    assert np.allclose(predictor.item_similarities(0), weights[0], 0, margin)
    restored = pickle.loads(pickle.dumps(type(predictor).from_arrays(predictor.to_arrays())))
    assert np.allclose(restored.score_users(np.arange(n_users)), matrix @ weights, 0, margin)


def power(counts, exponent):
    return np.diag([count**exponent if count else 0 for count in counts])


def normalised(matrix):
    return power(matrix.sum(axis=1), -0.5) @ matrix @ power(matrix.sum(axis=0), -0.5)


def projection(matrix, rank):
    _, values, vectors = np.linalg.svd(matrix, full_matrices=False)
    kept = min(rank, np.count_nonzero(values > 1e-9))
    assume(kept == 0 or values[kept - 1] - np.append(values, 0)[kept] > 0.01)  # it is defined
    return vectors[:kept].T @ vectors[:kept]


def ease_weights(matrix, reg):
    precision = np.linalg.inv(matrix.T @ matrix + reg * np.eye(matrix.shape[1]))
    return np.eye(len(precision)) - precision / np.diag(precision)


def fitted(model, matrix, space, search=None):
    return model.fit(training(matrix), Context(0, space.engine, space, search))


@given(interactions(), st.integers(1, 45))
def test_pure_svd(matrix, rank):
    check(PureSVD(rank=rank).fit(training(matrix), Context()), matrix, projection(matrix, rank))


@given(interactions(), st.integers(0, 45), st.sampled_from([0, 0.3, 2]))
def test_gf_cf(matrix, rank, alpha):
    graph, counts = normalised(matrix), matrix.sum(axis=0)
    ideal = power(counts, -0.5) @ projection(graph, rank) @ power(counts, 0.5)
    predictor = GFCF(rank=rank, alpha=alpha).fit(training(matrix), Context())
    check(predictor, matrix, graph.T @ graph + alpha * ideal)


@given(interactions(), st.integers(1, 12), st.sampled_from([1, 1.5, 10]), st.integers(0, 45))
def test_cheby_cf(matrix, order, flatness, rank):
    graph, counts = normalised(matrix), matrix.sum(axis=0)
    steps = np.arange(order + 1)
    points, nodes = np.cos(steps * np.pi / order), np.cos((steps + 0.5) * np.pi / (order + 1))
    h = np.polyfit(nodes, 0.5 - 0.5 * np.sign(points) * np.abs(points) ** flatness, order)
    values, vectors = np.linalg.eigh(np.eye(len(counts)) - 2 * graph.T @ graph)
    filters = vectors * np.polyval(h, values) @ vectors.T + 0.2 * projection(graph, rank)
    model = ChebyCF(order=order, flatness=flatness, rank=rank, alpha=0.2, beta=0.4)
    weights = power(counts, -0.4) @ filters @ power(counts, 0.4)
    check(model.fit(training(matrix), Context()), matrix, weights)


@pytest.mark.slow
@given(interactions(30), st.sampled_from([1e-3, 1.0, 500.0]), st.integers(3, 9), st.integers(1, 2))
def test_ease_at_any_block_size(matrix, reg, block, workers):
    with workspace(block, workers) as space, pytest.MonkeyPatch.context() as patch:
        patch.setattr(ease, "_BLOCKS_IN_MEMORY", 1)
        patch.setattr(inverse, "USERS_PER_PIECE", 16)
        predictor = fitted(EASE(reg=reg), matrix, space)
        assert isinstance(predictor.inverse, BlockMatrix) == (min(matrix.shape) > block)
        check(predictor, matrix, ease_weights(matrix, reg), 1e-3)


@pytest.mark.parametrize("shape", [(60, 75), (75, 60)])
def test_a_stored_inverse_scores_alike_once_saved_dense_or_sparse(shape):
    matrix = (np.random.default_rng(0).random(shape) < 0.1).astype(float)
    with workspace(14) as space:
        predictor = fitted(EASE(reg=2), matrix, space)
        whole = predictor.inverse.rows(np.arange(60))
    for saved in (whole, sparse.csr_array(whole)):
        check(replace(predictor, inverse=saved), matrix, ease_weights(matrix, 2))


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("reg", [30, 3, 0.3, 0.003])
def test_ease_stays_exact_where_float32_would_not(reg, turned):
    """Repeated rows make the Gram matrix singular."""
    matrix = np.tile(np.random.default_rng(0).random((60, 150)) < 0.5, (2, 1)).astype(float)
    matrix = matrix.T if turned else matrix
    wanted = matrix @ ease_weights(matrix, reg)
    with workspace(None) as space:
        found = fitted(EASE(reg=reg), matrix, space).score_users(np.arange(len(matrix)))
    assert np.abs(found - wanted)[matrix == 0].max() < 1e-3 * np.abs(wanted[matrix == 0]).max()


def test_a_matrix_that_is_not_positive_definite_names_reg():
    train = training(np.ones((9, 6)))
    with pytest.raises(InputError, match=r"`reg` = 1e-20 .* use 5.9e-09 or more"):
        EASE(reg=1e-20).needs(train, MemoryPlan(2**30))
    with workspace(None) as space, pytest.raises(InputError, match="reg"):
        fitted(EASE(reg=1e-20), np.ones((9, 6)), space)
    with pytest.raises(InputError, match="reg"):
        EASE.parse({"reg": 0}, "ease")


def test_ease_states_the_disk_that_its_stores_take():
    matrix = (np.random.default_rng(0).random((400, 500)) < 0.1).astype(float)
    with workspace(80) as space:
        disk = EASE().needs(training(matrix), space.plan).disk
        fitted(EASE(), matrix, space)
        used = sum(sum(store.sizes.values()) for store, _ in space.usage.stores.values())
    assert used == pytest.approx(sum(disk.values()), rel=0.2)


@pytest.mark.parametrize(
    ("module", "work", "models"),
    [
        (spectral, "right_singular_vectors", [PureSVD(rank=2), PureSVD(rank=5)]),
        (spectral, "right_singular_vectors", [GFCF(rank=2), GFCF(rank=5, alpha=1)]),
        (spectral, "right_singular_vectors", [ChebyCF(rank=5), ChebyCF(rank=2, beta=0)]),
        (ease, "gram_of", [EASE(reg=1), EASE(reg=10)]),
    ],
)
def test_trials_share_their_work_and_equal_plain_fits(module, work, models, monkeypatch):
    matrix, users = (np.random.default_rng(0).random((20, 30)) < 0.3).astype(float), np.arange(20)
    with workspace(None) as space:
        plain = [fitted(model, matrix, space).score_users(users) for model in models]
        calls, original, search = [], getattr(module, work), Search({"rank": 5})
        monkeypatch.setattr(module, work, lambda *given: calls.append(1) or original(*given))
        trials = [fitted(model, matrix, space, search).score_users(users) for model in models]
    assert len(calls) == 1
    assert np.allclose(trials, plain, atol=1e-5)


@pytest.mark.slow
def test_ease_on_a_cluster():
    distributed = pytest.importorskip("distributed")
    matrix = (np.random.default_rng(0).random((20, 30)) < 0.3).astype(float)
    with (
        distributed.LocalCluster(
            n_workers=1, processes=False, protocol="tcp", host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        workspace(4, scheduler=cluster.scheduler_address) as space,
    ):  # fmt: skip
        remote = fitted(EASE(reg=2), matrix, space).for_workers()
        (scores,) = space.engine.map(remote.score_users, [np.arange(20)])
    assert np.allclose(scores, matrix @ ease_weights(matrix, 2), atol=1e-5)
