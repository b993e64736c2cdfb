"""Trials that are dropped early."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import recbench
from recbench.report.datasets import DatasetResults
from recbench.report.tables.tuning import tuning_table
from recbench.study.file.spec import Stop
from recbench.study.tuning.pruning import Rival

pytestmark = pytest.mark.usefixtures("no_report")


class Noisy(recbench.Model):
    """Popularity, with least noise at x = 1."""

    x: float = 1.5
    predicts_ratings: ClassVar[bool] = False
    fits: ClassVar[list] = []

    def fit(self, train, context):
        self.fits.append(self.x)
        noise = np.random.default_rng(0).normal(size=train.shape[1]) * (self.x - 1)
        items = np.log1p(train.item_counts) + noise
        return recbench.FactorPredictor.of_offsets(0, np.zeros(train.shape[0]), items)


class Creeping(recbench.Model):
    """Its error falls ever more slowly, to a floor that is lowest at x = 1."""

    x: float = 1.5
    default_stop: ClassVar[dict] = {"metric": "auto", "max_steps": 12}
    fits: ClassVar[list] = []

    def iterate(self, train, context):
        for step in range(1, 100):
            self.fits.append(self.x)
            mean = train.rows.value.mean() + abs(self.x - 1) + 1 / step
            yield lambda m=mean: recbench.FactorPredictor.of_offsets(m, *map(np.zeros, train.shape))


@pytest.fixture
def run(folder, register):
    rng = np.random.default_rng(0)
    rows = {"user": np.repeat(range(2600), 12), "item": rng.geometric(0.03, 31_200) % 150}
    ratings = pd.DataFrame(rows).drop_duplicates()
    ratings.assign(rating=rng.integers(1, 6, len(ratings))).to_csv("ratings.csv", index=False)
    register("noisy", Noisy)
    register("creeping", Creeping)

    def run(model, out="out", tuning=(), **keys):
        Noisy.fits.clear()
        Creeping.fits.clear()
        own = {"model": model, "tune": {"x": {"low": 0, "high": 4}}} | keys
        study = {"data": {"ratings": "ratings.csv"}, "evaluate": {"k": [5]}, "runs": [own]}
        tuning = {"trials": 12, "random_trials": 4} | dict(tuning)
        recbench.run(study | {"tuning": tuning}, out=out, workers=1)
        return recbench.load_results(out)

    return run


def trials(results, name="trials"):
    return results.table(results.fits[0].run, name).drop(columns="seconds")


@pytest.mark.slow
@pytest.mark.parametrize(("model", "when"), [("noisy", "on a sample"), ("creeping", "at step")])
def test_pruning_changes_neither_the_points_nor_the_scores_that_it_keeps(run, model, when):
    whole, steps = run(model, "whole", {"prune": False}), len(Creeping.fits)
    results = run(model)
    found, wanted = trials(results), trials(whole)
    dropped = found["pruned"].notna()
    assert dropped.any() and found["pruned"][dropped].str.startswith(when).all()
    assert found["score"][dropped].isna().all() and "pruned" not in wanted
    assert found["x"].equals(wanted["x"])
    np.testing.assert_allclose(found["score"][~dropped], wanted["score"][~dropped], rtol=1e-12)
    assert (results.fits[0].params, results.fits[0].scores) == (
        whole.fits[0].params,
        whole.fits[0].scores,
    )
    assert results.fits[0].tuning.pruned == dropped.sum()
    assert "dropped early" in tuning_table([DatasetResults(results)]).caption
    assert model == "noisy" or len(Creeping.fits) < steps


@pytest.mark.slow
@pytest.mark.parametrize("model", ["noisy", "creeping"])
def test_earlier_trials_are_judged_again_beside_new_rivals(run, model):
    """The random points are the same in both, but the batches and so the rivals are not."""
    for out, first, then in (("a", 7, 12), ("b", 12, 7)):
        run(model, out, {"random_trials": first})
        again = trials(run(model, out, {"random_trials": then}))
        fresh = trials(run(model, f"fresh-{out}", {"random_trials": then}))
        pd.testing.assert_frame_equal(again, fresh)


@pytest.mark.slow
def test_grids_folds_and_sensitivity_are_scored_in_full(run):
    values = [1, 1.1, 1.2, 1.3, 3, 4]
    assert trials(run("noisy", "grid", tune={"x": values}))["score"].notna().all()
    assert "pruned" not in trials(run("noisy", "folds", {"folds": 2, "trials": 8}))
    dropped = trials(run("noisy")).dropna(subset="pruned")["x"].iloc[0]
    varied = trials(run("noisy", sensitivity={"x": [float(dropped)]}), "sensitivity")
    assert len(varied) == 2 and varied["score"].notna().all()


def test_trials_can_be_scored_on_a_sample_of_the_users(run):
    def found(**users):
        results = run("noisy", tuning={"trials": 1} | users)
        return trials(results)["score"][0], results.fits[0].tuning.method

    whole, some = found(), found(users=500)
    assert 0 < abs(some[0] - whole[0]) < 0.04 and "a random 500 of the users" in some[1]
    assert found(users=9999) == whole


def test_an_equal_trial_is_almost_never_dropped_and_a_worse_one_is():
    rng = np.random.default_rng(0)

    def share_dropped(gap):
        pairs = rng.normal(size=(3000, 2, 32))
        return np.mean([bool(Rival(0, [*a]).on_sample([*b + gap])) for a, b in pairs])

    assert share_dropped(0) < 0.004 and share_dropped(1.5) > 0.98


def test_no_curve_with_shrinking_gains_is_dropped_if_it_would_catch_up():
    rng, stop, dropped = np.random.default_rng(0), Stop(max_steps=60, every=2), 0
    for _ in range(300):
        curve = -np.sort(rng.random(30) ** rng.uniform(1, 20))[::-1].cumsum()
        assert Rival(curve[-1] + 1e-9, []).on_curve([*curve[:-1]], stop) is None
        dropped += bool(Rival(1.5 * curve[-1], []).on_curve([*curve[:-1]], stop))
    assert dropped == 300
