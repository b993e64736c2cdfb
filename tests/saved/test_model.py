import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench import load_model
from recbench.blocks.engine import Engine
from recbench.common.errors import InputError
from recbench.evaluation.cold_users import ColdStart
from recbench.evaluation.predictions import predict_rows
from recbench.evaluation.ranking import top_k
from recbench.neighbors.rule import item_rule
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.knn import KNNPredictor
from recbench.predictors.predictor import Predictor
from recbench.saved.arrays import NotSavable, packed_bytes
from recbench.saved.fits import find_fit
from recbench.saved.output import Output
from recbench.serving.storage import update_names


def all_scores(predictor, train):
    users, items = np.indices(train.shape, np.int32)
    return predictor.predict(users.ravel(), items.ravel()).reshape(train.shape)


@pytest.fixture(params=["factors", "fallback", "tied", "knn"])
def any_predictor(request, predictor, train):
    base = FactorPredictor.of_offsets(2.5, predictor.user_offset, predictor.item_offset)
    if request.param == "fallback":
        known = {"known_users": train.user_counts > 0, "known_items": train.item_counts > 0}
        return replace(predictor, fallback=2.0, **known)
    if request.param == "tied":
        return replace(base, item_offset=np.zeros(train.shape[1]))
    if request.param == "knn":
        residuals = train.matrix((train.rows.value - 2.5).astype(np.float32))
        return KNNPredictor(base, residuals, item_rule(train), 2.0, 0.5)
    return predictor


def test_a_saved_model_stands_alone_and_scores_as_evaluation_does(
    any_predictor, train, make_model, make_output, make_record, tmp_path
):
    out = make_output("out", [make_record()], make_model(any_predictor))
    moved = (out / "runs/mf-als-seed0").rename(tmp_path / "moved")
    shutil.rmtree(out)
    model = load_model(moved)

    pairs = zip(train.users.ids[train.rows.user], train.items.ids[train.rows.item], strict=True)
    scored = predict_rows(any_predictor, train, train.rows, clip=True)
    assert model.predict(pairs)["prediction"].tolist() == scored.tolist()

    users = np.arange(train.shape[0])
    ranker = ColdStart(train.user_counts == 0, train.item_counts).applied_to(any_predictor)
    lists, _ = top_k(ranker, train.matrix(), users, 4, engine=Engine(), seed=3, memory_bytes=10**6)
    everyone = pd.concat(model.recommend_all(4))
    for user, row in zip(train.users.ids, lists, strict=True):
        expected = train.items.ids[row[row >= 0]].tolist()
        assert model.recommend(user, 4).items["item"].tolist() == expected
        own = everyone[everyone["user"] == user]
        assert own["item"].tolist() == expected
        assert own["rank"].tolist() == list(range(1, len(expected) + 1))


def test_blocks_do_not_change_the_lists(model, monkeypatch):
    (whole,) = model.recommend_all(3)
    monkeypatch.setattr("recbench.serving.all_lists._ROWS_PER_BLOCK", 6)
    blocks = list(model.recommend_all(3))
    assert len(blocks) == 3
    pd.testing.assert_frame_equal(pd.concat(blocks, ignore_index=True), whole)


def test_recommend_lists_what_is_left_with_its_tags(model, predictor, train):
    found = model.recommend("all")
    score = pytest.approx(all_scores(predictor, train)[3, 7])
    assert found.items.to_dict("records") == [{"item": "NA", "name": "Unplayed", "score": score}]
    assert found.tags.to_numpy().tolist() == [["j-rock", 1]]
    assert model.recommend(1).own_tags.to_numpy().tolist() == [["rock", 2], ["j-rock", 1]]


@given(friends=st.lists(st.integers(0, 3), min_size=1))
def test_a_new_user_is_the_mean_of_the_friends(any_predictor, train, make_model, friends):
    model = make_model(any_predictor, clip=False)
    expected = all_scores(any_predictor, train)[sorted(set(friends))].mean(axis=0)
    ids = train.users.ids[friends]
    np.testing.assert_allclose(model.predict_new_user(ids)["prediction"], expected)
    ranked = model.recommend(friends=ids).items["score"]
    np.testing.assert_allclose(ranked, np.sort(expected)[::-1], atol=1e-5)


@given(tags=st.sets(st.integers(0, 4), min_size=1))
def test_a_new_item_is_the_weighted_mean_of_its_neighbors(any_predictor, train, make_model, tags):
    tags = sorted(tags)
    matrix = train.items.tag_matrix.toarray().astype(float)
    weights = matrix[:, tags].sum(axis=1) / np.sqrt(np.maximum(matrix.sum(axis=1), 1))
    if getattr(any_predictor, "known_items", None) is not None:
        weights *= any_predictor.known_items
    expected = all_scores(any_predictor, train) @ weights / weights.sum()
    found = make_model(any_predictor, clip=False).predict_new_item(train.items.tags.names[tags])
    np.testing.assert_allclose(found["prediction"], expected)


@pytest.mark.parametrize("cells", [1, 13])
def test_bands_do_not_change_a_new_items_predictions(
    any_predictor, train, make_model, monkeypatch, cells
):
    model, tags = make_model(any_predictor, clip=False), train.items.tags.names[:2]
    whole = model.predict_new_item(tags)
    monkeypatch.setattr("recbench.serving.fold_in.BAND_CELLS", cells)
    pd.testing.assert_frame_equal(model.predict_new_item(tags), whole)


def test_friends_with_no_fitted_factors_do_not_count(predictor, train, make_model):
    model = make_model(replace(predictor, fallback=2.0, known_users=train.user_counts > 0))
    assert model.predict_new_user(["007", "cold"]).equals(model.predict_new_user("007"))
    with pytest.raises(InputError, match="none of these friends"):
        model.recommend(friends="cold")


