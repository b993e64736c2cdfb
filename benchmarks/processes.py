"""Runs the command line in a process of its own, and measures it."""

import subprocess
import sys
from typing import NamedTuple

# Linux starts a process's peak from its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
seconds, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # with those of its children
    peak_mib: float  # as Linux counted it


def run_module(arguments, folder, settings=None):
    line = [sys.executable, "-c", _MEASURE, sys.executable, "-m", *arguments]
    done = subprocess.run(line, cwd=folder, env=settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def recbench_command(arguments, folder, settings=None):
    return run_module(["recbench", *arguments], folder, settings)


def run_study(folder, memory):
    return recbench_command(["run", "study.toml", "--cache", "cache", "--memory", memory], folder)
