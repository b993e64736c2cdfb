"""Each fault is really caused, in a real process where it needs one."""

import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import pandas as pd
import pytest

import recbench
from recbench.saved.output import Output
from recbench.study.listener import Listener

RUNS = """
[[runs]]
model = "baseline"
[[runs]]
model = "ssvd"
tune = { item_bandwidth = [1, 2] }
"""
# Sends the process a signal just before its nth rename of a file whose path has `part` in it.
SIGNAL_AT = """
import os, signal, sys
from recbench.cli import main

def hook(event, arguments, seen=[]):
    if event == "os.rename" and {part!r} in str(arguments[1]):
        seen.append(1)
        if len(seen) == {nth}:
            os.kill(os.getpid(), {number})

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
sys.addaudithook(hook)
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "part", "nth"),
    [
        (signal.SIGKILL, "scratch/", 30),
        (signal.SIGKILL, "stores/distance", 4),
        (signal.SIGKILL, "runs/ssvd", 2),
        (signal.SIGINT, "stores/smoothed", 3),
        (signal.SIGINT, "tables/", 2),
    ],
)
def test_an_interrupted_run_ends_like_an_undisturbed_one(
    folder, study, predictions, no_report, number, part, nth
):
    path = study(RUNS, top="block_size = 100")
    script = SIGNAL_AT.format(part=part, nth=nth, number=int(number))
    stopped = subprocess.run([sys.executable, "-c", script, "run", path], capture_output=True)
    assert stopped.returncode in (-signal.SIGKILL, 130)
    assert b"Traceback" not in stopped.stderr
    recbench.run(path, out="out")
    recbench.run(path, out="calm", cache="calm-cache")
    pd.testing.assert_frame_equal(predictions(folder / "out"), predictions(folder / "calm"))
    assert not list((folder / "cache").glob("scratch/*/*"))


def test_a_chunk_damaged_during_a_fit_is_rebuilt(folder, study, no_report, monkeypatch):
    # With no blocks kept in memory, each step reads the store.
    monkeypatch.setattr("recbench.study.running.worker.resident_limit", lambda *_: 0)

    class Vandal(Listener):
        struck = False

        def working(self, text):
            if "step 2" in text and not self.struck:
                self.struck = True
                next(folder.glob("cache/stores/smoothed-*/c/0/1")).unlink()

    path, vandal = study('[[runs]]\nmodel = "ssvd"', top="block_size = 100"), Vandal()
    disturbed, calm = recbench.run(path, listener=vandal), recbench.run(path, cache="calm")
    assert vandal.struck
    assert disturbed["rmse"][0] == calm["rmse"][0]


@pytest.mark.slow
def test_a_damaged_fit_is_refitted(folder, study, predictions, no_report):
    path = study(RUNS)
    recbench.run(path, out="out")
    expected = predictions(folder / "out")
    damaged = folder / "out/runs/baseline-seed0/predictions.parquet"
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert recbench.run(path, out="out", dry_run=True)["label"].tolist() == ["baseline"]
    recbench.run(path, out="out")
    pd.testing.assert_frame_equal(predictions(folder / "out"), expected)


@pytest.mark.slow
def test_a_full_disk_gives_a_message_and_spares_earlier_results(folder, study, command, no_report):
    recbench.run(study('[[runs]]\nmodel = "baseline"'), out="out")
    before = {p: p.read_bytes() for p in (folder / "out").glob("[!.]*") if p.is_file()}

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    failed = command("run", study(RUNS), preexec_fn=limit_file_size)
    assert failed.returncode == 1
    assert "cannot write" in failed.stderr and "Traceback" not in failed.stderr
    assert {p: p.read_bytes() for p in before} == before
    assert len(recbench.load_results("out").fits) == 1


def test_a_cache_that_cannot_be_made_gives_a_message(folder, study):
    with pytest.raises(recbench.RunError, match="cannot write to the cache"):
        recbench.run(study('[[runs]]\nmodel = "ssvd"'), cache="plays.tsv/cache")


@pytest.mark.slow
def test_two_runs_share_a_cache(folder, study, command, predictions, no_report):
    path = study(RUNS, top="block_size = 40")
    both = [command("run", path, "--out", out, wait=False) for out in ("a", "b")]
    assert [process.communicate() and process.returncode for process in both] == [0, 0]
    recbench.run(path, out="alone", cache="own-cache")
    for out in ("a", "b"):
        pd.testing.assert_frame_equal(predictions(folder / out), predictions(folder / "alone"))


@pytest.mark.slow
def test_a_second_run_on_one_out_is_refused(study, command):
    with Output("out"):
        refused = command("run", study(RUNS))
    assert refused.returncode == 2
    assert "another run" in refused.stderr


@pytest.mark.parametrize("name", ["runs.csv", "report.html", "tables/accuracy.md"])
def test_out_never_overwrites_a_foreign_file(study, name):
    mine = Path("out", name)
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(recbench.InputError, match="did not write"):
        recbench.run(study('[[runs]]\nmodel = "user-mean"'), out="out")
    assert mine.read_text() == "mine"
    assert not Path("out/runs").exists()


@pytest.mark.slow
def test_a_read_only_install_with_no_home_still_runs(folder):
    # Numba is told to cache nowhere but in a folder that cannot exist.
    environment = os.environ | {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(folder / "plays.tsv/numba"),
    }
    code = "import recbench.neighbors.distance as d; print(d._mask_to_distances.stats.cache_path)"
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.stdout.strip() == b"None", done.stderr


@pytest.mark.slow
def test_a_fit_that_is_killed_halfway_goes_on_from_its_checkpoint(
    folder, study, predictions, no_report
):
    runs = '[[runs]]\nmodel = "mf"\nsolvers = ["sgd"]\nstop = { max_steps = 20, tolerance = 0 }'
    script = "from recbench.study.training import loop; loop.CHECKPOINT_SECONDS = 0"
    script += SIGNAL_AT.format(part="checkpoints/", nth=11, number=int(signal.SIGKILL))
    stopped = subprocess.run([sys.executable, "-c", script, "run", study(runs)])
    assert stopped.returncode == -signal.SIGKILL

    class Steps(Listener):
        seen: ClassVar[list] = []

        def working(self, text):
            self.seen.extend(map(int, re.findall(r"step (\d+)", text)))

    recbench.run("study.toml", out="out", listener=Steps())
    recbench.run("study.toml", out="calm")
    assert (Steps.seen[0], Steps.seen[-1]) == (11, 20)
    assert predictions(folder / "out").equals(predictions(folder / "calm"))
