import tracemalloc

import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration import DESIGNS, shares_called_different
from recbench.evaluation.significance import Totals, compare, holm


def fit(sums, counts=1, users=None):
    users = np.arange(len(sums)) if users is None else np.asarray(users)
    return [Totals(users, np.asarray(sums, float), np.broadcast_to(counts, len(sums)))]


def one_split(reference, other, **options):
    """Each model is a list of its fits' scores by user."""
    return compare([(map(fit, reference), map(fit, other))], "mean", **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        "RMSE, 5 splits of 100 users",
        *(f"{n} seeds, spread 0.01" for n in (2, 3, 5)),
        "2 seeds against an unseeded model",
        "3 splits, one fit on each, spread 0.01",
        "20 cold items",
    ],
)
def test_equally_good_models_are_seldom_called_different(design):
    assert shares_called_different(DESIGNS[design], 400)[0] <= 0.07


@pytest.mark.slow
@pytest.mark.parametrize("design", ["no seeds", "3 seeds that do not matter", "100 cold items"])
def test_a_gain_of_four_standard_errors_is_found(design):
    assert shares_called_different(DESIGNS[design], 200)[1] > 0.9


def test_a_difference_within_the_spread_of_the_seeds_is_not_clear():
    noise = np.random.default_rng(0).normal(0, 0.01, (6, 500))
    first, second = np.split(noise + np.c_[[0.30, 0.32, 0.34, 0.31, 0.33, 0.36]], 2)
    assert one_split([first.mean(axis=0)], [second.mean(axis=0)]).p < 1e-6
    found = one_split(first, second, seeded=(True, True))
    welch = stats.ttest_ind(second.mean(axis=1), first.mean(axis=1), equal_var=False)
    assert found.p == pytest.approx(welch.pvalue, rel=0.01)
    assert found[1:3] == pytest.approx(tuple(welch.confidence_interval()), rel=0.01)


def test_one_fit_of_a_seeded_model_gets_an_interval_and_no_p_value():
    first, second = np.random.default_rng(0).normal([[0], [1]], 1, (2, 100))
    found, unseeded = (one_split([first], [second], seeded=(False, s)) for s in (True, False))
    assert found[:3] == unseeded[:3] and np.isnan(found.p) and found.untested == "one fit"


def test_without_model_seeds_the_splits_own_fits_give_the_spread():
    gains, scores = [0.05, -0.02, 0.06], np.random.default_rng(0).random(2000)
    splits = [([fit(scores)], [fit(scores + gain)]) for gain in gains]
    found = compare(splits, "mean", (False, True))
    assert found.p == pytest.approx(stats.ttest_1samp(gains, 0).pvalue, rel=0.01)


@pytest.mark.parametrize("seeds", [2, 3, 8])
@pytest.mark.parametrize("gain", [0.003, 0.03, 0.3])
def test_with_only_seeds_to_go_by_the_p_value_is_students(seeds, gain):
    levels = gain + 0.01 * np.linspace(-1, 1, seeds)
    found = one_split([np.zeros(50_000)], levels[:, None] + np.zeros(50_000), seeded=(False, True))
    assert found.p == pytest.approx(stats.ttest_1samp(levels, 0).pvalue, rel=0.01, abs=1e-12)


def test_drawn_items_count_as_a_sample_too():
    gain = np.random.default_rng(0).normal(0.1, 1, 12) + np.zeros((500, 1))  # users × items

    def both_ways(scores):
        return [*fit(scores.sum(axis=1), scores.shape[1]), *fit(scores.sum(axis=0), len(scores))]

    found = compare([([both_ways(0 * gain)], [both_ways(gain)])], "mean")
    assert found.p == pytest.approx(stats.ttest_1samp(gain[0], 0).pvalue, rel=0.01)
    trained = compare([([both_ways(0 * gain)], [both_ways(gain)])], "mean", test_to_train=1)
    assert trained.high - trained.low > 1.3 * (found.high - found.low)
    few = compare([([both_ways(0 * gain[:, :9])], [both_ways(gain[:, :9])])], "mean")
    assert few.untested == "few items" and np.isnan(few[1:4]).all()


def test_the_estimate_is_the_mean_over_splits_of_pooled_differences():
    reference = [[fit([4, 14], [1, 1])], [fit([1, 3], [3, 1])]]  # RMSE 3 and 1
    other = [[fit([1, 1], [1, 1])], [fit([8, 8], [3, 1])]]  # 1 and 2
    splits = list(zip(reference, other, strict=True))
    assert compare(splits, "root-mean").estimate == pytest.approx(-0.5)
    assert compare(splits, "mean").estimate == pytest.approx((-8 + 3) / 2)


@pytest.mark.parametrize("n_users", [10, 300, 20_000])
def test_one_value_per_user_gives_the_paired_t_test(n_users):
    first, noise = np.random.default_rng(1).normal(size=(2, n_users))
    second = first + noise - noise.mean() + 1.5 / np.sqrt(n_users)
    ours, theirs = one_split([first], [second]), stats.ttest_rel(second, first)
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs.confidence_interval()), rel=1e-3)
    assert ours.p == pytest.approx(theirs.pvalue, rel=1e-3)


def test_the_interval_of_an_rmse_is_that_of_a_bootstrap_over_users():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 20, 400)
    first, second = rng.gamma(counts, [[1], [1.1]])
    weights = rng.multinomial(400, np.full(400, 1 / 400), 2000)
    drawn = np.diff(
        np.sqrt([weights @ sums / (weights @ counts) for sums in (first, second)]), axis=0
    )
    found = compare([([fit(first, counts)], [fit(second, counts)])], "root-mean")
    assert found.high - found.estimate == pytest.approx(1.96 * drawn.std(), rel=0.05)


def test_users_are_matched_by_number_and_a_repeated_split_adds_no_certainty():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 50))
    orders = [rng.permutation(50) for _ in range(5)]
    splits = [([fit(first)], [fit(second[order], users=order)]) for order in orders]
    assert compare(splits, "mean")[:4] == pytest.approx(one_split([first], [second])[:4])


def test_a_model_does_not_differ_from_itself_however_often_it_is_fitted():
    for scores in np.random.default_rng(0).random((20, 50)):
        found = one_split([scores], [scores] * 3, seeded=(False, True))
        assert (found.estimate, found.p) == (0, 1)


def test_fewer_than_ten_users_give_no_p_value_and_equal_differences_no_certainty():
    assert np.isnan(compare([], "mean")[:4]).all()
    nine, ten = (one_split([np.zeros(n)], [np.ones(n)]) for n in (9, 10))
    assert (nine.estimate, nine.untested) == (1, "few users") and np.isnan(nine[1:4]).all()
    assert ten.high - ten.low > 1 and stats.binomtest(10, 10).pvalue <= ten.p < 0.05


def test_many_users_take_little_memory():
    reference, other = np.random.default_rng(0).random((2, 1, 150_000))
    tracemalloc.start()
    one_split(reference, other)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * 2**20


def test_holm_worked_by_hand():
    adjusted = holm([0.04, 0.01, np.nan, 0.03, 0.6, 0.005])
    assert adjusted == pytest.approx([0.09, 0.04, np.nan, 0.09, 0.6, 0.025], nan_ok=True)
    assert holm([0.7, 0.8]) == [1, 1]
    assert holm([]) == []
