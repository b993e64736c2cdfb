from typing import ClassVar

import numpy as np
import pytest

import recbench
from recbench import InputError
from recbench.audit.compare import compare_outputs
from recbench.report.datasets import DatasetResults
from recbench.report.model_rows import model_rows
from recbench.report.paired_tests import compare_rows
from recbench.report.prose.protocol import Protocol

pytestmark = pytest.mark.usefixtures("no_report")


class Noisy(recbench.Model):
    scale: float = 1.0
    fits: ClassVar[list] = []

    def fit(self, train, context):
        self.fits.append(context.seed)
        noise = self.scale * np.random.default_rng(context.seed).normal(size=train.shape[1])
        users = np.zeros(train.shape[0])
        return recbench.FactorPredictor.of_offsets(train.rows.value.mean(), users, noise)


class Steady(Noisy):
    seeded: ClassVar[bool] = False


RUNS = """
[evaluate]
k = [5]
[[runs]]
model = "steady"
params = { scale = 0 }
[[runs]]
model = "noisy"
tune = { scale = [0.5, 1] }
"""


@pytest.fixture
def run(study, register):
    register("noisy", Noisy)
    register("steady", Steady)

    def run(seeds, splits=(0, 1), runs=RUNS):
        Noisy.fits.clear()
        top = "" if seeds is None else f"model_seeds = {seeds}"
        recbench.run(study(f"[split]\nseeds = {list(splits)}\n{runs}", top=top), out="out")
        return recbench.load_results("out")

    return run


@pytest.mark.slow
def test_seeded_fits_are_repeated_and_tuning_is_not(run):
    plain = run(None).frame()
    assert plain["run"].tolist()[2:] == ["noisy-seed0", "noisy-seed1"] and "model_seed" not in plain
    frame = run([0, 1]).frame()
    assert frame["run"].tolist() == [
        *("steady-seed0", "steady-seed1"),
        *(f"noisy-seed{split}-model{seed}" for split in (0, 1) for seed in (0, 1)),
    ]
    assert frame["model_seed"].tolist()[2:] == [0, 1, 0, 1] and frame["rmse"].is_unique
    assert frame["rmse"][:2].tolist() == plain["rmse"][:2].tolist()
    assert compare_outputs("out", "out").agrees
    run([0, 1], splits=[2])
    assert len(Noisy.fits) == 1 + 2 + 2  # the steady model, the trials and the seeds


def test_another_seed_refits_nothing_and_solvers_start_alike(run):
    runs = '[[runs]]\nmodel = "mf"\nsolvers = ["als", "vectorized"]\nstop = { max_steps = 2 }'
    before = run([0], [0], runs).fits
    results = run([7, 0], [0], runs)
    assert [fit for fit in results.fits if fit.model_seed == 0] == before
    starts = [results.table(fit.run, "trace")["objective"][0] for fit in results.fits]
    assert starts[:2] == starts[2:] and starts[0] != starts[1]


def test_tables_and_tests_average_the_seeds_of_a_split(run):
    results = run([0, 1, 2])
    steady, noisy = model_rows(results)
    assert (steady.seeds, noisy.seeds, noisy.problem, noisy.status) == (1, 3, "", "converged")
    scores = np.reshape([fit.scores["mae"] for fit in noisy.fits], (2, 3))
    assert noisy.scores("mae") == pytest.approx(scores.mean(axis=1))
    said = Protocol([DatasetResults(results)]).text
    assert "the 2 splits" in said and "over 3 seeds" in said

    found = compare_rows(results, [(steady, noisy)], ["mae"])["mae"][noisy].difference
    assert found.estimate == pytest.approx(scores.mean() - np.mean(steady.scores("mae")))


def test_with_one_split_the_spread_is_over_the_seeds(run):
    steady, noisy = model_rows(run([0, 1, 2], splits=[0]))
    assert (len(steady.scores("mae")), len(set(noisy.scores("mae")))) == (1, 3)


@pytest.mark.parametrize(
    ("seeds", "message"), [("[1, 1]", "twice"), ("[]", "empty"), ("[-1]", "0"), ("[true]", "int")]
)
def test_bad_seeds_are_refused(run, seeds, message):
    with pytest.raises(InputError, match=f"model_seeds.*{message}"):
        run(seeds)


ABLATED = (
    RUNS + '[[runs]]\nmodel = "noisy"\nlabel = "calm"\nablation_of = "noisy"\nparams.scale = 0\n'
)


@pytest.mark.slow
@pytest.mark.parametrize("runs", [ABLATED, RUNS + '[report]\nhighlight = "noisy"'])
def test_a_study_that_makes_a_claim_gets_three_seeds_unless_it_has_three_splits(run, runs):
    plain = run(None, splits=[0]).fits
    noisy = [fit for fit in run(None, [0], runs).fits if fit.label == "noisy"]
    assert [fit.run for fit in noisy] == ["noisy-seed0", "noisy-seed0-model1", "noisy-seed0-model2"]
    assert noisy[0] == plain[1] and len({fit.scores["rmse"] for fit in noisy}) == 3
    assert not any(fit.model_seed for fit in run(None, [0, 1, 2], runs).fits)
    assert {fit.model_seed for fit in run([5], [0], runs).fits} == {None, 5}


def test_a_model_whose_second_fit_equals_its_first_needs_no_third(run):
    results = run(None, [0], ABLATED)
    assert [fit.model_seed for fit in results.planned if fit.label == "calm"] == [None, 1]
    assert results.planned == results.fits
    assert run(None, [0], ABLATED).fits == results.fits and not Noisy.fits
