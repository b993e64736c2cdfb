"""A saved model recommends the lists that its fit was scored on."""

import numpy as np
import pandas as pd
import pytest

import recbench

SPLITS = {
    "random": {},
    "kfold": {"folds": 2},
    "per-user": {"validation": 0.2},
    "leave-out": {},
    "held-out-users": {"test": 0.3},
    "temporal": {},
    "cold-item": {},
    "cold-user": {},
    "given": {"folds": [{"train": "train.csv", "test": "test.csv"}]},
}
RUNS = [
    {"model": "popularity"},
    {"model": "ease", "params": {"reg": 3}},
    {"model": "user-knn"},
    {"model": "mf-implicit", "params": {"rank": 3}},
    {"model": "mf-bpr", "params": {"rank": 3}},
]
RATING_RUNS = [{"model": "baseline"}, {"model": "ssvd", "params": {"rank": 2}}]


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """Some values are 0, and so not positive. User 0 has no other."""
    generator = np.random.default_rng(3)
    user, item = np.nonzero(generator.random((30, 25)) < 0.35)
    rating, time = (
        generator.integers(0, 6, len(user)) * (user > 0),
        generator.permutation(len(user)),
    )
    rows = pd.DataFrame({"user": user, "item": item, "rating": rating, "timestamp": time})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recbench.api._write_report", lambda output: None)
    rows.to_csv("ratings.csv", index=False)
    rows[::5].to_csv("test.csv", index=False)
    rows.drop(rows.index[::5]).to_csv("train.csv", index=False)
    pd.DataFrame({"user": range(20), "friend": range(1, 21)}).to_csv("links.csv", index=False)
    return rows.astype({"user": str, "item": str})


def fits_under(kind, runs):
    data = {"ratings": "ratings.csv", "zeros": "value"}
    if kind == "given":
        del data["ratings"]
    data["user_links"] = {"path": "links.csv", "directed": False}
    study = {"data": data, "split": {"kind": kind} | SPLITS[kind], "evaluate": {"k": [6]}}
    recbench.run(study | {"stop": {"max_steps": 3}, "runs": runs}, out="out")
    results = recbench.load_results("out")
    for fit in results.fits:
        scored = results.table(fit.run, "lists").astype({"user": str, "item": str})
        yield recbench.load_model(f"out/runs/{fit.run}"), scored.groupby("user")["item"].agg(list)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SPLITS)
def test_every_kind_of_split_serves_the_scored_lists(rows, kind):
    for model, scored in fits_under(kind, RUNS + RATING_RUNS * (kind != "held-out-users")):
        everyone = pd.concat(model.recommend_all(6)).groupby("user")["item"].agg(list)
        for user, items in scored.items():
            assert model.recommend(user, 6).items["item"].tolist() == items, (model, user)
            assert everyone[user] == items, (model, user)
        for user in scored.index[:3]:
            pairs = model.score_pairs([(user, item) for item in model.items.ids])
            np.testing.assert_allclose(pairs["score"], model.scores(user), atol=1e-5)


def test_a_held_out_user_is_scored_from_the_history_and_is_not_offered_it(rows):
    ((model, scored),) = fits_under("held-out-users", RUNS[1:2])
    recbench.export_splits(
        {
            "data": {"ratings": "ratings.csv", "zeros": "value"},
            "split": {"kind": "held-out-users", "test": 0.3},
        },
        "splits",
    )
    model.save("one.model")
    model = recbench.load_model("one.model")
    history = pd.read_csv("splits/seed0/history.csv", dtype={"user": str, "item": str})
    for user in set(scored.index) - {"0"}:
        own = history[history["user"] == user]
        listed = model.recommend(user, 25).items["item"]
        assert set(listed) == set(rows["item"]) - set(own["item"])
        expected = model.scores(history=own["item"][own["value"] > 0])
        np.testing.assert_allclose(model.scores(user), expected, atol=1e-6)
        np.testing.assert_allclose(model.scores(friends=[user]), expected, atol=1e-6)
        pairs = model.score_pairs([(user, item) for item in expected.index])
        np.testing.assert_allclose(pairs["score"], expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [int, float, bool])
def test_a_row_of_zeros_and_ones_is_not_taken_for_ids(rows, dtype):
    model = recbench.fit("ease", rows[["user", "item"]].astype(int))
    row = np.isin(np.arange(25), [4, 9]).astype(dtype)
    for asked in ({"history": row}, {"history": row.tolist()}, {"user": 1, "candidates": row}):
        with pytest.raises(recbench.InputError, match=r"np\.flatnonzero"):
            model.recommend(**asked)
    for history in ([0, 1], [0, 1, 1], np.flatnonzero(row)):
        assert len(model.recommend(history=history, k=25).items) == 23
