"""`values`, `seen`, `gain`, validation rows by time, and a file of negatives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

import recbench
from recbench import InputError
from recbench.saved.results import load_results
from recbench.study.file.source import find_study

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(text, columns="user item rating"):
    rows = [row.split() for row in text.split(",")]
    return pd.DataFrame(rows, columns=columns.split()[: len(rows[0])])


def loaded(study):
    found = find_study(study)
    data = found.load(None, 2**30, 1)
    return data, found.split_kind


SHOP = table(
    "a x view 1, a x buy 2, a y view 3, b y cart 4, c z remove 5, b x remove 6",
    "user item event timestamp",
)
WORDS = {"view": 1, "cart": 3, "buy": 5, "remove": False}


def test_words_become_values_and_false_drops_their_events():
    data, _ = loaded({"data": {"ratings": SHOP, "values": WORDS, "duplicates": "sum"}})
    assert (data.users.ids.tolist(), data.items.ids.tolist()) == (["a", "b"], ["x", "y"])
    assert data.rows.raw.tolist() == [6, 1, 3]
    assert data.preparation["values"] == WORDS


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"values": {"view": 1, "buy": 5, "remove": 0}},
            "position 3: 'cart' is not among",
        ),
        ({"values": dict.fromkeys(WORDS, False)}, "drops every row"),
        ({"values": WORDS | {"buy": True}}, "give 'buy' a number"),
        ({"values": WORDS, "ratings": SHOP[["user", "item"]]}, "no value column for `values`"),
        ({}, "values = { view = 1"),
    ],
)
def test_bad_values_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        loaded({"data": {"ratings": SHOP} | keys})


def test_a_repeat_is_a_hit_where_seen_items_are_allowed():
    fold = {"train": table("a x 2, a y 1, b x 4, b z 1"), "test": table("a x 5, b y 3")}
    study = {"split": {"folds": [fold]}, "evaluate": {"k": [1]}, "runs": [{"model": "popularity"}]}
    with pytest.raises(InputError, match='seen = "allowed"'):
        recbench.run(study, out="out")
    study["evaluate"]["seen"] = "allowed"
    results = recbench.run(study, out="out")
    assert results["hit_rate@1"].tolist() == [0.5]
    assert "already has may be listed" in load_results(Path("out")).manifest.protocol
    data, kind = loaded(study)
    (split,) = kind.make(data)
    assert [data.take(part).raw.tolist() for part in (split.train, split.test)] == [
        [2, 1, 4, 1],
        [5, 3],
    ]


def test_lists_that_masked_seen_items_are_not_scored_again_as_if_they_had_not():
    log = table(
        "a x 1 1, a y 1 2, b x 1 1, b z 1 2, a x 1 5, b y 1 5", "user item rating timestamp"
    )
    study = {"data": {"ratings": log}, "split": {"kind": "temporal", "cut": 3}}
    study["runs"] = [{"model": "popularity"}]
    scores = [
        recbench.run(study | {"evaluate": {"k": [1], "seen": seen}}, out="out")["hit_rate@1"]
        for seen in ("masked", "allowed")
    ]
    assert np.concatenate(scores).tolist() == [1, 0.5]


def test_graded_ndcg_is_scikit_learns():
    generator = np.random.default_rng(0)
    values = generator.integers(1, 6, (20, 12)) * (generator.random((20, 12)) < 0.5)
    values[:, 0], scores = 1, generator.random(values.shape)
    user, item = np.indices(values.shape).reshape(2, -1)
    cells = pd.DataFrame({"user": user, "item": item, "rating": values.ravel()})
    cells[["user", "item"]].assign(score=scores.ravel()).to_csv("lists.csv", index=False)
    train = pd.DataFrame({"user": [*range(20), 0], "item": [99] * 20 + [98], "rating": 3})
    study = {
        "split": {"folds": [{"train": train, "test": cells.query("rating > 0")}]},
        "evaluate": {"k": [2, 8], "gain": "value"},
        "runs": [{"model": "precomputed", "params": {"rankings": "lists.csv"}}],
    }
    results = recbench.run(study, out="out")
    for k in (2, 8):
        assert results[f"ndcg@{k}"].item() == pytest.approx(ndcg_score(values, scores, k=k))
    assert "test values as gains" in load_results(Path("out")).manifest.metrics["ndcg@2"].variant


def test_temporal_validation_rows_lie_just_before_the_cut():
    log = pd.DataFrame({"user": np.arange(20) % 4, "item": range(20), "timestamp": range(20)})
    ratings = {"path": log, "columns": [0, 1], "time": 2}
    data, kind = loaded(
        {"data": {"ratings": ratings}, "split": {"kind": "temporal", "validation": 0.1}}
    )
    (split,) = kind.make(data)
    times = [sorted(data.take(part).time) for part in (split.train, split.validation, split.test)]
    assert (times, split.cut) == ([list(range(14)), [14, 15], [16, 17, 18, 19]], 13)


def with_negatives(negatives, **split):
    events = table("1 1, 1 2, 1 3, 2 2, 2 4, 2 5, 2 1, 3 6, 3 3, 3 4")
    return {
        "data": {"ratings": {"path": events, "row_order": True}},
        "split": split,
        "evaluate": {"k": [9], "negatives": {"path": table(negatives)}},
        "runs": [{"model": "popularity"}],
    }


@pytest.mark.parametrize("split", [{"kind": "leave-out", "pick": "latest"}, {"kind": "next-item"}])
def test_the_test_item_is_ranked_among_a_files_negatives(split):
    recbench.run(with_negatives("1 4, 1 5, 2 3, 2 6, 3 1, 3 6", **split), out="out")
    lists = pd.read_parquet(next(Path("out").glob("runs/*/lists.parquet"))).astype(str)
    listed = lists.groupby("user")["item"].agg(lambda items: "".join(sorted(items)))
    assert listed.tolist() == ["345", "136", "14"]
    assert "2 given negatives" in load_results(Path("out")).manifest.protocol
    assert "1 negatives left out" in load_results(Path("out")).manifest.protocol


@pytest.mark.parametrize(
    ("negatives", "n", "message"),
    [
        ("1 4, 2 3, 3 1", 2, "one test row a user"),
        ("1 4, 2 3", 1, "no unseen item for 1 of the test users"),
        ("1 4, 2 3, 3 77", 1, "the item '77' is in none"),
    ],
)
def test_negatives_that_do_not_fit_the_split_are_refused(negatives, n, message):
    with pytest.raises(InputError, match=message):
        recbench.run(with_negatives(negatives, kind="leave-out", pick="latest", n=n), out="out")


def test_a_fit_records_the_side_data_that_it_read():
    data = {
        "ratings": {"path": table("a x, a y, b x, b z, c y, c z"), "row_order": True},
        "item_tags": table("x t, y t", "item tag"),
    }
    runs = [{"model": name} for name in ("item-knn", "smooth-transitions")]
    recbench.run({"data": data, "split": {"kind": "leave-out"}, "runs": runs}, out="out")
    assert [fit.side_data for fit in load_results(Path("out")).fits] == [[], ["item_tags"]]
