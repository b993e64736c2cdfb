from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbench
from recbench import registry

pytestmark = pytest.mark.usefixtures("no_report")

MEAN = '[[runs]]\nmodel = "user-mean"\n'
MF = '[[runs]]\nmodel = "mf"\nparams = { rank = 2 }\n'
SSVD = '[[runs]]\nmodel = "ssvd"\n'
PLUGIN = """
import numpy as np
import recbench

@recbench.registry.models.register("constant")
class Constant(recbench.Model):
    def fit(self, train, context):
        return recbench.FactorPredictor.of_offsets({value}, *map(np.zeros, train.shape))
"""


def to_come(path, **options):
    return recbench.run(path, out="out", dry_run=True, **options)["label"].tolist()


@pytest.mark.slow
def test_only_what_is_new_is_fitted(folder, study):
    assert to_come(study(MEAN + MF)) == ["user-mean", "mf"]
    assert not (folder / "out").exists()
    first = recbench.run(study(MEAN + MF), out="out")
    assert to_come(study(MF + SSVD + MEAN)) == ["ssvd"]
    assert to_come(study(MEAN + MF.replace("2", "3"))) == ["mf"]
    assert to_come(study(MEAN + MF + 'solvers = ["sgd", "als"]')) == ["mf"]
    assert to_come(study(MEAN + MF), fresh=True) == ["user-mean", "mf"]
    pd.testing.assert_frame_equal(recbench.run(study(MEAN + MF), out="out"), first)


def test_one_changed_rating_refits_all(folder, study):
    recbench.run(study(MEAN + MF), out="out")
    plays = folder / "plays.tsv"
    plays.write_text(plays.read_text().rstrip() + "0\n")
    assert to_come(study(MEAN + MF)) == ["user-mean", "mf"]
    assert recbench.run(study(MEAN + MF), out="out", only="mf")["label"].tolist() == ["mf"]


def test_reused_stores_are_not_shown_as_free(study):
    built, reused, elsewhere = (recbench.run(study(SSVD), workers=n) for n in (1, 1, 2))
    assert [table["prepare_reused"][0] for table in (built, reused)] == [False, True]
    recbench.run(study(SSVD), workers=1, out="out")
    (fit,) = recbench.load_results("out").fits
    assert fit.prepare_seconds >= sum(store.build_seconds for store in fit.stores)
    assert pd.isna(elsewhere["prepare_seconds"][0])


def test_an_edited_plugin_is_refitted_and_a_failing_one_spares_the_rest(study):
    path = study('[[runs]]\nmodel = "constant"\n' + MEAN, top='plugins = ["mine.py"]')
    try:
        Path("mine.py").write_text(PLUGIN.format(value="5"))
        recbench.run(path, out="out")
        assert to_come(path) == []
        Path("mine.py").write_text(PLUGIN.format(value="1 / 0"))
        table = recbench.run(path, out="out")
        assert table["status"].tolist() == ["failed", "converged"]
        assert "ZeroDivisionError" in table["notes"][0]
        assert to_come(path) == ["constant"]
    finally:
        registry.models.unregister("constant")


@pytest.mark.slow
def test_a_plugin_from_a_notebook_is_refitted_when_its_cell_changes(study):
    path = study('[[runs]]\nmodel = "constant"\n')
    try:
        for value, expected in (("5", ["constant"]), ("5", []), ("6", ["constant"])):
            exec(PLUGIN.format(value=value), {"__name__": "notebook_cell"})
            assert to_come(path) == expected
            recbench.run(path, out="out")
    finally:
        registry.models.unregister("constant")


@pytest.mark.slow
def test_a_plugin_from_an_entry_point(folder, study, command):
    (folder / "theirs.py").write_text(PLUGIN.format(value="5").replace("@recbench", "# "))
    (folder / "theirs-1.dist-info").mkdir()
    (folder / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    (folder / "theirs-1.dist-info/entry_points.txt").write_text(
        "[recbench.models]\nconstant = theirs:Constant\n"
    )
    finished = command("run", study('[[runs]]\nmodel = "constant"'))
    assert finished.returncode == 0, finished.stderr
    scored = pd.read_parquet("out/runs/constant-seed0/predictions.parquet")
    assert set(scored["prediction"]) == {5}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("evaluate", "refitted"),
    [
        ("k = [2, 4]\nmin_relevant = 50\nusers = 'warm'", []),
        ("k = [9]", []),
        ("k = [101]", ["smoother"]),  # the others are ranked again from their saved models
        ('k = [5]\nitems = "cold"', ["smoother"]),
        ("", []),
        ("k = [5]\nclip = false", ["mf", "smoother", "popularity"]),
    ],
)
def test_other_metrics_cost_no_refit_and_equal_a_fresh_run(study, evaluate, refitted):
    runs = MF + '[[runs]]\nmodel = "smoother"\n[[runs]]\nmodel = "popularity"\n'
    recbench.run(study(f"[evaluate]\nk = [5]\n{runs}"), out="out")
    path = study(f"[evaluate]\n{evaluate}\n{runs}")
    assert to_come(path) == refitted
    recbench.run(path, out="out")
    recbench.run(path, out="fresh")
    again, fresh = recbench.load_results("out"), recbench.load_results("fresh")
    for one, other in zip(again.fits, fresh.fits, strict=True):
        assert (one.scores, one.notes) == (other.scores, other.notes)
        assert again.table(one.run, "users").equals(fresh.table(one.run, "users"))
    assert len(recbench.load_model("out/runs/mf-als-seed0").recommend("1").items) == 20


@pytest.mark.slow
@pytest.mark.parametrize("change", ["data", "split"])
def test_a_study_on_other_data_sets_the_earlier_one_aside(folder, study, change):
    first = recbench.run(study(MEAN + MF), out="out")
    (folder / "out/runs/mf-als-seed0/notes.txt").write_text("mine")
    if change == "data":
        plays = folder / "plays.tsv"
        plays.write_text(plays.read_text().rstrip() + "0\n")
    second = recbench.run(study("[split]\ntest = 0.3\n" * (change == "split") + MEAN), out="out")
    pd.testing.assert_frame_equal(recbench.load_results("out/set-aside/1").frame(), first)
    assert recbench.load_model("out/set-aside/1/runs/mf-als-seed0").name == "mf"
    assert second["rmse"][0] != first["rmse"][0]
    assert [path.name for path in (folder / "out/runs/mf-als-seed0").iterdir()] == ["notes.txt"]
    recbench.run(folder / "study.toml", out="out", fresh=True)
    assert not (folder / "out/set-aside/2").exists()


def test_each_fit_keeps_the_versions_that_it_ran_with(study, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "recbench.study.running.fit.versions_in_use", lambda required: {"numpy": "1.0"}
        )
        recbench.run(study(MEAN), out="out")
    recbench.run(study(MEAN + MF), out="out")
    results = recbench.load_results("out")
    assert [fit.versions["numpy"] for fit in results.fits] == ["1.0", np.__version__]
    assert results.manifest.versions["numpy"] == f"1.0; {np.__version__}"
    assert {"blas", "pyarrow", "llvmlite"} <= set(results.manifest.versions)
