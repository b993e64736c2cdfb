"""How a study's jobs travel to another process, and what happens to them there."""

import atexit
import io
import pickle
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO, Self
from uuid import uuid4

import cloudpickle
import dask.config
import fsspec

from recbench import registry
from recbench.blocks.folder import Folder
from recbench.blocks.memory import MemoryPlan
from recbench.common.errors import InputError, RunError
from recbench.common.source_code import code_digest
from recbench.saved.arrays import pack
from recbench.saved.fits import PackedModel
from recbench.saved.json_files import checksum
from recbench.study.file.plugins import Plugin
from recbench.study.listener import Listener
from recbench.study.planning.estimate import check_memory
from recbench.study.planning.resources import Resources
from recbench.study.planning.task import Task
from recbench.study.running.fit import FitResult
from recbench.study.running.meter import MemoryMeter, release_memory
from recbench.study.running.worker import Job, Worker

_BELOW_PAUSE = 0.95  # a fit's share of the memory at which Dask would pause its worker


class NotForWorkers(Exception):
    """A worker cannot do this job, so the client must."""


@dataclass(frozen=True)
class JobSettings:
    """What every worker needs once in a run.

    The data goes through the cache's scratch folder, since scattered data is lost with its worker.
    """

    resources: Resources
    plan: MemoryPlan
    shared_by: str  # who shares a worker's machine, in words
    checkpoints: Path
    plugins: tuple[Plugin, ...]
    scratch: Folder
    data_checksum: str  # others may be able to write to the cache, and the data is a pickle
    modules: tuple[str, ...]
    code: str

    @classmethod
    def of(cls, common: Sequence[object], *, scratch: Folder, **settings: Any) -> Self:
        """`common` holds the large objects that all tasks share: the data and its splits."""
        scratch.write("data", content := pickle.dumps(common, protocol=5))
        modules = tuple(sorted(m for m in list(sys.modules) if m.startswith("recbench.")))
        checks: dict[str, Any] = {"data_checksum": checksum(content), "code": code_digest(*modules)}
        return cls(scratch=scratch, modules=modules, **checks, **settings)

    def common(self) -> Sequence[object]:
        try:
            content = self.scratch.read("data")
        except FileNotFoundError:
            raise NotForWorkers(f"a worker cannot see the cache at {self.scratch.url}") from None
        if checksum(content) != self.data_checksum:
            raise RunError(f"the jobs' data in {self.scratch.url} has been changed; run again")
        return pickle.loads(content)

    def message(self, task: Task, jobs: Sequence[Job], common: Sequence[object]) -> bytes:
        """The argument of `do_jobs`. It is bytes, so that Dask does not look inside for a graph."""
        own = [name for name in task.evaluate.metrics if not registry.metrics.is_built_in(name)]
        metrics = {name: registry.metrics.get(name) for name in own}
        places = {id(value): place for place, value in enumerate(common)}

        class Pickler(cloudpickle.Pickler):  # which sends the classes of a notebook whole
            def persistent_id(self, value: object) -> int | None:
                return places.get(id(value))

        Pickler(file := io.BytesIO()).dump((replace(task), jobs, metrics))  # less its cut rows
        # Apart, since plug-in files must run before their classes are unpickled.
        return pickle.dumps((self, file.getvalue()))

    @contextmanager
    def worker(self, threads: int, listener: Listener | None = None) -> Iterator[Worker]:
        """One job's share of this machine. Its meter leaves out the processes that run already."""
        resources = replace(self.resources, workers=threads, scheduler=None)
        # Another machine may not see the output folder.
        checkpoints = self.checkpoints if self.checkpoints.parent.is_dir() else None
        with (
            resources.thread_limits(),
            resources.workspace(self.plan) as workspace,
            MemoryMeter() as meter,
            Worker(workspace, meter, listener, checkpoints) as worker,
        ):
            workspace.hardware += f", shared by {self.shared_by}"
            yield worker

    def mark(self, result: object) -> None:
        """Have a fit's record say that it did not have the machine to itself."""
        if isinstance(result, FitResult):
            result.record.shared = True
            result.record.cpu += f", shared by {self.shared_by}"


