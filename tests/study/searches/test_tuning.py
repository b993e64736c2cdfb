from typing import ClassVar

import numpy as np
import pytest

import recbench
from recbench import InputError

pytestmark = pytest.mark.usefixtures("no_report")


class Shifted(recbench.Model):
    """Predicts the mean plus `shift`, so 0 is best."""

    shift: float = 3.0
    scale: float = 1.0
    search_space: ClassVar = {"shift": {"low": -1, "high": 1}, "scale": [1, 2]}
    fits: ClassVar[list] = []

    def fit(self, train, context):
        self.fits.append((self.shift, self.scale))
        if self.shift == 13:
            raise RuntimeError("unlucky")
        if self.shift == 14:
            raise InputError("shift is too large")
        mean = train.rows.value.mean() + self.shift * self.scale
        return recbench.FactorPredictor.of_offsets(mean, *map(np.zeros, train.shape))


class Passing(recbench.Model):
    """Its prediction passes the mean at the fourth step."""

    taken: ClassVar[list] = []

    def iterate(self, train, context):
        for step in range(1, 50):
            self.taken.append(step)
            yield lambda step=step: Shifted(shift=(step - 4) / 2).fit(train, context)


@pytest.fixture
def fitted(study, register):
    register("shifted", Shifted)
    register("passing", Passing)

    def run(runs, **options):
        Shifted.fits.clear()
        Passing.taken.clear()
        recbench.run(study(runs), out="out", **options)
        results = recbench.load_results("out")
        return {fit.label: (fit, results.table(fit.run, "trials")) for fit in results.fits}

    return run


SHIFTED = '[[runs]]\nmodel = "shifted"\n'


def test_a_failing_trial_costs_only_itself(fitted):
    fit, trials = fitted(SHIFTED + "tune = { shift = [13, 1, 14, 0, 2] }")["shifted"]
    assert (fit.status, fit.params["shift"]) == ("converged", 0)
    assert trials["score"].isna().tolist() == [True, False, True, False, False]
    assert trials["error"][0] == "RuntimeError: unlucky"
    assert "2 of 5 trials failed" in fit.notes[0]


def test_a_search_in_which_all_fail_keeps_its_trials_or_names_the_bad_input(fitted):
    fit, trials = fitted(SHIFTED + "tune = { shift = [13, 14] }")["shifted"]
    assert fit.status == "failed" and "unlucky" in fit.notes[0] and len(trials) == 2
    with pytest.raises(InputError, match="too large"):
        fitted(SHIFTED + "tune = { shift = [14] }")


def test_trials_caps_a_grid_and_a_larger_budget_tries_the_same_and_more(fitted):
    grid = f"tune = {{ shift = {[n / 10 for n in range(24)]} }}\n"
    tried = [
        set(fitted(SHIFTED + grid + budget)["shifted"][1]["shift"])
        for budget in ("tuning = { trials = 2 }", "tuning = { trials = 5 }", "")
    ]
    assert list(map(len, tried)) == [2, 5, 24]
    assert tried[0] < tried[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "searched"),
    [
        ("tune = true", {"shift", "scale"}),
        ("tune = true\nparams = { scale = 5 }", {"shift"}),
        ('tune = ["scale"]', {"scale"}),
        ("tune = { shift = true, scale = [3] }", {"shift", "scale"}),
    ],
)
def test_a_models_own_search_space(fitted, settings, searched):
    fit, _ = fitted(f"[tuning]\ntrials = 3\n{SHIFTED}{settings}")["shifted"]
    assert set(fit.tuning.best) == searched


PARENT = SHIFTED + "params = { scale = 2 }\ntune = { shift = [-1, 0.25, 1] }\n"
ABLATION = SHIFTED + 'label = "less"\nablation_of = "shifted"\n'


@pytest.mark.slow
def test_an_ablation_takes_its_parents_values_and_changes_what_it_names(fitted):
    below = SHIFTED + 'label = "least"\nablation_of = "less"\n'
    fits = fitted(below + ABLATION + "params = { scale = 4 }\n" + PARENT)
    assert fits["less"][0].params == fits["least"][0].params == {"shift": 0.25, "scale": 4}
    assert len(Shifted.fits) == 3 + 3 * 2  # the parent is tuned once, and each has two seeds
    assert fitted(PARENT + ABLATION)["less"][0].params == {"shift": 0.25, "scale": 2}
    assert fitted(PARENT + ABLATION + "params = { shift = 1 }")["less"][0].params["shift"] == 1


