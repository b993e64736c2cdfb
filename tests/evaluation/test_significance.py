"""Run this file with Python to print the error rates that docs/metrics.md quotes."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recbench.evaluation.significance import compare, holm


def frame(sums, counts=1, users=None):
    users = np.arange(len(sums)) if users is None else users
    return pd.DataFrame({"user": np.array(users, str), "m:sum": sums, "m:count": counts})


def two_models(rng, n_users, handicap=1.0):
    """Squared errors on five random 40% test sets of the same rows, so the sets overlap.

    Each model suits some users better than others, which correlates a user's rows. The models are
    equally good unless `handicap` scales the second one's errors.
    """
    user = np.repeat(np.arange(n_users), 3 + rng.geometric(1 / 20, n_users))
    shared = rng.normal(0, 1, len(user))
    errors = [
        factor * (shared + rng.normal(0, 0.5, n_users)[user] + rng.normal(0, 0.3, len(user)))
        for factor in (1, handicap)
    ]
    tests = rng.random((5, len(user))) < 0.4
    return [
        [frame(np.bincount(user, error**2 * test), np.bincount(user, test)) for test in tests]
        for error in errors
    ]


def share_called_different(trials, n_users, handicap=1.0, **options):
    rng = np.random.default_rng(0)
    results = [
        compare(*two_models(rng, n_users, handicap), "m", "root-mean", seed=seed, **options)
        for seed in range(trials)
    ]
    assert all((d.p <= 0.05) == (d.low > 0 or d.high < 0) for d in results)
    return np.mean([d.p <= 0.05 for d in results])


def test_equally_good_models_are_called_different_about_one_time_in_twenty():
    assert 0.025 <= share_called_different(500, n_users=100, replicates=399) <= 0.075


def test_a_real_difference_is_found():
    assert share_called_different(20, n_users=1000, handicap=1.05, replicates=399) >= 0.9


def test_the_estimate_is_the_mean_over_splits_of_pooled_differences():
    reference = [frame([4, 14], [1, 1]), frame([1, 3], [3, 1])]  # RMSE 3 and 1
    other = [frame([1, 1], [1, 1]), frame([8, 8], [3, 1])]  # 1 and 2
    assert compare(reference, other, "m", "root-mean").estimate == pytest.approx(-0.5)
    assert compare(reference, other, "m", "mean").estimate == pytest.approx((-8 + 3) / 2)


@pytest.mark.parametrize("n_users", [8, 300, 20_000])
def test_one_value_per_user_agrees_with_the_paired_t_test(n_users):
    rng = np.random.default_rng(1)
    first, noise = rng.normal(size=(2, n_users))
    second = first + noise - noise.mean() + 1.5 / np.sqrt(n_users)
    ours, theirs = (
        compare([frame(first)], [frame(second)], "m", "mean"),
        stats.ttest_rel(second, first),
    )
    low, high = theirs.confidence_interval()
    assert (ours.low, ours.high) == pytest.approx((low, high), abs=0.03 * (high - low))
    assert ours.p == pytest.approx(theirs.pvalue, abs=0.02)


def test_users_are_matched_by_id_and_a_repeated_split_adds_no_certainty():
    (reference, *_), (other, *_) = two_models(np.random.default_rng(0), 50)
    once = compare([reference], [other], "m", "root-mean")
    reordered = [other.sample(frac=1, random_state=n) for n in range(5)]
    assert compare([reference] * 5, reordered, "m", "root-mean") == pytest.approx(once)


def test_a_model_does_not_differ_from_itself():
    model, _ = two_models(np.random.default_rng(0), 50)
    assert compare(model, model, "m", "root-mean") == (0, 0, 0, 1)


def test_too_little_data_gives_no_verdict():
    nothing, two = frame([0, 0], 0), frame([1, 2])
    assert np.isnan(compare([nothing], [nothing], "m", "mean")).all()
    assert np.isnan(compare([two], [two], "absent", "mean")).all()
    assert compare([nothing, two], [nothing, frame([2, 4])], "m", "mean").estimate == 1.5
    lone = [[frame([value], users=[user]) for user in range(5)] for value in (1, 3)]
    estimate, *uncertainty = compare(*lone, "m", "mean")
    assert estimate == 2 and np.isnan(uncertainty).all()


def test_a_clear_difference_survives_holm_over_twenty_rows():
    p = compare(*two_models(np.random.default_rng(0), 200, handicap=1.5), "m", "root-mean").p
    assert max(holm([p] * 20)) < 0.01


def test_many_users_take_little_memory():
    reference, other = ([frame(row)] for row in np.random.default_rng(0).random((2, 150_000)))
    tracemalloc.start()
    compare(reference, other, "m", "mean", seed=99)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 80 * 2**20


def test_holm_worked_by_hand():
    adjusted = holm([0.04, 0.01, np.nan, 0.03, 0.6, 0.005])
    assert adjusted == pytest.approx([0.09, 0.04, np.nan, 0.09, 0.6, 0.025], nan_ok=True)
    assert holm([0.7, 0.8]) == [1, 1]
    assert holm([]) == []


if __name__ == "__main__":
    for n_users in 15, 100, 1900, 5000:
        print(n_users, "users:", share_called_different(2000, n_users, replicates=399))
