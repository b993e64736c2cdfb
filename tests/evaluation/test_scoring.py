import io
import re
import tracemalloc
from dataclasses import replace
from math import log2, sqrt

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from recbench import registry
from recbench.blocks.engine import Engine
from recbench.common.errors import InputError, NonFinitePredictions
from recbench.data.dataset import Rows, Side
from recbench.data.training import Training
from recbench.evaluation import scoring
from recbench.evaluation.breakdowns import Breakdowns
from recbench.evaluation.columns import describe_metrics
from recbench.evaluation.metrics import ErrorMetric, RankingMetric
from recbench.evaluation.protocol import Protocol
from recbench.evaluation.scoring import rescore, score
from recbench.evaluation.spec import EvaluateSpec
from recbench.predictors.factor import FactorPredictor
from recbench.saved.records import MetricRecord

_ = np.nan
# User 2 and items 3 and 4 are cold.
TRAIN = [[1, _, _, _, _], [5, 3, 2, _, _], [_, _, _, _, _]]
TEST = [[_, 2, _, 4, _], [_, _, _, _, 1], [3, _, _, _, 5]]
SCORES = [[9.0, 3, 8, 7, 0], [9, 9, 9, 2, 1], [1, 4, 3, 2, -2]]


def rows_of(table):
    table = np.array(table, float)
    user, item = np.nonzero(~np.isnan(table))
    return Rows(user.astype(np.int32), item.astype(np.int32), table[user, item], table[user, item])


def training(train, **fields):
    users, items = (Side(np.array([f"00{n}" for n in range(n)], object)) for n in np.shape(train))
    return Training(rows_of(train), users, items, **fields)


def run(
    predictor, train=TRAIN, test=TEST, rate=True, rank=True, workers=1, memory=2**26,
    validation=None, **table,
):  # fmt: skip
    """The scores, with their tables as `users`, `items` and `groups`."""
    train = train if isinstance(train, Training) else training(train)
    test = test if isinstance(test, Rows) else rows_of(test)
    spec = EvaluateSpec.parse(table, "[evaluate]")
    protocol = Protocol(validation and rows_of(validation))
    tables = Breakdowns(train, test, spec, protocol, by_item=True)
    with Engine(workers) as engine:
        scores = score(
            predictor, train, test, spec, engine=engine, seed=0, memory_bytes=memory, rate=rate,
            rank=rank, protocol=protocol, each_band=tables.add,
        )  # fmt: skip
    if len(test):
        scores.users = pd.read_parquet(io.BytesIO(tables.users.finish()))
        scores.items, scores.groups = tables.items.frame(), tables.groups.frame()
    return scores


def drawn(seed):
    rng = np.random.default_rng(seed)
    shape = 15, 25
    values, side = rng.integers(1, 6, shape), rng.choice(3, shape, p=[0.1, 0.15, 0.75])
    return rng.normal(3, 2, shape), np.where(side == 0, values, _), np.where(side == 1, values, _)


def test_every_score_of_a_case_worked_by_hand(predictor_of):
    # Clipped to 1..5, the errors are 1 (warm), 1 and 0 (cold item), 2 (cold user) and 4 (both).
    # The lists are [2, 3*, 1*], [3, 4*] and [1, 2, 3], with hits starred.
    second, third = 1 / log2(3), 1 / log2(4)
    expected = {
        "n_test": 5,
        "rmse": sqrt(22 / 5),
        "mae": 8 / 5,
        "rmse_warm": 1,
        "rmse_cold_item": sqrt(17 / 3),
        "rmse_cold_user": sqrt(20 / 2),
        "mae_warm": 1,
        "mae_cold_item": 5 / 3,
        "mae_cold_user": 3,
        "n_warm": 1,
        "n_cold_item": 3,
        "n_cold_user": 2,
        "precision@3": (2 / 3 + 1 / 3 + 0) / 3,
        "recall@3": (1 + 1 + 0) / 3,
        "ndcg@3": ((second + third) / (1 + second) + second + 0) / 3,
        "map@3": ((1 / 2 + 2 / 3) / 2 + 1 / 2 + 0) / 3,
        "mrr@3": (1 / 2 + 1 / 2 + 0) / 3,
        "hit_rate@3": 2 / 3,
        "coverage@3": 4 / 5,
        "popularity@3": (2 / 3 + 0 + 2 / 3) / 3,
        "precision@3_warm": (2 / 3 + 1 / 3) / 2,
        "precision@3_cold_user": 0,
        "recall@3_warm": 1,
        "recall@3_cold_user": 0,
        "ndcg@3_warm": ((second + third) / (1 + second) + second) / 2,
        "ndcg@3_cold_user": 0,
        "map@3_warm": ((1 / 2 + 2 / 3) / 2 + 1 / 2) / 2,
        "map@3_cold_user": 0,
        "mrr@3_warm": 1 / 2,
        "mrr@3_cold_user": 0,
        "hit_rate@3_warm": 1,
        "hit_rate@3_cold_user": 0,
        "popularity@3_warm": (2 / 3 + 0) / 2,
        "popularity@3_cold_user": 2 / 3,
        "n_test_users": 3,
        "n_ranked_users": 3,
        "n_ranked_warm": 2,
        "n_ranked_cold_user": 1,
    }
    scores = run(predictor_of(SCORES), k=[3])
    assert list(scores.summary) == list(expected)
    assert scores.summary == pytest.approx(expected)
    assert {type(value) for value in scores.summary.values()} == {int, float}
    assert scores.predicted.tolist() == [3, 5, 1, 1, 1]


