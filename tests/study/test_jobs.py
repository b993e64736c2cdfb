"""Fits and trials in other processes, which recbench starts on the loopback interface."""

import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import pandas as pd
import psutil
import pytest

import recbench
from recbench import InputError
from recbench.study.listener import Listener

pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("no_report")

PLUGIN = """
import os, time
from contextlib import suppress
from pathlib import Path
import numpy as np
import recbench

def note(what):
    with open("notes.txt", "a") as file:
        file.write(f"{what} {os.getpid()}\\n")

def ones(rows, columns, size):
    note("built")
    time.sleep(1)  # long enough for another worker to ask for the store
    return np.ones((size, size), np.float32)[rows, columns]

@recbench.registry.models.register("offset")
class Offset(recbench.Model):
    shift: float = 0.0
    stores: bool = False

    def fit(self, train, context):
        note("fit")
        if self.stores:
            context.workspace.matrix("ones", (8, 8), ones, size=8)
        if self.shift == 13 or (self.shift == 7 and Path("die").exists()):
            Path("die").unlink(missing_ok=True)
            os.kill(os.getpid(), 9)
        if self.shift == 14:
            raise LookupError(os.getpid())
        if self.shift == 99:
            note("hanging")
            time.sleep(600 * Path("hang").exists())
        mean = train.rows.value.mean() + self.shift / 10
        return recbench.FactorPredictor.of_offsets(mean, *map(np.zeros, train.shape))
"""
RUNS = """
[split]
seeds = [0, 1]
[evaluate]
k = [5]
[stop]
max_steps = 4
[[runs]]
model = "offset"
label = "stored"
params = { stores = true }
[[runs]]
model = "offset"
tune = { shift = [-3, 0, 1, 2, 7, 8, 9] }
[[runs]]
model = "mf"
tune = { reg = { low = 0.01, high = 10, log = true }, rank = [2, 4] }
tuning = { trials = 7, once = true }
sensitivity = ["reg"]
[[runs]]
model = "mf"
label = "less"
ablation_of = "mf"
params = { rank = 1 }
[[runs]]
model = "mf"
label = "race"
solvers = ["als", "vectorized"]
tune = { reg = [0.1, 1] }
[[runs]]
model = "ease"
[[runs]]
model = "unsendable"
"""
TOP = 'plugins = ["mine.py"]\nmodel_seeds = [0, 1]'


class Said(Listener):
    def __init__(self):
        self.lines, self.addresses = [], set()

    def say(self, line):
        self.lines.append(line)

    def finished(self, fit):
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                connections = process.net_connections()
                self.addresses |= {c.laddr.ip for c in connections if c.status == "LISTEN"}


class Unsendable(recbench.Model):
    """Its module is one that no worker can import."""

    def fit(self, train, context):
        return recbench.registry.models.get("offset")().fit(train, context)


Unsendable.__module__ = "only_here"


def notes(what):
    lines = Path("notes.txt").read_text().splitlines() if Path("notes.txt").exists() else []
    return Counter(int(line.split()[1]) for line in lines if line.startswith(what))


@pytest.mark.slow
def test_jobs_give_the_serial_result_though_a_worker_is_killed(
    study, plugin, register, monkeypatch
):
    plugin(PLUGIN)
    monkeypatch.setitem(sys.modules, "only_here", module := ModuleType("only_here"))
    module.Unsendable = Unsendable
    register("unsendable", Unsendable)
    path, said = study(RUNS, top=TOP), Said()
    Path("die").touch()
    recbench.run(path, out="jobs", jobs=2, workers=2, memory="3G", listener=said)
    assert sum(notes("built").values()) == 1 and len(notes("fit")) >= 3
    assert not Path("die").exists()
    assert sum("unsendable is fitted in this process" in line for line in said.lines) == 1
    assert said.addresses == {"127.0.0.1"}
    assert not any(psutil.pid_exists(pid) for pid in set(notes("fit")) - {os.getpid()})
    assert not list(Path("cache/scratch").glob("*/*.npz"))

    recbench.run(path, out="serial", workers=1, memory="3G", cache="other")
    found, wanted = map(recbench.load_results, ("jobs", "serial"))
    for ours, theirs in zip(found.fits, wanted.fits, strict=True):
        assert ours.status != "failed"
        assert (ours.key, ours.params, ours.scores) == (theirs.key, theirs.params, theirs.scores)
        assert ours.shared == ("2 jobs" in ours.cpu) == (ours.label not in ("race", "unsendable"))
        for name in ("trials", "sensitivity"):
            tables = [results.table(ours.run, name) for results in (found, wanted)]
            if any(table is not None for table in tables):
                pd.testing.assert_frame_equal(*(table.drop(columns="seconds") for table in tables))
    run = found.fits[-5].run
    lists = [recbench.load_model(f"{out}/runs/{run}") for out in ("jobs", "serial")]
    user = lists[0].users.ids[0]
    pd.testing.assert_frame_equal(*(model.recommend(user).items for model in lists))


