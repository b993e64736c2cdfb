"""Models that learn by steps: limits, the trace, early stopping, seeding and checkpoints."""

import random
from itertools import count
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import recbench
from recbench import InputError
from recbench.study.listener import Listener

pytestmark = pytest.mark.usefixtures("no_report")


class Approach(recbench.Model):
    """Starts far from the mean, and is nearest to it at a step that depends on the seed."""

    epochs: int = 50
    nearest: int = 6
    nan_at: int = 0
    taken: ClassVar[list] = []

    def iterate(self, train, context):
        best = self.nearest + context.seed % 5
        mean, offsets = train.rows.value.mean(), np.zeros(train.shape[0])
        predictor = recbench.FactorPredictor.of_offsets(mean, offsets, np.zeros(train.shape[1]))
        for step in range(1, self.epochs + 1):
            self.taken.append((context.seed, step))
            predictor.user_offset[:] = abs(step - best) / 4 + 0.5  # in place, as an optimiser does
            context.log(loss=np.nan if step == self.nan_at else 1 / step)
            yield lambda: predictor


class Walk(recbench.Model):
    """Draws from its own generator and from the global ones, and keeps a state."""

    steps: ClassVar[int] = 0

    def iterate(self, train, context):
        state = context.state
        if not state:
            assert train.users.links is not None  # which a resumed fit does not read again
            state.update(at=np.zeros(train.shape[1]), step=0, rng=np.random.default_rng(1))
        while state["step"] < 12:
            Walk.steps += 1
            noise = np.random.normal() + random.random()  # noqa: NPY002
            state["at"] += state["rng"].normal(size=train.shape[1]) * noise / 10
            state["step"] += 1
            context.log(loss=noise)
            mean, users = train.rows.value.mean(), np.zeros(train.shape[0])
            yield lambda m=mean, u=users: recbench.FactorPredictor.of_offsets(m, u, state["at"])


APPROACH = '[[runs]]\nmodel = "approach"\n'
WITH_VALIDATION = '[split]\nkind = "per-user"\ntest = 0.2\nvalidation = 0.2\n'


@pytest.fixture
def run(study, register):
    register("approach", Approach)
    register("walk", Walk)

    def run(runs, top="", out="out", **options):
        Approach.taken.clear()
        Walk.steps = 0
        recbench.run(study(runs, top=top), out=out, **options)
        return recbench.load_results(out)

    return run


def test_a_model_with_only_iterate_runs_its_course_and_has_a_trace(run):
    results = run(APPROACH + "params = { epochs = 4 }")
    (fit,) = results.fits
    assert (fit.status, fit.steps) == ("max-steps", 4)
    trace = results.table(fit.run, "trace")
    assert trace["step"].tolist() == [1, 2, 3, 4]
    assert trace["loss"].tolist() == [1, 1 / 2, 1 / 3, 1 / 4]


def test_the_limits_hold(run, monkeypatch):
    (fit,) = run(APPROACH + "stop = { max_steps = 3 }").fits
    assert (fit.status, fit.steps, len(Approach.taken)) == ("max-steps", 3, 3)
    monkeypatch.setattr("recbench.study.training.loop.perf_counter", count().__next__)
    (fit,) = run(APPROACH + "stop = { max_steps = 3, seconds = 2 }").fits
    assert (fit.status, fit.steps, fit.fit_seconds, fit.time_limit) == ("time-limit", 2, 2, 2)


def test_a_model_with_both_methods_keeps_its_fit_until_a_limit_is_set(run, register):
    class Both(Approach):
        def fit(self, train, context):
            return next(self.iterate(train, context))()

    register("both", Both)
    assert run('[[runs]]\nmodel = "both"').fits[0].steps is None
    assert run('[[runs]]\nmodel = "both"\nstop = { max_steps = 1000 }').fits[0].steps == 50


def test_a_model_with_neither_is_refused(run, register):
    register("neither", type("Neither", (recbench.Model,), {}))
    with pytest.raises(InputError, match="`fit` or `iterate`"):
        run('[[runs]]\nmodel = "neither"')


def test_with_validation_rows_each_seed_is_trained_once_and_keeps_its_best_step(run):
    runs = WITH_VALIDATION + APPROACH + 'stop = { metric = "rmse", patience = 3 }'
    results = run(runs, top="model_seeds = [0, 1, 2, 3]")
    assert len(set(Approach.taken)) == len(Approach.taken)
    seeds = list(dict.fromkeys(seed for seed, _ in Approach.taken))
    assert [fit.steps for fit in results.fits] == [6 + seed % 5 for seed in seeds]
    assert len({fit.steps for fit in results.fits}) > 1
    assert {fit.status for fit in results.fits} == {"early-stop"}
    assert len({fit.scores["rmse"] for fit in results.fits}) == 1  # all are the nearest snapshot
    trace = results.table(results.fits[0].run, "trace")
    assert trace["step"][trace["validation"].idxmin()] == results.fits[0].steps == len(trace) - 3


