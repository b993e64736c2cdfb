"""A script that samples the resident memory of a process and of the processes that it starts.

It runs as a process of its own, because a thread would sleep through code that holds the GIL.
For each line of input it prints two sizes in bytes: the highest since the last line, and the
present one. It ends when its input does.
"""

import signal
import sys
import threading
import time
from contextlib import suppress

import psutil

_LEAST_PAUSE_SECONDS = 0.005
_PAUSE_PER_WORK = 30  # where samples are costly they grow rarer, so that timings stay true


class _Descendant:
    def __init__(self, process: psutil.Process, parent: psutil.Process) -> None:
        self.process = process
        self._parents_command = parent.cmdline()
        self._inherited = process.memory_info().rss

    def resident(self) -> int:
        # Until it runs a program of its own, a fork shares the pages that it began with.
        is_fork = self.process.cmdline() == self._parents_command
        return max(0, self.process.memory_info().rss - is_fork * self._inherited)


class _ProcessTree:
    """Children that were there before, such as a notebook's own cluster, are left out."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._descendants: dict[int, _Descendant] = {}
        self._pids = set(psutil.pids())
        self._lock = threading.Lock()
        self._highest = 0

    def watch(self) -> None:
        with suppress(psutil.Error):  # the root has ended
            while True:
                started = time.thread_time()
                with self._lock:
                    self._highest = max(self._highest, self._resident())
                work = time.thread_time() - started
                time.sleep(min(1.0, max(_LEAST_PAUSE_SECONDS, _PAUSE_PER_WORK * work)))

    def take_reading(self) -> tuple[int, int]:
        with self._lock:
            now = self._resident()
            highest, self._highest = max(self._highest, now), 0
        return highest, now

    def _resident(self) -> int:
        self._find_descendants()
        total = self._root.memory_info().rss
        for descendant in self._descendants.values():
            with suppress(psutil.Error):
                total += descendant.resident()
        return total

    def _find_descendants(self) -> None:
        # `Process.children` would read every process on the machine, each time.
        before, self._pids = self._pids, set(psutil.pids())
        for pid in before - self._pids:
            self._descendants.pop(pid, None)
        for pid in sorted(self._pids - before):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                parent = process.ppid()
                if parent == self._root.pid or parent in self._descendants:
                    self._descendants[pid] = _Descendant(process, psutil.Process(parent))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run to handle
    tree = _ProcessTree(int(sys.argv[1]))
    threading.Thread(target=tree.watch, daemon=True).start()
    for _ in sys.stdin:
        print(*tree.take_reading(), flush=True)
