"""What the programs in this folder share. `races/starting.py` starts them, in a temporary folder.

Some run in a peer's own environment, without recbench. The folder has no `__init__.py`, so that
asv does not import them.
"""

import json
import resource
from pathlib import Path
from time import perf_counter, process_time

import numpy as np


def given():
    """The job and its arrays."""
    return json.loads(Path("job.json").read_text()), dict(np.load("given.npz"))


def answer(**arrays):
    np.savez("found.npz", **arrays)


def measure(work, repeats):
    """Answers with the least time, and with the first call's result and the process's peak."""
    times = []
    for _ in range(repeats):
        started = perf_counter()
        result = work()
        times.append(perf_counter() - started)
        if len(times) == 1:
            first = {"result": result, "peak_mib": _peak_mib()}
    answer(seconds=min(times), **first)


def curve(train_epoch, top_lists, job):
    """Trains for the job's CPU seconds. Answers with the time and the lists of every few epochs."""
    epoch, spent, seconds, lists = 0, 0.0, [], []
    while not seconds or seconds[-1] < job["seconds"]:
        epoch, started = epoch + 1, process_time()
        train_epoch(epoch)
        spent += process_time() - started
        if epoch % job["every"] == 0:
            users, found = top_lists()
            seconds.append(spent)
            lists.append(found)
    answer(users=users, seconds=seconds, lists=lists)


def _peak_mib():
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, getrusage starts from the parent's peak
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
