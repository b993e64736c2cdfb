"""Hands the steps of a study's chains to a cluster's workers.

Dask would place each task wherever there is room. Here a worker stays with its chain, since it
holds that chain's folds and shared work, and it joins another's only when nothing else is left.
"""

import pickle
from collections import Counter, deque
from collections.abc import Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic, sleep
from typing import Any

from distributed import KilledWorker

from recbench.blocks.engine import Engine
from recbench.common.errors import InputError, RunError
from recbench.study.listener import Listener
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.task import PackedTask
from recbench.study.running.clusters import Cluster
from recbench.study.running.final_fits import unfitted
from recbench.study.running.remote import CannotTake, Site, do_steps, leave, mark_as_shared
from recbench.study.running.steps import Batch, Chain, FitStep, Step, TrialStep
from recbench.study.tuning.trials import Trial

_ATTEMPTS = 3  # at a step whose worker dies
_ROLL_CALL_SECONDS = 0.5
_TASK_SECONDS = 1.0  # quicker trials go several to a task, which itself costs about 15 ms
_MOST_TRIALS = 16  # in a task: those to come may be slower, and none is saved until it ends
_MOST_WAITING = 256  # chains that are begun and wait for another's search


@dataclass(eq=False)
class _Lane:
    """A chain that has begun."""

    chain: Chain
    owner: str = ""  # the worker that takes its steps from the front
    packed: tuple[Any, PackedTask] | None = None


@dataclass(frozen=True, eq=False)
class _Sent:
    batch: Batch
    steps: list[Step]
    future: Future[Any]


