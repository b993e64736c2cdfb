"""Which comparisons get a mark or a verdict, in every table that has them."""

import io

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import recbench
from recbench.report.build import joint_tables, study_tables
from recbench.report.datasets import DatasetResults
from recbench.report.model_rows import model_rows
from recbench.report.table import BETTER, SIGNIFICANT, WORSE
from recbench.report.terminal import print_results
from recbench.saved.records import FitRecord
from tests.report.test_build import report
from tests.report.test_tables import frame, shown

KEYS = {"reference": "base", "report": {"highlight": "ours", "metrics": ["rmse", "ndcg@10"]}}
NAMES = {"run", "key", "label", "model", "solver", "split", "seeded", "ablation_of"}


def marks(results):
    """The marks of tests, in the study's own tables and in the joint ones."""
    tables = [*study_tables(DatasetResults(results)), *joint_tables([DatasetResults(results, "A")])]
    found = {cell.mark for table in tables for column in table.columns for cell in column.cells}
    return found & {BETTER, WORSE, SIGNIFICANT}


def three_models(study, **fields):
    study.add("base", hits=0.1, **fields).add("ours", noise=0.5, hits=0.5, **fields)
    return study.add("less", noise=0.7, hits=0.3, ablation_of="ours", **fields)


def test_one_fit_of_a_seeded_model_gets_an_interval_and_no_mark(study):
    study.splits = ["seed0"]
    assert marks(three_models(study).save(**KEYS)) == {BETTER, WORSE, SIGNIFICANT}
    assert marks(three_models(study, seeded=True).save(**KEYS)) == set()
    tables = study.tables(**KEYS)
    for name in "differences", "ablations":
        found = frame(tables[name]).dropna(subset="difference")
        assert found["verdict"].str.endswith(" is better in this fit").all()
        assert found[["p", "p_holm"]].isna().all(axis=None) and (found["low"] < found["high"]).all()
    assert all("only one fit gets no mark" in tables[name].caption for name in ("main", "topk"))


@pytest.mark.parametrize(("hits", "mark"), [((0.2, 0.3, 0.7), ""), ((0.39, 0.4, 0.41), BETTER)])
def test_a_mark_must_survive_the_spread_over_seeds(study, hits, mark):
    study.splits = ["seed0"]
    study.add("base", hits=0.25)
    for seed, level in zip((None, 1, 2), hits, strict=True):
        study.add("ours", hits=level, seeded=True, model_seed=seed)
    assert shown(study.tables(reference="base")["topk"], "NDCG", "mark") == ["", mark] * 2


def test_a_model_may_have_fewer_seeds_on_one_split(study):
    study.add("a", seeded=True).add("a", seeded=True, model_seed=1)
    (row,) = model_rows(study.add("a", seeded=True, model_seed=2, on=["seed1"]).save())
    assert not row.problem and len(row.scores("rmse")) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "keys", "is_marked"),
    [
        ("ease", {}, True),
        ("mf", {}, False),
        ("my-plug-in", {}, False),
        ("my-plug-in", {"model_seeds": [1, 2]}, True),  # it got no seed, so it is unseeded
        ("ease", {"split": {"kind": "cold-item"}}, False),  # nothing was saved by item
    ],
)
def test_results_of_an_earlier_release_get_only_the_marks_that_they_support(
    study, model, keys, is_marked
):
    study.splits = ["seed0"]
    results = three_models(study, model=model, seeded=None).save(**KEYS, **keys)
    assert bool(marks(results)) == is_marked


@pytest.mark.slow
def test_random_tags_win_nothing_on_cold_items(tmp_path, monkeypatch):
    monkeypatch.setattr("recbench.api._write_report", lambda output: None)
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((400, 100)) < 0.3)
    ratings = pd.DataFrame({"user": user, "item": item})
    ratings["rating"] = 3 + rng.normal(0, 0.7, 100)[item] + rng.normal(0, 0.2, len(item))
    runs = [
        {"label": "plain", "model": "baseline", "params": {"baseline_tags": False}},
        {"label": "tags", "model": "baseline", "params": {"tag_ridge": 1}},
    ]
    tags = pd.DataFrame({"item": np.arange(100), "tag": rng.choice(list("abcdefgh"), 100)})
    study = {"data": {"ratings": ratings, "item_tags": tags}, "split": {"kind": "cold-item"}}
    recbench.run(study | {"evaluate": {"k": [5]}, "runs": runs}, out=tmp_path / "out")
    results = recbench.load_results(tmp_path / "out")
    tables = {table.name: table for table in study_tables(DatasetResults(results))}
    assert set(shown(tables["differences"], "Verdict")) == {"no clear difference"}
    tested = frame(tables["topk"]).iloc[1].filter(like="_p_holm").dropna()
    assert {name.removesuffix("_p_holm") for name in tested.index} == {
        "precision",
        "recall",
        "ndcg",
    }


@pytest.mark.slow
@pytest.mark.parametrize("label", ["base", "ours", "less"])
def test_a_row_with_a_missing_fit_shows_no_mean_and_gets_no_mark(study, label):
    known = {"trace": ([0, 1], [9, 1]), "peak_mib": 200, "solver": "als"}
    results = three_models(study, **known).save(**KEYS)
    (place,) = (n for n, fit in enumerate(results.fits) if fit.run == f"{label}-als-seed1")
    names = results.fits.pop(place).model_dump(include=NAMES)
    results.planned[place] = FitRecord(status="missing", **names)
    for table in [
        *study_tables(DatasetResults(results)),
        *joint_tables([DatasetResults(results, "A")]),
    ]:
        if "label" in (found := frame(table)):
            own = found[found["label"] == label].select_dtypes("number")
            assert own.filter(regex="^(?!k$|.*_n$)").isna().all(axis=None), table.name
    tables = {table.name: table for table in study_tables(DatasetResults(results))}
    assert "missing 1/2" in shown(tables["topk"], "NDCG")
    assert "Machine" not in [column.title for column in tables["cost"].shown]
    assert (SIGNIFICANT in shown(tables["main"], "RMSE", "mark")) == (label == "less")


def test_a_missing_row_still_counts_in_holms_correction(study):
    study.add("base").add("near", noise=1.01).add("absent", status="missing")
    found = frame(study.tables(reference="base")["differences"]).iloc[0]
    assert found["p_holm"] == pytest.approx(min(1, 2 * found["p"]))


def test_a_study_whose_fits_are_all_missing_still_says_so(study, monkeypatch):
    results = three_models(study, solver="als", status="missing").save(**KEYS)
    results.fits = []
    monkeypatch.setattr("recbench.report.build.open_results", lambda path: results)
    files = report(study.path)
    assert b"ours: missing" in files["report.html"] and b"| missing" in files["tables/main.md"]
    print_results(results, Console(file=(screen := io.StringIO()), width=80))
    assert "missing" in screen.getvalue()


@pytest.mark.parametrize("solver", ["", "als"])
@pytest.mark.slow
def test_a_trace_may_lack_the_objective_or_the_test_error(study, solver):
    study.add("net", solver, steps=2)
    for _, tables in study.fits.values():
        tables.trace = pd.DataFrame({"step": [1, 2], "seconds": [1.0, 2.0], "loss": [5.0, 4.0]})
    study.add("ranks", "als", trace=([0, 1], [9, 1]))
    del study.fits["ranks-als-seed0"][1].trace["test_rmse"]
    study.add("mf", "als", trace=([0, 1], [9, 1])).save()
    assert "figures/convergence.png" in report(study.path)
