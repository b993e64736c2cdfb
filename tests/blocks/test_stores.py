from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from recbench.blocks.cache import Cache
from recbench.blocks.chunks import DamagedStore
from recbench.blocks.lookup import read_cells, read_rows
from recbench.blocks.memory import MIB, RUNTIME_BYTES, MemoryPlan, parse_size
from recbench.blocks.products import both_products
from recbench.errors import InputError
from tests.support import generators, store_of, whole, workspace

MATRIX = np.arange(1, 43, dtype=np.float32).reshape(6, 7)
shapes = st.tuples(st.integers(1, 15), st.integers(1, 15))


def holed(generator, shape):
    matrix = generator.normal(size=shape).astype(np.float32)
    matrix[generator.integers(shape[0] + 1) :, generator.integers(shape[1] + 1) :] = 0
    return matrix


@given(generators, shapes, shapes)
def test_zarr_itself_reads_what_was_written(generator, shape, block_shape):
    matrix = holed(generator, shape)
    with workspace(1) as space:
        store = store_of(matrix, block_shape, space)
        assert (zarr.open_array(store.chunks.folder.url, mode="r")[:] == matrix).all()
        assert (whole(store) == matrix).all()


@given(generators, shapes, shapes, st.integers(1, 3))
def test_products_and_lookups_equal_numpys(generator, shape, block_shape, workers):
    matrix = holed(generator, shape)
    left, right = (generator.normal(size=(n, 3)) for n in shape)
    rows, columns = (generator.integers(0, n, 9) for n in shape)
    with workspace(1, workers) as space:
        store = store_of(matrix, block_shape, space)
        for given_right in (right, None):
            transposed, straight = both_products(store, space, left, given_right)
            factor = matrix.T @ left if given_right is None else right
            np.testing.assert_allclose(transposed, matrix.T @ left, atol=1e-4)
            np.testing.assert_allclose(straight, matrix @ factor, atol=1e-4)
        assert (read_cells(store, rows, columns, space.engine) == matrix[rows, columns]).all()
        assert (read_rows(store, rows) == matrix[rows]).all()


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "deleted": Path.unlink,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-3]),
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "flipped": flip,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["c/1/0", "blocks.json"])
def test_a_damaged_store_is_built_again(tmp_path, name, damage):
    def build():
        with workspace(1, folder=tmp_path) as space:
            return store_of(MATRIX, (4, 4), space), space.usage.reused

    store, _ = build()
    assert build()[1]
    DAMAGE[damage](Path(store.chunks.folder.url, name))
    if name != "blocks.json":
        with pytest.raises(DamagedStore):
            whole(store)
    store, reused = build()
    assert not reused
    assert (whole(store) == MATRIX).all()


def test_reuse_is_charged_at_its_first_cost_and_only_on_the_same_hardware(tmp_path):
    def spared(hardware):
        with workspace(1, folder=tmp_path) as space:
            space.hardware = hardware
            replace(store_of(MATRIX, (4, 4), space), build_seconds=1000.0).mark_complete()
            return space.usage.spared_seconds

    assert spared("a") == 0
    assert spared("a") == pytest.approx(1000, rel=0.1)
    assert spared("b") is None


def test_tuning_stores_do_not_pile_up(tmp_path):
    with workspace(1, folder=tmp_path) as space:
        with space.temporary(per_kind=2):
            for n in range(5):
                store_of(MATRIX + n, (4, 4), space)
            assert len(list(tmp_path.rglob("blocks.json"))) == 2
        assert not list(tmp_path.rglob("blocks.json"))
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_clear_leaves_other_files_and_running_work(tmp_path):
    with workspace(1, folder=tmp_path) as space:
        folder = Path(store_of(MATRIX, (4, 4), space).chunks.folder.url)
        foreign = [tmp_path / "notes.txt", tmp_path / "stores/mine/zarr.json", folder / "c/0/x.txt"]
        for path in foreign:
            path.parent.mkdir(exist_ok=True)
            path.write_text("mine")
        with space.temporary(per_kind=1):
            running = store_of(MATRIX + 1, (4, 4), space)
            assert Cache(tmp_path).clear() > 0
            assert (whole(running) == MATRIX + 1).all()
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(foreign)


@pytest.mark.parametrize(("text", "size"), [("600M", 600 * MIB), ("1.5gib", 1536 * MIB)])
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["600", "lots", "-1G", ""])
def test_a_size_needs_a_unit(text):
    with pytest.raises(InputError, match="600M"):
        parse_size(text)


@given(st.integers(200, 4000), st.integers(1, 4), st.integers(1, 150_000))
def test_the_plan_keeps_smoothing_within_the_budget(spare_mib, workers, users):
    plan = MemoryPlan(RUNTIME_BYTES + spare_mib * MIB, workers)
    assert plan.block % plan.panel_width(users, plan.block) == 0
    assert plan.smoothing_bytes(users, 10**6) <= plan.spare


def test_a_prime_number_of_columns_can_still_be_cut_into_panels():
    plan = MemoryPlan(1024 * MIB, workers=2)
    assert plan.smoothing_bytes(150_000, 1021) <= plan.spare
