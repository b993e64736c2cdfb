import tracemalloc
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recbench import registry
from recbench.blocks.engine import Engine
from recbench.blocks.memory import MemoryPlan
from recbench.common import bands
from recbench.data.dataset import Rows, Side
from recbench.data.training import Training
from recbench.models.model import Context
from recbench.solvers.als import ALS
from recbench.solvers.csr import CsrRows
from recbench.solvers.implicit import ImplicitProblem
from recbench.solvers.problem import starting_factors
from recbench.solvers.sparse import SparseProblem
from recbench.solvers.spectrum import top_singular_value
from tests.support import generators


@pytest.mark.parametrize(
    ("values", "size"),
    [
        ([0, 5, 255], 1),
        ([1, 256], 4),
        ([-1, 2], 4),
        ([1, 2.5], 4),
        ([1, 0.1], 8),
        ([1, 1e300], 8),
        ([0.1], 0),
    ],
)
def test_the_transpose_holds_the_same_values_in_the_fewest_bytes(values, size):
    generator = np.random.default_rng(0)
    cells = np.nonzero(generator.random((9, 7)) < 0.5)
    matrix = sparse.csr_array((np.resize(values, len(cells[0])).astype(float), cells), (9, 8))
    found, expected = CsrRows.of(matrix).transposed(8), matrix.T.tocsr()
    np.testing.assert_array_equal(found.starts, expected.indptr)
    np.testing.assert_array_equal(found.columns, expected.indices)
    np.testing.assert_array_equal(found.values, expected.data)
    assert found.values.strides == (size,)


@given(generators, st.integers(1, 60), st.booleans(), st.sampled_from([np.float32, np.float64]))
def test_neither_the_band_size_nor_the_values_type_changes_a_result(
    generator, size, implicit, dtype
):
    y = generator.integers(1, 6, (12, 15)) * (generator.random((12, 15)) < 0.4)
    factors = generator.normal(size=(12, 3)), generator.normal(size=(15, 3))

    def results(dtype):
        matrix = sparse.csr_array(y.astype(dtype))
        arguments = (2.0, 0.1, Engine()) if implicit else (0.1, Engine())
        problem = (ImplicitProblem if implicit else SparseProblem)(matrix, *arguments)
        step = next(ALS().steps(problem, *factors, 0))
        return (
            [problem.energy, problem.variation, problem.objective(*factors)],
            [top_singular_value(matrix), bands.standard_deviation(matrix.data) / y[y > 0].std()],
            problem.item_counts,
            *problem.gradient(*factors),
            problem.loss_curvature(factors, factors),
            step.user_factors @ step.item_factors.T,
        )

    whole = results(np.float64)
    assert whole[1][1] == pytest.approx(1)
    with patch.object(bands, "BAND_CELLS", size):
        for found, expected in zip(results(dtype), whole, strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "step", "bytes_per_rating"),
    [("mf", 1, 5), ("mf", 0.5, 8), ("mf", 0.1, 12), ("mf-implicit", 1, 6)],
)
def test_als_takes_what_the_model_says_it_needs(name, step, bytes_per_rating, monkeypatch):
    monkeypatch.setattr(bands, "BAND_CELLS", 5000)
    monkeypatch.setattr("recbench.common.on_disk.MOST_BYTES_IN_MEMORY", 5000)
    generator = np.random.default_rng(0)
    user, item = np.argwhere(generator.random((900, 900)) < 0.7).T.astype(np.int32, order="C")
    values, side = step * generator.integers(1, 6, len(user)).astype(float), Side(np.arange(900))
    train, model = (
        Training(Rows(user, item, values, values), side, side),
        registry.models.get(name)(rank=2),
    )
    assert train.user_counts.any() and train.item_counts.any()  # the data's own, and cached
    needs = model.needs(train, MemoryPlan(2**30, 1, 0))
    assert needs.held + needs.working == bytes_per_rating * len(user)
    tracemalloc.start()
    try:
        problem = model.prepare(train, Context()).problem
        start = starting_factors(problem, 2, 0)
        problem.objective(*start)
        list(islice(ALS().steps(problem, *start, 0), 2))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak / len(user) == pytest.approx(bytes_per_rating, abs=1)
