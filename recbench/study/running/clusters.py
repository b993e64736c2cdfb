"""The workers that take a study's steps: processes started here, or those of a scheduler."""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask.config

from recbench.common.errors import RunError

LOOPBACK = "127.0.0.1"
# Ctrl-C is for the run to handle, even while a worker is still importing.
_WORKER = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from recbench.study.running.local_worker import main; main()"
)
_MOST_RESTARTS = 10  # for each job, with no step done between them
SETTINGS: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A worker that dies closes its connection. One that is silent may only be holding the GIL.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.locks.lease-timeout": "10s",
    "distributed.scheduler.locks.lease-validation-interval": "2s",
    # These would take a share of the cores that the fits need.
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.computations.nframes": 0,
}


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client

    def workers(self) -> list[str]:
        """The addresses of those that are there now."""
        try:
            return sorted(self.client.nthreads())
        except Exception as error:  # its kind depends on the moment at which the link broke
            raise RunError(
                f"the scheduler no longer answers ({error}). The same command goes on from the "
                "last saved fit"
            ) from None

    def note_progress(self) -> None:
        """A step has come to an end."""


class _LocalCluster(Cluster):
    """Its workers are plain subprocesses: multiprocessing would run the caller's script again."""

    def __init__(self, count: int) -> None:
        super().__init__(None)
        self._processes = [_start() for _ in range(count)]
        self._orders, self._restarts = b"", 0

    def connect(self, client: Any, **settings: Any) -> None:
        self.client, self._orders = client, pickle.dumps(settings)
        for process in self._processes:
            self._instruct(process)

    def workers(self) -> list[str]:
        for number, process in enumerate(self._processes):
            if process.poll() is not None:
                self._restarts += 1
                if self._restarts > _MOST_RESTARTS * len(self._processes):
                    raise RunError("the jobs' processes keep dying; run without --jobs")
                _stop(process)
                self._processes[number] = _start()
                self._instruct(self._processes[number])
        return super().workers()

    def note_progress(self) -> None:
        self._restarts = 0

    def stop(self) -> None:
        for process in self._processes:
            _stop(process)

    def _instruct(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin is not None
        with suppress(OSError):  # it has died, and will be replaced
            process.stdin.write(self._orders)
            process.stdin.flush()


def _start() -> "subprocess.Popen[bytes]":
    path = os.pathsep.join(entry or os.curdir for entry in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _WORKER],
        stdin=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": path},
    )


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), process:
        process.kill()


@contextmanager
def local_cluster(count: int, threads: int) -> Iterator[Cluster]:
    """On the loopback interface, under a key made for this run: other users cannot join it."""
    with ExitStack() as stack:
        cluster = _LocalCluster(count)  # first, since their imports take longest
        stack.callback(cluster.stop)
        from distributed import Client, LocalCluster, Security

        stack.enter_context(dask.config.set(SETTINGS))
        security = Security.temporary()
        scheduler = LocalCluster(
            n_workers=0, host=LOOPBACK, security=security, dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False}, silence_logs=logging.CRITICAL,
        )  # fmt: skip
        stack.enter_context(scheduler)
        client = stack.enter_context(Client(scheduler, set_as_default=False))
        stack.callback(cluster.stop)  # or the scheduler would wait for their steps to end
        cluster.connect(
            client, scheduler_ip=scheduler.scheduler_address, security=security, nthreads=threads
        )
        yield cluster


@contextmanager
def remote_cluster(address: str) -> Iterator[Cluster]:
    from distributed import Client

    with Client(address, timeout=10, set_as_default=False) as client:
        yield Cluster(client)
