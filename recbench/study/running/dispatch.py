"""Sends a study's jobs to a Dask cluster, as futures that Dask places and retries."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent import futures as threads
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from time import monotonic
from typing import Any

from distributed import Client, Future, KilledWorker, wait

from recbench.blocks import paused_workers
from recbench.common.errors import InputError, RunError
from recbench.common.limits import MAX_WORKERS
from recbench.study.listener import Listener
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.task import Task
from recbench.study.running.cluster import ATTEMPTS
from recbench.study.running.fit import FitJob, FitResult
from recbench.study.running.remote import JobSettings, NotForWorkers, do_jobs, end_run
from recbench.study.running.worker import J, Tracebacks

_CHECK_SECONDS = 1.0
_FUTURE_SECONDS = 1.0  # quicker trials go several to a future, which itself costs about 15 ms
_MOST_TRIALS = 16  # in a future: those to come may be slower, and none is saved until it ends


@dataclass(eq=False)
class ClusterExecutor:
    """A thread for each worker sees one task through, and keeps one future of it under way.

    The worker that has just ended a trial is then the idle one, so Dask gives it the search's next
    trial, and their shared work is done once. Spare workers are divided among the threads.
    """

    client: Client
    settings: JobSettings
    common: Sequence[object]  # what `settings` has brought to the workers
    with_stores: Collection[RunPlan]  # their trials share stores, so a search keeps to one worker
    most: int | None  # jobs at once
    is_local: bool
    listener: Listener

    _slots: int = 1
    _tasks_under_way: set[Task] = field(default_factory=set)
    _futures: dict[Any, Future] = field(default_factory=dict)  # by key
    _trial_seconds: dict[RunPlan, float] = field(default_factory=dict)  # as last seen
    _kept_here: set[RunPlan] = field(default_factory=set)
    _has_ended: bool = False

    def __post_init__(self) -> None:
        self._tracebacks = Tracebacks(self.listener)

    def run(self, work: Iterator[Callable[[], None]]) -> None:
        """Make these calls, which use `map`. One that raises `NotForWorkers` is left undone."""
        running: set[threads.Future[None]] = set()
        checked, usable = -inf, monotonic()  # when workers were last looked at, and last of use
        with threads.ThreadPoolExecutor(MAX_WORKERS) as pool:
            try:
                while not self._has_ended:
                    if (now := monotonic()) - checked >= _CHECK_SECONDS:
                        usable = now if self._check_workers(now - usable) else usable
                        checked = now
                    while len(running) < self._slots and (call := next(work, None)):
                        running.add(pool.submit(call))
                    if not running:
                        break
                    done, running = threads.wait(running, _CHECK_SECONDS, threads.FIRST_COMPLETED)
                    for call_made in done:
                        with suppress(NotForWorkers):
                            call_made.result()
            finally:
                self._has_ended = True
                with suppress(Exception):  # it must not hide the error that has ended the run
                    self.client.cancel(list(self._futures.values()))
                    if not self.is_local:
                        self.client.run(end_run, on_error="ignore", callback_timeout=10)

    def map(self, task: Task, jobs: Sequence[J]) -> Iterator[tuple[J, Any]]:
        are_fits = any(isinstance(job, FitJob) for job in jobs)
        if are_fits and task.run.is_race:
            raise NotForWorkers("a race needs the machine to itself")
        waiting, alone = deque(jobs), set[J]()  # `alone`: sent with others when a worker died
        sent: dict[Future, list[J]] = {}
        self._tasks_under_way.add(task)
        try:
            while waiting or sent:
                if self._has_ended or task.run in self._kept_here:
                    raise NotForWorkers("the workers take no more of it")
                share = max(1, self._slots // len(self._tasks_under_way))
                share = 1 if task.run in self.with_stores and not are_fits else share
                while waiting and len(sent) < share:
                    is_alone = are_fits or waiting[0] in alone
                    size = 1 if is_alone else self._group_size(task, len(waiting) // share)
                    group = [waiting.popleft() for _ in range(size)]
                    sent[self._submit(task, group)] = group
                with self.client.as_current(), suppress(TimeoutError, threads.CancelledError):
                    wait(list(sent), _CHECK_SECONDS, "FIRST_COMPLETED")
                for future in [future for future in sent if future.done()]:
                    group = sent.pop(future)
                    if (results := self._results(task, group, future)) is not None:
                        yield from zip(group, results, strict=True)
                    else:
                        waiting.extendleft(reversed(group))
                        alone.update(group)
        finally:
            self._tasks_under_way.discard(task)

    def _group_size(self, task: Task, most: int) -> int:
        seconds = self._trial_seconds.get(task.run, _FUTURE_SECONDS)
        quick = int(_FUTURE_SECONDS / max(seconds, _FUTURE_SECONDS / _MOST_TRIALS))
        return max(1, min(quick, most))

    def _submit(self, task: Task, group: Sequence[J]) -> Future:
        try:
            message = self.settings.message(task, group, self.common)
        except Exception as error:  # whatever a plug-in holds
            raise self._keep_here(task.run, f"it cannot be pickled: {error}") from None
        future = self.client.submit(do_jobs, message, pure=False)
        self._futures[future.key] = future
        self.listener.working(f"{task.name}: {getattr(group[0], 'stage', 'fitting')}")
        return future

    def _results(self, task: Task, group: Sequence[J], future: Future) -> list[Any] | None:
        """None if the jobs must be sent again."""
        del self._futures[future.key]
        try:
            results = future.result()
        except threads.CancelledError:
            return None
        except KilledWorker:
            cause = f"its worker died {ATTEMPTS} times, perhaps for lack of memory"
            results = [job.failure(task, cause) for job in group]
            if len(group) > 1:
                return None
        except NotForWorkers as reason:
            raise self._keep_here(task.run, str(reason)) from None
        except (InputError, RunError):
            raise
        except Exception as error:
            raise RunError(f"a worker failed on {task.name}: {error!r}") from error
        for result in map(self._tracebacks.shown, results):
            self.settings.mark(result)
            if not isinstance(result, FitResult):
                self._trial_seconds[task.run] = result.seconds
        return results

    def _keep_here(self, run: RunPlan, reason: str) -> NotForWorkers:
        if run not in self._kept_here:
            self._kept_here.add(run)
            self.listener.say(f"{run.label} is fitted in this process, since {reason}")
        return NotForWorkers(reason)

    def _check_workers(self, seconds_without: float) -> bool:
        """Whether any can take a job. The jobs that wait at a stalled one are sent again."""
        workers, stalled = paused_workers.stalled_workers(self.client)
        self._slots = max(1, min(self.most or len(workers), len(workers) - len(stalled)))
        if stalled:
            keys = (key for held in self.client.processing(stalled).values() for key in held)
            self.client.cancel([*filter(None, map(self._futures.get, keys))])
        if len(stalled) < len(workers):
            return True
        cause = paused_workers.ALL_PAUSED if workers else "No job's process is running"
        self.listener.working(cause if workers else "waiting for a worker")
        if seconds_without > paused_workers.PATIENCE_SECONDS and (workers or self.is_local):
            self.listener.say(f"{cause}; the rest is fitted in this process")
            self._has_ended = True
        return False
