"""Candidates, raw scores, and a model in a file of its own."""

import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench import load_model
from recbench.common.errors import InputError, NonFinitePredictions
from recbench.predictors.predictor import Predictor
from tests.support import generators


class Table(Predictor):
    def __init__(self, scores):
        self.scores, self.n_items = scores, scores.shape[1]

    def score_users(self, users):
        return self.scores[users]


@given(generators, st.integers(1, 9), st.booleans(), st.sampled_from([1, 2, 4]))
def test_one_list_is_that_of_the_kernels(make_model, train, generator, k, narrow, levels):
    scores = generator.choice([0.5, 1, -np.inf, -2][:levels], train.shape).astype(np.float32)
    model, ids = make_model(Table(scores)), train.items.ids
    candidates = generator.choice(ids, 4).tolist() if narrow else None
    everyone = pd.concat(model.recommend_all(k, candidates=candidates))
    for user in train.users.ids:
        listed = model.recommend(user, k, candidates=candidates).items
        own = everyone[everyone["user"] == user]
        assert listed.to_numpy().tolist() == own[["item", "name", "score"]].to_numpy().tolist()
        whole = model.recommend(user, len(ids)).items["item"]
        assert listed["item"].tolist() == [i for i in whole if i in (candidates or ids)][:k]


def test_scores_that_are_not_numbers_give_no_list(make_model, train):
    with pytest.raises(NonFinitePredictions):
        make_model(Table(np.full(train.shape, np.nan))).recommend("1")


def test_raw_scores_are_unclipped_and_cover_seen_items(model, predictor):
    expected = predictor.score_users(np.array([0]))[0]
    assert model.scores("1").tolist() == expected.tolist()
    chosen = model.scores("1", candidates=["NA", "Alpha"])
    assert list(chosen.items()) == [("NA", expected[7]), ("1", expected[0])]
    pairs = model.score_pairs([("1", item) for item in model.items.ids])
    np.testing.assert_allclose(pairs["score"], expected)
    assert model.score_pairs(pa.Table.from_pandas(pairs)).equals(pairs)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.recommend("1", candidates=["x"]), "unknown item 'x'"),
        (lambda m: m.recommend_all(candidates=[]), "at least one"),
        (lambda m: m.recommend(["1", "NA"]), "give one user here, not a list"),
        (lambda m: m.recommend(history=np.ones((1, 8))), "flat list of items"),
        (lambda m: m.recommend("1", 2.5), "k must be a whole number"),
        (lambda m: m.score_pairs([1, 2]), "give the pairs as"),
    ],
)
def test_bad_questions_get_a_clear_message(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_saving_replaces_no_other_file(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("model.json", "{}")
    for name in ("notes.txt", "other.zip", ""):
        with pytest.raises(InputError, match="is not a saved model"):
            model.save(tmp_path / name)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    with pytest.raises(InputError, match="no folder"):
        model.save(tmp_path / "absent/model")


def test_a_damaged_file_is_refused_or_still_right(model, tmp_path):
    path = tmp_path / "model"
    model.save(path)
    whole, expected, refused = path.read_bytes(), model.recommend("1").items, 0
    places = range(0, len(whole), 37)
    for place in places:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x11]) + whole[place + 1 :])
        try:
            assert load_model(path).recommend("1").items.equals(expected)
        except InputError as error:
            refused += "is damaged" in str(error)
    assert refused > len(places) / 2


def test_a_file_of_a_later_release_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("model.json", json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="install a newer recbench"):
        load_model(tmp_path / "model")
