import subprocess
import sys
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pkgutil import resolve_name

import numpy as np
import pytest
from scipy import sparse

from recbench import registry
from recbench.blocks.engine import Engine
from recbench.common.hashing import digest
from recbench.data.dataset import Rows, Side, Tags
from recbench.data.design import side_blocks
from recbench.data.training import Training
from recbench.models.model import Context

PEERS = ["surprise-svd", "implicit-als", "implicit-bpr", "cmfrec", "myfm"]
SHAPE = 30, 40
USERS, ITEMS = (index.astype(np.int32).ravel() for index in np.indices(SHAPE))


def peer(name, **params):
    model = registry.models.get(name)(**{"rank": 4, "steps": 12} | params)
    if not all(find_spec(module) for module in model.requires):
        pytest.skip(f"{name} is not installed")
    return model


def ids(count):
    return np.array([str(number) for number in range(count)], object)


@pytest.fixture
def train():
    """The first and last users and items are cold, and the last have no side data either."""
    rng = np.random.default_rng(0)
    seen = rng.random(SHAPE) < 0.4
    seen[[0, -1]] = seen[:, [0, -1]] = False
    user, item = (index.astype(np.int32) for index in np.nonzero(seen))
    truth = rng.normal(size=(SHAPE[0], 2)) @ rng.normal(size=(2, SHAPE[1]))
    value = np.round(1 + truth[user, item])  # some are 0, and some negative
    links = (rng.random((30, 30)) < 0.2) & ~np.eye(30, dtype=bool)
    tagged, features = rng.random((40, 6)) < 0.4, rng.normal(size=(30, 2))
    links[-1], tagged[-1], features[-1] = False, False, np.nan
    tags = Tags(*(index.astype(np.int32) for index in np.nonzero(tagged)), ids(6), ids(6))
    users = Side(ids(30), links=sparse.csr_array(links, dtype=np.float32), features=features)
    for array in (user, item, value, features, users.links.data, users.links.indices):
        array.flags.writeable = False
    return Training(Rows(user, item, value, value), users, Side(ids(40), tags=tags))


@pytest.fixture
def context():
    with Engine() as engine:
        yield Context(3, engine)


def scores(model, train, context):
    return model.fit(train, context).predict(USERS, ITEMS)


def surprise_alone(ratings, seed):
    from surprise import SVD, Trainset

    by_user = {user: [] for user in range(ratings.shape[0])}
    for user, item, value in zip(ratings.row, ratings.col, ratings.data, strict=True):
        by_user[user].append((item, value))
    by_item = dict.fromkeys(range(ratings.shape[1]))
    trainset = Trainset(by_user, by_item, *ratings.shape, ratings.nnz, (-9, 9), {}, {})
    svd = SVD(random_state=seed).fit(trainset)
    return [svd.estimate(user, item) for user, item in zip(ratings.row, ratings.col, strict=True)]


def implicit_alone(path, ratings, seed):
    model = resolve_name(path)(random_state=seed, num_threads=1)
    ones = np.ones(ratings.nnz, np.float32)
    model.fit(sparse.csr_matrix((ones, (ratings.row, ratings.col)), ratings.shape), False)
    return (model.user_factors @ model.item_factors.T)[ratings.row, ratings.col]


def cmfrec_alone(ratings, seed):
    from cmfrec import CMF

    return CMF(random_state=seed, nthreads=1).fit(ratings).predict(ratings.row, ratings.col)


def myfm_alone(ratings, seed):
    from myfm import MyFMRegressor, RelationBlock

    sides = zip((ratings.row, ratings.col), ratings.shape, strict=True)
    blocks = [RelationBlock(at, sparse.identity(size, format="csr")) for at, size in sides]
    machine = MyFMRegressor(16, random_seed=seed)
    machine.fit(None, ratings.data, blocks, group_shapes=list(ratings.shape))
    return machine.predict(None, blocks)


LIBRARY_ALONE = {
    "surprise-svd": surprise_alone,
    "implicit-als": partial(implicit_alone, "implicit.cpu.als:AlternatingLeastSquares"),
    "implicit-bpr": partial(implicit_alone, "implicit.cpu.bpr:BayesianPersonalizedRanking"),
    "cmfrec": cmfrec_alone,
    "myfm": myfm_alone,
}


@pytest.mark.filterwarnings("ignore:OpenBLAS")
@pytest.mark.parametrize("name", PEERS)
def test_a_peer_with_no_parameters_is_its_library_with_none(name, train, context):
    rows = train.rows
    bare = replace(train, users=Side(train.users.ids), items=Side(train.items.ids))
    ours = type(peer(name))().fit(bare, context).predict(rows.user, rows.item)
    ratings = sparse.coo_matrix((rows.value, (rows.user, rows.item)), SHAPE, copy=True)
    np.testing.assert_allclose(ours, LIBRARY_ALONE[name](ratings, context.seed), atol=1e-5)


def test_cmfrec_solves_its_last_step_exactly_unless_told_not_to(train, context):
    assert peer("cmfrec").fit_library(train, context).finalize_chol
    assert not peer("cmfrec", finalize_chol=False).fit_library(train, context).finalize_chol


