import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recbench.common.errors import InputError
from recbench.data.catalog.generator import generate
from recbench.data.catalog.synthetic import SyntheticOptions, write_synthetic
from recbench.data.load import load_dataset
from recbench.data.spec import DataSpec
from recbench.data.splits.cold import ColdItem, ColdUser
from recbench.data.training import training_of


def load(tmp_path, **table):
    return load_dataset(DataSpec.parse(table, "[data]"), base=tmp_path, data_dir=None)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return load(tmp_path_factory.mktemp("base"), name="synthetic", options={"scale": 0.5})


def test_scale_multiplies_lastfms_size():
    assert SyntheticOptions().shape == (1892, 17632)
    assert SyntheticOptions(scale=10).shape == (18920, 176320)


@pytest.mark.parametrize("scale", [0.25, 1, 3])
def test_the_shape_is_lastfms_at_every_scale(scale):
    n_users, n_items = SyntheticOptions(scale=scale).shape
    tables = generate(n_users, n_items, seed=0)
    listeners, tags = tables["ratings"].artistID.value_counts(), tables["item_tags"]
    assert listeners.sum() / n_users == pytest.approx(49, abs=0.7)
    assert len(tables["user_links"]) / n_users == pytest.approx(13.4, abs=0.1)
    assert 1 - tags.artistID.nunique() / n_items == pytest.approx(0.31, abs=0.005)
    assert (listeners == 1).mean() > 0.5 and listeners.max() > 40 * listeners.mean()
    shape = n_items, tags.tagID.max()
    matrix = sparse.csr_array((np.ones(len(tags)), (tags.artistID - 1, tags.tagID - 1)), shape)
    sample = matrix[:: n_items // 2000]
    assert (sample @ matrix.T).nnz / sample.shape[0] / n_items == pytest.approx(0.076, abs=0.006)


@given(n_users=st.integers(2, 80), n_items=st.integers(2, 200), seed=st.integers(0, 1000))
def test_any_size_has_every_id_and_no_repeated_row(n_users, n_items, seed):
    tables = generate(n_users, n_items, seed)
    plays, friends = tables["ratings"], set(tables["user_links"].itertuples(index=False, name=None))
    assert set(plays.userID) == set(range(1, n_users + 1))
    assert set(plays.artistID) == set(tables["item_names"].id) == set(range(1, n_items + 1))
    assert plays.weight.min() >= 1 and not plays.duplicated(["userID", "artistID"]).any()
    assert friends == {(b, a) for a, b in friends if a != b}
    assert not tables["item_tags"].duplicated().any()
    assert set(tables["item_tags"].tagID) == set(tables["tag_names"].tagID)


def test_one_seed_gives_one_data_set():
    first, again, other = (generate(60, 150, seed) for seed in (0, 0, 1))
    for key in first:
        pd.testing.assert_frame_equal(first[key], again[key])
    assert not first["ratings"].equals(other["ratings"])


def errors_with_and_without(train, test, similarity, entity):
    """RMSE with a mean over similar entities, and the better of none and a mean over others."""
    user_mean = np.bincount(train.rows.user, train.rows.value, len(train.users))
    user_mean /= train.user_counts.clip(1)
    base = user_mean if entity == "item" else np.full(len(train.users), train.rows.value.mean())
    owners, n = getattr(train.rows, entity), similarity.shape[0]
    total = np.bincount(owners, train.rows.value - base[train.rows.user], n)
    count = np.bincount(owners, minlength=n)
    errors = [np.sqrt(np.mean((base[test.user] - test.value) ** 2))]
    for order in np.arange(n), np.random.default_rng(0).permutation(n):
        effect = similarity @ total[order] / (similarity @ count[order] + 1)
        predicted = base[test.user] + effect[getattr(test, entity)]
        errors.append(np.sqrt(np.mean((predicted - test.value) ** 2)))
    plain, informed, shuffled = errors
    return informed, min(plain, shuffled)


def test_tags_predict_cold_items(dataset):
    (split,) = ColdItem().make(dataset)
    train = training_of(dataset, split)
    tags = train.items.tag_matrix
    unit = sparse.diags_array(tags.sum(axis=1).clip(1) ** -0.5) @ tags
    test = dataset.rows.take(split.test)
    informed, without = errors_with_and_without(train, test, (unit @ unit.T).power(2), "item")
    assert informed < 0.98 * without


def test_friends_predict_cold_users(dataset):
    (split,) = ColdUser().make(dataset)
    train, test = training_of(dataset, split), dataset.rows.take(split.test)
    informed, without = errors_with_and_without(train, test, train.users.links, "user")
    assert informed < 0.98 * without


@pytest.mark.slow
def test_the_demo_size_is_far_from_rank_one(tmp_path):
    demo = load(tmp_path, name="synthetic", options={"users": 60, "items": 150})
    assert list(demo.items.ids) == [str(n) for n in range(1, 151)]
    assert len(demo.rows) / 60 == pytest.approx(25, abs=1.5)
    rated, values = np.zeros((2, 60, 150))
    rated[demo.rows.user, demo.rows.item] = 1
    values[demo.rows.user, demo.rows.item] = demo.rows.value
    tags = demo.items.tag_matrix.toarray()
    tags /= np.sqrt(tags.sum(axis=1, keepdims=True).clip(1))
    a, b = demo.users.links.toarray() + np.eye(60), np.maximum(tags @ tags.T, np.eye(150))
    smoothed = (a @ values @ b + 1e-6 * demo.rows.value.mean()) / (a @ rated @ b + 1e-6)
    energy = np.linalg.svd(smoothed, compute_uv=False) ** 2
    assert energy[1:].sum() > 1.3 * energy[5:].sum()

    def loss(rank):
        fit = np.full_like(values, demo.rows.value.mean())
        for _ in range(100):
            u, s, vt = np.linalg.svd(np.where(rated, values, fit), full_matrices=False)
            fit = u[:, :rank] * s[:rank] @ vt[:rank]
        return (rated * (fit - values) ** 2).sum()

    assert loss(1) > 2 * loss(5)


def test_the_written_study_loads_what_the_name_gives(tmp_path):
    study = tomllib.loads(write_synthetic(tmp_path / "new", 0.05, seed=3).read_text())
    from_files = load(tmp_path / "new", **study["data"])
    named = load(tmp_path, name="synthetic", options={"scale": 0.05, "seed": 3})
    assert from_files.digest == named.digest
    assert named.transform == "log" and named.items.tags.by is not None
    assert {"ssvd", "ssvd-residual"} <= {run["model"] for run in study["runs"]}


def test_the_users_own_keys_override_the_named_sets(tmp_path):
    plain = load(tmp_path, name="synthetic", options={"scale": 0.02}, transform="none")
    assert np.array_equal(plain.rows.value, plain.rows.value.round())


def test_writing_repeats_but_never_overwrites(tmp_path):
    write_synthetic(tmp_path, 0.02)
    write_synthetic(tmp_path, 0.02)
    (tmp_path / "plays.tsv").unlink()
    (tmp_path / "study.toml").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=r"study\.toml is already there"):
        write_synthetic(tmp_path, 0.02)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    with pytest.raises(InputError, match="cannot write"):
        write_synthetic(tmp_path / "study.toml", 0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": 0},
        {"scale": 1e9},
        {"scale": float("nan")},
        {"users": 60},
        {"scale": 1, "users": 5, "items": 5},
        {"size": 1},
    ],
)
def test_bad_options_are_refused(tmp_path, options):
    with pytest.raises(InputError, match="options"):
        load(tmp_path, name="synthetic", options=options)