class RemoteWorker:
    """What another process holds during one run."""

    def __init__(self, settings: JobSettings, threads: int) -> None:
        if code_digest(*settings.modules) != settings.code:  # its results would get our keys
            raise RunError(
                "a worker has another version of recbench; install this one on all of them"
            )
        self.settings, self._common = settings, settings.common()
        self._open = ExitStack()
        self._worker = self._open.enter_context(settings.worker(threads))
        self._task: Task | None = None

    def close(self) -> None:
        self._open.close()

    def do(self, content: bytes) -> list[Any]:
        try:
            task, jobs = self._unpacked(content)
        except Exception as error:
            reason = str(error).partition("; it would fit")[0]
            is_ours = isinstance(error, InputError)
            raise NotForWorkers(f"on a worker, {reason if is_ours else repr(error)}") from None
        results = [self._worker.do(task, job) for job in jobs]
        for result in results:
            if isinstance(result, FitResult) and result.model:
                result.model = self._packed(result.model)
        return results

    def _unpacked(self, content: bytes) -> tuple[Task, Sequence[Job]]:
        for plugin in self.settings.plugins:
            if not plugin.is_loaded:
                plugin.run()
        common, plan = self._common, self._worker.workspace.plan

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, place: int) -> object:
                return common[place]

        task, jobs, metrics = Unpickler(io.BytesIO(content)).load()
        for name, metric in metrics.items():
            registry.metrics.register(name)(metric)
        if self._task is None or self._task.name != task.name:  # else its rows are cut already
            self._task = None
            self._worker.release()
            task = replace(task, memory_plan=plan)
            self._worker.load_libraries(task.run.model)
            check_memory([task.run], task.train, plan)
            self._task = task
        return self._task, jobs

    def _packed(self, model: Any) -> PackedModel:
        """A model may be as large as the memory budget, so it is streamed through the cache."""
        folder, name = self.settings.scratch, f"{uuid4().hex}.npz"
        with _opened(folder, name, "wb") as file:
            return PackedModel(pack(model, file), partial(_move, folder, name))


def _move(folder: Folder, name: str, target: BinaryIO) -> None:
    with _opened(folder, name, "rb") as file:
        shutil.copyfileobj(file, target)
    folder.remove([name])


@contextmanager
def _opened(folder: Folder, name: str, mode: str) -> Iterator[BinaryIO]:
    system, path = fsspec.url_to_fs((folder / name).address, use_listings_cache=False)
    try:
        with system.open(path, mode) as file:
            yield file
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise RunError(f"cannot pass a model on through {folder.url}: {cause}") from None


_busy = Lock()  # a process does one job at a time, with all of its threads
_current: RemoteWorker | None = None


def do_jobs(message: bytes) -> list[Any]:
    """The Dask task."""
    import distributed

    global _current
    (settings, content), here = pickle.loads(message), distributed.get_worker()
    with _busy:
        if _current is None or _current.settings.scratch.url != settings.scratch.url:
            _close_current()
            plan = settings.plan
            if limit := here.memory_manager.memory_limit:
                pause = dask.config.get("distributed.worker.memory.pause") or 1
                plan = replace(plan, budget=min(plan.budget, int(_BELOW_PAUSE * pause * limit)))
            threads = here.state.nthreads if settings.resources.scheduler else plan.workers
            _current = RemoteWorker(replace(settings, plan=plan), threads)
        results = _current.do(content)
        if here.status == distributed.Status.paused:
            _close_current()  # Dask lets it go on only once the memory is given back
        return results


@atexit.register  # a local worker ends with its run
def end_run() -> None:
    """Give back a run's memory and files. If a job is still running, the next run does so."""
    if _busy.acquire(blocking=False):
        try:
            _close_current()
        finally:
            _busy.release()


def _close_current() -> None:
    global _current
    last, _current = _current, None
    if last is not None:
        last.close()
        del last
        release_memory()
