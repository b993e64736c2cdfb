"""The adapters of irspack and similaripy: their libraries' defaults and scores, and no output."""

import inspect

import numpy as np
import pytest

from recbench import registry
from recbench.models.item_item.item_knn import ItemKNN
from recbench.models.model import Context
from recbench.testing import check_model, sample_training

IRSPACK = {"neighbors": "top_k", "similarity_shrinkage": "shrinkage"}
SIMILARIPY = {"neighbors": "k", "similarity_shrinkage": "shrink"}
PEERS = {
    "irspack-item-knn": ("CosineKNNRecommender", IRSPACK),
    "irspack-rp3beta": ("RP3betaRecommender", IRSPACK | {"normalize": "normalize_weight"}),
    "irspack-ease": ("DenseSLIMRecommender", IRSPACK),
    "similaripy-item-knn": ("cosine", SIMILARIPY),
    "similaripy-rp3beta": ("rp3beta", SIMILARIPY),
}
TRAIN = sample_training(1, 5)
USERS = np.arange(TRAIN.shape[0])


def library_of(name):
    return pytest.importorskip(name.partition("-")[0])


def scores(model):
    return model.fit(TRAIN, Context()).score_users(USERS)


@pytest.mark.slow
@pytest.mark.parametrize("name", PEERS)
def test_it_has_its_librarys_defaults_and_keeps_the_contract_silently(name, capfd):
    attribute, renamed = PEERS[name]
    theirs = inspect.signature(getattr(library_of(name), attribute)).parameters
    for field, default in registry.models.get(name)():
        assert default == theirs[renamed.get(field, field)].default, field
    check_model(name)
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PEERS if name.startswith("irspack")])
def test_scores_are_irspacks_own(name):
    library_of(name)
    model = registry.models.get(name)()
    theirs = model.fit_library(TRAIN, Context()).get_score(USERS)
    np.testing.assert_allclose(scores(model), theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "cosine"), [("irspack-item-knn", {"normalize": True}), ("similaripy-item-knn", {})]
)
def test_a_peers_pruned_cosine_is_ours(name, cosine):
    library_of(name)
    # Their lists include the item itself. The sums do not depend on how ties fall.
    peer = registry.models.get(name)(neighbors=2, similarity_shrinkage=2, **cosine)
    ours = ItemKNN(feedback="implicit", neighbors=1, similarity_shrinkage=2)
    weights = [model.fit(TRAIN, Context()).weights.toarray() for model in (peer, ours)]
    np.fill_diagonal(weights[0], 0)
    pruned = 1 if name.startswith("irspack") else 0  # irspack keeps the largest of each row
    np.testing.assert_allclose(weights[0].sum(axis=pruned), weights[1].sum(axis=0), rtol=1e-4)


def test_similaripys_walks_start_from_the_users_items():
    library_of("similaripy")
    x = TRAIN.matrix().toarray()
    per_item, per_user = np.maximum(x.sum(axis=0), 1), np.maximum(x.sum(axis=1), 1)
    walks = (x.T / per_item[:, None] / per_user) @ x / per_item**0.3
    model = registry.models.get("similaripy-rp3beta")(beta=0.3)
    np.testing.assert_allclose(scores(model), x @ walks, rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in PEERS if name.startswith("irspack")])
def test_the_search_covers_irspacks_own(name):
    attribute, renamed = PEERS[name]
    ours = {renamed.get(k, k): v for k, v in registry.models.get(name).search_space.items()}
    theirs = getattr(library_of(name), attribute).default_tune_range
    assert {own.name for own in theirs} == set(ours)
    for own in theirs:
        values = ours[own.name]
        if hasattr(own, "choices"):
            assert set(values) == set(own.choices)
        elif isinstance(values, list):
            assert {own.low, own.high} <= set(values)
        else:
            assert values["low"] <= own.low and own.high <= values["high"]
