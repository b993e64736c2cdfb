import numpy as np
import pandas as pd
import pytest

from recbench.blocks.engine import Engine
from recbench.common.errors import InputError
from recbench.data.dataset import Dataset, Rows, Side, Split
from recbench.data.splits.export import split_files
from recbench.data.training import Training, training_of
from recbench.evaluation.ranking import top_k
from recbench.models.model import Context
from recbench.models.peers.precomputed import Precomputed

VALUES = np.arange(1.0, 7.0)
DATA = Dataset(
    "tiny",
    Rows(np.int32([0, 0, 1, 1, 2, 2]), np.int32([0, 1, 1, 2, 0, 3]), VALUES, VALUES),
    Side(np.array(["007", "7", "NA"], object)),
    Side(np.array(["a", "b", "'=c", "=c"], object)),
)
SPLIT = Split("seed0", np.int32([0, 2, 4]), np.int32([1, 3, 5]))
TRAIN, TEST = training_of(DATA, SPLIT), DATA.rows.take(SPLIT.test)
NOT = -np.inf


@pytest.fixture
def fit(tmp_path):
    def from_text(order=None, **texts):
        for key, text in texts.items():
            (tmp_path / f"{key}-seed0.csv").write_text(text)
        paths = {key: tmp_path / f"{key}-{{split}}.csv" for key in texts}
        return Precomputed(order=order, **paths).fit(TRAIN, Context())

    return from_text


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_exported_test_file_comes_back_with_a_column_added(tmp_path, suffix):
    path = tmp_path / f"test.{suffix}"
    path.write_bytes(dict(split_files(DATA, [SPLIT]))[f"seed0/test.{suffix}"])
    if suffix == "csv":
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        table.assign(prediction=[0.5, 0, 6])[::-1].to_csv(path, index=False)
    else:
        pd.read_parquet(path).assign(prediction=[0.5, 0, 6])[::-1].to_parquet(path)
    predictor = Precomputed(predictions=path).fit(TRAIN, Context())
    assert predictor.predict(TEST.user, TEST.item).tolist() == [0.5, 0, 6]


def test_equal_repeats_and_extra_pairs_are_harmless(fit):
    predictor = fit(predictions="user,item,est\n7,a,1.5\n007,b,2\n7,a,1.5\n")
    assert predictor.predict(np.int32([1]), np.int32([0])).tolist() == [1.5]


@pytest.mark.parametrize(("user", "item"), [(0, 0), (1, 1), (2, 3)])
def test_a_missing_pair_is_an_error(fit, user, item):
    predictor = fit(predictions="user,item,prediction\n007,b,2\n7,=c,1\n")
    with pytest.raises(InputError, match=f"no prediction for user '{DATA.users.ids[user]}'"):
        predictor.predict(np.int32([0, user]), np.int32([1, item]))


@pytest.mark.parametrize("key", ["predictions", "rankings"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("7,a,1\n8,a,1\n9,a,1\n", r"unknown user '8' \(and 1 more\)"),
        ("7,a,1\n7,A,1\n", "unknown item 'A';"),
        ("7,a,1\n7,b,3\n7,a,2\n", "user '7' and item 'a' two .*1.0 and 2.0"),
        ("7,a,1\n7,b,nan\n", "line 3"),
        ("7,a,1\n7,b,inf\n", "line 3"),
        ("7,a,1\n7,b,\n", "line 3"),
        ("", "no data rows"),
    ],
)
def test_bad_rows_are_refused(fit, key, rows, message):
    column = "prediction" if key == "predictions" else "score"
    with pytest.raises(InputError, match=message):
        fit(**{key: f"user,item,{column}\n{rows}"})


@pytest.mark.parametrize("header", ["", "user,item,value,estimate\n"])
def test_the_truth_is_never_taken_for_the_prediction(fit, header):
    with pytest.raises(InputError, match="names one of them `prediction`"):
        fit(predictions=f"{header}007,b,2,2.5\n7,a,4,3.5\n")


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("user,item,rank\n007,=c,1\n007,b,2\n7,a,1\n", None),
        ("User,Item,Score\n007,=c,-0.5\n007,b,-3\n7,a,0\n", None),
        ("rank,item,score,user\n0,=c,1,007\n1,b,1,007\n0,a,1,7\n", None),
        ("user,item,rank,score\n007,=c,2,9\n007,b,1,8\n7,a,1,1\n", "score"),
        ("007,=c,1\n007,b,2\n7,a,1\n", "rank"),
        ("007,=c,2\n007,b,1\n7,a,1\n", "score"),
    ],
)
def test_lists_keep_their_order_and_are_not_padded(fit, text, order):
    predictor = fit(order, rankings=text)
    users = np.arange(3, dtype=np.int32)
    items, _ = top_k(
        predictor, TRAIN.matrix(), users, 3, engine=Engine(), seed=0, memory_bytes=2**24
    )
    assert items.tolist() == [[3, 1, -1], [0, -1, -1], [-1, -1, -1]]


@pytest.mark.parametrize("header", ["", "user,item,value\n"])
def test_the_direction_of_a_list_is_never_guessed(fit, header):
    with pytest.raises(InputError, match="which end of a list is best"):
        fit(rankings=f"{header}007,b,1\n007,=c,2\n")


