"""A real scheduler and two workers on loopback, with the cache in a folder or on a local S3."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from threading import Timer

import numpy as np
import psutil
import pytest

import recbench
from recbench.study.listener import Listener

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("no_report")

RUNS = """
[evaluate]
k = [5]
[[runs]]
model = "smoother"
[[runs]]
model = "ssvd"
solvers = ["als", "svd"]
params = { min_similarity = 0.1 }
stop = { max_steps = 3 }
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def s3():
    servers = pytest.importorskip("moto.server")
    server = servers.ThreadedMotoServer("127.0.0.1", free_port(), verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        pytest.importorskip("s3fs").S3FileSystem().mkdir("bucket")
        yield "s3://bucket/cache"
    server.stop()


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


def test_workers_write_to_s3_and_the_client_writes_no_block(
    folder, study, cluster, s3, predictions, monkeypatch
):
    path = study(RUNS, top="block_size = 128")
    recbench.run(path, out="threads")
    monkeypatch.delattr("recbench.blocks.chunks.Chunks.write")

    class Listening(Listener):
        addresses = frozenset()

        def working(self, text):
            connections = psutil.Process(os.getpid()).net_connections()
            self.addresses |= {c.laddr.ip for c in connections if c.status == "LISTEN"}

    listening = Listening()
    recbench.run(path, out="s3", scheduler=cluster[0], cache=s3, listener=listening)
    np.testing.assert_allclose(
        predictions(folder / "s3"), predictions(folder / "threads"), atol=1e-4
    )
    assert listening.addresses == {"127.0.0.1"}  # the test's own S3 server

    from recbench.blocks.cache import Cache

    assert recbench.run(path, scheduler=cluster[0], cache=s3)["prepare_reused"].all()
    assert Cache(s3).clear() > 0
    assert not Cache(s3).files()
