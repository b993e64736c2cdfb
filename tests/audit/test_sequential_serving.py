import numpy as np
import pandas as pd
import pytest

import recbench

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def events(project):
    rng = np.random.default_rng(0)
    user, item = np.repeat(np.arange(30), 12), rng.integers(0, 25, 360)
    events = pd.DataFrame({"user": user, "item": item, "time": 10**9 + rng.permutation(360)})
    events.to_csv("events.csv", index=False)
    return events.sort_values("time").astype({"user": str, "item": str})


def run(split, seen="masked"):
    runs = [{"model": "sequential-rules", "label": "rules"}, {"model": "ease"}]
    file = {"path": "events.csv", "columns": ["user", "item"], "time": "time"}
    study = {"data": {"ratings": file}, "split": {"kind": "next-item"} | split}
    table = recbench.run(study | {"evaluate": {"k": [5], "seen": seen}, "runs": runs}, out="out")
    return table["run"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("split", "seen"), [({}, "allowed"), ({"refit": False}, "masked"), ({"cut": 0.8}, "allowed")]
)
def test_a_saved_fit_gives_the_lists_that_were_scored(events, split, seen):
    for name in run(split, seen):
        scored = (
            recbench.load_results("out").table(name, "lists").astype({"user": str, "item": str})
        )
        model = recbench.load_model(f"out/runs/{name}")
        served = pd.concat(model.recommend_all(5)).merge(scored[["user", "rank"]])
        assert served["item"].tolist() == scored["item"].tolist()
        user = scored["user"][0]
        assert model.recommend(user, 5).items["item"].tolist() == scored["item"][:5].tolist()
    found = recbench.check("out")
    assert (found.counts["models"], found.counts["fits"], found.unchecked) == (2, 2, [])


def test_a_refit_reads_every_event_in_order(events):
    recbench.refit(f"out/runs/{run({'refit': False})[0]}", "final")
    model = recbench.load_model("final")
    history = events.loc[events["user"] == "3", "item"].tolist()
    assert len(set(history)) < len(history)
    np.testing.assert_allclose(model.scores(history=history), model.scores("3"))
    assert not np.allclose(model.scores(history=history[::-1]), model.scores("3"))
    assert pd.concat(model.recommend_all(5)).merge(events[["user", "item"]]).empty

    found = model.recommend(history=["new", *history, "new"])
    assert found.unknown_items == ["new", "new"] and found.notes[0].endswith("2")
    assert found.items.equals(model.recommend(history=history).items)
    with pytest.raises(recbench.InputError, match="unknown item 'new'"):
        model.recommend(history=["new"])


def test_a_refit_lists_no_item_of_a_dropped_event(events):
    events["type"] = np.resize(["view", "buy", "remove"], len(events))
    data = {"ratings": {"path": events, "columns": ["user", "item", "type", "time"]}}
    data |= {"values": {"view": 1, "buy": 5, "remove": False}, "duplicates": "sum"}
    study = {"data": data, "split": {"kind": "next-item"}, "runs": [{"model": "markov"}]}
    (name,) = recbench.run(study, out="out")["run"]
    model = recbench.refit(f"out/runs/{name}", study=study)
    assert pd.concat(model.recommend_all(25)).merge(events[["user", "item"]]).empty
