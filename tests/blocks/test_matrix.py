"""Each operation of a block matrix against NumPy, over ragged edges and mixed kinds of block."""

import pickle
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from recbench.blocks.arrays import block_array
from recbench.blocks.encoding import Csr, Masked
from recbench.blocks.layout import Layout
from recbench.blocks.products import both_products
from recbench.predictors.stored import StoredPredictor
from recbench.solvers.dense import DenseProblem
from tests.support import generators, store_of, whole, workspace

SIDES = st.sampled_from([1, 5, 8, 12, 13])


@st.composite
def cases(draw, plain=False):
    """A matrix whose blocks are at random empty, sparse, masked or dense, and its options."""
    generator = draw(generators)
    block = draw(SIDES), draw(SIDES)
    shape = [draw(st.integers(1, 3 * side)) for side in block]
    options = {}
    if not plain:
        options = {
            "fill": draw(st.sampled_from([0.0, 0.0, 0.0, 2.0, np.nan])),
            "dtype": draw(st.sampled_from(["float32", "float64"])),
            "symmetric": draw(st.booleans()),
            "diagonal": draw(st.sampled_from([None, None, 0.0, 1.0])),
        }
        if options["symmetric"] or options["diagonal"] is not None:
            block, shape = block[:1] * 2, shape[:1] * 2
    if options.get("fill", 0) == 0 and draw(st.booleans()):
        options["capacity"] = block[0] * block[1]
    densities = generator.choice([0, 0.02, 0.02, 0.2, 0.7], (3, 3))
    density = np.kron(densities, np.ones(block))[: shape[0], : shape[1]]
    is_entry = generator.random(shape) < density
    is_entry[generator.random(shape[0]) < 0.2] = False
    matrix = np.where(is_entry, generator.normal(size=shape), options.get("fill", 0))
    if options.get("symmetric"):
        matrix = np.where(np.tri(len(matrix), dtype=bool), matrix.T, matrix)
    if options.get("diagonal") is not None:
        np.fill_diagonal(matrix, options["diagonal"])
    return matrix.astype(options.get("dtype", "float32")), block, options


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.slow
@settings(max_examples=50)
@given(cases(), generators)
def test_lookups_and_conversions_equal_numpys(case, generator):
    matrix, block, options = case
    rows, columns = (generator.integers(0, n, 9) for n in matrix.shape)
    with workspace(1) as space:
        store = pickle.loads(pickle.dumps(store_of(matrix, block, space, **options)))
        layout, same = store.layout, np.testing.assert_array_equal
        same(whole(store), matrix, strict=True)
        same(store.cells(rows, columns), matrix[rows, columns])
        same(store.rows(rows), matrix[rows], strict=True)
        assert store.rows(rows[:0]).shape == (0, matrix.shape[1])
        for row, column in np.ndindex(layout.grid):
            same(store.chunks.tile(row, column), matrix[layout.rows(row), layout.columns(column)])
        bands = list(store.bands())
    same(np.vstack([dense(band) for band in bands]), matrix, strict=True)
    assert all(sparse.issparse(band) == store.is_sparse for band in bands)
    if store.is_sparse:
        held = sparse.vstack(bands, format="csr")
        assert held.data.nbytes + held.indices.nbytes + held.indptr.nbytes < matrix.nbytes
    entries = matrix[~np.isnan(matrix) & (matrix != layout.fill)].astype(float)
    assert (store.nnz, store.largest) == (len(entries), np.abs(entries).max(initial=0))
    assert store.energy == pytest.approx(entries @ entries)


@pytest.mark.slow
@settings(max_examples=50)
@given(cases(), generators, st.sampled_from([0.05, 0.9]), st.integers(1, 2))
def test_products_equal_numpys(case, generator, density, workers):
    matrix, block, options = case
    matrix[np.isnan(matrix)], options["fill"] = 3, np.nan_to_num(options["fill"], nan=3)
    left, right = (
        generator.normal(size=shape) * (generator.random(shape) < density)
        for shape in ((3, matrix.shape[0]), (matrix.shape[1], 2))
    )
    wanted = generator.random(len(matrix)) < density

    def same(found, expected):
        np.testing.assert_allclose(found, expected, atol=1e-9, strict=True)

    with workspace(1, workers) as space:
        store = store_of(matrix, block, space, **options)
        for form in (np.asarray, sparse.csr_array, sparse.coo_matrix):
            same(form(left) @ store, left @ matrix)
            same(store @ form(right), matrix @ right)
        same(store.rdot(sparse.csr_array(left), space), left @ matrix)
        same(store.dot(right, space, rows=wanted), matrix[wanted] @ right)
        same(store @ right[:, 0], matrix @ right[:, 0])
        same(left[0] @ store, left[0] @ matrix)


