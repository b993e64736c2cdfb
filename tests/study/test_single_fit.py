import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import recbench
from recbench import InputError, registry
from recbench.models.item_item.ease import EASE
from recbench.serving.recipe import Recipe
from recbench.serving.storage import read_model

IS_RATED = np.random.default_rng(0).random((30, 20)) < 0.35
USER, ITEM = np.nonzero(IS_RATED)
VALUE = 1.0 + USER % 3 + ITEM % 3


@pytest.fixture
def ratings():
    return pd.DataFrame({"item": ITEM + 100, "user": USER, "rating": VALUE})


class CoCounts(recbench.Model):
    power: float = 1.0
    seed: int = 0  # also a keyword of `fit`

    def fit(self, train, context):
        history = train.matrix()
        return recbench.ItemItemPredictor(history, (history.T @ history).toarray() ** self.power)


def test_ease_scores_a_history_as_the_formula_does(ratings):
    inverse = np.linalg.inv(IS_RATED.T @ IS_RATED.astype(float) + 100 * np.eye(20))
    expected = (np.eye(20) - inverse / np.diag(inverse))[[3, 7]].sum(axis=0)
    model = recbench.fit("ease", ratings, reg=np.int64(100))
    scores = model.scores(history=np.array([103, 107]))
    assert scores.index.tolist() == list(range(100, 120)) and model.params == {"reg": 100}
    np.testing.assert_allclose(scores, expected, atol=1e-5)
    best = [100 + item for item in np.argsort(-expected) if item not in (3, 7)]
    assert model.recommend(history=[103, 107], k=5).items["item"].tolist() == best[:5]


def test_a_fit_equals_a_studys_on_all_rows(ratings, folder, no_report):
    settings = {"tune": {"reg": np.logspace(-1, 1, 3)}, "stop": {"max_steps": np.int64(5)}}
    model = recbench.fit("mf", ratings, rank=2, seed=4, **settings)
    run = {"model": "mf", "params": {"rank": np.int8(2)}, **settings}
    study = {"data": {"ratings": ratings}, "split": {"kind": "none"}, "seed": 4, "runs": [run]}
    (name,) = recbench.run(study, out="out")["run"]
    saved = recbench.load_model(f"out/runs/{name}")
    assert model.params == saved.params and model.trials["reg"].tolist() == [0.1, 1, 10]
    ours, theirs = model.predict(ratings), saved.predict(ratings)
    assert ours["prediction"].equals(theirs["prediction"])
    assert ours["item"].equals(ratings["item"]) and theirs["item"][0] == str(ratings["item"][0])


@pytest.mark.parametrize(
    "ids",
    [
        ITEM.astype(np.uint8),
        ITEM + 2**62,
        ITEM.astype(float),
        pd.Categorical(ITEM - 5),
        pd.array(ITEM, "Int32"),
        [f"{item:03}" for item in ITEM],
        [f" e\u0301{item}" for item in ITEM],
    ],
    ids=["small", "large", "floats", "categories", "nullable", "digits", "spaced"],
)
def test_ids_come_back_as_they_were_given(ids, tmp_path):
    frame = pd.DataFrame({"who": [f"u{user}" for user in USER], "what": ids})
    recbench.fit("popularity", frame).save(tmp_path / "model")
    model, given = recbench.load_model(tmp_path / "model"), frame["what"].tolist()
    listed = model.recommend("u0", candidates=frame["what"]).items["item"].tolist()
    assert set(listed) == set(given) - set(given[: IS_RATED[0].sum()])
    assert {type(item) for item in listed} == {type(given[0])}
    assert model.similar(given[0]).item == given[0]