def test_a_user_with_no_positive_row_gets_the_order_of_the_positives(predictor_of):
    train = [[0, 1, 1, _], [0, _, 1, _], [0, _, _, 0], [_, _, _, 0]]
    scores = run(predictor_of(np.zeros((4, 4))), train, [*[[_] * 4] * 3, [_, 1, _, _]], k=[4])
    assert scores.lists.tolist() == [[2, 1, 0, -1]]


def test_only_warm_users_or_only_cold_items_can_be_ranked(predictor_of):
    everyone, warm = (
        run(predictor_of(SCORES), k=[3], users=who).summary for who in ("all", "warm")
    )
    assert (warm["n_ranked_users"], warm["ndcg@3"]) == (2, everyone["ndcg@3_warm"])
    cold = run(predictor_of(SCORES), k=[1, 3], items="cold")
    assert cold.lists.tolist() == [[3, 4, -1]] * 3
    # Item 1, the first user's other test item, is warm.
    assert cold.summary["recall@1"] == pytest.approx(1 / 3) and cold.summary["recall@3"] == 1
    assert cold.summary["coverage@1"] == 1 / 2


def test_validation_items_are_no_candidates(predictor_of):
    rows = {"train": [[1, _, _]], "test": [[_, _, 1]], "k": [1]}
    assert run(predictor_of([[3, 2, 1]]), **rows).summary["recall@1"] == 0
    assert run(predictor_of([[3, 2, 1]]), validation=[[_, 1, _]], **rows).summary["recall@1"] == 1


def test_a_zero_is_no_hit_unless_it_means_unrated_and_is_masked_either_way(predictor_of):
    predictor, train, test = predictor_of([[9, 8, 7, 4, 1]]), [[0, 4, _, _, 2]], [[_, _, 0, 3, _]]
    as_value = run(predictor, train, test, k=[1])
    assert as_value.lists.tolist() == [[2]] and as_value.summary["precision@1"] == 0
    assert as_value.summary["mae"] == (4 + 1) / 2
    assert run(predictor, train, test, k=[1], min_relevant=0).summary["precision@1"] == 1
    unrated = run(predictor, training(train, zeros_unrated=True), test, k=[1]).summary
    assert (unrated["precision@1"], unrated["mae"], unrated["n_rated"]) == (1, 1, 1)
    low = predictor_of([[0, 0, 0, -5, 0]])  # clipped to the rated values, 2 to 4
    assert run(low, training(train, zeros_unrated=True), test).summary["mae"] == 1


@pytest.mark.slow
@given(seed=st.integers(0, 10_000), k=st.integers(1, 8), least=st.sampled_from([None, 3]))
def test_saved_lists_and_predictions_give_the_scores_of_other_settings(
    predictor_of, seed, k, least
):
    table, train, test = drawn(seed)
    first = run(predictor_of(table.round()), train, test, k=[8], min_relevant=5)
    afresh = run(predictor_of(table.round()), train, test, k=[k], min_relevant=least)
    again = rescore(
        first.predicted, first.lists, training(train), rows_of(test),
        EvaluateSpec(k=[k], min_relevant=least),
    )  # fmt: skip
    assert again.summary == afresh.summary


