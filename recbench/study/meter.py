"""Measures resident memory, and names the hardware."""

import ctypes
import gc
import platform
import re
import threading
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Self

import psutil

from recbench.blocks.engine import Engine

_INTERVAL_SECONDS = 0.01
_SAMPLES_BETWEEN_CHILD_SCANS = 100  # a scan reads every process on the machine
_CPU_NUMBERS = ("cpu family", "model", "CPU implementer", "CPU part")  # x86 and Arm


class MemoryMeter:
    """Samples this process and its children from a thread."""

    def __init__(self) -> None:
        self.peak = self._recent_peak = 0
        self._processes = [psutil.Process()]
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        # Children that were there before, such as a notebook's own cluster, are not the run's.
        self._strangers = set(self._processes[0].children(recursive=True))
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        self._thread.join()

    def restart(self) -> None:
        """Begin a new period, with the last one's memory given back."""
        release_memory()
        self._recent_peak = 0

    def recent_peak(self) -> int:
        """The highest sample since `restart`."""
        self._sample()
        return self._recent_peak

    def _watch(self) -> None:
        for number in count(1):
            if self._stopped.wait(_INTERVAL_SECONDS):
                return
            if number % _SAMPLES_BETWEEN_CHILD_SCANS == 0:
                own = self._processes[0]
                self._processes = [own, *(set(own.children(recursive=True)) - self._strangers)]
            self._sample()

    def _sample(self) -> None:
        resident = 0
        for process in self._processes:
            with suppress(psutil.Error):
                resident += process.memory_info().rss
        self._recent_peak = max(self._recent_peak, resident)
        self.peak = max(self.peak, resident)


def release_memory() -> None:
    """glibc keeps freed blocks for each thread, and they count as resident until it is asked."""
    gc.collect(1)
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def cpu_name(engine: Engine) -> str:
    """Times are compared only between fits with the same name and thread count."""
    return f"a cluster, from {_local_cpu()}" if engine.is_remote else _local_cpu()


@cache
def _local_cpu() -> str:
    try:
        return cpu_from(Path("/proc/cpuinfo").read_text())
    except OSError:
        return platform.processor() or platform.machine()


def cpu_from(cpuinfo: str) -> str:
    """The name with the model's numbers, since virtual machines give many models one name."""
    facts = dict(re.findall(r"^(\w[\w ]*?)\s*: (.+)$", cpuinfo.partition("\n\n")[0], re.MULTILINE))
    numbers = [facts[key] for key in _CPU_NUMBERS if key in facts]
    name = facts.get("model name", platform.machine())
    return f"{name} (model {'/'.join(numbers)})" if numbers else name
