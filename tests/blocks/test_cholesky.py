import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench.blocks.cholesky import inverse_layout, inverting_bytes, stored_inverse
from recbench.blocks.memory import MemoryPlan
from tests.support import block_sizes, generators, whole, workspace


def positive_definite(size, generator):
    tall = generator.normal(size=(size + 2, size)) * (generator.random((size + 2, size)) < 0.4)
    return tall.T @ tall + np.eye(size)


def inverse_of(matrix, space, dtype="float64", progress=lambda text: None, asked=None):
    def part(rows, columns):
        if asked is not None:
            asked.append((rows.start, columns.start))
        return matrix[rows, columns].copy()

    layout = inverse_layout(len(matrix), dtype, space.plan)
    return stored_inverse(part, matrix, layout, space, progress)


@pytest.mark.slow
@given(st.integers(1, 24), block_sizes, generators, st.sampled_from(["float32", "float64"]))
def test_the_inverse_is_numpys_at_any_block_size(size, block, generator, dtype):
    matrix = positive_definite(size, generator)
    with workspace(max(block, size // 5), workers=2) as space:
        found = inverse_of(matrix, space, dtype).rows(np.arange(size))
    assert np.allclose(found, np.linalg.inv(matrix), 0, 100 * np.finfo(dtype).eps)
    assert (found == found.T).all()


def test_a_matrix_that_is_not_positive_definite_is_refused():
    with workspace(2) as space, pytest.raises(np.linalg.LinAlgError):
        inverse_of(np.ones((5, 5)) - np.diag([0, 0, 0, 2.0, 0]) + np.eye(5), space)


def test_an_interrupted_factorisation_asks_for_each_tile_once(tmp_path):
    matrix, asked = positive_definite(20, np.random.default_rng(0)), []

    def interrupt(text):
        if text == "factorising, tile 6 of 15":
            raise KeyboardInterrupt

    with workspace(4, folder=tmp_path) as space, pytest.raises(KeyboardInterrupt):
        inverse_of(matrix, space, progress=interrupt, asked=asked)
    assert len(asked) == 6
    with workspace(4, folder=tmp_path) as space:
        assert np.allclose(whole(inverse_of(matrix, space, asked=asked)) @ matrix, np.eye(20))
    assert len(asked) == len(set(asked)) == 15


def test_damaged_tiles_that_depend_on_each_other_are_repaired_in_order(tmp_path):
    matrix = positive_definite(20, np.random.default_rng(0))
    for _ in range(2):
        with workspace(4, workers=2, folder=tmp_path) as space:
            store = inverse_of(matrix, space)
            assert np.allclose(whole(store) @ matrix, np.eye(20))
        for name in ("0/0", "0/2", "0/4", "2/2", "4/4"):
            Path(store.chunks.folder.url, "c", name).unlink()


KILLED = """
import os, signal, sys, numpy as np
from tests.blocks.test_cholesky import inverse_of, positive_definite, workspace

def kill(text):
    if text == "inverting, tile 9 of 15":
        os.kill(os.getpid(), signal.SIGKILL)

with workspace(4, folder=sys.argv[1]) as space:
    inverse_of(positive_definite(20, np.random.default_rng(0)), space, progress=kill)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGKILL")
def test_a_killed_inversion_goes_on_and_leaves_only_the_inverse(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    written = {file: file.stat().st_ino for file in tmp_path.glob("stores/inverse-*/c/*/*")}
    assert len(written) == 9

    matrix, asked = positive_definite(20, np.random.default_rng(0)), []
    with workspace(4, folder=tmp_path) as space:
        assert np.allclose(whole(inverse_of(matrix, space, asked=asked)) @ matrix, np.eye(20))
    assert not asked
    assert written == {file: file.stat().st_ino for file in written}
    assert not list(tmp_path.glob("stores/factor-*/c/*/*"))


@pytest.mark.parametrize("size", [5000, 29_858, 52_643])
def test_tiles_follow_the_budget_only_where_it_is_tight(size):
    roomy = [MemoryPlan(2**31, 2), MemoryPlan(2**36, 16)]
    assert len({inverse_layout(size, "float32", plan) for plan in roomy}) == 1
    tight = MemoryPlan(550 * 2**20, 2)
    assert inverting_bytes(inverse_layout(size, "float64", tight), 2) < tight.spare
