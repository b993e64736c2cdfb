"""Resuming, repairing and keying stores."""

import runpy
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from weakref import WeakValueDictionary

import dask.array
import numpy as np
import pytest
import zarr
from scipy import sparse

from recbench.blocks.arrays import block_array, panel_array
from recbench.blocks.chunks import DamagedStore
from recbench.blocks.keys import store_key
from recbench.blocks.layout import Layout
from recbench.blocks.writer import StoreWriter
from recbench.common import source_code
from recbench.neighbors.similarity import build_similarity
from tests.support import store_of, whole, workspace

# A dense and a masked block on the left, a sparse one at the top right, and an empty one below it.
MATRIX = np.zeros((16, 16), np.float32)
MATRIX[:, :8], MATRIX[2, 11] = np.arange(1, 129).reshape(16, 8), 7
MATRIX[8:14] = 0
LAYOUT = Layout(MATRIX.shape, (8, 8))
FILES = {f"c/{row}/{column}": [(row, column)] for row, column in LAYOUT.positions()}
FILES |= {"blocks.json": [], "zarr.json": []}


def build(folder, matrix=MATRIX, before_block=lambda computed: None):
    """The store, the blocks that were computed for it, and what its reuse spared."""
    computed = []

    def block(position, panel):
        before_block(computed)
        computed.append(position)
        return panel[LAYOUT.rows(position[0])]

    array = panel_array(LAYOUT, lambda column: matrix[:, LAYOUT.columns(column)], block)
    with workspace(1, folder=folder) as space:
        store = space.store("test", matrix, LAYOUT, lambda writer: writer.store(array))
        return store, computed, space.usage.spared_seconds


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "deleted": Path.unlink,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-3]),
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "flipped": lambda path: flip(path, path.stat().st_size // 2),
}


@pytest.mark.parametrize("damage", [*DAMAGE, "from another store"])
@pytest.mark.parametrize("name", FILES)
def test_only_the_damaged_block_is_built_again(tmp_path, name, damage):
    store, *_ = build(tmp_path)
    assert build(tmp_path)[1] == []
    path = Path(store.chunks.folder.url, name)
    if damage in DAMAGE:
        DAMAGE[damage](path)
    else:
        shutil.copy(Path(build(tmp_path, 2 * MATRIX)[0].chunks.folder.url, name), path)
    if set(FILES[name]) & set(store.sizes):  # an empty block is never read
        with pytest.raises(DamagedStore):
            whole(store)
    store, computed, _ = build(tmp_path)
    assert computed == FILES[name]
    assert (whole(store) == MATRIX).all()
    assert (zarr.open_array(store.chunks.folder.url)[:] == MATRIX).all()
    assert (store.nnz, store.energy) == (81, (MATRIX**2).sum())


@pytest.mark.parametrize("source", ["c/0/0", "c/1/0", "c/1/1"])
def test_a_sound_chunk_in_the_wrong_place_is_never_used(tmp_path, source):
    folder = Path(build(tmp_path)[0].chunks.folder.url)
    shutil.copy(folder / source, folder / "c/0/1")
    store, computed, _ = build(tmp_path)
    assert computed == [(0, 1)]
    assert (whole(store) == MATRIX).all()


@pytest.mark.parametrize("name", ["c/0/0", "c/1/0", "c/0/1"])
def test_a_flip_in_any_byte_of_a_chunk_is_noticed(tmp_path, name):
    chunks = build(tmp_path)[0].chunks
    path, [position] = Path(chunks.folder.url, name), FILES[name]
    for at in range(path.stat().st_size):
        flip(path, at)
        assert chunks.record(*position) is None
        flip(path, at)
    assert chunks.record(*position)


def test_an_interrupted_build_goes_on_and_claims_no_time(tmp_path):
    finished = []

    def interrupt(computed):
        if len(computed) == 3:
            finished.extend(computed)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build(tmp_path, before_block=interrupt)
    store, computed, spared = build(tmp_path)
    assert sorted(finished + computed) == LAYOUT.positions()
    assert (whole(store) == MATRIX).all()
    assert spared is None and build(tmp_path)[2] is None


def test_of_workspaces_that_need_one_store_at_once_only_one_builds_it(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(build, tmp_path, MATRIX, lambda _: time.sleep(0.05)) for _ in range(3)]
    assert sorted(len(run.result()[1]) for run in runs) == [0, 0, 4]
    assert all((whole(run.result()[0]) == MATRIX).all() for run in runs)


