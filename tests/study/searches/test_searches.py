"""Reusing trials, tuning once, steps, budgets and sensitivity."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import optuna
import pandas as pd
import pytest

import recbench
from recbench import InputError
from recbench.report.datasets import DatasetResults
from recbench.report.figures.heat_maps import heat_map_pictures
from recbench.report.figures.looks import looks_of
from recbench.report.figures.parameters import sensitivity_pictures
from recbench.report.prose.protocol import Protocol
from recbench.report.sweeps import sweeps
from recbench.report.tables.sensitivity import sensitivity_tables
from recbench.report.tables.tuning import tuning_table
from recbench.study.file.source import find_study
from recbench.study.listener import Listener
from recbench.study.planning.resources import Resources
from recbench.study.planning.study_plan import plan_study

pytestmark = pytest.mark.usefixtures("no_report")


class Bowl(recbench.Model):
    """Predicts best at x = 1, n = 30 and flat = true."""

    x: float = 2.0
    n: int = 40
    flat: bool = False
    fits: ClassVar[list] = []
    stop_at: ClassVar[int | None] = None

    def fit(self, train, context):
        if len(self.fits) == self.stop_at:
            raise KeyboardInterrupt
        self.fits.append((train.split, self.x, self.n, len(train.rows)))
        if self.x == 13:
            raise RuntimeError("unlucky")
        error = abs(self.x - 1) / 4 + abs(self.n - 30) / 100 + 0.2 + 0.1 * (not self.flat)
        mean = train.rows.value.mean() + error
        return recbench.FactorPredictor.of_offsets(mean, *map(np.zeros, train.shape))


BOWL = '[[runs]]\nmodel = "bowl"\n'
RANGES = BOWL + "tune = { x = { low = 0, high = 4 }, n = { low = 1, high = 100 } }\n"
GRID = BOWL + "tune = { x = [0, 1, 2], n = [20, 30, 50, 70] }\n"
TWO_SPLITS = "[split]\nseeds = [0, 1]\n"


@pytest.fixture
def run(study, register):
    register("bowl", Bowl)

    def run(runs, out="out", **options):
        Bowl.fits.clear()
        recbench.run(study(runs), out=out, **options)
        return recbench.load_results(out)

    return run


def trials(results, number=0):
    return results.table(results.fits[number].run, "trials").drop(columns="seconds")


def test_a_search_of_ranges_is_optunas_own_sequence_in_batches_of_four(run, study):
    found = trials(run(RANGES + "tuning = { trials = 14 }"))
    planned = plan_study(find_study("study.toml"), Resources.of(), (), Listener())
    seed = planned.task(planned.runs[0], planned.splits[0]).seed
    plain = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=4))
    plain.enqueue_trial({"x": 2.0, "n": 40})
    for _, batch in found.groupby(found.index // 4):
        asked = [plain.ask() for _ in batch.index]
        points = [(t.suggest_int("n", 1, 100), t.suggest_float("x", 0, 4)) for t in asked]
        assert points == list(zip(batch["n"], batch["x"], strict=True))
        for trial, score in zip(asked, batch["score"], strict=True):
            plain.tell(trial, score)


def test_one_seed_gives_the_same_trials_under_every_allowed_optuna(run):
    found = trials(run(RANGES + "tuning = { trials = 12 }"))
    assert found["n"].tolist() == [40, 73, 10, 96, 33, 8, 88, 47, 47, 74, 15, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tune", "first", "count"),
    [
        ("tune = true", {"x": 2, "n": 40}, 5),  # its own space holds neither default
        ('tune = ["n"]', {"n": 40}, 3),
        ("tune = { x = [0, 1, 2, 3], n = [20, 30, 40] }", {"x": 2, "n": 40}, 5),
        ("tune = { x = { low = 0, high = 4 }, n = true }", {"x": 2, "n": 40}, 5),
        ("tune = { n = { low = 10, high = 500, step = 10 } }", {"n": 40}, 5),
    ],
)
def test_a_search_begins_with_the_defaults(run, monkeypatch, tune, first, count):
    monkeypatch.setattr(Bowl, "search_space", {"x": {"low": 5, "high": 9}, "n": [80, 90]})
    results = run(f"{BOWL}{tune}\ntuning = {{ trials = 5 }}")
    found = trials(results)
    assert found.iloc[0][[*first]].to_dict() == first and len(found) == count
    assert results.fits[0].tuning.trials == count


def test_a_default_that_the_study_rules_out_is_not_tried(run):
    found = trials(run(BOWL + "tune = { x = { low = 3, high = 4 }, n = [10, 40] }"))
    assert found["n"][0] == 40 and found["x"].between(3, 4).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runs", "less", "more", "new"),
    [
        (GRID + "tuning = { trials = %d }", 5, 9, 4),
        (RANGES + "tuning = { trials = %d, random_trials = 3 }", 6, 10, 4),
        (RANGES + "tuning = { trials = %d }", 30, 33, 3),
        # A longer random start: its first 3 are reused, and 2 that the sampler picks again.
        (RANGES + "tuning = { trials = %d }", 9, 12, 7),
    ],
)
def test_a_raised_budget_reuses_trials_and_equals_a_fresh_run(run, runs, less, more, new):
    run(runs % less)
    raised = run(runs % more)
    assert len(Bowl.fits) == new + 1
    fresh = run(runs % more, out="fresh")
    pd.testing.assert_frame_equal(trials(raised), trials(fresh))
    assert raised.fits[0].scores == fresh.fits[0].scores
    assert raised.fits[0].tuning.seconds == pytest.approx(
        raised.table("bowl-seed0", "trials")["seconds"].sum()
    )


@pytest.mark.slow
def test_an_interrupted_search_goes_on_and_a_damaged_trial_is_made_again(run, monkeypatch):
    runs = RANGES + "tuning = { trials = 9 }"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Bowl, "stop_at", 6)
        run(runs)
    log = Path("out/.recbench/trials.log")
    log.write_bytes(log.read_bytes().replace(b'"score": ', b'"score": -', 1)[:-9])
    resumed = trials(run(runs))
    assert len(Bowl.fits) == 3 + 2 + 1
    pd.testing.assert_frame_equal(resumed, trials(run(runs, fresh=True)))
    assert len(Bowl.fits) == 9 + 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    ["params = { flat = true }", "tuning = { holdout = 0.3 }", 'tuning = { metric = "mae" }'],
)
def test_no_trial_is_reused_under_other_settings(run, change):
    run(GRID)
    run(GRID + change)
    assert len(Bowl.fits) == 12 + 1


@pytest.mark.slow
def test_tuning_once_searches_the_first_split_and_says_what_it_saw(run):
    ablation = BOWL + 'label = "less"\nablation_of = "bowl"\nparams = { flat = true }'
    results = run(f"[split]\nseeds = [3, 1]\n[tuning]\nonce = true\n{GRID}{ablation}")
    assert [split for split, *_ in Bowl.fits] == ["seed3-inner1"] * 12 + ["seed3"] * 4 + [
        "seed1"
    ] * 4
    assert all(fit.params["n"] == 30 for fit in results.fits)
    first, other = (results.table(f"bowl-seed{n}", "predictions")[["user", "item"]] for n in (3, 1))
    seen = len(other) - len(other.astype(str).merge(first.astype(str)))
    assert [fit.tuning.test_rows_seen for fit in results.fits[:4:2]] == [0, seen]
    said = Protocol([DatasetResults(results)]).text
    assert "chosen on the first split serve on every split" in said
    assert f"Tuning on one split saw {seen / len(other):.0%}" in said
    assert "optimistic" in tuning_table([DatasetResults(results)]).caption

    run(f"[split]\nseeds = [2, 1]\n[tuning]\nonce = true\n{GRID}{ablation}")
    assert [split for split, *_ in Bowl.fits].count("seed1") == 4  # their choice rests on seed2


def test_a_range_keeps_to_its_steps_and_a_small_one_is_tried_in_full(run):
    steps = BOWL + "tune.n = { low = 10, high = %d, step = 20 }\n"
    steps += "tune.x = { low = 0.1, high = 0.3, step = 0.1 }"
    sampled = trials(run(steps % 990))
    assert len(sampled) == 20 and set(sampled["n"] % 20) == {10}
    assert set(sampled["x"]) == {0.1, 0.2, 0.3}
    results = run(steps % 50)
    assert len(trials(results).drop_duplicates(["n", "x"])) == len(trials(results)) == 9
    assert results.fits[0].tuning.on_edge == ["x"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "said"),
    [
        (RANGES, "the same budget of 6 trials"),
        (
            BOWL + "tune = { x = [0, 1] }",
            "a budget of 6 trials, and smaller grids are tried in full",
        ),
        (RANGES + "tuning = { trials = 3 }", "budgets differ, from 3 to 6 trials"),
    ],
)
def test_the_report_says_whether_the_models_had_one_budget(run, other, said):
    plain = '[[runs]]\nmodel = "global-mean"\n'
    results = run(f'[tuning]\ntrials = 6\n{plain}{RANGES}{other}\nlabel = "other"')
    table = tuning_table([DatasetResults(results)])
    assert said in table.caption
    assert "global-mean with fixed parameters" in Protocol([DatasetResults(results)]).text
    assert {row[2].text for row in table.rows[:2]} == {"0 to 4", "1 to 100"}


def test_a_grid_gives_its_sensitivity_with_no_further_fit(run):
    results = run(TWO_SPLITS + GRID)
    lines, (plane,) = sweeps(DatasetResults(results))
    tried = pd.concat([trials(results, 0), trials(results, 1)])
    mean = tried.groupby(["n", "x"])["score"].mean().unstack()
    assert plane.names == ("n", "x") and plane.centre == (1, 1)
    np.testing.assert_allclose(plane.mean, mean)
    np.testing.assert_allclose(lines[0].mean, mean[1])
    np.testing.assert_allclose(lines[1].mean, mean.loc[30])
    asked = run(TWO_SPLITS + GRID + "sensitivity = true")
    assert not Bowl.fits
    np.testing.assert_array_equal(
        sweeps(DatasetResults(asked))[1][0].scores, plane.scores.transpose(0, 2, 1)
    )


@pytest.mark.slow
def test_sensitivity_is_added_and_removed_without_a_search_or_a_refit(run):
    runs = TWO_SPLITS + RANGES + "tuning = { trials = 6 }\n"
    before = run(runs)
    assert sweeps(DatasetResults(before)) == ([], [])
    Path("out/.recbench/trials.log").unlink()  # the saved fits know what was chosen
    results = run(runs + "sensitivity = { x = true, n = [5, 60], flat = true }")
    assert {split for split, *_ in Bowl.fits} == {"seed0-inner1", "seed1-inner1"}
    assert [fit.model_copy(update={"sensitivity": None}) for fit in results.fits] == before.fits
    (x, n, flat), (plane,) = sweeps(DatasetResults(results))
    best = before.fits[0].tuning.best
    assert len(Bowl.fits) == 2 * (plane.mean.size + 1)
    assert plane.names == ("x", "n") and plane.axes[1] == sorted([5, 60, best["n"]])
    assert x.axes[0][x.centre[0]] == best["x"] and 0 <= min(x.axes[0]) < max(x.axes[0]) <= 4
    assert x.scores[0, x.centre[0]] == trials(before)["score"].min()
    assert flat.axes == (["false", "true"],) and flat.mean[1] < flat.mean[0]
    assert len(n.scores) == 2

    results = run(runs)
    assert not Bowl.fits and results.fits == before.fits
    assert not list(Path("out/runs").glob("*/sensitivity.csv"))


def test_an_untuned_run_varies_around_its_values_and_a_failed_point_is_shown(run):
    results = run(BOWL + "sensitivity = { n = true, x = [13, 1] }")
    lines, pair = sensitivity_tables(DatasetResults(results))
    assert [(row[2].text, row[2].mark) for row in lines.rows] == [
        *(("10", ""), ("20", ""), ("40", "*"), ("80", ""), ("160", "")),
        *(("1", ""), ("2", "*"), ("13", "")),
    ]
    assert lines.rows[-1][3].text == "failed" and lines.rows[5][4].text.startswith("−")
    assert [cell.text for cell in pair.shown[-1].cells] == ["failed"] * 5
    data = DatasetResults(results)
    pictures = [*sensitivity_pictures(data, looks_of([data])), *heat_map_pictures(data)]
    assert [picture.name for picture in pictures] == ["sensitivity", "sensitivity-pairs"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("tune = { n = { low = 1, high = 10, step = 4 } }", "make `high` 9"),
        ("tune = { n = { low = 1, high = 2, step = 0.5 } }", "whole number"),
        ("tune = { n = { low = 1, high = 9, step = 2, log = true } }", "cannot go with"),
        ("sensitivity = true", "name the parameters"),
        ("sensitivity = 3", "give true"),
        ('sensitivity = ["flta"]', "sensitivity.*did you mean 'flat'"),
        ('sensitivity = { n = ["many"] }', "sensitivity: n"),
        ('sensitivity = ["x"]\nparams = { x = 0 }', "sensitivity.x has no values"),
    ],
)
def test_bad_settings_are_refused_before_any_fit(run, settings, message):
    with pytest.raises(InputError, match=message):
        run(BOWL + settings)
    assert not Bowl.fits


def test_a_default_that_is_left_to_the_data_is_shown_as_the_value_that_it_took(run):
    knn = '[evaluate]\nk = [5]\n[[runs]]\nmodel = "item-knn"\nparams.feedback = "implicit"\n'
    results = run(knn + 'tune = ["neighbors"]\ntuning.trials = 1')
    assert results.fits[0].scores == run(knn, out="untuned").fits[0].scores
    assert tuning_table([DatasetResults(results)]).rows[0][3].text == "100"
