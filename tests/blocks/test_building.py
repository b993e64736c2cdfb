"""Resuming, repairing and keying stores."""

import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from recbench.blocks.building import write_block_list
from recbench.blocks.chunks import DamagedStore
from recbench.blocks.keys import store_key
from recbench.blocks.layout import Layout
from recbench.common import source_code
from recbench.neighbors.similarity import build_similarity
from tests.support import store_of, whole, workspace

# A dense and a masked block on the left, a sparse one at the top right, and an empty one below it.
MATRIX = np.zeros((16, 16), np.float32)
MATRIX[:, :8], MATRIX[2, 11] = np.arange(1, 129).reshape(16, 8), 7
MATRIX[8:14] = 0
LAYOUT = Layout(MATRIX.shape, (8, 8))
FILES = {
    "dense/c/0/0": [(0, 0)],
    "masked/c.1.0.0": [(1, 0)],
    "data/c.0.1.0": [(0, 1)],
    "indices/c.0.1.0": [(0, 1)],
    "indptr/c.0.1.0": [(0, 1)],
    "indptr/c.1.1.0": [(1, 1)],
    "blocks.json": [],
}


def build(folder, matrix=MATRIX, fail_at=None):
    """The store, the blocks that were computed for it, and what its reuse spared."""
    computed = []

    def blocks(positions):
        for row, column in positions:
            if (row, column) == fail_at:
                raise KeyboardInterrupt
            computed.append((row, column))
            yield (row, column), matrix[LAYOUT.rows(row), LAYOUT.columns(column)]

    def by_rows(draft):
        draft.write_groups(blocks, [[(row, 0), (row, 1)] for row in (0, 1)])

    with workspace(1, folder=folder) as space:
        return space.store("test", matrix, LAYOUT, by_rows), computed, space.usage.spared_seconds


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
    for position in FILES[name]:
        with pytest.raises(DamagedStore):
            store.chunks.tile(*position)
    store, computed, _ = build(tmp_path)
    assert computed == FILES[name]
    assert (whole(store) == MATRIX).all()
    assert (store.nnz, store.energy) == (81, (MATRIX**2).sum())


@pytest.mark.parametrize(
    ("source", "target", "rebuilt"),
    [
        ("indptr/c.1.1.0", "indptr/c.0.1.0", [(0, 1)]),
        ("dense/c/0/0", "dense/c/0/1", []),
        ("masked/c.1.0.0", "masked/c.0.1.0", []),
    ],
)
def test_a_sound_chunk_in_the_wrong_place_is_never_used(tmp_path, source, target, rebuilt):
    folder = Path(build(tmp_path)[0].chunks.folder.url)
    shutil.copy(folder / source, folder / target)
    store, computed, _ = build(tmp_path)
    assert computed == rebuilt
    assert (whole(store) == MATRIX).all()


@pytest.mark.parametrize("name", ["dense/c/0/0", "masked/c.1.0.0", "indices/c.0.1.0"])
def test_a_flip_in_any_byte_of_a_chunk_is_noticed(tmp_path, name):
    chunks = build(tmp_path)[0].chunks
    path, [position] = Path(chunks.folder.url, name), FILES[name]
    for at in range(path.stat().st_size):
        flip(path, at)
        assert chunks.record(*position) is None
        flip(path, at)
    assert chunks.record(*position)


def test_an_interrupted_build_goes_on_and_claims_no_time(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        build(tmp_path, fail_at=(1, 1))
    store, computed, spared = build(tmp_path)
    assert computed == [(1, 1)]
    assert (whole(store) == MATRIX).all()
    assert spared is None and build(tmp_path)[2] is None


def test_tasks_read_the_blocks_before_them():
    def running_sums(draft):
        def block(position):
            row, column = position
            before = draft.chunks.tile(row, column - 1) if column else 0
            return before + flipped[LAYOUT.rows(row), LAYOUT.columns(column)]

        with pytest.raises(DamagedStore, match="missing"):
            draft.chunks.tile(0, 0)
        for column in (0, 1):
            draft.write(block, [(0, column), (1, column)])

    flipped = MATRIX[:, ::-1]  # the sparse and the empty block come first
    with workspace(1, workers=2) as space:
        found = space.store("sums", None, LAYOUT, running_sums).to_memory()
    assert (found[:, 8:] == flipped[:, :8] + flipped[:, 8:]).all()


def test_reuse_is_charged_at_its_first_cost_and_only_on_the_same_hardware(tmp_path):
    def spared(hardware):
        with workspace(1, folder=tmp_path) as space:
            space.hardware = hardware
            write_block_list(replace(store_of(MATRIX, (8, 8), space), build_seconds=1000.0))
            return space.usage.spared_seconds

    assert spared("a") == 0
    assert spared("a") == pytest.approx(1000, rel=0.1)
    next(tmp_path.glob("stores/*/dense/c/0/0")).unlink()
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
        ("recbench.blocks.chunk_files", True),
        ("recbench.common.compiled", True),
        ("recbench.neighbors.distance", False),
    ],
)
def test_a_key_covers_the_code_behind_its_builder(monkeypatch, edited, is_rebuilt):
    before, source = store_key("similarity", 0, LAYOUT, build_similarity), source_code._source
    monkeypatch.setattr(
        source_code, "_source", lambda name: source(name) + b"#" if name == edited else source(name)
    )
    monkeypatch.setattr("recbench.blocks.keys.code_digest", source_code.code_digest.__wrapped__)
    assert (store_key("similarity", 0, LAYOUT, build_similarity) != before) == is_rebuilt