def test_a_note_counts_listed_training_rows(fit):
    assert fit(rankings="user,item,rank\n007,a,1\n007,b,2\n").notes == (
        "1 of 2 listed pairs are training rows, which count only if seen items are allowed",
    )
    assert fit(rankings="user,item,rank\n007,b,1\n7,a,1\nNA,b,1\n").notes == ()


def test_each_file_serves_its_own_metrics(fit):
    both = fit(predictions="user,item,prediction\n7,a,4\n", rankings="user,item,score\n7,=c,9\n")
    assert both.predict(np.int32([1]), np.int32([0])).tolist() == [4]
    assert both.score_users(np.int32([1, 0])).tolist() == [[NOT, NOT, NOT, 9], [NOT] * 4]
    rater, ranker = Precomputed(predictions="a.csv"), Precomputed(rankings="a.csv")
    assert (rater.can_rate(), rater.can_rank()) == (True, False)
    assert (ranker.can_rate(), ranker.can_rank()) == (False, True)
    with pytest.raises(InputError, match="give a `predictions` file, a `rankings` file or both"):
        Precomputed.parse({}, "params")


def test_inputs_follow_the_content_of_the_splits_file(tmp_path):
    model = Precomputed(predictions=tmp_path / "{split}.csv")
    for split, text in [("a", "7,a,1\n"), ("b", "7,a,1\n"), ("c", "7,a,2\n")]:
        (tmp_path / f"{split}.csv").write_text(text)
    assert model.inputs("a") == model.inputs("b") != model.inputs("c")
    with pytest.raises(InputError, match=r"predictions: .*d\.csv cannot be read"):
        model.inputs("d")
    with pytest.raises(InputError, match=r"predictions: .*seed0\.csv does not exist"):
        model.fit(TRAIN, Context())


USERS, N_ITEMS = np.arange(200, dtype=np.int32), 60
HELD_OUT = 1 + USERS % (N_ITEMS - 1)
STARS = np.random.default_rng(0).choice([1.0, 2, 3, 4, 5], 200, p=[0.05, 0.1, 0.3, 0.35, 0.2])


def given(tmp_path, key, table, value=STARS, raw=STARS):
    """Fitted on data in which every user has rated item 0 alone."""
    sides = (Side(np.arange(count).astype(str).astype(object)) for count in (200, N_ITEMS))
    train = Training(Rows(USERS, np.zeros_like(USERS), value=value, raw=raw), *sides)
    pd.DataFrame(table).to_csv(tmp_path / "given.csv", index=False)
    return Precomputed(**{key: tmp_path / "given.csv"}).fit(train, Context())


def predicted(tmp_path, predictions, **values):
    table = {"user": USERS, "item": HELD_OUT, "prediction": predictions}
    return given(tmp_path, "predictions", table, **values).predict(USERS, HELD_OUT)


@pytest.mark.parametrize(
    ("predictions", "cause"),
    [
        (20 * STARS, "from 20 to 100, and the training values from 1 to 5. They are on another"),
        (2 * STARS, "another scale"),
        (STARS / 5, "between 0 and 1"),
        (STARS - STARS.mean(), "centred"),
        (np.where(USERS == 7, -999, STARS), "a missing prediction"),
        (np.where(USERS == 7, 1e300, STARS), "diverged"),
    ],
)
def test_predictions_on_the_wrong_scale_are_refused_with_the_cause(tmp_path, predictions, cause):
    with pytest.raises(InputError, match=cause):
        predicted(tmp_path, predictions)


def test_raw_predictions_of_transformed_values_name_the_transform(tmp_path):
    with pytest.raises(InputError, match="`transform`"):
        predicted(tmp_path, np.exp(STARS), raw=np.exp(STARS))


def test_honest_predictions_may_overshoot(tmp_path):
    noise = np.random.default_rng(1).normal(size=200)
    clicks = (USERS < 10).astype(float)
    for values, honest in [(STARS, STARS + 1.5 * noise), (clicks, 0.05 * noise - 0.01)]:
        found = predicted(tmp_path, honest, value=values, raw=values)
        np.testing.assert_allclose(found, honest)


@pytest.mark.parametrize(
    ("users", "length", "with_test_item", "ranking"),
    [
        (200, 10, True, "sampled"),
        (200, 10, False, "given"),
        (200, N_ITEMS - 1, True, "given"),
        (1, 10, True, "given"),
    ],
)
def test_short_lists_that_miss_no_test_item_are_sampled(
    tmp_path, users, length, with_test_item, ranking
):
    rng, rows = np.random.default_rng(0), []
    for user in USERS[:users]:
        items = rng.permutation(np.arange(1, N_ITEMS))
        if with_test_item:
            items = [HELD_OUT[user], *items[items != HELD_OUT[user]]]
        rows += [{"user": user, "item": item, "score": rng.random()} for item in items[:length]]
    predictor = given(tmp_path, "rankings", rows)
    assert predictor.ranking == "given"
    predictor.check_lists(USERS, HELD_OUT)
    assert predictor.ranking == ranking
