"""What a new process loads for a fit, and that no clock counts the loading."""

import os
import subprocess
import sys

import pytest
from dask.utils import format_bytes as dask_format

from recbench.blocks.memory import format_bytes

START = """
import gc, sys, time
import numpy as np
import pandas as pd
import recbench

ratings = pd.DataFrame({"user": [*"aabbc"], "item": [*"xyxzy"], "rating": [5, 3, 4, 2, 1]})

def is_loaded(kernel):
    return getattr(kernel, "_compiled", kernel) is not None
"""

SMALL_FITS = """
thresholds = gc.get_threshold()
recbench.fit("popularity", ratings)
assert "numba" not in sys.modules
for name in ("ease", "mf", "item-knn"):
    recbench.fit(name, ratings)
assert gc.get_threshold() == thresholds
needless = {"dask", "distributed", "duckdb", "jinja2", "matplotlib", "optuna", "torch", "zarr"}
needless |= {"recbench.blocks.packing"}
assert not needless & set(sys.modules), needless & set(sys.modules)

from recbench.common import compiled
assert sum(not is_loaded(kernel) for kernel in compiled._deferred) > 5
"""

TIMED_FIT = """
fit = recbench.fit
from recbench.common import compiled
from recbench.study.training import loop

waiting, seen = list(compiled._deferred), []

def clock():
    seen.append(all(map(is_loaded, waiting)))
    return time.perf_counter()

loop.perf_counter = clock
fit("mf", ratings, stop={"seconds": 60, "max_steps": 2})
assert waiting and seen and all(seen)
"""

FIRST_STORE = """
from recbench.blocks.cache import Cache
from recbench.blocks.engine import Engine
from recbench.blocks.layout import Layout
from recbench.blocks.memory import MemoryPlan
from recbench.blocks import workspace

# A clock on which only the import of zarr takes any time.
workspace.perf_counter = lambda: 100.0 * ("zarr" in sys.modules)
space = workspace.Workspace(Engine(), Cache(), MemoryPlan(2**30))
for content in (1, 2):
    store = space.store("test", content, Layout((4, 4), (4, 4)), lambda writer: None)
    assert (store.build_seconds, space.usage.spared_seconds) == (0, -100)
    assert "recbench.blocks.packing" in sys.modules
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "program", [SMALL_FITS, TIMED_FIT, FIRST_STORE], ids=["small fits", "timed fit", "first store"]
)
def test_a_new_process_loads_what_it_needs_off_the_clock(program, tmp_path):
    (tmp_path / "program.py").write_text(START + program)
    settings = os.environ | {"RECBENCH_CACHE": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, tmp_path / "program.py"], env=settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("size", [0, 921, 922, 10**6, 943_718, 943_719, 5 * 2**30, 2**45, 2**62])
def test_sizes_are_written_as_dask_writes_them(size):
    assert format_bytes(size) == dask_format(size)
