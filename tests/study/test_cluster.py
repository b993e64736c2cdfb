"""A real scheduler and two workers on loopback, with the cache in a folder or on a local S3."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from threading import Timer

import numpy as np
import psutil
import pytest
from scipy import sparse

import recbench
from benchmarks.solving import solve
from recbench.blocks.cache import Cache
from recbench.common.errors import RunError
from recbench.solvers.dense import DenseProblem
from recbench.solvers.loop import Loop
from recbench.study.file.spec import Stop
from recbench.study.listener import Listener
from tests.local_s3 import free_port, local_s3
from tests.support import store_of, workspace

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("no_report")

RUNS = """
[evaluate]
k = [5]
[[runs]]
model = "smoother"
[[runs]]
model = "ssvd"
solvers = ["als", "svd", "vectorized", "loop", { name = "sgd", shuffle = true }]
params = { min_similarity = 0.1 }
stop = { max_steps = 3 }
"""


@pytest.fixture(scope="module")
def s3():
    with local_s3() as system:
        system.mkdir("bucket")
        yield "s3://bucket/cache"


@pytest.fixture
def cluster(folder, s3):
    address = f"tcp://127.0.0.1:{free_port()}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*arguments):
            line = [sys.executable, "-m", "dask", *arguments, *local]
            process = subprocess.Popen(line, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", address.rpartition(":")[2], "--no-jupyter")
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        client = stack.enter_context(distributed.Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield address, workers, client


@pytest.mark.slow
def test_a_cluster_gives_the_threaded_result_though_a_worker_is_killed(
    folder, study, cluster, predictions
):
    address, workers, client = cluster
    path = study(RUNS, top="block_size = 64")

    class Killer(Listener):
        def working(self, text):
            if "smoothed store" in text and workers[0].poll() is None:
                Timer(0.2, workers[0].kill).start()

    recbench.run(path, out="cluster", scheduler=address, cache="shared", listener=Killer())
    recbench.run(path, out="threads")
    np.testing.assert_allclose(
        predictions(folder / "cluster"), predictions(folder / "threads"), atol=1e-4
    )
    assert workers[0].poll() == -9
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert "cluster" in json.loads((folder / "cluster/manifest.json").read_text())["cpu"]


@pytest.mark.slow
def test_workers_write_to_s3_and_no_block_passes_through_the_client(
    folder, study, cluster, s3, predictions, monkeypatch
):
    path = study(RUNS, top="block_size = 128")
    on_threads = recbench.run(path, out="threads")
    monkeypatch.delattr("recbench.blocks.chunks.Chunks.write")
    monkeypatch.delattr("recbench.blocks.chunks.Chunks.packed")

    class Listening(Listener):
        addresses = frozenset()

        def working(self, text):
            connections = psutil.Process(os.getpid()).net_connections()
            self.addresses |= {c.laddr.ip for c in connections if c.status == "LISTEN"}

    listening = Listening()
    runs = recbench.run(path, out="s3", scheduler=cluster[0], cache=s3, listener=listening)
    for column in ("ndcg@5", "popularity@5"):
        assert runs[column].tolist() == pytest.approx(on_threads[column].tolist())
    np.testing.assert_allclose(
        predictions(folder / "s3"), predictions(folder / "threads"), atol=1e-4
    )
    assert listening.addresses == {"127.0.0.1"}  # the test's own S3 server

    assert recbench.run(path, scheduler=cluster[0], cache=s3)["prepare_reused"].all()
    assert Cache(s3).clear() > 0
    assert not Cache(s3).files()


@pytest.mark.slow
def test_fits_and_trials_go_to_the_workers_and_their_models_come_back(study, cluster, s3):
    tuned = "tune = { user_ridge = { low = 1, high = 50 } }\ntuning = { trials = 6 }"
    path = study(f'[[runs]]\nmodel = "smoother"\n[[runs]]\nmodel = "baseline"\n{tuned}')
    serial = recbench.run(path)
    for jobs, shared in ((None, [False, True]), (2, [True, True]), (1, [False, False])):
        runs = recbench.run(path, out=f"out{jobs}", scheduler=cluster[0], cache=s3, jobs=jobs)
        assert runs["cpu"].str.contains("shared").tolist() == shared
        assert runs["params"].tolist() == serial["params"].tolist()
        assert runs["rmse"].tolist() == pytest.approx(serial["rmse"].tolist())
        assert recbench.load_model(f"out{jobs}/runs/baseline-seed0").can_rate
    assert not [name for name in Cache(s3).files() if name.startswith("scratch")]
    Cache(s3).clear()


@pytest.mark.slow
def test_a_block_that_takes_several_tasks_and_a_worker_with_other_code(cluster, monkeypatch):
    matrix = np.random.default_rng(0).normal(size=(330, 340)).astype(np.float32)
    found = []
    for scheduler in (None, cluster[0]):
        with workspace(1, scheduler=scheduler) as space:
            problem = DenseProblem(store_of(matrix, (330, 330), space), 0.1, space)
            solver = Loop(learning_rate=0.01, shuffle=True)
            found.append(solve(problem, solver, Stop(max_steps=1), rank=1, seed=0).factors)
    np.testing.assert_array_equal(np.vstack(found[0]), np.vstack(found[1]))

    with workspace(1, scheduler=cluster[0]) as space:
        history = sparse.eye_array(330, format="csr")[::7]
        assert (store_of(matrix, (99, 99), space).rdot(history, space) == matrix[::7]).all()

    monkeypatch.setattr("recbench.blocks.engine.code_digest", lambda *modules: "other")
    with workspace(1, scheduler=cluster[0]) as space, pytest.raises(RunError, match="version"):
        space.engine.map(abs, [1])
