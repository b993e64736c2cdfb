import io
import zipfile

import numpy as np
import pytest
from scipy import sparse

from recbench.saved.arrays import pack, packed_bytes, unpack


def saved(value):
    file = io.BytesIO()
    description = pack(value, file)
    file.seek(0)
    return unpack(description, file, (), None), zipfile.ZipFile(file).infolist()


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("columns", [2**16, 2**16 + 1])
def test_a_sparse_matrix_comes_back_with_its_indices_and_their_type(columns, index):
    indices, starts = np.array([0, 2**15, columns - 1], index), np.array([0, 0, 3], index)
    matrix = sparse.csr_array((np.float32([1, 2, 3]), indices, starts), shape=(2, columns))
    found, members = saved(matrix)
    assert found.indices.tolist() == indices.tolist() and (found != matrix).nnz == 0
    assert found.indices.dtype == found.indptr.dtype == index
    assert members[1].file_size == 128 + 3 * (2 if columns == 2**16 else indices.itemsize)
    assert packed_bytes(matrix) == 3 * 4 + indices.nbytes + starts.nbytes


def test_only_what_shrinks_is_compressed():
    random = np.random.default_rng(0)
    weights, ratings = random.random(50_000, np.float32), np.float32(random.integers(1, 6, 50_000))
    factors = weights.reshape(-1, 10).copy()
    factors[1500:3500] = 0
    _, members = saved([ratings, weights, factors])
    assert [m.compress_type == zipfile.ZIP_DEFLATED for m in members] == [True, False, False]


def test_arrays_of_any_layout_come_back_equal(monkeypatch):
    monkeypatch.setattr("recbench.common.bands.BAND_CELLS", 4)
    grid = np.arange(30.0).reshape(5, 6)
    arrays = [grid.ravel()[::-3], grid.T, grid[:0], grid[0, :0], np.array(2), grid.ravel() > 3]
    arrays += [np.ones(9, [("a", "i2"), ("b", "f4")]), np.arange(9).astype("datetime64[s]")]
    for found, array in zip(saved(arrays)[0], arrays, strict=True):
        np.testing.assert_array_equal(found, array, strict=True)