def test_bpr_gets_every_worker_or_says_that_it_did_not(train):
    with Engine(2) as engine:
        context = Context(0, engine)
        assert peer("implicit-bpr", repeatable=False).fit_library(train, context).num_threads == 2
        assert "one thread" in peer("implicit-bpr").fit(train, context).notes[0]


def test_surprise_scores_are_the_librarys(train, context):
    model = peer("surprise-svd")
    svd = model.fit_library(train, context)
    pairs = zip(USERS.tolist(), ITEMS.tolist(), strict=True)
    expected = [svd.predict(user, item, clip=False).est for user, item in pairs]
    np.testing.assert_allclose(scores(model, train, context), expected, atol=1e-12)
    given = zip(train.rows.user, train.rows.item, train.rows.value, strict=True)
    assert list(svd.trainset.all_ratings()) == list(given)
    assert not svd.trainset.knows_user(0)
    assert not svd.trainset.knows_item(0)


@pytest.mark.parametrize("name", ["implicit-als", "implicit-bpr"])
def test_implicit_scores_are_the_librarys(name, train, context):
    model, users = peer(name), np.arange(SHAPE[0])
    items, expected = model.fit_library(train, context).recommend(
        users, None, N=SHAPE[1], filter_already_liked_items=False
    )
    ours = np.take_along_axis(model.fit(train, context).score_users(users), items, axis=1)
    np.testing.assert_allclose(ours, expected, atol=1e-6)
    assert not model.can_rate()


@pytest.mark.parametrize("side_data", [False, True])
@pytest.mark.parametrize("interactions", [False, True])
@pytest.mark.slow
def test_cmfrec_scores_are_the_librarys(train, context, side_data, interactions):
    model = peer("cmfrec", reg=1.0, side_data=side_data, interactions=interactions)
    expected = model.fit_library(train, context).predict(USERS, ITEMS)
    np.testing.assert_allclose(scores(model, train, context), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["surprise-svd", "cmfrec"])
def test_a_pair_of_which_nothing_is_known_gets_the_mean(name, train, context):
    bare = replace(train, users=Side(train.users.ids), items=Side(train.items.ids))
    corners = scores(peer(name), bare, context).reshape(SHAPE)[[0, -1], [0, -1]]
    np.testing.assert_allclose(corners, train.rows.value.mean(), atol=1e-5)


@pytest.mark.parametrize("side_data", [False, True])
@pytest.mark.parametrize("interactions", [False, True])
def test_myfm_scores_are_the_librarys(train, context, side_data, interactions):
    model = peer("myfm", burn_in=5, side_data=side_data, interactions=interactions)
    from myfm import RelationBlock

    sides = zip((USERS, ITEMS), model.blocks(train), strict=True)
    relations = [RelationBlock(at, sparse.csr_matrix(sparse.hstack(x))) for at, x in sides]
    expected = model.fit_library(train, context, kept=7).predict(None, relations)
    np.testing.assert_allclose(scores(model, train, context), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["cmfrec", "myfm"])
@pytest.mark.parametrize(
    ("side", "kind"), [("users", "links"), ("users", "features"), ("items", "tags")]
)
@pytest.mark.slow
def test_each_kind_of_side_data_is_used_unless_turned_off(name, side, kind, train, context):
    without = replace(train, **{side: replace(getattr(train, side), **{kind: None})})
    on, off = peer(name), peer(name, side_data=False)
    assert not np.allclose(scores(on, train, context), scores(on, without, context), atol=1e-4)
    np.testing.assert_array_equal(scores(off, train, context), scores(off, without, context))


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.slow
def test_the_seed_alone_decides_the_fit(name, train, context):
    model = peer(name, **({} if name == "myfm" else {"reg": 0.5}))
    first = scores(model, train, context)
    with Engine(2) as engine:
        np.testing.assert_allclose(scores(model, train, Context(3, engine)), first, atol=1e-3)
    assert not np.array_equal(scores(model, train, replace(context, seed=2**63 + 4)), first)


@pytest.mark.parametrize("name", PEERS)
def test_a_fit_prints_nothing_and_leaves_the_data_alone(name, train, context, capfd):
    before = digest(train)
    peer(name).fit(train, context)
    assert capfd.readouterr() == ("", "")
    assert digest(train) == before


@pytest.mark.parametrize("name", PEERS)
def test_one_row_is_enough(name, train, context):
    one = replace(train, rows=train.rows.take(np.array([0])))
    assert np.isfinite(scores(peer(name), one, context)).all()


@pytest.mark.slow
def test_looking_a_peer_up_imports_no_library():
    script = (
        "import sys; from recbench.registry import models\n"
        f"print([m for name in {PEERS} for m in models.get(name).requires if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_side_blocks_are_scaled_and_hold_no_empty_column():
    tags = Tags(np.int32([0, 0, 1]), np.int32([0, 2, 2]), ids(3), ids(3))
    features = np.array([[10, 0.1], [30, 0.1], [np.nan, np.nan]])
    side = Side(ids(3), links=sparse.csr_array((3, 3)), tags=tags, features=features)
    tagged, standardised = (block.toarray() for block in side_blocks(side))
    half = np.sqrt(0.5)
    np.testing.assert_allclose(tagged, [[half, half], [0, 1], [0, 0]])
    np.testing.assert_allclose(standardised, [[-half], [half], [0]])
