"""Beyond-accuracy metrics, scores by group and lists among candidates, against plain twins."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import recbench
from recbench import registry, testing
from recbench.blocks.engine import Engine
from recbench.evaluation.protocol import Protocol
from recbench.evaluation.scoring import score
from recbench.evaluation.spec import EvaluateSpec
from tests.evaluation.test_scoring import _, drawn, rows_of, run, training

seeds = st.integers(0, 10_000)


def has_rows(table):
    return ~np.isnan(table)


@pytest.mark.slow
@given(seeds, st.sampled_from([2, 5, 30]))
def test_beyond_accuracy_metrics(predictor_of, seed, k):
    table, train, test = drawn(seed)
    names = ["novelty", "tail_share", "gini", "diversity"]
    scores = run(predictor_of(table), train, test, k=[1, k], metrics=names, memory=2**12)
    lists, x = [row[row >= 0] for row in scores.lists], has_rows(train).astype(float)
    counts = x.sum(axis=0)
    units = x / np.sqrt(np.maximum(counts, 1))
    # In the head: so popular that at most a fifth of the trained items are as popular.
    in_head = np.array([0 < (counts >= c).sum() <= (counts > 0).sum() / 5 for c in counts])
    times = np.bincount(np.concatenate(lists), minlength=len(counts))
    expected = {
        "novelty": [-np.log2(np.maximum(counts[i], 1) / x.any(axis=1).sum()).mean() for i in lists],
        "tail_share": [1 - in_head[items].mean() for items in lists],
        "gini": np.abs(times[:, None] - times).mean() / (2 * times.mean()),
        "diversity": [
            1 - np.mean([units[:, i] @ units[:, j] for i, j in combinations(items, 2)])
            for items in lists
        ],
    }
    for name, values in expected.items():
        assert scores.summary[f"{name}@{k}"] == pytest.approx(np.mean(values))
    assert "diversity@1" not in scores.summary


def test_a_plugin_may_keep_the_name_of_a_beyond_accuracy_metric_and_any_scale():
    @registry.metrics.register("novelty")
    class Own(recbench.RankingMetric):
        def per_user(self, lists):
            return 100 + lists.item_counts[lists.items].sum(axis=1)

    try:
        assert registry.metrics.get("novelty") is Own
        assert not registry.metrics.is_built_in("novelty")
        for Own.higher_is_better in (True, False):
            testing.check_metric("novelty")
        Own.per_user = lambda self, lists: 100 * lists.hits.sum(axis=1)
        with pytest.raises(AssertionError, match="perfect"):
            testing.check_metric("novelty")
    finally:
        registry.metrics.unregister("novelty")
    assert registry.metrics.is_built_in("novelty")


@pytest.mark.slow
@given(seeds)
def test_a_groups_score_is_that_of_its_test_rows_alone(predictor_of, seed):
    table, train, test = drawn(seed)
    counts = has_rows(train)
    scores = run(predictor_of(table), train, test, k=[4])
    groups = scores.groups
    sizes = {"user": counts.sum(axis=1)[:, None], "item": counts.sum(axis=0)}
    for (by, low, high), found in groups.groupby(["by", "low", "high"]):
        own = np.where((low <= sizes[by]) & (sizes[by] <= high), test, _)
        alone = run(predictor_of(table), train, own, k=[4]).summary
        for row in found.itertuples():
            assert row.value == pytest.approx(alone[row.metric])
            assert row.n == alone["n_ranked_users" if "@" in row.metric else "n_test"]
    totals = groups[groups["metric"] == "rmse"].groupby("by")["n"].sum()
    assert (totals == scores.summary["n_test"]).all() and "ndcg@4" in set(groups["metric"])


def test_groups_are_quarters_of_the_users_and_of_the_rows(predictor_of):
    train = np.where(np.tri(9, 10, -1), 1.0, _)  # users have 0 to 8 rows, and items 8 to 0
    test = np.where(has_rows(train), _, 1.0)
    scores = run(predictor_of(np.ones((9, 10))), train, test)
    groups = scores.groups
    spans = groups[groups["metric"] == "rmse"][["low", "high"]].to_numpy().tolist()
    assert spans[:5] == [[0, 0], [1, 2], [3, 4], [5, 6], [7, 8]]
    assert spans[5:] == [[0, 0], [1, 4], [5, 6], [7, 7], [8, 8]]


def among(predictor, train, test, candidates, k, memory):
    return score(
        predictor, training(train), rows_of(test), EvaluateSpec(k=[k]),
        engine=Engine(), seed=0, memory_bytes=memory, rate=False, rank=True,
        protocol=Protocol(candidates=sparse.csr_array(np.array(candidates, bool))),
    ).lists  # fmt: skip


@pytest.mark.slow
@given(seeds, st.integers(1, 12))
def test_lists_among_candidates_are_the_full_lists_without_the_others(predictor_of, seed, k):
    table, train, test = drawn(seed)
    table[table < 0] = -np.inf
    allowed = ~has_rows(train) & (np.random.default_rng(seed).random(table.shape) < 0.3)
    expected = run(predictor_of(np.where(allowed, table, -np.inf)), train, test, False, k=[k]).lists
    assert (among(predictor_of(table), train, test, allowed, k, 2**11) == expected).all()
    tied = [among(predictor_of(table.round()), train, test, allowed, k, m) for m in (1, 2**20)]
    assert (tied[0] == tied[1]).all()


def test_among_candidates_ties_favour_no_item_and_cold_users_get_popular_ones(predictor_of):
    train = np.full((400, 4), _)
    train[:399, 0], train[:3, 3], train[0, 2] = 1, 1, 1
    test = np.full((400, 4), _)
    test[3:, 1] = 1
    lists = among(predictor_of(np.zeros((400, 4))), train, test, [[0, 1, 1, 1]] * 400, 3, 2**20)
    assert np.bincount(lists[:-1, 0])[1:] / 396 == pytest.approx([1 / 3] * 3, abs=0.08)
    assert lists[-1].tolist() == [3, 2, 1]
