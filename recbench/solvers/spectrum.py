"""The truncated SVD of a problem's matrix y, and the top singular value of a matrix.

y may be on disk, so it gets plain subspace iteration, which reads it once a step. A sparse matrix
in memory can afford the many products of `truncated_svd`, which converges much faster.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds

from recbench.common.bands import row_bands
from recbench.solvers.linalg import gram, orthonormal, times
from recbench.solvers.problem import Factors, Problem

_MOST_READS = 30


@dataclass(frozen=True, eq=False)
class Spectrum:
    """y ≈ left·diag(values)·rightᵀ, where right·diag(values) = item_products·rotation."""

    values: np.ndarray
    left: np.ndarray
    item_products: np.ndarray
    rotation: np.ndarray

    def optimum(self, problem: Problem, rank: int) -> tuple[Factors, float]:
        """The best factors within this subspace, and their loss."""
        values = np.zeros(rank)
        found = min(rank, len(self.values))
        values[:found] = self.values[:found]
        lowered = np.maximum(values - problem.reg, 0)
        placed = np.eye(len(self.values), rank) * np.sqrt(lowered)
        item_rotation = self.rotation @ placed / np.where(values > 0, values, 1)
        factors = self.left @ placed, times(self.item_products, item_rotation, problem.engine)
        return factors, max(problem.energy - float(lowered @ (2 * values - lowered)), 0.0)


def spectra(
    problem: Problem, start: np.ndarray, seed: int, state: dict[str, Any]
) -> Iterator[Spectrum]:
    """An ever better truncated SVD after each read of y.

    Extra columns beside `start` speed up the last of the wanted vectors. `state` holds the
    basis for the next read, from which a later call resumes.
    """
    if not state:
        shape = len(start), max(10, start.shape[1] // 5)
        state["basis"] = np.hstack([start, np.random.default_rng(seed).normal(size=shape)])
    while True:
        basis = orthonormal(state.pop("basis"), problem.engine)
        item_products, next_basis = problem.products(basis)
        squares, rotation = np.linalg.eigh(gram(item_products, problem.engine))
        values, rotation = np.sqrt(np.maximum(squares[::-1], 0)), rotation[:, ::-1]
        state["basis"], basis = next_basis @ rotation, basis @ rotation
        del next_basis
        yield Spectrum(values, basis, item_products, rotation)


def leading_spectrum(problem: Problem, rank: int, tolerance: float) -> Spectrum:
    """Iterate until the energy of the first `rank` values grows by less than `tolerance`."""
    start = np.random.default_rng(0).normal(size=(problem.shape[0], rank))
    start[:, 0] = 1  # ratings have a mean, so this is close to the first singular vector
    energy = -1.0
    for spectrum in islice(spectra(problem, start, 1, {}), _MOST_READS):
        previous, energy = energy, float(np.sum(spectrum.values[:rank] ** 2))
        if energy - previous <= tolerance * energy:
            break
    return spectrum


def top_stored_singular_value(problem: Problem, has_mean: bool = True) -> float:
    """y's top singular value, which is at most ‖y‖.

    Where the values have a large mean, one read finds a lower bound that is within 1% of that.
    """
    if has_mean:
        of_items, of_users = problem.products(np.ones((problem.shape[0], 1)))
        at_least = float(np.linalg.norm(of_users) / (np.linalg.norm(of_items.astype(float)) or 1.0))
        if at_least >= 0.99 * np.sqrt(problem.energy):
            return at_least
    return float(leading_spectrum(problem, 1, 1e-3).values[0])


def top_singular_value(matrix: sparse.csr_array) -> float:
    """Of a non-negative sparse matrix, for which the all-ones start cannot miss it."""
    side = min(matrix.shape)
    if side < 2 or not matrix.data.any():  # ARPACK takes neither; their rank is at most 1
        return float(np.linalg.norm(matrix.data))
    operator, vectors = _in_bands(matrix), 5 if side > 5 else None
    [value] = svds(operator, 1, vectors, 1e-2, v0=np.ones(side), return_singular_vectors=False)
    return float(value)


def _in_bands(matrix: sparse.csr_array) -> LinearOperator:
    """Given the whole matrix, SciPy would copy it to transpose it, and to make it float64."""
    matrix = matrix.tocsr()
    spans = row_bands(matrix.indptr)

    def band(rows: slice) -> sparse.csr_array:
        starts = matrix.indptr[rows.start : rows.stop + 1]
        cells = slice(starts[0], starts[-1])
        arrays = matrix.data[cells], matrix.indices[cells], starts - starts[0]
        return sparse.csr_array(arrays, (len(starts) - 1, matrix.shape[1]))

    return LinearOperator(
        matrix.shape,
        lambda right: np.concatenate([band(rows) @ right for rows in spans]),
        lambda left: sum(band(rows).T @ left[rows] for rows in spans),
        dtype=np.float64,
    )
