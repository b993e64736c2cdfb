import json

import numpy as np
import pandas as pd
import pytest

import recbench
from recbench import InputError, registry

pytestmark = pytest.mark.usefixtures("no_report")

TOP = 'plugins = ["mine.py"]'
RUN = '[evaluate]\nk = [5]\n[[runs]]\nmodel = "mine"\n'
SAVED = "out/runs/mine-seed0"
COOCCURRENCE = """import recbench
@recbench.registry.models.register("mine")
class Mine(recbench.Model):
    power: float = 1.0
    predicts_ratings = False
    def fit(self, train, context):
        X = train.matrix()
        return recbench.ItemItemPredictor(X, (X.T @ X).power(self.power))
"""
OWN_PREDICTOR = """import pathlib
import recbench
pathlib.Path("ran").touch()

class Table(recbench.Predictor):
    def __init__(self, scores):
        self.scores, self.n_items = scores, len(scores)
    def predict(self, users, items):
        return self.scores[items]
    def to_arrays(self):
        return {"scores": self.scores}
    @classmethod
    def from_arrays(cls, arrays):
        return cls(arrays["scores"])

@recbench.registry.models.register("mine")
class Mine(recbench.Model):
    def fit(self, train, context):
        return Table(1 / (1 + train.item_counts))
"""
OWN_STORE = """import recbench
def block(rows, columns, by_item, offset):
    part = by_item[rows] @ by_item[columns].T
    return part.toarray() + offset if offset else part

@recbench.registry.models.register("mine")
class Mine(recbench.Model):
    offset: float = 0
    seeded = False
    predicts_ratings = False
    def fit(self, train, context):
        X, n = train.matrix(), train.shape[1]
        weights = context.workspace.matrix(
            "counts", (n, n), block, symmetric=True, by_item=X.T.tocsr(), offset=self.offset
        )
        return recbench.ItemItemPredictor(X, weights)
"""


def assert_serves_the_scored_lists(model, run="mine-seed0"):
    scored = recbench.load_results("out").table(run, "lists").astype({"user": str, "item": str})
    lists = model.recommend_all(int(scored["rank"].max()))
    served = pd.concat(lists).merge(scored, on=["user", "rank"])
    assert len(served) == len(scored) > 0
    assert served["item_x"].tolist() == served["item_y"].tolist()


@pytest.mark.slow
def test_a_short_plugin_is_tuned_ranked_and_served_without_its_file(folder, study, plugin, command):
    plugin(COOCCURRENCE)
    runs = recbench.run(study(RUN + "tune = { power = [0.5, 2] }", top=TOP), out="out")
    assert runs["ndcg@5"][0] > 0 and json.loads(runs["params"][0])["power"] in (0.5, 2)
    model = recbench.load_model(SAVED)
    assert_serves_the_scored_lists(model)
    (folder / "mine.py").unlink()
    history = ",".join(model.items.ids[model.seen[[0]].indices])
    served = command("recommend", SAVED, "--history", history, "--json")
    expected = model.recommend(model.users.ids[0]).items["score"].tolist()
    assert [row["score"] for row in json.loads(served.stdout)] == pytest.approx(expected)
    assert model.similar(model.items.ids[model.seen.indices[0]]).by == "weights"


@pytest.mark.slow
def test_a_plugins_own_predictor_runs_only_when_the_user_names_it(folder, study, plugin, command):
    plugin(OWN_PREDICTOR)
    recbench.run(study(RUN, top=TOP), out="out")
    assert_serves_the_scored_lists(recbench.load_model(SAVED))
    (folder / "ran").unlink()
    refused = command("recommend", SAVED, "--user", "1")
    assert refused.returncode == 2 and "'mine.py'" in refused.stderr
    assert "--plugin" in refused.stderr and not (folder / "ran").exists()
    (folder / "mine.py").rename("moved.py")
    served = command("recommend", SAVED, "--user", "1", "--plugin", "moved.py", "--json")
    assert len(json.loads(served.stdout)) == 20


def test_a_predictor_that_cannot_be_saved_keeps_its_scores(study, plugin):
    plugin(OWN_PREDICTOR.replace('{"scores": self.scores}', '{"scores": object()}'))
    runs = recbench.run(study(RUN, top=TOP), out="out")
    assert runs["rmse"][0] > 0 and "not saved: to_arrays gave a object" in runs["notes"][0]


@pytest.mark.parametrize("offset", [0, 0.5], ids=["sparse", "dense"])
def test_a_block_matrix_is_saved_and_needs_no_cache(folder, study, plugin, offset):
    plugin(OWN_STORE)
    recbench.run(study(RUN + f"params.offset = {offset}", top=f"{TOP}\nblock_size = 70"), out="out")
    (folder / "cache").rename("gone")
    model = recbench.load_model(SAVED)
    assert isinstance(model.predictor.weights, np.ndarray) == bool(offset)
    assert_serves_the_scored_lists(model)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mine", "ease", "mf-bpr"])
def test_only_a_closed_form_past_the_size_limit_is_refitted(study, plugin, monkeypatch, model):
    monkeypatch.setattr("recbench.serving.recipe.MOST_SAVED_BYTES", 100)
    plugin(OWN_STORE)
    runs = "[stop]\nmax_steps = 7\n" + RUN.replace("mine", model)
    recbench.run(study(runs, top=TOP), out="out")
    (fit,) = recbench.load_results("out").fits
    assert fit.model_saved == ("arrays" if model == "mf-bpr" else "recipe")  # it learns its weights
    assert_serves_the_scored_lists(recbench.load_model(f"out/runs/{fit.run}", cache="new"), fit.run)
    if model == "mine":
        registry.models.unregister("mine")
        with pytest.raises(InputError, match=r"the model 'mine' from the plug-in 'mine\.py'"):
            recbench.load_model(SAVED)
        assert_serves_the_scored_lists(recbench.load_model(SAVED, plugins="mine.py"))
