"""lightgcn's losses and gradients against plain dense versions."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

import recbench
from recbench.models.networks.lightgcn import LightGCN
from recbench.predictors.network import as_sequences
from recbench.predictors.pooled import PooledPredictor

torch = pytest.importorskip("torch")

from recbench.models.networks import lightgcn_losses  # noqa: E402
from recbench.models.networks.lightgcn_network import GraphNetwork  # noqa: E402


def random_pairs(seed):
    """With a user who has every item but a cold one, and a user who has none."""
    pairs = np.random.default_rng(seed).random((11, 9)) < 0.35
    pairs[0], pairs[1], pairs[2:, 0], pairs[:, 8] = True, False, True, False
    return pairs


def plain_loss(model, embeddings, pairs, users):
    """The mean over the users' rows, each against every item that its user lacks."""
    n_users, n_items = pairs.shape
    graph = np.block([[np.zeros((n_users, n_users)), pairs], [pairs.T, np.zeros((n_items,) * 2)]])
    scale = np.maximum(graph.sum(axis=1), 1) ** -0.5
    graph = torch.tensor(scale[:, None] * graph * scale, dtype=torch.float32)
    powers = [torch.linalg.matrix_power(graph, k) for k in range(model.layers + 1)]
    vectors = torch.stack([power @ embeddings for power in powers]).mean(0)
    if model.loss == "softmax":
        vectors = vectors / vectors.norm(dim=1, keepdim=True)
    scores, squares = vectors[:n_users] @ vectors[n_users:].T, embeddings.square().sum(1)
    terms = []
    for user in users:
        others = scores[user, ~pairs[user]]
        for item in np.flatnonzero(pairs[user]):
            if not len(others):
                term = -scores[user, item] / model.temperature * (model.loss == "softmax")
            elif model.loss == "bpr":
                term = -torch.sigmoid(scores[user, item] - others).log().mean()
            else:
                term = model.negative_weight * (others / model.temperature).exp().sum().log()
                term = term - scores[user, item] / model.temperature
            penalty = squares[user] + squares[n_users + item] + squares[n_users:].mean()
            terms.append(term + model.reg / 2 * penalty)
    return torch.stack(terms).mean()


def both_ways(model, pairs, draws):
    """Our loss and gradient as a mean over some draws, and the plain ones."""
    torch.manual_seed(0)
    matrix = sparse.csr_array(pairs.astype(np.float32))
    network = GraphNetwork(matrix, model.rank, model.layers, model.loss == "softmax")
    network.embeddings.data *= 10
    users = np.array([7, 0, 3, 10, 4, 2, 9])
    batch = recbench.Batch(as_sequences(matrix).take(users), users)
    ours = sum(model.batch_loss(network, batch) for _ in range(draws)) / draws
    plain = plain_loss(model, network.embeddings, pairs, users)
    return [(one.item(), torch.autograd.grad(one, network.embeddings)[0]) for one in (ours, plain)]


@pytest.fixture(autouse=True)
def small_groups(monkeypatch):
    monkeypatch.setattr(lightgcn_losses, "GROUP", 3)


@pytest.mark.parametrize("has_cold_item", [True, False])
@pytest.mark.parametrize("layers", [0, 1, 3])
def test_the_softmax_over_all_items_is_the_plain_one(layers, has_cold_item):
    pairs = random_pairs(layers)[:, : 8 + has_cold_item]
    model = LightGCN(rank=5, layers=layers, loss="softmax", negative_weight=1.3, reg=0.1)
    (loss, gradient), (plain, plain_gradient) = both_ways(model, pairs, draws=1)
    assert loss == pytest.approx(plain, rel=1e-5)
    np.testing.assert_allclose(gradient, plain_gradient, atol=1e-5)


@pytest.mark.parametrize("layers", [0, 2])
def test_bpr_with_one_item_a_user_is_the_plain_one(layers):
    """Each negative then has one partner, so nothing is left to chance."""
    pairs = np.eye(9, dtype=bool)[np.arange(11) % 6]
    model = LightGCN(rank=5, layers=layers, reg=0.1)
    (loss, gradient), (plain, plain_gradient) = both_ways(model, pairs, draws=1)
    assert loss == pytest.approx(plain, rel=1e-5)
    np.testing.assert_allclose(gradient, plain_gradient, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("negatives", "own"), [(9, slice(None)), (4, slice(1, None))])
def test_bpr_is_the_plain_one_on_average(negatives, own):
    pairs = random_pairs(0)
    pairs[0, own] = own.start is None  # every item, or just one
    model = LightGCN(rank=5, layers=1, reg=0.01, negatives=negatives)
    (loss, gradient), (plain, plain_gradient) = both_ways(model, pairs, draws=400)
    assert loss == pytest.approx(plain, rel=0.03)
    assert (gradient - plain_gradient).norm() < 0.06 * plain_gradient.norm()


def test_fold_in_is_a_ridge_regression_on_the_pooled_items():
    generator = np.random.default_rng(0)
    pairs = generator.random((60, 20)) < 0.5
    users, items = generator.normal(size=(50, 3)), generator.normal(size=(20, 3))
    weighted = items / np.sqrt(pairs[:50].sum(axis=0))[:, None]
    pooled = pairs @ np.hstack([items, weighted]) / np.sqrt(pairs.sum(axis=1, keepdims=True))
    pooled /= np.linalg.norm(pooled[:50], axis=0)
    plain = Ridge(alpha=0.01, fit_intercept=False).fit(pooled[:50], users).predict(pooled[50:])
    matrix = sparse.csr_array(pairs.astype(np.float32))
    predictor = PooledPredictor.of(users, items, matrix[:50])
    np.testing.assert_allclose(predictor.fold_in(matrix[50:]).user_factors, plain, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("params", [{}, {"loss": "softmax", "layers": 0}])
def test_it_finds_two_groups_of_tastes(params):
    user, item = np.nonzero(np.random.default_rng(0).random((60, 40)) < 0.6)
    rows = pd.DataFrame({"user": user, "item": item})[user % 2 == item % 2]
    model = recbench.fit("lightgcn", rows, rank=4, workers=1, **params)
    listed = model.recommend(history=[1, 3, 5], k=5).items["item"]
    assert {int(item) % 2 for item in listed} == {1}