@pytest.mark.slow
def test_a_fit_that_kills_every_worker_fails_alone(study, plugin):
    plugin(PLUGIN)
    runs = '[[runs]]\nmodel = "offset"\n[[runs]]\nmodel = "offset"\nlabel = "deadly"\n'
    runs += 'params.shift = 13\n[[runs]]\nmodel = "offset"\nlabel = "wrong"\nparams.shift = 14'
    found = recbench.run(
        study(runs, top='plugins = ["mine.py"]'), jobs=2, listener=(said := Said())
    )
    assert found["status"].tolist() == ["converged", "failed", "failed"]
    assert "    raise LookupError(os.getpid())" in said.lines
    assert f"LookupError: {os.getpid()}" not in said.lines
    assert "died 3 times" in found["notes"][1]


@pytest.mark.slow
def test_workers_end_with_a_killed_run_which_then_resumes(study, plugin, command):
    plugin(PLUGIN)
    runs = '[[runs]]\nmodel = "offset"\ntune = { shift = [99, 1, 2, 3, 4, 5] }'
    path, log = study(runs, top='plugins = ["mine.py"]'), Path("out/.recbench/trials.log")
    Path("hang").touch()
    with command("run", path, "--jobs", 2, "--memory", "3G", wait=False) as process:
        deadline = time.monotonic() + 200
        while not (log.exists() and log.read_text().count("\n") == 5 and notes("hanging")):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        workers = [psutil.Process(pid) for pid in notes("fit")]
        process.kill()
        process.communicate(timeout=60)  # the workers hold its pipes until they end
    assert len(workers) == 2
    for file in ("hang", "notes.txt"):
        Path(file).unlink()
    assert recbench.run(path, out="out")["status"].tolist() == ["converged"]
    assert sum(notes("fit").values()) == 2  # the trial that hung, and the fit


def test_jobs_keep_within_the_memory_budget(study):
    path, said = study('[split]\nseeds = [0, 1]\n[[runs]]\nmodel = "baseline"'), Said()
    assert (
        not recbench.run(path, jobs=2, memory="1G", listener=said)["cpu"].str.contains("job").any()
    )
    assert any("room for 1 of the 2 jobs" in line for line in said.lines)
    with pytest.raises(InputError, match="--jobs must be from 1"):
        recbench.run(path, jobs=0)


@pytest.mark.slow
def test_a_script_with_no_guard_is_not_run_again_by_the_workers(study):
    study('[split]\nseeds = [0, 1]\n[[runs]]\nmodel = "baseline"')
    script = """import os, recbench
print("begun")
before = dict(os.environ)
print(recbench.run("study.toml", jobs=2, memory="3G")["cpu"].str.contains("2 jobs").all())
print({n for n in os.environ.keys() - before.keys() if "NUM_THREADS" in n or "SEED" in n})
"""
    Path("script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["begun", "True", "set()"], "")


LEAKY = """
import distributed, numpy as np, recbench
leaked = []

@recbench.registry.models.register("leaky")
class Leaky(recbench.Model):
    size: int = 0

    def fit(self, train, context):
        try:
            worker = distributed.get_worker()
        except ValueError:
            worker = None
        if worker and len(leaked) < self.size:  # up to just past the share at which Dask pauses it
            room = 0.85 * worker.memory_manager.memory_limit - worker.monitor.get_process_memory()
            leaked.append(np.ones(int(room), np.uint8))
            while worker.status.name != "paused":
                pass
        mean = train.rows.value.mean() + self.size
        return recbench.FactorPredictor.of_offsets(mean, *map(np.zeros, train.shape))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("leaky_splits", "all_pause"), [([0], False), ([0, 1], True)])
def test_a_study_ends_though_dask_pauses_workers_for_good(
    study, plugin, monkeypatch, leaky_splits, all_pause
):
    from distributed import LocalCluster

    plugin(LEAKY.replace("< self.size:", f"< self.size * (int(train.split[4]) in {leaky_splits}):"))
    runs = '[split]\nseeds = [0, 1, 2, 3]\n[[runs]]\nmodel = "leaky"\nparams.size = 1'
    path, said = study(runs, top='plugins = ["mine.py"]'), Said()
    monkeypatch.setattr("recbench.blocks.paused_workers.PATIENCE_SECONDS", 3)
    with LocalCluster(
        n_workers=2, threads_per_worker=1, memory_limit="1500MiB", host="127.0.0.1",
        dashboard_address="127.0.0.1:0", silence_logs=50,
    ) as cluster:  # fmt: skip
        address = cluster.scheduler_address
        found = recbench.run(path, scheduler=address, jobs=2, memory="1400M", listener=said)
        paused = [w.status.name == "paused" for w in cluster.scheduler.workers.values()]
    assert sum(paused) == len(leaky_splits)
    assert found["rmse"].tolist() == recbench.run(path)["rmse"].tolist()
    assert any("Dask has paused every worker" in line for line in said.lines) == all_pause
    assert found["cpu"].str.contains("shared").all() != all_pause
