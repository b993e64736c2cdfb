"""What sSVD tells the runner about itself."""

from unittest.mock import patch

import numpy as np
import pytest

import recbench
from recbench.data.training import training_of
from recbench.models.model import Context, Search
from recbench.models.ssvd import neighbor_counts, residual, ssvd, trial
from recbench.models.ssvd.matrices import matrices_of
from recbench.models.ssvd.residual import ResidualSSVD
from recbench.study.file.source import find_study
from recbench.study.running.stores import store_records
from tests.support import workspace

DATA = {"name": "synthetic", "options": {"scale": 0.02}}


@pytest.fixture(scope="module")
def train():
    study = find_study({"data": DATA})
    dataset = study.load(None, 2**30, 1)
    return training_of(dataset, study.split_kind.make(dataset)[0])


def test_it_says_what_auto_became(train):
    items = {"item_similarity": "tags", "item_neighbors": "all"}
    users = {"user_similarity": "links", "user_neighbors": "all"}
    assert ssvd.SSVD().resolved(train) == users | items
    assert ssvd.SSVD(user_similarity="identity", user_neighbors=3).resolved(train) == items


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, ["all", "all", 4, 1]),
        ({"item_similarity": "interactions"}, [5, 50, 3, 0.03]),
        ({"item_similarity": "interactions", "item_neighbors": "all"}, ["all", "all", 4, 1]),
        ({"item_similarity": "interactions", "sharpness": 1}, [5, 50, 1, 0.03]),
    ],
)
def test_the_residual_defaults_follow_the_item_similarity(train, monkeypatch, params, expected):
    model = ResidualSSVD(**params)
    monkeypatch.setattr(residual, "_FEWEST_ITEMS", train.shape[1] + 1)
    assert model.resolved(train)["shrinkage"] == 1
    monkeypatch.setattr(residual, "_FEWEST_ITEMS", train.shape[1])
    spelt_out = ResidualSSVD(**params | model.resolved(train))
    names = "user_neighbors", "item_neighbors", "sharpness", "shrinkage"
    assert [getattr(spelt_out, name) for name in names] == expected
    with workspace(128) as space:
        context = Context(0, space.engine, space)
        assert model.smooth(train, context).store.key == spelt_out.smooth(train, context).store.key


@pytest.mark.slow
def test_large_data_gets_lists_of_neighbours_and_the_fit_records_them(monkeypatch, tmp_path):
    monkeypatch.setattr(neighbor_counts, "_MOST_CELLS", 100)
    monkeypatch.setattr("recbench.api._write_report", lambda output: None)
    runs = [{"model": model, "params": {"reg": 1}} for model in ("ssvd", "ssvd-dai")]
    recbench.run({"data": DATA, "stop": {"max_steps": 2}, "runs": runs}, out=tmp_path)
    for fit in recbench.load_results(tmp_path).fits:
        assert (fit.params["user_neighbors"], fit.params["item_neighbors"]) == (5, 20)
        assert [store.role for store in fit.stores] == ["smoothed"]


@pytest.mark.parametrize("model", ["ssvd", "ssvd-residual", "smoother", "ssvd-dai"])
@pytest.mark.parametrize("params", [{}, {"user_neighbors": 2, "item_neighbors": 3}])
def test_a_fit_past_the_disk_is_refused_with_the_keys_that_help(monkeypatch, model, params):
    monkeypatch.setattr("recbench.blocks.cache.Cache.available_bytes", lambda cache: 1000)
    with pytest.raises(recbench.InputError, match=r"room for.*user_neighbors and item_neighbors"):
        recbench.run({"data": DATA, "runs": [{"model": model, "params": params}]}, dry_run=True)


def test_one_svd_serves_the_trials_of_every_reg(train):
    spy = patch.object(trial, "leading_spectrum", wraps=trial.leading_spectrum)
    with workspace(128) as space, spy as spectrum:
        context = Context(0, space.engine, space, Search({}))
        y = matrices_of(ssvd.SSVD(), train, context)
        left, values, right = np.linalg.svd(y.y.compute(), full_matrices=False)
        users, items = train.users.ids.tolist(), train.items.ids.tolist()
        cells = np.ix_(list(map(users.index, y.users)), list(map(items.index, y.items)))
        for reg in (1.0, 100.0):
            predictor = ssvd.SSVD(rank=1, reg=reg).fit_trial(train, context)
            scores = predictor.score_users(np.arange(train.shape[0]))[cells]
            expected = np.outer(left[:, 0], right[0]) * (values[0] - reg)
            np.testing.assert_allclose(scores, expected, atol=1e-3)
        assert spectrum.call_count == 1
        ssvd.SSVD(rank=1, reg=1.0, sharpness=2).fit_trial(train, context)
        assert spectrum.call_count == 2
        assert ResidualSSVD(rank=0).fit_trial(train, context) is None


def test_only_the_item_similarity_gets_a_map_of_its_blocks(train):
    with workspace(128) as space:
        ssvd.SSVD().prepare(train, Context(0, space.engine, space))
        records = store_records(space.usage, ssvd.SSVD(), train)
    [mapped] = [record for record in records if record.block_map]
    assert mapped.role == "item-similarity"
    assert "".join(mapped.block_map).count("1") < "".join(mapped.block_map_unordered).count("1")
