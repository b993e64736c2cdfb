"""Runs tasks through Dask, on this process's threads or on a cluster."""

import sys
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from itertools import count
from operator import getitem
from typing import Any, Self, TypeVar
from uuid import uuid4

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the thread limits reach it)
from threadpoolctl import ThreadpoolController

from recbench.blocks.paused_workers import wait_for
from recbench.common.errors import InputError, RunError
from recbench.common.source_code import code_digest

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[int, int], None]  # takes the numbers of tasks that have ended, and of all


def no_progress(ended: int, total: int) -> None:
    pass


def task_key(name: str, number: int) -> tuple[str, int]:
    """Keys under which Dask starts tasks in the order of their numbers.

    A store's heavy blocks come first. Left for last, they would keep the other threads idle.
    """
    return name, 10**12 - 1 - number  # Dask compares keys as text, and starts with the greatest


class Engine:
    """At most `workers` busy threads. Inside `with`, BLAS runs on one thread per task."""

    def __init__(self, workers: int = 1, scheduler: str | None = None, device: str = "cpu") -> None:
        self.workers = workers
        self.scheduler = scheduler
        self.device = device  # as asked for, for the models that use PyTorch
        self.tasks_run = 0
        self._pool: ThreadPoolExecutor | None = None
        self._client: Any = None
        self._open = ExitStack()

    def __reduce__(self) -> tuple[Any, ...]:
        """It comes back closed, with no threads and no connection."""
        return Engine, (self.workers, self.scheduler, self.device)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(ThreadpoolController().limit(limits=1))
            self._pool = ThreadPoolExecutor(self.workers)
            stack.callback(self._pool.shutdown, cancel_futures=True)
            if self.scheduler:
                self._client = stack.enter_context(_connect(self.scheduler))
            self._open = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()
        self._pool = self._client = None

    @property
    def is_remote(self) -> bool:
        return self._client is not None

    @property
    def slots(self) -> int:
        """How many tasks `map` runs at once."""
        if self._client is None:
            return self.workers
        return max(1, sum(self._client.nthreads().values()))

    def preload(self, *packages: str) -> None:
        """Have a cluster's workers import what this process has imported of these packages.

        Their kernels, and those of the stores, then compile now, off any fit's clock.
        """
        if self._client is not None:
            modules = ["recbench.blocks.writer", *_imported(*packages)]
            self._client.run(_import, modules, on_error="ignore")  # a task will show any fault

    def map_here(self, function: Callable[[T], R], arguments: Iterable[T]) -> list[R]:
        """One call per argument on this process's threads, for work on arrays in memory.

        These last about a millisecond, too little to pay for a graph.
        """
        arguments = list(arguments)
        if self._pool is None or self.workers == 1 or len(arguments) <= 1:
            return [function(argument) for argument in arguments]
        return list(self._pool.map(function, arguments))

    def map(self, function: Callable[[T], R], arguments: Iterable[T]) -> list[R]:
        """One Dask task per argument."""
        name = f"recbench-{uuid4().hex}"
        graph = {task_key(name, n): (partial(function, one),) for n, one in enumerate(arguments)}
        return self.compute(graph, list(graph))

    def compute(
        self,
        graph: Mapping[Any, Any],
        keys: list[Any],
        progress: Progress = no_progress,
    ) -> list[Any]:
        """These results of a Dask graph, computed on the cluster if there is one.

        A task may run twice when a worker dies, so it must not depend on running once.
        """
        self.tasks_run += len(graph)
        if not graph:
            return []
        if self._client is not None:
            return self._compute_on_cluster(graph, keys, progress)
        import dask.local  # a model that is fitted in memory does without Dask
        import dask.threaded

        ended = count(1)

        def report(*task: Any) -> None:
            progress(next(ended), len(graph))

        callbacks = [(None, None, None, report, None)]  # the fourth is called after each task
        if self._pool is None or self.workers == 1:
            return list(dask.local.get_sync(graph, keys, callbacks=callbacks))
        return list(dask.threaded.get(graph, keys, pool=self._pool, callbacks=callbacks))

    def _compute_on_cluster(
        self, graph: Mapping[Any, Any], keys: list[Any], progress: Progress
    ) -> list[Any]:
        modules = _imported("recbench")  # a task can hold code of any of them
        prepare = (partial(_prepare_worker, modules, code_digest(*modules)),)
        prepared = {key: (getitem, [prepare, task], 1) for key, task in graph.items()}
        futures = self._client.get(prepared, keys, sync=False)
        try:
            wait_for(self._client, futures, graph, progress)
            return list(self._client.gather(futures))
        finally:
            for future in futures:
                future.release()  # after an error, this cancels the tasks that are left


def _prepare_worker(modules: list[str], code: str) -> None:
    if code_digest(*modules) != code:  # its blocks would be stored under our key
        raise RunError("a worker has another version of recbench; install this one on all of them")
    # Left in place: restoring the limit would lift it under the worker's other running tasks.
    ThreadpoolController().limit(limits=1)


def _imported(*packages: str) -> list[str]:
    prefixes = tuple(f"{package}." for package in packages)
    return sorted(name for name in list(sys.modules) if name.startswith(prefixes))


def _import(modules: Iterable[str]) -> None:
    for module in modules:
        import_module(module)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs the cluster extra: pip install ".[cluster]"') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    try:
        client.wait_for_workers(1, timeout=60)
    except TimeoutError:
        client.close()
        raise RunError(f"the scheduler at {address} has had no worker for a minute") from None
    return client
