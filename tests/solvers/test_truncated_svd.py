import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.solvers.linalg import orthonormal
from recbench.solvers.strips import add_transposed, multiply, new_strip, recur
from recbench.solvers.truncated_svd import right_singular_vectors
from tests.support import generators


@given(generators, st.integers(1, 300), st.integers(1, 20), st.sampled_from(["f4", "f8"]))
def test_strip_products_are_numpys(generator, rows, columns, dtype):
    matrix = sparse.random_array((rows, columns), density=0.3, dtype="f4", rng=generator).tocsr()
    strip, current, out = (new_strip(size, dtype) for size in (columns, rows, rows))
    strip[:], current[:] = generator.random(strip.shape), generator.random(current.shape)
    out[:] = np.nan
    multiply(matrix, strip, out)
    product = matrix @ strip
    assert np.allclose(out, product)
    recur(matrix, strip, current, out, (2.0, 3.0, 0.5))
    assert np.allclose(out, 2.5 * product + 3 * current)
    scales, turned = generator.random(rows).astype(dtype), np.ones((5, rows), dtype)
    add_transposed(out, scales, turned)
    assert np.allclose(turned, 1 + out.T[:5] * scales)


def _skewed(generator, users, items):
    chances = np.outer(generator.random(users), generator.random(items)) ** 2
    return generator.random((users, items)) < chances


MATRICES = {
    "wide": lambda g: _skewed(g, 200, 330),
    "tall": lambda g: _skewed(g, 330, 200),
    "small": lambda g: _skewed(g, 50, 70),
    "one value far above a flat rest": lambda g: g.random((500, 400)) < 0.9,
    "a value repeated past the subspace": lambda g: np.kron(np.eye(100), np.ones((2, 3))),
    "fewer values than the rank": lambda g: np.tile(_skewed(g, 20, 300), (10, 1)),
    "ones": lambda g: np.ones((150, 200)),
    "zeros": lambda g: np.zeros((150, 200)),
}


@pytest.mark.parametrize("kind", MATRICES)
def test_the_vectors_carry_the_leading_singular_values(kind):
    matrix = MATRICES[kind](np.random.default_rng(0)).astype(np.float64)
    found = []
    for workers in (1, 3):
        with Engine(workers) as engine:
            found.append(right_singular_vectors(sparse.csr_array(matrix, dtype="f4"), 40, engine))
    vectors, rank = found[0], min(40, np.linalg.matrix_rank(matrix))
    assert np.array_equal(*found)
    assert vectors.shape == (matrix.shape[1], rank)
    assert np.allclose(vectors.T @ vectors, np.eye(rank), atol=1e-4)
    values = np.linalg.svd(matrix, compute_uv=False)[:rank]
    assert np.allclose(np.linalg.norm(matrix @ vectors, axis=0), values, rtol=2e-4)


@given(generators, st.sampled_from([1.0, 1e-2, 1e-6, 0.0]), st.integers(1, 12))
def test_orthonormal_columns_span_the_given_ones_however_dependent(generator, apart, width):
    tall = generator.normal(size=(8, 1)) + apart * generator.normal(size=(8, width))
    tall *= generator.choice([0, 1e-200, 1e-8, 1, 1e8], width, p=[0.03, 0.03, 0.3, 0.34, 0.3])
    basis = orthonormal(tall, Engine())
    np.testing.assert_allclose(basis.T @ basis, np.eye(min(8, width)), atol=1e-8)
    assert np.all(np.abs(basis @ (basis.T @ tall) - tall) <= 1e-8 * np.abs(tall).max(axis=0))
