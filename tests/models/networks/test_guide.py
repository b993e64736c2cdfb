"""The plug-in of the PyTorch guide, as it stands there, in processes of its own."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import recbench
from recbench.study.listener import Listener
from tests.examples import BLOCK

pytest.importorskip("torch")
pytestmark = pytest.mark.slow

GUIDE = Path(__file__).parents[3] / "docs/guides/pytorch.md"
STUDY = """
plugins = ["vae.py"]
data = { name = "synthetic", options = { scale = 0.02 } }
split = { kind = "held-out-users", test = 0.3 }

[[runs]]
model = "popularity"

[[runs]]
model = "my-vae"
params = { hidden = 8, latent = 2, averaging = 0.3, batch_size = 8 }
stop = { max_steps = 6 }
"""
KILLED_IN_EPOCH_4 = """
import os, signal, psutil, recbench
from recbench.common.torch_library import loaded_bytes
from recbench.study.listener import Listener
from recbench.study.training import loop

class Killer(Listener):
    left = 4

    def finished(self, fit):
        print(psutil.Process().memory_info().rss / 2**20, loaded_bytes() / 2**20, flush=True)

    def working(self, text):
        self.left -= "step " in text
        if not self.left:
            os.kill(os.getpid(), signal.SIGKILL)

loop.CHECKPOINT_SECONDS = 0
recbench.run("study.toml", out="out", listener=Killer())
"""


class Steps(Listener):
    taken = 0

    def working(self, text):
        self.taken += "step " in text


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGKILL")
def test_it_is_resumed_after_a_kill_saved_and_reopened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recbench.api._write_report", lambda output: None)
    files = {title: text for _, title, text in BLOCK.findall(GUIDE.read_text("utf-8"))}
    assert files["vae.py"].count("\n") <= 40
    Path("vae.py").write_text(files["vae.py"])
    Path("study.toml").write_text(STUDY)
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_EPOCH_4], stdout=subprocess.PIPE)
    assert killed.returncode == -signal.SIGKILL

    try:
        recbench.run("study.toml", out="out", listener=(rest := Steps()))
        recbench.run("study.toml", out="calm", listener=(whole := Steps()))
        resumed, calm = (
            recbench.load_model(f"{out}/runs/my-vae-seed0", plugins="vae.py")
            for out in ("out", "calm")
        )
    finally:
        recbench.registry.models.unregister("my-vae")
    assert rest.taken == whole.taken - 4
    np.testing.assert_equal(resumed.predictor.weights, calm.predictor.weights)
    history = list(calm.items.ids[:3])
    assert resumed.recommend(history=history).items.equals(calm.recommend(history=history).items)

    # The killed process fitted popularity, with PyTorch loaded by the plug-in.
    peak = recbench.load_results("out").fits[0].peak_mib
    in_use, of_torch = map(float, killed.stdout.split())
    assert of_torch > 100 and peak == pytest.approx(in_use - of_torch, abs=60)