@given(cases(plain=True), generators, st.integers(1, 3), st.sampled_from([3, 17]), st.booleans())
def test_a_problem_over_a_store_equals_numpys(case, generator, workers, rank, has_low_rank):
    matrix, block, options = case
    left, right = (generator.normal(size=(n, rank)) for n in matrix.shape)
    low_rank = tuple(generator.random((n, 2)) for n in matrix.shape) if has_low_rank else None
    y = matrix + (low_rank[0] @ low_rank[1].T if has_low_rank else 0)
    same = partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-4)
    with workspace(1, workers) as space, patch("recbench.solvers.dense._CELLS_PER_BAND", 30):
        store = store_of(matrix, block, space, **options)
        problem = DenseProblem(store, 0.0, space, low_rank)
        for given_right in (right, None):
            transposed, straight = problem.products(left, given_right)
            same(transposed, y.T @ left)
            same(straight, y @ (y.T @ left if given_right is None else right))
        same(problem.products(right=right)[1], y @ right)
        same(problem.energy, np.sum(y**2))
        assert problem.largest >= np.abs(y).max()
        users, items, values = map(np.concatenate, zip(*problem.cell_blocks(), strict=True))
        assert len(values) == y.size
        same(sparse.coo_array((values, (users, items))).toarray(), y)
        predictor = StoredPredictor(store, *map(np.arange, y.shape), space.engine, low_rank)
        same(predictor.predict(users, items), values)
        same(predictor.score_users(np.arange(len(y))), y)


def test_sparse_blocks_may_be_too_large_to_be_made_dense():
    side, cells = 300_000, ([0, 7, 299_999], [299_999, 70_000, 3])
    matrix = sparse.csr_array((np.float32([1, 2, 3]), cells), shape=(side, side))
    vector = np.arange(side, dtype=float)[:, None]
    with workspace(1) as space:
        store = store_of(matrix, matrix.shape, space, capacity=3)
        assert sum(store.sizes.values()) <= store.layout.dense_bytes < 5 * side
        assert (store.cells(*map(np.array, cells)) == [1, 2, 3]).all()
        assert (store.rows(np.array([7])) == matrix[[7]].toarray()).all()
        assert (store @ vector == matrix @ vector).all()
        assert (both_products(store, space, vector)[0] == matrix.T @ vector).all()
        with pytest.raises(ValueError, match="capacity"):
            store_of(matrix, matrix.shape, space, capacity=2)


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
def test_each_block_takes_its_cheapest_kind_in_whatever_form_it_comes(form):
    generator = np.random.default_rng(0)
    noise = generator.normal(size=(256, 256)).astype(np.float32)
    blocks = [noise * (generator.random(noise.shape) < share) for share in (0, 0.01, 0.1, 1)]
    layout = Layout((256, 1024), (256, 256))

    def build(writer):
        writer.store(block_array(layout, lambda at: form(blocks[at[1]]), layout.positions()))

    with workspace(1) as space:
        store = space.store("kinds", None, layout, build)
        assert (whole(store) == np.hstack(blocks)).all()
        kinds = [type(store.chunks.packed(0, column)) for column in (1, 2, 3)]
        raw = Path(store.chunks.folder.url, "c/0/3").read_bytes()
    assert kinds == [Csr, Masked, np.ndarray]
    assert store.present.tolist() == [[False, True, True, True]]
    assert store.sizes[0, 1] < 8 * 700 + 1000 and store.sizes[0, 2] < noise.nbytes / 6
    assert noise.tobytes() in raw


def test_wrong_shapes_and_indices_are_refused():
    with workspace(4) as space:
        store = store_of(np.ones((6, 7), np.float32), (4, 4), space)
        for rows in ([6], [-1]):  # both lie in a block's padding
            with pytest.raises(IndexError):
                store.rows(np.array(rows))
        with pytest.raises(ValueError, match="cannot multiply"):
            store @ np.ones((8, 1))
        with pytest.raises(ValueError, match=r"must have the shape \(4, 4\)"):
            space.matrix("wrong", (6, 7), lambda rows, columns: np.ones((1, 1)))
