"""Whole studies on a log in which pairs repeat."""

import numpy as np
import pandas as pd
import pytest

import recbench

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("recbench.report.build.study_pictures", lambda *_: [])


def test_a_repeat_after_the_cut_leaves_the_pair_in_training(tmp_path):
    past = [(user, "top", time) for user in "abc" for time in (1, 2)]
    past += [("a", "other", 3), ("d", "other", 3), ("e", "rare", 3)]
    log = pd.DataFrame(past + [(user, "top", 9) for user in "abcde"])
    ratings = {"path": log, "columns": [0, 1], "time": 2}
    study = {
        "data": {"ratings": ratings, "duplicates": "sum"},
        "split": {"kind": "temporal", "cut": 5},
        "evaluate": {"k": [1]},
        "runs": [{"model": "popularity"}],
    }
    assert recbench.run(study, out=tmp_path)["ndcg@1"].tolist() == [1]
    (split,) = recbench.load_results(tmp_path).manifest.splits
    assert (split.n_train, split.n_test) == (6, 5)


@pytest.mark.parametrize(
    "split",
    [
        {"kind": "temporal", "test": 0.25},
        {"kind": "leave-out", "pick": "latest"},
        {"kind": "per-user", "pick": "latest", "validation": 0.2},
        {"kind": "held-out-users", "pick": "latest", "test": 0.3},
    ],
    ids=lambda split: split["kind"],
)
def test_held_out_values_reach_no_trial(split, tmp_path):
    draw = np.random.default_rng(0).integers
    log = pd.DataFrame({"user": draw(30, size=900), "item": draw(40, size=900)})
    log = log.assign(rating=draw(1, 6, 900), timestamp=10**9 + np.arange(900))

    def study(ratings):
        return {
            "data": {"ratings": ratings, "duplicates": "mean"},
            "split": split,
            "evaluate": {"k": [5]},
            "runs": [{"model": "ease", "tune": {"reg": [1, 100]}}, {"model": "item-mean"}],
        }

    recbench.export_splits(study(log), tmp_path / "splits")
    (test,) = map(pd.read_csv, tmp_path.glob("splits/*/test.csv"))
    changed = log.assign(rating=log["rating"].mask(log["timestamp"].isin(test["time"]), 0.5))
    trials = []
    for name, ratings in (("a", log), ("b", changed)):
        assert "failed" not in set(recbench.run(study(ratings), out=tmp_path / name)["status"])
        recbench.export_splits(study(ratings), tmp_path / f"{name}-splits")
        (table,) = map(pd.read_csv, tmp_path.glob(f"{name}/runs/ease*/trials.csv"))
        trials.append(table.drop(columns=table.filter(like="seconds").columns))
    pd.testing.assert_frame_equal(*trials)
    one, other = (path.read_text() for path in tmp_path.glob("?-splits/*/train.csv"))
    assert one == other
