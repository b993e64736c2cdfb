"""The settings of one run that are not part of the study: where, and with how much."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow
from threadpoolctl import threadpool_limits

from recbench.blocks import cgroups
from recbench.blocks.cache import Cache
from recbench.blocks.engine import Engine
from recbench.blocks.memory import MIB, RUNTIME_BYTES, MemoryPlan, default_budget, parse_size
from recbench.blocks.workspace import Workspace
from recbench.common.errors import InputError, unknown_name
from recbench.common.limits import MAX_WORKERS
from recbench.common.torch_library import DEVICES, ready_device
from recbench.data.dataset import Dataset
from recbench.data.training import Training
from recbench.models.factor.model import FactorModel
from recbench.study.file.source import Study
from recbench.study.planning.estimate import check_memory, held_bytes
from recbench.study.planning.run_plan import RunPlan
from recbench.study.running.meter import cpu_name


@dataclass(frozen=True)
class Resources:
    """Plain data, which travels in a task."""

    data: str | Path | None
    cache: Cache
    memory: int
    workers: int
    scheduler: str | None
    flags: Sequence[str]  # those that were given and that bear on the figures
    jobs: int | None = None  # processes that fit at once; None leaves it to the scheduler, if any
    device: str = "auto"

    @classmethod
    def of(
        cls,
        data: str | Path | None = None,
        cache: str | Path | None = None,
        memory: str | int | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        cache_limit: str | int | None = None,
        jobs: int | None = None,
        device: str = "auto",
    ) -> Self:
        for flag, count in (("--workers", workers), ("--jobs", jobs)):
            if count is not None and not 1 <= count <= MAX_WORKERS:
                raise InputError(f"{flag} must be from 1 to {MAX_WORKERS}, not {count}")
        if device not in DEVICES:
            raise unknown_name("device", str(device), DEVICES)
        if device in ("cuda", "mps") and scheduler is None:  # a cluster's workers look for theirs
            ready_device(device)
        budget = default_budget() if memory is None else parse_size(memory)
        flags = [] if memory is None else ["--memory", f"{-(-budget // MIB)}M"]
        flags += [] if workers is None else ["--workers", str(workers)]
        flags += [] if jobs is None else ["--jobs", str(jobs)]
        flags += [] if device == "auto" else ["--device", device]
        if workers is None:  # as many as the budget can feed
            cores = cgroups.usable_cores()
            workers = max(1, min(cores, (budget - RUNTIME_BYTES) // (48 * MIB)))
        return cls(data, Cache(cache, cache_limit), budget, workers, scheduler, flags, jobs, device)

    def load(self, study: Study, progress: Callable[[str], None] = lambda text: None) -> Dataset:
        return study.load(self.data, max(self.memory, RUNTIME_BYTES), self.workers, progress)

    def memory_plan(self, study: Study, dataset: Dataset) -> MemoryPlan:
        return MemoryPlan(self.memory, self.workers, held_bytes(dataset), study.spec.block_size)

    @contextmanager
    def thread_limits(self) -> Iterator[None]:
        """Holds the libraries' own thread pools to `workers`, outside the fits too."""
        before = pyarrow.cpu_count()
        pyarrow.set_cpu_count(self.workers)
        try:
            with threadpool_limits(self.workers):
                yield
        finally:
            pyarrow.set_cpu_count(before)

    @contextmanager
    def workspace(self, plan: MemoryPlan) -> Iterator[Workspace]:
        self.cache.check()
        with Engine(self.workers, self.scheduler, self.device) as engine:
            engine.preload("recbench.models", "recbench.solvers")
            hardware = f"{cpu_name(engine)}, {engine.slots} threads"
            with Workspace(engine, self.cache, plan, hardware) as workspace:
                yield workspace


def resident_limit(run: RunPlan, train: Training, plan: MemoryPlan) -> int:
    """The bytes of blocks that a run may keep in memory: none unless a solver rereads a store."""
    if not (isinstance(run.model, FactorModel) and run.model.problem_kind == "dense"):
        return 0
    try:
        return plan.resident_bytes_beside(check_memory([run], train, plan))
    except InputError:  # only a study's first split is held to the estimate
        return 0
