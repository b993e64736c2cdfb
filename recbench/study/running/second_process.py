"""Shares many small fits between this process and one more.

They are mostly Python, so a second thread would gain little. A Dask cluster takes about as long to
start as it could save, whereas here this process fits while the other one starts. That one runs
this module, and never the caller's script.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from recbench.study.listener import Listener
from recbench.study.planning.task import Task
from recbench.study.running.remote import JobSettings, NotForWorkers, RemoteWorker
from recbench.study.running.worker import Executor, J, Job, Tracebacks

Call = Callable[[Executor], None]


def run_in_two(
    work: deque[Call], settings: JobSettings, common: Sequence[object], listener: Listener
) -> None:
    """Make these calls. If the second process fails, the one that it had is left undone.

    The two begin at opposite ends, since neighbouring calls share stores.
    """
    tracebacks = Tracebacks(listener)
    with closing(_SecondProcess(settings, common)) as second, ThreadPoolExecutor(1) as thread:

        def work_there() -> None:
            with suppress(NotForWorkers):
                second.wait_until_ready()
                _Side(second.do, settings, tracebacks).work_through(work.pop)

        there = thread.submit(work_there)
        try:
            with settings.worker(settings.plan.workers, listener) as worker:
                _Side(worker.do, settings, tracebacks).work_through(work.popleft)
            if second.is_ready:
                there.result()
                second.finish()
        finally:
            work.clear()
            second.kill()


@dataclass(frozen=True)
class _Side:
    """The executor of one of the two processes."""

    do: Callable[[Task, Job], Any]
    settings: JobSettings
    tracebacks: Tracebacks

    def work_through(self, next_call: Callable[[], Call]) -> None:
        while True:
            try:
                call = next_call()
            except IndexError:
                return
            call(self)

    def map(self, task: Task, jobs: Sequence[J]) -> Iterator[tuple[J, Any]]:
        return ((job, self._marked(self.do(task, job))) for job in jobs)

    def _marked(self, result: Any) -> Any:
        self.settings.mark(result)
        return self.tracebacks.shown(result)


class _SecondProcess:
    """It ends at any error, and without a word: the first process meets that error in its turn."""

    def __init__(self, settings: JobSettings, common: Sequence[object]) -> None:
        self._settings, self._common, self.is_ready = settings, common, False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the run to handle
        )

    def wait_until_ready(self) -> None:
        self.is_ready = self._answer(self._settings)

    def do(self, task: Task, job: Job) -> Any:
        _, content = pickle.loads(self._settings.message(task, [job], self._common))
        return self._answer(content)[0]

    def finish(self) -> None:
        """Let it remove its temporary stores."""
        with suppress(NotForWorkers):
            self._answer(None)

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with suppress(OSError), self._process:
            self.kill()

    def _answer(self, request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            _send(request, self._process.stdin)
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise NotForWorkers("the second process has ended") from None


def _send(value: object, pipe: Any) -> None:
    pickle.dump(value, pipe, protocol=5)
    pipe.flush()


def _serve() -> None:
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that is printed passes for an answer
    settings = pickle.load(requests)
    with closing(RemoteWorker(settings, settings.plan.workers)) as worker:
        _send(True, answers)
        while content := pickle.load(requests):
            _send(worker.do(content), answers)
    _send(None, answers)


if __name__ == "__main__":
    _serve()