def test_an_ablation_alone_tunes_its_parent_and_follows_a_change_to_it(fitted):
    assert fitted(PARENT + ABLATION, only="less")["less"][0].params["shift"] == 0.25
    assert fitted(PARENT.replace("0.25", "0.5") + ABLATION)["less"][0].params["shift"] == 0.5


def test_retune_searches_the_parents_space_afresh(fitted):
    fit, trials = fitted(PARENT + ABLATION + "retune = true\nparams = { scale = 4 }")["less"]
    assert trials["shift"].tolist() == [-1, 0.25, 1] and not fit.inherited


def test_an_ablation_inherits_the_default_grids_choice_and_the_solver(fitted):
    parent = '[[runs]]\nmodel = "mf-residual"\nsolvers = ["vectorized"]\nparams = { rank = 2 }\n'
    same = '[[runs]]\nmodel = "mf-residual"\nlabel = "same"\nablation_of = "mf-residual"\n'
    other = '[[runs]]\nmodel = "baseline"\nablation_of = "mf-residual"\n'
    fits = fitted(parent + same + other)
    (ablation, trials), (whole, _) = fits["same"], fits["mf-residual"]
    assert trials is None and ablation.solver == "vectorized"
    assert (ablation.params, ablation.scores) == (whole.params, whole.scores)
    assert fits["baseline"][0].status == "converged"


def test_a_model_stops_at_the_step_that_is_best_on_validation_rows(fitted):
    runs = '[[runs]]\nmodel = "passing"\nstop = { metric = "rmse", patience = 2, every = 2 }'
    fit, _ = fitted(runs)["passing"]
    assert (fit.status, fit.steps) == ("early-stop", 4)
    assert Passing.taken == [*range(1, 9), *range(1, 5)]


def test_trials_stop_early_too_and_each_solver_gets_its_own_step(fitted):
    run = '[[runs]]\nmodel = "mf"\nsolvers = ["als", "vectorized"]\ntune = { reg = [0.01, 0.1] }'
    _, trials = fitted(f'[stop]\nmax_steps = 40\nmetric = "mae"\n{run}')["mf"]
    als, vectorized = recbench.load_results("out").fits
    best_step = trials["best_step"][trials["score"].idxmin()]
    assert (als.tuning.metric, als.tuning.steps) == ("mae", best_step)
    assert als.steps <= best_step != vectorized.steps
    assert (vectorized.status, vectorized.steps) == ("max-steps", 40)


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        (SHIFTED + "retune = true", "needs `ablation_of`"),
        (SHIFTED + 'ablation_of = "less"\n' + ABLATION, "lead back"),
        (SHIFTED + "tune = 3", "give true"),
        (SHIFTED + 'tune = ["shfit"]', "did you mean 'shift'"),
        (SHIFTED + 'stop = { metric = "rmse" }', "no steps"),
        ('[[runs]]\nmodel = "mf"\nstop = { metric = "rsme" }', "stop.metric.*did you mean 'rmse'"),
        ('[[runs]]\nlabel = "theirs"', "`model` is required"),
        (SHIFTED + "published = { rmse = 1.0 }", "source"),
        (SHIFTED + 'published = { source = "A", rmse = "1" }', "number"),
        (SHIFTED + 'published = { source = "A", "ndcg@20" = 0.1 }', "score column 'ndcg@20'"),
    ],
)
def test_bad_settings_are_refused_before_any_fit(fitted, runs, message):
    with pytest.raises(InputError, match=message):
        fitted(runs)
    assert not Shifted.fits


def test_published_figures_are_kept_apart_from_fits_and_refit_nothing(fitted):
    fitted(SHIFTED)
    figures = 'published = { source = "Their table 2", rmse = 1 }\n'
    assert list(fitted(f'{SHIFTED}{figures}[[runs]]\nlabel = "theirs"\n{figures}')) == ["shifted"]
    assert not Shifted.fits
    rows = recbench.load_results("out").manifest.published
    assert [(row.label, row.source, row.scores) for row in rows] == [
        (label, "Their table 2", {"rmse": 1}) for label in ("shifted", "theirs")
    ]
