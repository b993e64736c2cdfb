"""The figures that the README and docs state, on the public data sets."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

import recbench
from recbench.study.file.source import find_study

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


def peak_mib(*arguments, **environment):
    if sys.platform != "linux":
        pytest.skip("reads the peak from /proc")
    line = [sys.executable, "-c", PEAK, "run", *arguments, "--workers", "2"]
    done = subprocess.run(line, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return int(done.stdout.split()[-1]) / 1024


@pytest.mark.slow
def test_the_least_budget_that_is_accepted_holds_while_kernels_are_compiled(real_data, folder):
    (folder / "lastfm.toml").write_text(LASTFM + '[[runs]]\nmodel = "ssvd-residual"\n')
    with pytest.raises(recbench.InputError) as refusal:
        recbench.run("lastfm.toml", data=real_data, memory="300M", workers=2)
    least = int(re.search(r"--memory (\d+)M", str(refusal.value))[1])
    line = "lastfm.toml", "--data", real_data, "--memory", f"{least}M"
    assert peak_mib(*line, NUMBA_CACHE_DIR=str(folder / "kernels")) <= least


@pytest.mark.slow
def test_lastfm_within_600_mib(real_data, folder):
    (folder / "lastfm.toml").write_text(LASTFM)
    assert peak_mib("lastfm.toml", "--data", real_data, "--memory", "600M") <= 600
    runs = pd.read_csv("out/runs.csv").set_index("model")
    assert (runs["n_test"] == 18_567).all()
    assert runs["rmse"]["smoother"] == pytest.approx(0.819, abs=0.003)
    assert runs["rmse"]["ssvd"] <= 0.82 and runs["rmse"]["mf"] <= 1.13
    assert runs["rmse_cold_item"]["ssvd"] <= 0.70 and runs["rmse_cold_item"]["mf"] > 1.6


@pytest.mark.slow
def test_a_quarter_of_lastfms_similarity_blocks_are_stored(real_data, folder, no_report):
    study = {"data": {"name": "lastfm"}, "block_size": 1024, "runs": [{"model": "smoother"}]}
    recbench.run(study, data=real_data, out="out")
    stores = {store.role: store for store in recbench.load_results("out").fits[0].stores}
    assert stores["item-similarity"].block_shape == (1024, 1024)
    assert stores["item-similarity"].stored <= 0.25 * stores["item-similarity"].grid_blocks


@pytest.mark.slow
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


@pytest.mark.slow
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
