import shutil
import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

from recbench.report.build import study_pictures, tables_as_built, write_report
from recbench.report.datasets import DatasetResults
from recbench.report.figures import item_errors, render, style
from recbench.report.figures.looks import ACCENT, looks_of
from recbench.report.figures.parameters import place_values, tuning_pictures
from recbench.report.model_rows import model_rows
from recbench.report.paths import report_paths
from recbench.saved.output import Output
from recbench.saved.records import TuningRecord
from recbench.saved.results import load_results


def report(path):
    with Output(path) as output, warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # a missing glyph or a collapsed layout
        warnings.simplefilter("error", RuntimeWarning)
        write_report(output)
    return contents(path)


def contents(path):
    files = [*path.glob("tables/*"), *path.glob("figures/*"), path / "report.html"]
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}


@pytest.mark.slow
def test_every_table_and_figure_is_written_in_every_format(reported):
    tables = ("accuracy", "topk", "differences", "race", "ablations", "blocks", "tuning")
    tables += ("main", "datasets", "cost", "sensitivity", "sensitivity-pairs")
    figures = ("convergence", "test-error", "error-by-item-ratings", "tuning", "block-map")
    figures += ("cost", "learning-curves", "sensitivity", "sensitivity-pairs")
    assert set(contents(reported)) == {
        *("report.html", "tables/protocol.tex", "tables/protocol.md", "tables/references.bib"),
        *(f"tables/{name}.{kind}" for name in tables for kind in ("md", "csv", "tex")),
        *(f"figures/{name}.{kind}" for name in figures for kind in ("pdf", "png")),
    }
    assert [path.name for path in reported.parent.iterdir()] == ["out"]
    with Image.open(reported / "figures/convergence.png") as image:
        assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
        assert 241 < image.width / render.DPI * 72.27 <= 241.147  # ACM's column, in TeX's points
    assert tables_as_built(reported) == {
        name: content for name, content in contents(reported).items() if name.startswith("tables/")
    }


@pytest.mark.slow
def test_the_paths_of_a_report_are_known_before_it_is_written(reported, tmp_path):
    assert set(report_paths(tmp_path)) >= set(contents(reported))
    assert "tables/main.tex" not in report_paths(tmp_path, for_paper=False)
    before = set(report_paths(tmp_path))
    (tmp_path / "figures").mkdir()
    for name in ("tuning-2.png", "tuning-mine.png"):
        (tmp_path / "figures" / name).touch()
    assert set(report_paths(tmp_path)) - before == {"figures/tuning-2.png"}
    script = "import sys, recbench.report.paths; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_a_rebuild_gives_the_same_bytes_whatever_the_callers_settings(reported, tmp_path):
    copy = shutil.copytree(reported, tmp_path / "copy")
    shutil.rmtree(copy / "tables")
    shutil.rmtree(copy / "figures")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert report(copy) == contents(reported)
        assert matplotlib.rcParams["font.size"] == 30