@dataclass(eq=False)
class Dispatcher:
    cluster: Cluster
    site: Site
    common: Sequence[object]  # what `site` has brought to the workers
    runs: set[RunPlan]  # those that may go to a worker
    with_stores: Collection[RunPlan]  # their trials share stores, so each search has one worker
    most: int | None  # tasks at once
    engine: Engine
    listener: Listener

    def __post_init__(self) -> None:
        self._new: deque[Chain] = deque()
        self._lanes: list[_Lane] = []
        self._left: list[Chain] = []
        self._workers: list[str] = []
        self._called = -_ROLL_CALL_SECONDS
        self._last: dict[str, _Lane] = {}  # by worker
        self._sent: dict[str, _Sent] = {}
        self._deaths = Counter[Step]()
        self._trial_seconds: dict[RunPlan, float] = {}  # as last seen, on any split

    def run(self, chains: Sequence[Chain]) -> list[Chain]:
        """Returns the chains that have steps left which no worker may take."""
        self._new.extend(chains)
        try:
            while self._sent or self._unserved():
                self._call_roll()
                self._hand_out()
                self._collect()
        finally:
            for sent in self._sent.values():
                sent.future.cancel()
            with suppress(Exception):  # it must not hide the error that has ended the run
                self.cluster.client.run(leave, on_error="ignore", callback_timeout=10)
        return [*self._left, *(lane.chain for lane in self._lanes), *self._new]

    def _call_roll(self) -> None:
        if monotonic() - self._called < (_ROLL_CALL_SECONDS if self._workers else 0):
            return
        self._workers, self._called = self.cluster.workers(), monotonic()
        for worker in [worker for worker in self._sent if worker not in self._workers]:
            if self._sent[worker].future.cancel():  # else its result has just arrived
                self._lose(self._sent.pop(worker))
        if not self._workers:
            self.listener.working("waiting for a worker")

    def _hand_out(self) -> None:
        idle = [worker for worker in self._workers if worker not in self._sent]
        for find in (self._own, self._unserved, self._to_share):
            for worker in idle:
                has_room = self.most is None or len(self._sent) < self.most
                if has_room and worker not in self._sent and (lane := find(worker)):
                    self._send(worker, lane)

    def _own(self, worker: str) -> _Lane | None:
        lane = self._last.get(worker)
        is_free = lane and lane.owner == worker and (batch := self._batch(lane)) and batch.waiting
        return lane if is_free else None

    def _unserved(self, worker: str = "") -> _Lane | None:
        """The first chain that has steps and no worker."""
        for lane in list(self._lanes):
            if (batch := self._batch(lane)) and not batch.running:
                return lane
        while self._new and len(self._lanes) - len(self._sent) < _MOST_WAITING:
            self._lanes.append(lane := _Lane(self._new.popleft()))
            if self._batch(lane):
                return lane
        return None

    def _to_share(self, worker: str) -> _Lane | None:
        """The chain that has most steps waiting, or still better the one it has helped before."""
        sizes = {}
        for lane in list(self._lanes):
            if (batch := self._batch(lane)) and batch.waiting:
                is_search = isinstance(batch.waiting[0], TrialStep)
                if not (is_search and batch.task.run in self.with_stores):
                    sizes[lane] = self._last.get(worker) is lane, len(batch.waiting)
        return max(sizes, key=sizes.__getitem__, default=None)

    def _batch(self, lane: _Lane) -> Batch | None:
        """The lane's batch, if workers may take it. A lane with no more for them is closed."""
        if lane not in self._lanes:
            return None
        batch = lane.chain.current()
        if batch and batch.waiting and not self._may_take(lane, batch):
            if not batch.running:
                self._lanes.remove(lane)
                self._left.append(lane.chain)
            return None
        if lane.chain.has_ended:
            self._lanes.remove(lane)
        return batch

    def _may_take(self, lane: _Lane, batch: Batch) -> bool:
        run = batch.task.run
        if run not in self.runs or (run.is_race and isinstance(batch.waiting[0], FitStep)):
            return False
        if lane.packed is None or lane.packed[0] is not batch.task:
            try:
                lane.packed = batch.task, PackedTask.of(batch.task, self.common)
            except Exception as error:  # whatever a plug-in holds
                self._keep_here(run, f"it cannot be pickled: {error}")
        return run in self.runs

    def _keep_here(self, run: RunPlan, reason: str) -> None:
        if run in self.runs:
            self.runs.remove(run)
            self.listener.say(f"{run.label} is fitted in this process, since {reason}")

    def _send(self, worker: str, lane: _Lane) -> None:
        batch = lane.chain.current()
        assert batch and lane.packed
        if not batch.running:
            lane.owner = worker
        # Neighbouring trials share most work, so a second worker starts from the other end.
        take = batch.waiting.popleft if lane.owner == worker else batch.waiting.pop
        steps = [take()]
        if isinstance(steps[0], TrialStep) and not self._deaths[steps[0]]:
            # Some are left for other workers, unless those have chains of their own to begin.
            share = len(batch.waiting) // (1 if self._new else 2 * len(self._workers))
            seconds = self._trial_seconds.get(batch.task.run, _TASK_SECONDS)
            more = min(share, int(_TASK_SECONDS / max(seconds, _TASK_SECONDS / _MOST_TRIALS)) - 1)
            steps += [take() for _ in range(more)]
        batch.running += 1
        message = pickle.dumps((self.site, lane.packed[1], steps))
        executor = self.cluster.client.get_executor(workers=[worker], pure=False)
        self._sent[worker] = _Sent(batch, steps, executor.submit(do_steps, message))
        self._last[worker] = lane
        self.listener.working(f"{_name(batch)}: {steps[0].text}")

    def _collect(self) -> None:
        futures = [sent.future for sent in self._sent.values()]
        if not futures:
            return sleep(0.05)
        wait(futures, _ROLL_CALL_SECONDS, FIRST_COMPLETED)
        for worker in [worker for worker, sent in self._sent.items() if sent.future.done()]:
            sent = self._sent.pop(worker)
            try:
                results = sent.future.result()
            except (KilledWorker, CancelledError):
                self._lose(sent)
            except CannotTake as reason:
                sent.batch.running -= 1
                sent.batch.waiting.extendleft(reversed(sent.steps))
                self._keep_here(sent.batch.task.run, str(reason))
            except (InputError, RunError):
                raise
            except Exception as error:
                raise RunError(f"a worker failed on {_name(sent.batch)}: {error!r}") from error
            else:
                sent.batch.running -= 1
                for step, result in zip(sent.steps, results, strict=True):
                    sent.batch.keep(step, result)
                if isinstance(results[-1], Trial):
                    seconds = max(trial.seconds for trial in results)
                    self._trial_seconds[sent.batch.task.run] = seconds
                self.cluster.note_progress()

    def _lose(self, sent: _Sent) -> None:
        """The steps are done again, unless one of them seems to be what kills the workers."""
        batch = sent.batch
        batch.running -= 1
        self._deaths.update(sent.steps)
        self.listener.say(f"A worker died during {_name(batch)}")
        cause = f"its worker died {_ATTEMPTS} times, perhaps for lack of memory"
        for step in reversed(sent.steps):
            if self._deaths[step] < _ATTEMPTS or len(sent.steps) > 1:
                batch.waiting.appendleft(step)
                continue
            if isinstance(step, TrialStep):
                batch.keep(step, Trial(error=f"KilledWorker: {cause}"))
            else:
                result = unfitted(
                    batch.task, batch.task.fits[step.number], step.choice, self.engine
                )
                result.record.notes.append(cause)
                mark_as_shared(result, self.site)
                batch.keep(step, result)
            self.cluster.note_progress()


def _name(batch: Batch) -> str:
    return f"{batch.task.run.label} on {batch.task.split.name}"
