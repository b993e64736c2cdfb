import os
import subprocess
import sys

KERNELS = """
from recbench.common.compiled import INT, helper, jitable, kernel, reads

@jitable
def double(x):
    return 2 * x

@helper
def at(values, place):
    return double(values[place])

@kernel(reads("float64"), INT)
def pick(values, place):
    return at(values, place)

@kernel(reads("float64"))
def first(values):
    return pick(values, 0)

@kernel(INT)
def unused(number):
    return number
"""

USE = """
import pickle, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from recbench.common.compiled import INT, defer_kernels, kernel, load_kernels

defer_kernels()
import kernels
assert "numba" not in sys.modules and kernels.double(2) == 4

values = np.arange(1.0, 5.0)
with ThreadPoolExecutor(4) as pool:
    assert list(pool.map(kernels.pick, [values] * 4, range(4))) == [2, 4, 6, 8]
assert kernels.first(values) == pickle.loads(pickle.dumps(kernels.first))(values) == 2

from pathlib import Path
def cached():
    return {file.name.split("-")[0] for file in Path("numba").rglob("*.nbi")}
assert cached() == {"kernels.pick", "kernels.first"}
load_kernels()
assert "kernels.unused" in cached()
assert kernel(INT)(lambda number: number).signatures
"""


def output_of(program, folder):
    settings = {"NUMBA_CACHE_DIR": str(folder / "numba")}
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", program],
        cwd=folder, env=os.environ | settings, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_deferred_kernels_load_on_first_use_or_on_request(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    assert output_of(USE, tmp_path) == ""


SOLVE = """
import numpy as np
from recbench.common.compiled import defer_kernels

defer_kernels()
from recbench.solvers.ridge_rows import solve_rows

rng = np.random.default_rng(0)
starts = np.cumsum(np.arange(40))
cells = starts, rng.integers(50, size=starts[-1], dtype=np.int32), rng.normal(size=starts[-1])
out = np.empty((39, 20))
solve_rows(cells, rng.normal(size=(50, 20)), np.ones(39), (0.7, 1.3), out)
print(out.tolist())
"""


def test_a_kernel_rounds_alike_when_just_compiled_and_when_read_from_the_cache(tmp_path):
    compiled, cached = output_of(SOLVE, tmp_path), output_of(SOLVE, tmp_path)
    assert list(tmp_path.rglob("*.nbc")) and compiled == cached
