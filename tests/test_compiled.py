import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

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


PACKAGE = {
    "sizes.py": "STEP = 1\nSHIFT = 0\nDEEP = 0\n",
    "lanes.py": """
from numba import types
from numba.extending import intrinsic

@intrinsic
def count(typing):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 100)
""",
    "parts.py": """
from recbench.common.compiled import helper, jitable
from own.lanes import count
from own.sizes import DEEP

@jitable
def double(x):
    return 2 * x + DEEP

@helper
def counted(x):
    return double(x) + count()
""",
    "kernels.py": """
from recbench.common.compiled import INT, kernel
from own import sizes
from own.parts import counted
from own.sizes import STEP

@kernel(INT)
def answer(x):
    return counted(x) + STEP + sizes.SHIFT
""",
}
ANSWER = """
import sys
from recbench.common.compiled import defer_kernels
sys.dont_write_bytecode = True
{}
from own.kernels import answer
print(answer(1))
"""
EDITS = [
    ("lanes.py", "100", "200", 203),
    ("parts.py", "2 * x", "3 * x", 204),
    ("sizes.py", "STEP = 1", "STEP = 2", 205),
    ("sizes.py", "SHIFT = 0", "SHIFT = 1", 206),
    ("sizes.py", "DEEP = 0", "DEEP = 1", 207),
]


def test_a_kernel_is_compiled_again_when_what_it_inlines_changes_and_only_then(tmp_path):
    package = tmp_path / "own"
    package.mkdir()
    for name, source in PACKAGE.items():
        (package / name).write_text(source)
    at_import, deferred = ANSWER.format(""), ANSWER.format("defer_kernels()")
    assert int(output_of(at_import, tmp_path)) == 103
    for name, old, new, expected in EDITS:
        (package / name).write_text((package / name).read_text().replace(old, new))
        assert int(output_of(deferred, tmp_path)) == expected

    def cached():
        return {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nbc")}

    before = cached()
    (package / "sizes.py").write_text((package / "sizes.py").read_text() + "UNUSED = 1\n")
    assert int(output_of(at_import, tmp_path)) == 207
    assert cached() == before
