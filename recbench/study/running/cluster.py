"""Connects to the Dask cluster that takes a study's jobs: one started here, or the user's."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from typing import Any

import dask.config
from distributed import Client, LocalCluster, Security

LOOPBACK = "127.0.0.1"
ATTEMPTS = 3  # at a job whose worker dies

_SETTINGS: dict[str, Any] = {
    "distributed.scheduler.allowed-failures": ATTEMPTS - 1,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A worker that dies closes its connection. One that is silent may only be holding the GIL.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.locks.lease-timeout": "10s",
    "distributed.scheduler.locks.lease-validation-interval": "2s",
    # Ctrl-C is for the run to handle.
    "distributed.worker.preload": ["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],
    "distributed.worker.daemon": False,  # a plug-in may start processes
    "distributed.nanny.pre-spawn-environ": {},  # Dask's would hold BLAS to one thread for good
    # These would take a share of the cores that the fits need.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.computations.nframes": 0,
}


@contextmanager
def local_client(jobs: int) -> Iterator[Client]:
    """On the loopback interface, under a key made for this run: other users cannot join it.

    The workers have no memory limit of Dask's, since their plans already share the budget.
    """
    with (
        dask.config.set(_SETTINGS),
        _caller_left_alone(),
        LocalCluster(
            n_workers=jobs, threads_per_worker=1, memory_limit=0, host=LOOPBACK,
            security=Security.temporary(), dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False}, silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):  # fmt: skip
        yield client


def remote_client(address: str) -> Client:
    return Client(address, timeout=10, set_as_default=False)


@contextmanager
def _caller_left_alone() -> Iterator[None]:
    """Starting a worker would run the caller's script again, and change its environment."""
    main = sys.modules["__main__"]
    spec, had_seed = getattr(main, "__spec__", None), "PYTHONHASHSEED" in os.environ
    main.__spec__ = ModuleSpec("__main__", None)  # which multiprocessing never imports
    try:
        yield
    finally:
        main.__spec__ = spec
        if not had_seed:
            os.environ.pop("PYTHONHASHSEED", None)
