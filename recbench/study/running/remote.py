"""What happens on a Dask worker when it is sent steps of a study."""

import io
import pickle
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from threading import Lock
from typing import Any, BinaryIO, Self
from uuid import uuid4

import distributed
import fsspec
import numpy as np

from recbench.blocks.folder import Folder
from recbench.blocks.memory import MemoryPlan
from recbench.common.errors import InputError, RunError
from recbench.common.source_code import code_digest
from recbench.saved.arrays import pack
from recbench.saved.fits import PackedModel
from recbench.saved.json_files import checksum
from recbench.study.listener import Listener
from recbench.study.planning.estimate import check_memory
from recbench.study.planning.resources import Resources
from recbench.study.planning.task import PackedTask, Task
from recbench.study.running.final_fits import FitResult
from recbench.study.running.meter import MemoryMeter
from recbench.study.running.steps import FitStep, Step
from recbench.study.running.worker import Worker
from recbench.study.tuning.trials import Trial


class CannotTake(Exception):
    """The worker lacks what a run needs, so the client must fit it."""


@dataclass(frozen=True)
class Site:
    """What every worker needs once in a run. The data goes through the cache's scratch folder."""

    resources: Resources
    plan: MemoryPlan
    company: str  # with whom a job shares the machine, in words
    scratch: Folder
    data_file: str
    data_checksum: str  # others may be able to write to the cache, and this is a pickle
    modules: tuple[str, ...]
    code: str

    @classmethod
    def of(
        cls, resources: Resources, plan: MemoryPlan, company: str, scratch: Folder, common: Any
    ) -> Self:
        name, file = f"{uuid4().hex}.npz", io.BytesIO()
        np.savez(file, pickled=np.frombuffer(pickle.dumps(common, protocol=5), np.uint8))
        scratch.write(name, content := file.getvalue())
        modules = tuple(sorted(m for m in list(sys.modules) if m.startswith("recbench.")))
        code = code_digest(*modules)
        return cls(resources, plan, company, scratch, name, checksum(content), modules, code)

    def common(self) -> Any:
        try:
            content = self.scratch.read(self.data_file)
        except FileNotFoundError:
            raise CannotTake(f"a worker cannot see the cache at {self.scratch.url}") from None
        if checksum(content) != self.data_checksum:
            raise RunError(f"the jobs' data in {self.scratch.url} has been changed; run again")
        with np.load(io.BytesIO(content)) as file:
            pickled = file["pickled"]
        del content
        return pickle.loads(pickled)


class _Visit:
    """A worker's state during one run."""

    def __init__(self, site: Site) -> None:
        if code_digest(*site.modules) != site.code:  # its results would be saved under our keys
            raise RunError(
                "a worker has another version of recbench; install this one on all of them"
            )
        self.site, self._common = site, site.common()
        here = distributed.get_worker()
        budget = min(site.plan.budget, here.memory_manager.memory_limit or site.plan.budget)
        self._plan = replace(site.plan, budget=budget)
        resources = replace(site.resources, workers=here.state.nthreads, scheduler=None)
        self._open, self._metering = ExitStack(), ExitStack()
        self._open.enter_context(resources.thread_limits())
        workspace = self._open.enter_context(resources.workspace(self._plan))
        workspace.hardware += f", shared by {site.company}"
        self._worker = Worker(workspace, MemoryMeter(), Listener())
        self._open.callback(self._worker.release)
        self._open.push(self._metering)
        self._is_metering = False
        self._task: tuple[PackedTask, Task] | None = None
        self._accepted: set[str] = set()  # labels

    def close(self) -> None:
        self._open.close()

    def do(self, packed: PackedTask, step: Step) -> Trial | FitResult:
        if self._task is None or self._task[0] != packed:
            self._task = None
            self._worker.release()
            self._task = packed, self._unpacked(packed)
        # Sampling memory takes a little of a core, and only a final fit records it.
        if (is_fit := isinstance(step, FitStep)) != self._is_metering:
            self._metering.close()
            self._metering.enter_context(self._worker.meter if is_fit else nullcontext())
            self._is_metering = is_fit
        result = self._worker.do(self._task[1], step)
        if isinstance(result, FitResult):
            mark_as_shared(result, self.site)
            result.model = result.model and self._packed(result.model)
        return result

    def _unpacked(self, packed: PackedTask) -> Task:
        try:
            task = replace(packed.unpack(self._common), memory_plan=self._plan)
            if task.run.label not in self._accepted:
                for library in task.run.model.requires:
                    import_module(library)
                check_memory([task.run], task.train, self._plan)
        except Exception as error:
            reason = str(error).partition("; it would fit")[0]
            is_ours = isinstance(error, InputError)
            raise CannotTake(f"on a worker, {reason if is_ours else repr(error)}") from None
        self._accepted.add(task.run.label)
        return task

    def _packed(self, model: Any) -> PackedModel:
        """A model may be as large as the memory budget, so it is streamed through the cache."""
        name = f"{uuid4().hex}.npz"
        with _opened(self.site.scratch, name, "wb") as file:
            return PackedModel(pack(model, file), partial(_move, self.site.scratch, name))


def mark_as_shared(result: FitResult, site: Site) -> None:
    result.record.shared = True
    result.record.cpu += f", shared by {site.company}"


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


_turn = Lock()  # a process does one step at a time, with all of its threads
_visit: _Visit | None = None


def do_steps(message: bytes) -> list[Trial | FitResult]:
    """The Dask task. Its argument is bytes, so that Dask does not look inside for a graph."""
    global _visit
    site: Site
    steps: Sequence[Step]
    site, packed, steps = pickle.loads(message)
    with _turn:
        if _visit is None or _visit.site.data_file != site.data_file:
            _end_visit()
            _visit = _Visit(site)
        return [_visit.do(packed, step) for step in steps]


def leave() -> None:
    """Give back a run's memory and files. If a step is still running, the next run does so."""
    if _turn.acquire(blocking=False):
        try:
            _end_visit()
        finally:
            _turn.release()


def _end_visit() -> None:
    global _visit
    last, _visit = _visit, None
    if last is not None:
        last.close()