def test_any_dask_array_in_the_stores_blocks_can_be_stored():
    with workspace(1, workers=2) as space:
        array = 2 * store_of(MATRIX, (8, 8), space).to_dask().T + 1
        store = space.store("derived", None, LAYOUT, lambda writer: writer.store(array))
        assert (whole(store) == 2 * MATRIX.T + 1).all()
        held = dask.array.from_array(MATRIX, (8, 8))  # its graph holds the blocks themselves
        store = space.store("held", None, LAYOUT, lambda writer: writer.store(held))
        assert (whole(store) == MATRIX).all()


@pytest.mark.parametrize("workers", [1, 3])
def test_each_thread_holds_one_panel_at_a_time(workers):
    layout, alive, counts = Layout((20, 60), (4, 2)), WeakValueDictionary(), []

    def panel(column):
        alive[column] = made = np.ones((20, 2), np.float32)
        counts.append(len(alive))
        return made

    array = panel_array(layout, panel, lambda at, made: made[layout.rows(at[0])].copy())
    with workspace(1, workers) as space:
        space.store("panels", None, layout, lambda writer: writer.store(array))
    assert len(counts) == 30 and max(counts) <= workers


def test_tasks_read_the_blocks_that_they_wait_for():
    def running_sums(writer):
        def block(position):
            row, column = position
            after = 0 if column else writer.chunks.tile(row, 1)
            return after + MATRIX[LAYOUT.rows(row), LAYOUT.columns(column)]

        with pytest.raises(DamagedStore, match="missing"):
            writer.chunks.tile(0, 1)
        array = block_array(LAYOUT, block, LAYOUT.positions())
        writer.store(array, waits_for=lambda at: [] if at[1] else [(at[0], 1)])

    with workspace(1, workers=2) as space:
        found = whole(space.store("sums", None, LAYOUT, running_sums))
    assert (found[:, :8] == MATRIX[:, :8] + MATRIX[:, 8:]).all()


def test_reuse_is_charged_at_its_first_cost_and_only_on_the_same_hardware(tmp_path):
    def spared(hardware):
        with workspace(1, folder=tmp_path) as space:
            space.hardware = hardware
            store = store_of(MATRIX, (8, 8), space)
            StoreWriter(store.chunks, space.engine, store.blocks).finish(1000.0, store.built_on)
            return space.usage.spared_seconds

    assert spared("a") == 0
    assert spared("a") == pytest.approx(1000, rel=0.1)
    next(tmp_path.glob("stores/*/c/0/0")).unlink()
    assert spared("a") == pytest.approx(1000, rel=0.1)
    assert spared("b") is None


PLUGIN = """
def gram(rows, columns, by_item, power):
    return scaled(by_item[rows] @ by_item[columns].T).power(power)

def scaled(block):
    return {} * block
"""


def test_a_matrix_from_a_function_follows_its_inputs_and_its_file(tmp_path):
    by_item, plugin = sparse.csr_array(MATRIX.T[:13] > 60).astype(np.float32), tmp_path / "own.py"

    def is_reused(factor, power, by_item=by_item):
        plugin.write_text(PLUGIN.format(factor))
        gram = runpy.run_path(str(plugin))["gram"]
        with workspace(5, folder=tmp_path) as space:
            store = space.matrix(
                "Gram 1", (13, 13), gram, symmetric=True, by_item=by_item, power=power
            )
            assert (whole(store) == (factor * (by_item @ by_item.T).toarray()) ** power).all()
            return space.usage.reused

    reused = is_reused(1, 1), is_reused(1, 1), is_reused(1, 2), is_reused(10, 1)
    assert (*reused, is_reused(1, 1, 2 * by_item)) == (False, True, False, False, False)


def test_a_function_with_hidden_inputs_is_refused():
    power = 2
    with workspace(4) as space, pytest.raises(TypeError, match="plain function"):
        space.matrix("hidden", (16, 16), lambda rows, columns: MATRIX[rows, columns] ** power)


@pytest.mark.parametrize(
    ("edited", "is_rebuilt"),
    [
        ("recbench.neighbors.order", True),
        ("recbench.blocks.encoding", True),
        ("recbench.common.compiled", True),
        ("recbench.neighbors.distance", False),
    ],
)
def test_a_key_covers_the_code_behind_its_builder(monkeypatch, edited, is_rebuilt):
    before, source = store_key("similarity", 0, LAYOUT, build_similarity), source_code._source
    edit = {edited: source(edited) + b"EDITED = 1"}
    monkeypatch.setattr(source_code, "_source", lambda name: edit.get(name) or source(name))
    monkeypatch.setattr("recbench.blocks.keys.code_digest", source_code.code_digest.__wrapped__)
    assert (store_key("similarity", 0, LAYOUT, build_similarity) != before) == is_rebuilt
