"""Stores as zarr and Dask read them, through the codec alone."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import dask.array
import numpy as np
import pytest
import zarr
from hypothesis import given, settings

from recbench.blocks.chunks import Chunks, DamagedStore
from recbench.blocks.codec import BlockCodec
from recbench.blocks.folder import Folder
from recbench.blocks.layout import Layout
from recbench.data.training import training_of
from recbench.models.ssvd.smoothed import distances
from recbench.neighbors.rule import item_rule
from recbench.neighbors.similarity import build_similarity
from recbench.study.file.source import find_study
from tests.blocks.test_building import DAMAGE, MATRIX
from tests.blocks.test_matrix import cases
from tests.support import generators, store_of, workspace

same = np.testing.assert_array_equal


@pytest.mark.slow
@settings(max_examples=40)
@given(cases(), generators)
def test_zarr_reads_the_whole_matrix(case, generator):
    matrix, block, options = case
    rows, columns = (generator.integers(0, n, 4) for n in matrix.shape)
    with workspace(1) as space:
        array = zarr.open_array(store_of(matrix, block, space, **options).chunks.folder.url)
        same(array[:], matrix, strict=True)
        same(array[rows[0], columns[0] :: 2], matrix[rows[0], columns[0] :: 2])
        same(array[rows[1], columns[1]], matrix[rows[1], columns[1]])
        same(array.oindex[rows, columns], matrix[np.ix_(rows, columns)])
        same(array.vindex[rows, columns], matrix[rows, columns])


@pytest.mark.parametrize("damage", [*DAMAGE, "from another place"])
def test_zarr_raises_for_a_damaged_or_lost_chunk(damage):
    with workspace(1) as space:
        folder = Path(store_of(MATRIX, (8, 8), space).chunks.folder.url)
        DAMAGE.get(damage, lambda path: shutil.copy(folder / "c/0/0", path))(folder / "c/1/0")
        array = dask.array.from_zarr(folder)
        same(array[:8].compute(), MATRIX[:8])
        with pytest.raises(DamagedStore, match=r"block \(1, 0\)"):
            array.compute()


def test_a_finished_store_cannot_be_changed_through_zarr():
    with workspace(1) as space:
        array = zarr.open_array(store_of(MATRIX, (8, 8), space).chunks.folder.url)
        with pytest.raises(ValueError, match="cannot be changed"):
            array[:8, :8] = 0
        same(array[:], MATRIX)


def test_zarr_writes_the_chunks_that_recbench_reads(tmp_path):
    matrix, layout = MATRIX[:15, :13], Layout((15, 13), (8, 8))
    array = zarr.create_array(
        tmp_path / "own", shape=layout.shape, chunks=layout.block_shape, dtype="float32",
        serializer=BlockCodec("own", layout.shape), compressors=None,
    )  # fmt: skip
    same(array[:], 0)
    array[:3], array[3:] = matrix[:3], matrix[3:]
    chunks = Chunks(Folder.at(tmp_path / "own"), layout)
    same(np.block([[chunks.tile(row, column) for column in (0, 1)] for row in (0, 1)]), matrix)


READER = """
import hashlib, sys
import dask.array, zarr
assert "recbench" not in sys.modules
for path in sys.argv[1:]:
    array, plain = dask.array.from_zarr(path), zarr.open_array(path, mode="r")
    hashes, height = (hashlib.sha256(), hashlib.sha256()), plain.chunks[0]
    for top in range(0, len(array), height):
        hashes[0].update(array[top : top + height].compute().tobytes())
        hashes[1].update(plain[top : top + height].tobytes())
    print(*(one.hexdigest() for one in hashes))
assert "numba" not in sys.modules
"""


@pytest.mark.slow
@pytest.mark.parametrize("data", ["synthetic", "lastfm"])
def test_a_process_that_has_not_imported_recbench_reads_ssvds_stores(data):
    if data == "lastfm" and not os.environ.get("RECBENCH_DATA"):
        pytest.skip("RECBENCH_DATA is not set")
    options = {"options": {"scale": 0.1}} if data == "synthetic" else {}
    study = find_study({"data": {"name": data, **options}})
    dataset = study.load(None, 2**30, 1)
    train = training_of(dataset, study.split_kind.make(dataset)[0])
    with workspace(512 if data == "lastfm" else 128) as space:
        similarity = build_similarity("item", item_rule(train), space)
        stores = [similarity.store, distances("item", train, similarity, space)]
        kinds = {type(stores[0].chunks.packed(*at)).__name__ for at in stores[0].sizes}
        assert kinds == {"Csr", "Masked", "ndarray"} and not stores[0].present.all()
        line = [sys.executable, "-c", READER, *(store.chunks.folder.url for store in stores)]
        printed = subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout
        for store, found in zip(stores, printed.splitlines(), strict=True):
            expected = hashlib.sha256()
            for rows in store.layout.spans(0):
                expected.update(store.rows(np.arange(rows.start, rows.stop)).tobytes())
            assert found.split() == [expected.hexdigest()] * 2
