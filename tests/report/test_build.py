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
from PIL import Image

from recbench.report.build import write_report
from recbench.report.figures import item_errors, progress, render, style
from recbench.report.model_rows import model_rows
from recbench.report.paths import report_paths
from recbench.saved.output import Output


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
    figures += ("cost", "sensitivity", "sensitivity-pairs")
    assert set(contents(reported)) == {
        "report.html",
        *(f"tables/{name}.{kind}" for name in tables for kind in ("md", "csv", "tex")),
        *(f"figures/{name}.{kind}" for name in figures for kind in ("pdf", "png")),
    }
    assert [path.name for path in reported.parent.iterdir()] == ["out"]
    with Image.open(reported / "figures/convergence.png") as image:
        assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)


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
    study.add("a", noise=2).save()
    assert report(study.path)["figures/cost.png"] == first["figures/cost.png"]
    assert drawn[2:] == ["cost", "error-by-item-ratings"]


@pytest.mark.slow
def test_a_figure_that_lacked_a_glyph_is_drawn_again(study):
    study.add("\U000f0000", noise=None).save()
    for _ in range(2):
        with Output(study.path) as output, pytest.warns(UserWarning, match="missing from"):
            write_report(output)


def test_stale_files_go_and_the_users_own_stay(study):
    study.add("a", noise=None, hits=0.2).save()
    assert "tables/topk.md" in report(study.path)
    (study.path / "tables/mine.md").write_text("mine")
    study.fits.clear()
    study.add("b", status="failed").save()
    assert set(report(study.path)) == {"tables/mine.md", "report.html"}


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
    study.add("a", "als", noise=None, trace=trace, status=status).save()
    assert status in report(study.path)["tables/race.md"].decode()


def test_curves_of_different_machines_share_no_axes(study, monkeypatch):
    trace = [0, 1, 2], [9, 2, 1]
    study.add("m", "a", trace=trace).add("m", "b", trace=trace, threads=2)
    study.add("m", "c", trace=trace, status="time-limit")
    results = study.save()
    monkeypatch.setattr(progress, "stacked_pictures", lambda name, caption, panels: panels)
    panels = progress.convergence_pictures(results, model_rows(results))
    assert [panel.names for panel in panels] == [["a", "c (time-limit)"], ["m, b"]]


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
