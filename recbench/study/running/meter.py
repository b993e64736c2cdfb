"""Measures resident memory, and names the hardware."""

import ctypes
import gc
import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import psutil
import pyarrow

from recbench.blocks.engine import Engine
from recbench.common.torch_library import loaded_bytes

_SAMPLER = Path(__file__).with_name("memory_sampler.py")
_GROWTH_WORTH_COLLECTING = 16 * 2**20  # a full collection takes a tenth of a second
_CPU_NUMBERS = ("cpu family", "model", "CPU implementer", "CPU part")  # x86 and Arm


class MemoryMeter:
    """The resident memory of this process and its children: over a run, and for each fit.

    Linux could give each fit's peak by resetting the process's high-water mark, but `time -v`
    and `getrusage` would then report too little for the run. So another process takes samples.
    """

    def __init__(self) -> None:
        self._sampler: subprocess.Popen[bytes] | None = None
        self._high_water = _high_water_mark()
        self._peak = self._earlier_peak = self._recent_peak = 0
        self._base = 0  # in use before the first fit: Python, the data, libraries but PyTorch
        self._left_over = 0  # in use at the last restart besides that, and not the fit's own
        self._after_collection = 0

    def __enter__(self) -> Self:
        self._sampler = subprocess.Popen(
            [sys.executable, "-S", "-P", _SAMPLER, str(os.getpid())],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": str(Path(psutil.__file__).parents[1])},
        )
        return self

    def __exit__(self, *error: object) -> None:
        assert self._sampler is not None
        with self._sampler as sampler:
            try:
                self._read()
            finally:
                sampler.kill()  # a fork that outlives the run would keep its input open
                self._sampler = None

    @property
    def peak(self) -> int:
        """The most that was in use at any moment of the run."""
        return max(self.study_peak, self._earlier_peak)

    @property
    def study_peak(self) -> int:
        """The same since `next_study`."""
        self._read()
        return self._peak

    def next_study(self) -> None:
        """Begin the part of a joint study that has other data loaded."""
        release_memory()
        self._earlier_peak = self.peak
        self._peak = self._base = self._after_collection = 0

    def restart(self, held: int = 0) -> None:
        """Begin a fit. Of what is in use now, only the base and `held` bytes count towards it."""
        now = self._settle()
        self._base = self._base or now - loaded_bytes()
        self._left_over = now - self._base - held
        self._recent_peak = now

    def held(self) -> int:
        """What the work since `restart` keeps in use, for the fits that go on from it."""
        return max(0, self._settle() - self._left_over - self._base)

    def recent_peak(self) -> int:
        """The most in use since `restart`, less what earlier fits had left behind."""
        self._read()
        return self._recent_peak - self._left_over

    def _settle(self) -> int:
        """What is in use once garbage is given back. Freed later, it would hide a fit's growth."""
        release_memory()
        now = self._read()
        if self._after_collection and now > self._after_collection + _GROWTH_WORTH_COLLECTING:
            gc.collect()
            release_memory()
            now = self._after_collection = self._read()
        self._after_collection = min(self._after_collection or now, now)
        return now

    def _read(self) -> int:
        """Bring the peaks up to date, and return what is in use now."""
        highest, now = self._samples() or [psutil.Process().memory_info().rss] * 2
        if (mark := _high_water_mark()) > self._high_water:  # exact, even between samples
            self._high_water, highest = mark, max(highest, mark)
        self._peak = max(self._peak, highest)
        self._recent_peak = max(self._recent_peak, highest)
        return now

    def _samples(self) -> list[int]:
        """Empty if the sampler is not running. Losing it must not lose the study."""
        if self._sampler and self._sampler.stdin and self._sampler.stdout:
            with suppress(OSError):
                self._sampler.stdin.write(b"\n")
                return [int(size) for size in self._sampler.stdout.readline().split()]
        return []


def _high_water_mark() -> int:
    """The system's own record of this process's highest resident memory."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def release_memory() -> None:
    """Arrow and glibc keep freed blocks, which count as resident until they are asked for."""
    gc.collect(1)
    pyarrow.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def cpu_name(engine: Engine) -> str:
    """Times are compared only between fits with the same name and thread count.

    The name says so where BLAS is Apple's Accelerate, whose threads `--workers` cannot limit.
    """
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]["name"]
    name = _local_cpu() + " with Accelerate on any number of threads" * (blas == "accelerate")
    return f"a cluster, from {name}" if engine.is_remote else name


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
