"""Work on blocks with a scheduler and two workers in this process, on loopback."""

import time

import numpy as np
import pytest

from recbench.common.errors import RunError
from tests.blocks.test_cholesky import inverse_of, positive_definite
from tests.support import whole, workspace

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr("recbench.blocks.paused_workers.PATIENCE_SECONDS", 1)
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1",
        memory_limit=0, dashboard_address="127.0.0.1:0", silence_logs=50,
    ) as cluster:  # fmt: skip
        yield cluster


def pause(argument):
    """Pauses this task's worker, as Dask does near the memory limit."""
    worker = distributed.get_worker()
    worker.loop.add_callback(setattr, worker, "status", distributed.Status.paused)
    time.sleep(0.2)  # until the scheduler has heard of it


def test_tiles_that_wait_for_each_other_and_a_task_that_fails(cluster):
    matrix = positive_definite(12, np.random.default_rng(0))
    with workspace(4, scheduler=cluster.scheduler_address) as space:
        assert np.allclose(whole(inverse_of(matrix, space)) @ matrix, np.eye(12))
        with pytest.raises(np.linalg.LinAlgError):
            inverse_of(-matrix, space)


def test_work_stops_with_the_cause_when_every_worker_is_paused(cluster):
    with workspace(4, scheduler=cluster.scheduler_address) as space:
        with pytest.raises(RunError, match=r"Dask has paused .*higher limit"):
            space.engine.map(pause, range(50))
        with pytest.raises(RunError, match="Dask has paused every worker"):
            space.engine.map(abs, [1])


def test_work_goes_on_beside_one_paused_worker(cluster):
    with workspace(4, scheduler=cluster.scheduler_address) as space:
        space.engine.map(pause, [0])
        assert space.engine.map(time.sleep, [1.5, 1.5]) == [None, None]
        assert [worker.status.name for worker in cluster.workers.values()].count("paused") == 1


def test_a_paused_worker_that_holds_a_task_is_named(cluster):
    def pause_one(argument):
        if distributed.get_worker().name == 0:
            pause(argument)

    cluster.sync(cluster.scheduler.extensions["stealing"].stop)
    with (
        workspace(4, scheduler=cluster.scheduler_address) as space,
        pytest.raises(RunError, match=f"Dask has paused {cluster.workers[0].address}"),
    ):
        space.engine.map(pause_one, range(4))