@pytest.mark.slow
def test_an_unchanged_report_imports_no_plotting_or_fitting_library(reported, tmp_path):
    copy = shutil.copytree(reported, tmp_path / "copy")
    script = (
        f"import sys, recbench; recbench.write_report({str(copy)!r});"
        "sys.exit(' '.join({'matplotlib', 'numba', 'scipy', 'dask'} & set(sys.modules)) or None)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert contents(copy) == contents(reported)


@pytest.mark.slow
def test_only_figures_that_changed_or_were_harmed_are_drawn(study, monkeypatch):
    drawn, draw = [], render.render
    monkeypatch.setattr(render, "render", lambda one: drawn.append(one.name) or draw(one))
    study.add("a").save()
    first = report(study.path)
    assert drawn == ["cost", "error-by-item-ratings"]
    (study.path / "figures/cost.pdf").write_text("harmed")
    assert report(study.path) == first
    assert drawn[2:] == ["cost"]
    study.add("a", fit_seconds=5).save()
    assert report(study.path)["figures/cost.png"] != first["figures/cost.png"]
    assert drawn[3:] == ["cost"]


@pytest.mark.slow
def test_a_figure_that_lacked_a_glyph_is_drawn_again(study):
    study.add("\U000f0000", noise=None, hits=0.2).save()
    for _ in range(2):
        with Output(study.path) as output, pytest.warns(UserWarning, match="missing from"):
            write_report(output)


def test_stale_files_go_and_the_users_own_stay(study):
    study.add("a", noise=None, hits=0.2).save()
    assert "tables/topk.md" in report(study.path)
    (study.path / "tables/mine.md").write_text("mine")
    study.fits.clear()
    study.add("b", status="failed").save()
    left = "mine.md", "protocol.md", "protocol.tex"
    assert set(report(study.path)) == {"report.html", *(f"tables/{name}" for name in left)}


def test_a_study_in_which_every_fit_failed_still_says_so(study):
    study.add("a", status="failed").add("b", status="diverged").save()
    page = report(study.path)["report.html"].decode()
    assert "a: failed" in page
    assert "b: diverged" in page


@pytest.mark.parametrize(
    ("trace", "status"),
    [
        (([0], [5]), "converged"),
        (([0, 1], [0, 0]), "converged"),
        (([0, 1e-7, 1e4], [1e30, 1e-30, 0]), "target"),
        (([0, 1], [5, np.nan]), "diverged"),
        (([0, 1, 2], [5, 1e300, np.inf]), "diverged"),
    ],
)
@pytest.mark.slow
def test_odd_traces_are_drawn_without_complaint(study, trace, status):
    study.add("a", "als", noise=None, trace=trace, status=status).add("a", "sgd", noise=None).save()
    assert status in report(study.path)["tables/race.md"].decode()


def panels(results, name):
    data = DatasetResults(results)
    pictures = (p for p in study_pictures(data, looks_of([data])) if p.name == name)
    return [panel for picture in pictures for row in picture.draw.args[0] for panel in row]


def test_curves_of_different_machines_share_no_axes(study):
    trace = [0, 1, 2], [9, 2, 1]
    study.add("m", "a", trace=trace).add("m", "b", trace=trace, threads=2)
    study.add("m", "c", trace=trace, status="time-limit")
    names = [[s.name for s in panel.series] for panel in panels(study.save(), "convergence")]
    assert names == [["a", "c (time-limit)"], ["b"]]


def test_a_model_looks_the_same_in_every_figure_and_like_no_other(study):
    study.splits = ["seed0"]
    for number in range(14):
        study.add(f"m{number}", "als", noise=1 + number, trace=([0, 1, 2], [9, 2, 1]))
    results = study.save()

    def looks(name, **options):
        results.manifest.study["report"] = {"highlight": "m5", **options}
        return {
            s.name: (s.look["color"], s.look["marker"]) for s in panels(results, name)[0].series
        }

    everyone = looks("cost")
    assert len(set(everyone.values())) == 14 and everyone["m5"] == (ACCENT, "*")
    for name in ("convergence", "error-by-item-ratings"):
        assert looks(name, figure_models=["m12", "m5"]) == {m: everyone[m] for m in ("m5", "m12")}


def test_a_learning_curve_marks_the_step_that_was_kept(reported):
    scores, loss = panels(load_results(reported), "learning-curves")
    assert (scores.title, scores.y_label) == ("Validation", "NDCG@10")
    assert loss.y_label == "Training loss"
    (curve,) = scores.series
    assert curve.y.tolist() == [0.1, 0.3, 0.2] and curve.x[curve.look["markevery"]] == [2]


def test_numbers_that_were_searched_beside_a_word_stay_numbers(study):
    search = {"metric": "rmse", "higher_is_better": False, "method": "", "trials": 4, "seconds": 1}
    study.add("a", on=["seed0"], tuning=TuningRecord(best={"reg": 7}, **search))
    study.fits["a-seed0"][1].trials = pd.DataFrame({"reg": [100, "auto", 7], "score": [3, 2, 1]})
    data = DatasetResults(study.save())
    (picture,) = tuning_pictures(data, looks_of([data]))
    ((profile,),) = picture.draw.args[0].values()
    assert (profile.values, profile.chosen) == ([7, 100, "auto"], 7)
    assert profile.scores.tolist() == [1, 3, 2]


@pytest.mark.parametrize(
    ("values", "log", "shares"),
    [
        ([0.076, 0.953, 0.954], False, [0, 0.9989, 1]),
        ([1, 10, 1000], None, [0, 1 / 3, 1]),
        ([0, 1, 10, 1000], None, [0, 1 / 4, 1 / 2, 1]),
        ([1.0, 2.0, 4.0, np.inf], None, [0, 1 / 4, 3 / 4, 1]),
        (["a", "b", "c"], None, [0, 1 / 2, 1]),
    ],
)
def test_a_parameters_values_are_placed_to_scale(values, log, shares):
    place = place_values(Figure().subplots(), values, log)
    x = np.array([place[value] for value in values])
    assert (x - x[0]) / (x[-1] - x[0]) == pytest.approx(shares, abs=1e-4)


def test_errors_by_item_ratings_equal_a_plain_grouping(study):
    results = study.add("a").save()
    squares, counts = item_errors.error_totals(results, model_rows(results)[0])
    rows = pd.concat([tables.predictions for _, tables in study.fits.values()])
    for number, (low, high) in enumerate([(0, 0), (1, 1), (2, 3), (4, 9), (10, 29)]):
        group = rows[rows["item_ratings"].between(low, high)]
        assert counts[number] == len(group)
        assert squares[number] == pytest.approx(((group["value"] - group["prediction"]) ** 2).sum())
    assert counts.sum() == len(rows)


@given(st.integers(0, 60), st.integers(1, 9))
def test_batches_lose_nothing(count, most):
    groups = style.batches(range(count), most)
    assert [thing for group in groups for thing in group] == list(range(count))
    assert all(0 < len(group) <= most for group in groups)