def test_every_form_of_data_gives_the_same_model(folder):
    matrix = sparse.csr_array((VALUE, (USER, ITEM)))
    frame = pd.DataFrame({"user": USER, "item": ITEM, "rating": VALUE})
    frame.to_csv("ratings.csv", index=False)
    expected = recbench.fit("item-mean", frame).scores(3)
    indexed, reordered = frame.set_index(["user", "item"]), frame.set_axis(list("abc"), axis=1)
    table = {"ratings": {"path": reordered[["b", "c", "a"]], "columns": ["a", "b", "c"]}}
    for data in (matrix, sparse.dok_matrix(matrix), indexed, table):
        pd.testing.assert_series_equal(recbench.fit("item-mean", data).scores(3), expected)
    from_file = recbench.fit("item-mean", folder / "ratings.csv").scores(3.0)
    assert from_file.to_dict() == expected.rename(str).to_dict()
    assert len(recbench.fit("item-mean", "toy").users) == 4


def test_a_model_is_a_name_a_class_or_an_instance(ratings):
    names = registry.models.names()
    assert recbench.fit(EASE, ratings).name == "ease"
    assert recbench.fit(EASE(reg=3), ratings).params == {"reg": 3}
    model = recbench.fit(CoCounts(seed=5), ratings, tune={"power": range(1, 3)})
    assert model.name == "CoCounts" and model.params["seed"] == 5 and len(model.trials) == 2
    assert registry.models.names() == names


@pytest.mark.parametrize(("name", "is_large"), [("mf", False), ("mf", True), ("ease", True)])
def test_a_saved_model_gives_the_same_lists(ratings, tmp_path, monkeypatch, name, is_large):
    if is_large:
        monkeypatch.setattr("recbench.serving.recipe.MOST_SAVED_BYTES", 100)
    more = {"rank": 2, "solver": {"name": "als"}} if name == "mf" else {}
    model = recbench.fit(name, ratings, reg=1, seed=3, **more)
    model.save(tmp_path / "first")
    recbench.load_model(tmp_path / "first").save(tmp_path / "first")
    is_rebuilt = isinstance(read_model(tmp_path / "first").predictor, Recipe)
    assert is_rebuilt == (name == "ease")  # learnt weights are saved, however large
    loaded = recbench.load_model(tmp_path / "first")
    assert (loaded.params, loaded.notes) == (model.params, model.notes)
    pd.testing.assert_frame_equal(*(pd.concat(one.recommend_all()) for one in (loaded, model)))


def test_a_model_that_reads_stores_outlives_its_fit(ratings, tmp_path):
    model = recbench.fit("smoother", ratings)
    assert len(model.recommend(0, k=3).items) == 3
    with pytest.raises(InputError, match="smoother cannot be saved"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: recbench.fit("eaze", r), "did you mean 'ease'"),
        (lambda r: recbench.fit(r, "ease"), "must be a name .* not a DataFrame"),
        (lambda r: recbench.fit(dict, r), "subclass of recbench.Model, not dict"),
        (lambda r: recbench.fit("ease", r, regg=1), "^ease: unknown key 'regg'; did you mean"),
        (lambda r: recbench.fit("ease", r, reg=1, tune={"reg": [1]}), "under both"),
        (lambda r: recbench.fit("ease", r, tune=3), "^tune: give true"),
        (lambda r: recbench.fit("ease", r, solver="als"), "needs no solver"),
        (lambda r: recbench.fit("mf", r, solver=["als", "sgd"]), "give one solver"),
        (lambda r: recbench.fit("ease", r, memory="200M"), r'would fit with memory="\d+M"'),
        (lambda r: recbench.fit("ease", "lastfn"), "did you mean 'lastfm'"),
        (lambda r: recbench.fit("ease", "absent.csv"), "absent.csv"),
        (lambda r: recbench.fit("ease", IS_RATED), "a DataFrame or a sparse matrix"),
        (lambda r: recbench.fit("ease", r[:0]), "no data rows"),
        (
            lambda r: recbench.fit("ease", pd.concat([r, r.assign(rating=9.0)])),
            'Give the data as {"ratings": ..., "duplicates": ...}',
        ),
    ],
)
def test_bad_input_gets_a_clear_message(ratings, call, message):
    with pytest.raises(InputError, match=message):
        call(ratings)


def test_a_fit_that_diverges_says_so(ratings):
    with pytest.raises(recbench.RunError, match="diverged under sgd"):
        recbench.fit("mf", ratings, reg=1, solver={"name": "sgd", "learning_rate": 100})