def test_clipping_can_be_turned_off(predictor_of):
    assert run(predictor_of(SCORES), clip=False).summary["mae"] == pytest.approx(13 / 5)


def test_relevance_is_judged_in_raw_units(predictor_of):
    test = rows_of(TEST)
    logged = replace(test, value=np.log(test.raw))
    summary = run(predictor_of(SCORES), test=logged, k=[3], min_relevant=4).summary
    assert (summary["n_ranked_users"], summary["precision@3"]) == (2, pytest.approx(1 / 6))


@pytest.mark.slow
@given(seed=st.integers(0, 10_000), k=st.integers(1, 30), least=st.sampled_from([None, 3]))
def test_ranking_metrics_match_trec_eval(predictor_of, seed, k, least):
    table, train, test = drawn(seed)
    scores = run(predictor_of(table), train, test, k=[k, 40], min_relevant=least)
    relevant = {
        f"00{user}": {str(item): 1 for item in items}
        for user, row in enumerate(test)
        if len(items := np.flatnonzero(row >= (least or 0)))
    }
    lists = {
        f"00{user}": {str(i): float(row[i]) for i in np.argsort(-row)[:k] if row[i] > -np.inf}
        for user, row in enumerate(np.where(np.isnan(train), table, -np.inf))
    }
    names = {"precision": "P", "recall": "recall", "ndcg": "ndcg_cut", "hit_rate": "success"}
    measures = {"recip_rank", f"map_cut.{k}", *(f"{name}.{k}" for name in names.values())}
    theirs = pytrec_eval.RelevanceEvaluator(relevant, measures).evaluate(lists)
    assert scores.summary["n_ranked_users"] == len(theirs)
    for user, found in theirs.items():
        ours, n = scores.users.set_index("user").loc[user], len(relevant[user])
        for name, their_name in names.items():
            assert ours[f"{name}@{k}:sum"] == pytest.approx(found[f"{their_name}_{k}"])
        assert ours[f"mrr@{k}:sum"] == pytest.approx(found["recip_rank"])
        # trec_eval divides by all relevant items.
        assert ours[f"map@{k}:sum"] == pytest.approx(found[f"map_cut_{k}"] * n / min(k, n))


@pytest.mark.slow
@given(seed=st.integers(0, 10_000))
def test_per_user_sums_pool_to_the_summary_whatever_the_blocks(predictor_of, seed):
    table, train, test = drawn(seed)
    scores = run(predictor_of(table.round()), train, test, k=[1, 5])
    columns = describe_metrics(EvaluateSpec(k=[1, 5]))
    scored = [column for column in scores.summary if not column.startswith("n_")]
    assert scored == [column for column in columns if column in scores.summary]
    for column in scored:
        if pooling := MetricRecord(**columns[column]).pooling:
            mean = scores.users[f"{column}:sum"].sum() / scores.users[f"{column}:count"].sum()
            power = 0.5 if pooling == "root-mean" else 1
            assert scores.summary[column] == pytest.approx(mean**power)
    small_blocks = run(predictor_of(table.round()), train, test, k=[1, 5], workers=2, memory=1)
    assert small_blocks.summary == scores.summary


@pytest.mark.slow
@given(seed=st.integers(0, 10_000))
def test_bands_of_users_change_no_score_and_no_table(predictor_of, seed):
    table, train, test = drawn(seed)
    whole = run(predictor_of(table), train, test, k=[1, 5], min_relevant=4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "_USERS_PER_BAND", 4)
        banded = run(predictor_of(table), train, test, k=[1, 5], min_relevant=4)
    assert banded.summary == pytest.approx(whole.summary)
    for name in "users", "items", "groups":
        pd.testing.assert_frame_equal(getattr(banded, name), getattr(whole, name))


@pytest.mark.slow
@given(seed=st.integers(0, 10_000))
def test_scores_that_are_sums_over_hits_or_rows_also_pool_from_the_items(predictor_of, seed):
    table, train, test = drawn(seed)
    scores = run(predictor_of(table), train, test, k=[3])
    split = [name.removesuffix(":sum") for name in scores.items if name.endswith(":sum")]
    assert {re.split("[@_]", c)[0] for c in split} == {"rmse", "mae", "precision", "recall", "ndcg"}
    for column in set(split) & set(scores.summary):
        mean = scores.items[f"{column}:sum"].sum() / scores.items[f"{column}:count"].sum()
        assert scores.summary[column] == pytest.approx(mean ** (0.5 if "rmse" in column else 1))


