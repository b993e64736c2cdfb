"""Finds a peer, and starts a program of `sides` in a process of its own.

The frameworks pin libraries that recbench cannot share. RECBENCH_PEERS names a folder with a
virtual environment for each: lenskit, recbole, recpack and rectools.
"""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..tracked import COMPARED, compared

COSTS = [*COMPARED, "peak MiB", "peer peak MiB"]
# Last on the path, so that the recbench under test is the one that asv installed.
_START = "import runpy, sys; sys.path.append({!r}); runpy.run_module({!r}, run_name='__main__')"


def installed(*libraries):
    for library in libraries:
        if find_spec(library) is None:
            raise NotImplementedError(f"{library} is not installed")


def peer_python(name):
    folder = os.environ.get("RECBENCH_PEERS")
    if not folder or not (python := Path(folder, name, "bin/python").absolute()).exists():
        raise NotImplementedError(f"RECBENCH_PEERS has no environment for {name}")
    return python


def run_side(program, arrays=None, python=None, **job):
    """The arrays that it answers with."""
    code = _START.format(str(Path(__file__).parents[2]), f"benchmarks.sides.{program}")
    with TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(job))
        np.savez(Path(folder, "given.npz"), **(arrays or {}))
        command = [python or sys.executable, "-W", "ignore", "-c", code]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stderr[-3000:]}")
        with np.load(Path(folder, "found.npz")) as found:
            return dict(found)


def costs(ours, theirs):
    """From the answers of two sides that measured themselves."""
    peaks = {"peak MiB": float(ours["peak_mib"]), "peer peak MiB": float(theirs["peak_mib"])}
    return compared(float(ours["seconds"]), float(theirs["seconds"])) | peaks