def test_predictions_are_clipped_and_given_in_raw_units(predictor, make_model):
    high = replace(predictor, mean=100.0)
    (row,) = make_model(high, transform="log").predict([(1, "NA")]).to_dict("records")
    assert row == {"user": "1", "item": "NA", "prediction": 4, "raw_prediction": np.exp(4)}
    assert make_model(high, clip=False).predict([(1, "NA")])["prediction"][0] > 50
    with pytest.raises(InputError, match="predicts no ratings"):
        make_model(high, can_rate=False).predict([(1, "NA")])


def test_similar_items_by_tags(model):
    found = model.similar("alpha", k=10)
    assert (found.item, found.name, found.by) == ("1", "Alpha", "tags")
    # The last three tie, and fall by their number of ratings.
    assert found.items["item"].tolist() == ["2", "4", "3", "NA"]
    np.testing.assert_allclose(found.items["score"], [2 / 6**0.5, *[0.5**0.5] * 3])
    assert found.items["shared_tags"][0] == ["rock", "j-rock"]
    assert found.items["other_tags"][0] == ["=live"]
    new = model.similar(tags=["J-Rock", "rock"], k=10)
    assert new.items["item"].tolist() == ["1", "2", "4", "3", "NA"]


def test_similar_items_by_factors(model, predictor):
    units = predictor.item_factors / np.linalg.norm(predictor.item_factors, axis=1, keepdims=True)
    for number, found in ((0, model.similar("1", by="factors")), (6, model.similar("007"))):
        assert found.by == "factors"
        expected = np.sort(units @ units[number])[::-1][1:6]
        np.testing.assert_allclose(found.items["score"], expected)
    only_neighbor = model.similar(tags="=live", by="factors").items.iloc[0]
    assert (only_neighbor["item"], only_neighbor["score"]) == ("2", pytest.approx(1))


def test_similar_with_no_factors_or_no_tags(predictor, train, make_model):
    offsets = FactorPredictor.of_offsets(0, predictor.user_offset, predictor.item_offset)
    bare = replace(train, items=replace(train.items, tags=None, names=None))
    assert make_model(predictor, bare).similar(1).by == "factors"
    assert make_model(offsets, bare).similar(1).by == "interactions"
    assert make_model(offsets).similar("007").items.empty
    assert make_model(predictor, bare).recommend(1).tags.empty
    with pytest.raises(InputError, match="no factors"):
        make_model(offsets).similar(1, by="factors")
    with pytest.raises(InputError, match="no item tags"):
        make_model(predictor, bare).similar(tags=["rock"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.recommend("7"), "unknown user '7'; this model knows 5 users: '1', '007'"),
        (lambda m: m.recommend(friends=["1", "x"]), "unknown user 'x'"),
        (lambda m: m.recommend(friends=[]), "at least one"),
        (lambda m: m.recommend(), "either a user"),
        (lambda m: m.recommend("1", 0), "k must be"),
        (lambda m: m.recommend_all(10**9), "k must be"),
        (lambda m: m.similar("Alpah"), "did you mean 'Alpha'"),
        (lambda m: m.similar("Twin"), "2 items are named 'Twin'; give one of their ids: '5', '6'"),
        (lambda m: m.similar(tags=["jaz"]), "unknown tag 'jaz'; did you mean 'jazz'"),
        (lambda m: m.similar("1", by="factor"), "did you mean 'factors'"),
        (lambda m: m.predict([("1", "x"), ("1", "y")]), r"unknown item 'x' \(and 1 more\)"),
        (lambda m: m.predict(("11", "12")), "give the pairs as"),
        (lambda m: m.predict(pd.DataFrame({"u": [1]})), "need the columns"),
    ],
)
def test_bad_questions_get_a_clear_message(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_a_predictor_with_scoring_of_its_own_is_not_saved(predictor, make_model):
    class Doubled(FactorPredictor):
        def predict(self, users, items):
            return 2 * super().predict(users, items)

    for unsaved in (
        Predictor(),
        Doubled.of_factors(predictor.user_factors, predictor.item_factors),
    ):
        with pytest.raises(NotSavable):
            packed_bytes(make_model(unsaved))


def test_load_model_says_why_there_is_none(make_output, make_record, run_dir):
    fits = [make_record("a", model="smoother"), make_record("b", status="diverged")]
    other = make_output("other", fits)
    for path, message in {
        other / "runs/a": "smoother is scored but not saved",
        other / "runs/b": "diverged",
        other / "absent/absent": "holds no fit",
        run_dir.parent.parent: "such as .*runs/mf-als-seed0",
        run_dir.parent / "mf-als": "such as .*runs/mf-als-seed0",
    }.items():
        with pytest.raises(InputError, match=message):
            load_model(path)


def test_new_names_reach_a_saved_model_with_no_refit(run_dir, train):
    out, before = run_dir.parent.parent, load_model(run_dir).recommend("1").items
    tags = replace(train.items.tags, names=np.char.upper(train.items.tags.names.astype(str)))
    renamed = replace(train.items, names="item " + train.items.ids, tags=tags)
    for items in (renamed, train.items):
        with Output(out) as output:
            update_names(output, [run_dir.name], items)
            written = (run_dir / "model.npz").stat()
            update_names(output, [run_dir.name], items)
            assert (run_dir / "model.npz").stat().st_ino == written.st_ino
        model = load_model(run_dir)
        assert model.items.names.tolist() == items.names.tolist()
        assert model.items.tags.names.tolist() == items.tags.names.tolist()
        assert model.recommend("1").items["score"].equals(before["score"])
    assert find_fit(out, run_dir.name, "k1")