@pytest.mark.slow
def test_many_users_scores_are_never_in_memory_together():
    n, items = 200_000, np.arange(8, dtype=np.int32)
    users = np.arange(n, dtype=np.int32)
    train, test = (Rows(users, items[(users + s) % 8], np.ones(n), np.ones(n)) for s in (0, 1))
    train = Training(train, *(Side(ids.astype(str).astype(object)) for ids in (users, items)))
    spec = EvaluateSpec(k=[1, 2, 3, 4])
    tables = Breakdowns(train, test, spec, Protocol(), by_item=False)
    predictor = FactorPredictor.of_offsets(0.0, np.zeros(n), items.astype(float))
    tracemalloc.start()
    score(
        predictor, train, test, spec, engine=Engine(), seed=0, memory_bytes=2**24, rate=False,
        rank=True, each_band=tables.add,
    )  # fmt: skip
    saved = tables.users.finish()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    whole = pd.read_parquet(io.BytesIO(saved))
    assert len(whole) == n and peak < whole.memory_usage().sum() / 2


def test_what_is_not_asked_for_or_has_no_rows_is_left_out(predictor_of):
    predictor = predictor_of(SCORES)
    ranked = run(predictor, rate=False, k=[2])
    assert ranked.predicted is None
    assert list(ranked.summary)[:2] == ["n_test", "precision@2"]
    assert list(run(predictor, rank=False, k=[2]).summary)[-1] == "n_cold_user"
    assert run(predictor, test=np.full((3, 5), _), k=[2]).summary == {"n_test": 0}
    none_relevant = run(predictor, rate=False, k=[2], min_relevant=9)
    nobody = dict.fromkeys(["n_ranked_users", "n_ranked_warm", "n_ranked_cold_user"], 0)
    assert none_relevant.summary == {"n_test": 5, "n_test_users": 3} | nobody
    warm = run(predictor, test=[[_, 2, _, _, _]]).summary
    assert warm["n_cold_item"] == 0 and "rmse_cold_item" not in warm


def test_an_empty_list_scores_zero_and_its_padding_is_no_hit(predictor_of):
    # Item -1 of user 2 must not be taken for the last item of user 1, which is relevant.
    summary = run(predictor_of(np.full((3, 5), -np.inf)), rate=False, k=[3]).summary
    assert summary["recall@3"] == summary["coverage@3"] == 0
    assert summary["n_ranked_users"] == 3 and "popularity@3" not in summary


@pytest.mark.parametrize(
    ("bad", "clip"), [(_, True), (np.inf, True), (-np.inf, True), (1e200, False)]
)
def test_a_non_finite_prediction_or_error_is_never_scored(predictor_of, bad, clip):
    table = np.array(SCORES)
    table[0, 1] = bad
    with pytest.raises(NonFinitePredictions):
        run(predictor_of(table), clip=clip)


@pytest.fixture
def plug_ins():
    @registry.metrics.register("bias")
    class Bias(ErrorMetric):
        variant, higher_is_better = "prediction minus value", None

        def per_row(self, value, prediction):
            return prediction - value

    @registry.metrics.register("hits")
    class Hits(RankingMetric):
        def per_user(self, lists):
            return lists.hits.sum(axis=1)

    registry.metrics.register("function")(len)
    yield
    for name in "bias", "hits", "function":
        registry.metrics.unregister(name)


def test_plug_in_metrics_get_every_column(predictor_of, plug_ins):
    summary = run(predictor_of(SCORES), k=[3], metrics=["bias", "hits", "rmse"]).summary
    assert (summary["bias"], summary["bias_cold_user"], summary["hits@3"]) == (-0.8, -3, 1)
    record = describe_metrics(EvaluateSpec(metrics=["bias"]))["bias_warm"]
    assert record["higher_is_better"] is None and record["variant"].startswith("prediction minus")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"metrics": ["bais"]}, "did you mean 'bias'"),
        ({"metrics": ["hits"]}, r"add k = \[10\]"),
        ({"metrics": ["function"]}, "must subclass"),
        ({"k": [0]}, "k #1: .* 1"),
        ({"k": [10**9]}, "k #1: .* 100000"),
        ({"min_relevant": _}, "finite"),
    ],
)
def test_bad_settings_are_refused(plug_ins, table, message):
    with pytest.raises(InputError, match=message):
        describe_metrics(EvaluateSpec.parse(table, "[evaluate]"))
