"""The figures that the README and docs state, on the public data sets."""

import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

import recbench
from recbench.study.source import find_study

LASTFM = """
[data]
name = "lastfm"
[[runs]]
model = "smoother"
[[runs]]
model = "ssvd"
[[runs]]
model = "mf"
"""
PEAK = """
import sys
from recbench.cli import main
try:
    main()
finally:
    print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_lastfm_within_600_mib(real_data, folder):
    (folder / "lastfm.toml").write_text(LASTFM)
    line = ["run", "lastfm.toml", "--data", real_data, "--memory", "600M", "--workers", "2"]
    done = subprocess.run([sys.executable, "-c", PEAK, *line], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split()[-1]) <= 600 * 1024
    runs = pd.read_csv("out/runs.csv").set_index("model")
    assert (runs["n_test"] == 18_567).all()
    assert runs["rmse"]["smoother"] == pytest.approx(0.819, abs=0.003)
    assert runs["rmse"]["ssvd"] <= 0.82 and runs["rmse"]["mf"] <= 1.13
    assert runs["rmse_cold_item"]["ssvd"] <= 0.70 and runs["rmse_cold_item"]["mf"] > 1.6
    stores = {store.role: store for store in recbench.load_results("out").fits[0].stores}
    assert stores["item-similarity"].block_shape == (1024, 1024)
    assert stores["item-similarity"].stored <= 0.25 * stores["item-similarity"].grid_blocks


def test_the_textbook_settings_diverge_on_movielens(real_data):
    textbook = {
        "model": "mf",
        "solvers": [{"name": "sgd", "learning_rate": 0.05}, "als"],
        "params": {"rank": 20, "reg": 0.04, "start_scale": 0.01},
        "stop": {"max_steps": 3},
    }
    study = {"data": {"name": "ml-100k"}, "split": {"kind": "given"}, "runs": [textbook]}
    runs = recbench.run(study, data=real_data).groupby("solver")
    assert set(runs.get_group("sgd")["status"]) == {"diverged"}
    assert runs["rmse"].count().to_dict() == {"sgd": 0, "als": 5}


@pytest.mark.parametrize("name", ["lastfm", "ml-100k"])
@pytest.mark.parametrize("variant", ["as it is", "no side data", "values × 20"])
def test_default_residual_models_never_lose_to_the_baseline(
    real_data, folder, monkeypatch, name, variant
):
    study = find_study({
        "data": {"name": name},
        "runs": [{"model": model} for model in ("baseline", "mf-residual", "ssvd-residual")],
    })  # fmt: skip
    dataset = study.load(real_data, 2**30, 1)
    if variant == "no side data":
        bare = {"links": None, "tags": None, "features": None}
        users, items = replace(dataset.users, **bare), replace(dataset.items, **bare)
        dataset = replace(dataset, users=users, items=items)
    elif variant == "values × 20":
        dataset = replace(dataset, rows=replace(dataset.rows, value=20 * dataset.rows.value))
    monkeypatch.setattr(type(study), "load", lambda *_: dataset)
    rmse = recbench.run(study)["rmse"]
    assert (rmse[1:] <= 1.005 * rmse[0]).all()
