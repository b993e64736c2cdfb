"""Does a study's jobs, in whichever process it is. A job is one trial or one fit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from recbench.blocks.chunks import DamagedStore
from recbench.blocks.workspace import Workspace
from recbench.common.torch_library import ready_device
from recbench.models.model import Context, Model
from recbench.study.listener import Listener
from recbench.study.planning.resources import resident_limit
from recbench.study.planning.task import Task
from recbench.study.running.meter import MemoryMeter

T = TypeVar("T")
J = TypeVar("J", bound="Job")

_ATTEMPTS = 3  # at a job whose stores are damaged while it runs


class Job(Protocol):
    """Plain data, so that it can be sent to another process."""

    def run(self, task: Task, worker: "Worker") -> Any: ...

    def failure(self, task: Task, cause: str) -> Any:
        """What stands for its result if it cannot be done."""


class Executor(Protocol):
    """A worker in this process, or a cluster of them."""

    def map(self, task: Task, jobs: Sequence[J]) -> Iterator[tuple[J, Any]]:
        """Each job with its result, as soon as it ends."""


class Tracebacks:
    """Shows those of failed jobs, each once. They are never saved, since they hold paths."""

    def __init__(self, listener: Listener) -> None:
        self._listener, self._seen = listener, set[str]()

    def shown(self, result: T) -> T:
        if (text := getattr(result, "traceback", "")) not in self._seen:
            self._seen.add(text)
            for line in text.splitlines():
                self._listener.say(line)
        return result


class Worker:
    """Holds the live things that jobs use, and what one job leaves for the next."""

    def __init__(
        self,
        workspace: Workspace,
        meter: MemoryMeter | None = None,
        listener: Listener | None = None,
        checkpoints: Path | None = None,
    ) -> None:
        self.workspace = workspace
        self.meter = meter or MemoryMeter()
        self.listener = listener or Listener()
        self.stage = ""  # begins the progress line
        self._checkpoints = checkpoints
        self._shared: tuple[Any, Any] | None = None
        self._open = ExitStack()
        self._tracebacks = Tracebacks(self.listener)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.release()

    def map(self, task: Task, jobs: Sequence[J]) -> Iterator[tuple[J, Any]]:
        return ((job, self._tracebacks.shown(self.do(task, job))) for job in jobs)

    def do(self, task: Task, job: Job) -> Any:
        for _ in range(_ATTEMPTS - 1):
            try:
                return job.run(task, self)
            except DamagedStore as damage:
                self.listener.say(f"{damage}; building it again")
            self.workspace.recheck_stores()
            self.release()
        return job.run(task, self)

    def load_libraries(self, model: Model) -> str:
        """Import what it requires, off its clock and its memory, and give its device."""
        device = ready_device(self.workspace.engine.device) if "torch" in model.requires else "cpu"
        for library in model.requires:
            import_module(library)
        return device

    def context(self, task: Task, seed: int) -> Context:
        """What a model gets for a fit of this task."""
        name, workspace, device = task.name, self.workspace, self.load_libraries(task.run.model)

        def progress(text: str) -> None:
            self.listener.working(f"{name}: {self.stage}{text}")

        workspace.on_build = lambda role: progress(f"building the {role} store")
        workspace.block_memory.limit = resident_limit(task.run, task.train, workspace.plan)
        return Context(seed, workspace.engine, workspace, progress=progress, device=device)

    def checkpoints(self, key: str) -> Path | None:
        """The folder for the checkpoints of the trial or fit that has this key."""
        return self._checkpoints and self._checkpoints / key

    def shared(self, settings: Any, make: Callable[[ExitStack], T]) -> T:
        """What `make` gives, kept for the following jobs as long as their `settings` are equal."""
        self.release(unless=settings)
        if self._shared is None:
            self._shared = settings, make(self._open)
        return self._shared[1]

    def release(self, unless: Any = None) -> None:
        """Let go of the folds, stores and prepared problem that the last job has left."""
        if self._shared is None or self._shared[0] != unless:
            self._shared, self.stage = None, ""
            self._open.close()