@pytest.mark.parametrize("tune", ["", "tune = { nan_at = [0, 99] }"])
def test_without_them_each_seed_still_finds_its_own_step(run, tune):
    results = run(f'{APPROACH}stop = {{ metric = "rmse" }}\n{tune}', "model_seeds = [0, 1, 2, 3]")
    seeds = list(dict.fromkeys(seed for seed, _ in Approach.taken))[-4:]
    assert [fit.steps for fit in results.fits] == [6 + seed % 5 for seed in seeds]


@pytest.mark.parametrize("split", ["", WITH_VALIDATION])
@pytest.mark.parametrize("tune", ["", "tune = { nan_at = [0, 99] }"])
def test_a_fit_that_runs_out_while_it_improves_says_so(run, split, tune):
    runs = f'{split}{APPROACH}params = {{ epochs = 5 }}\nstop = {{ metric = "rmse" }}\n{tune}'
    (fit,) = run(runs).fits
    assert (fit.status, fit.steps) == ("max-steps", 5)
    assert any("more steps may do better" in note for note in fit.notes)


def test_a_loss_that_is_not_finite_is_divergence(run):
    (fit,) = run(APPROACH + "params = { nan_at = 3 }").fits
    assert (fit.status, fit.steps, fit.scores) == ("diverged", 3, {})


def test_the_global_generators_are_seeded_and_given_back(run):
    random.seed(5)
    first = run('[[runs]]\nmodel = "walk"').fits[0].scores
    assert random.random() == random.Random(5).random()
    assert run('[[runs]]\nmodel = "walk"', fresh=True).fits[0].scores == first
    assert run('[[runs]]\nmodel = "walk"', top="seed = 1").fits[0].scores != first


class Interrupter(Listener):
    def __init__(self, at=None):
        self.at, self.steps = at, 0

    def working(self, text):
        self.steps += "step " in text
        if self.steps == self.at:
            raise KeyboardInterrupt


@pytest.mark.slow
@pytest.mark.parametrize(
    "runs",
    [
        '[[runs]]\nmodel = "walk"',
        WITH_VALIDATION + '[[runs]]\nmodel = "walk"\nstop = { metric = "rmse", patience = 8 }',
        '[[runs]]\nmodel = "mf"\nparams = { rank = 2 }',
        '[[runs]]\nmodel = "mf"\nsolvers = ["sgd"]\nstop = { metric = "rmse", max_steps = 14 }',
        '[[runs]]\nmodel = "mf"\ntune = { rank = [2] }\nstop = { max_steps = 14 }',
        '[[runs]]\nmodel = "mf-bayes"\nparams = { steps = 15, rank = 2 }',
    ],
)
@pytest.mark.parametrize("share", [0.5, 1])
def test_an_interrupted_fit_goes_on_and_equals_an_unbroken_one(run, monkeypatch, runs, share):
    calm = run(runs, out="calm", listener=(whole := Interrupter()))
    monkeypatch.setattr("recbench.study.training.loop.CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        run(runs, listener=Interrupter(at := int(share * (whole.steps - 1))))
    resumed = run(runs, listener=(rest := Interrupter()))
    assert rest.steps <= whole.steps - at + 2
    (found,), (wanted,) = resumed.fits, calm.fits
    assert (found.status, found.steps, found.scores) == (wanted.status, wanted.steps, wanted.scores)
    assert found.side_data == wanted.side_data and (found.side_data or "walk" not in runs)
    traces = (results.table(found.run, "trace") for results in (resumed, calm))
    pd.testing.assert_frame_equal(*(t.drop(columns="seconds") for t in traces), check_exact=True)
    assert not Path("out/.recbench/checkpoints").exists()


def test_a_checkpoint_of_other_settings_is_not_used(run, monkeypatch):
    monkeypatch.setattr("recbench.study.training.loop.CHECKPOINT_SECONDS", 0)
    for top, options in (("seed = 1", {}), ("", {"fresh": True})):
        with pytest.raises(KeyboardInterrupt):
            run('[[runs]]\nmodel = "walk"', listener=Interrupter(6), fresh=True)
        run('[[runs]]\nmodel = "walk"', top=top, **options)
        assert Walk.steps == 12


def test_a_fit_that_can_have_no_checkpoint_says_why(run, register, monkeypatch):
    class Constant(recbench.Predictor):
        def predict(self, users, items):
            return np.ones(len(users))

    class Unsavable(recbench.Model):
        def iterate(self, train, context):
            context.state["step"] = 1
            yield Constant

    register("unsavable", Unsavable)
    monkeypatch.setattr("recbench.study.training.loop.CHECKPOINT_SECONDS", 0)
    (fit,) = run('[[runs]]\nmodel = "unsavable"').fits
    assert "it had no checkpoint: its predictor cannot be saved" in fit.notes


def test_the_trace_keeps_the_scores_of_the_fit_that_found_the_step(run):
    results = run(APPROACH + 'stop = { metric = "rmse", every = 2 }')
    (fit,) = results.fits
    scores = results.table(fit.run, "trace").set_index("step")["validation"].dropna()
    assert fit.validation_metric == "rmse"
    assert scores.index.tolist() == list(range(2, fit.steps + 1, 2))
    assert scores.idxmin() == fit.steps
