"""The leading right singular vectors of a non-negative sparse matrix.

Subspace iteration on the smaller side's Gram matrix, sped up by a Chebyshev filter that damps all
that lies below the subspace. Unlike Lanczos's method it finds repeated singular values, of which
a normalised graph has one for each connected part, and nearly all of its work runs in parallel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import acosh, ceil

import numpy as np
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.common.bands import slices
from recbench.solvers.linalg import gram, times
from recbench.solvers.sparse_product import multiply_in_turn
from recbench.solvers.spectrum import top_singular_value
from recbench.solvers.strips import STRIP_BYTES, multiply, new_strip, recur

_COLUMNS = STRIP_BYTES // 4
_TOLERANCE = 3e-4  # on each wanted vector's residual, as a share of its eigenvalue
_ROUNDING = 2e-6  # the residual that float32 leaves, as a share of the first eigenvalue
_ZERO = 1e-8  # an eigenvalue this far under the first stands for a singular value of 0
# How much a round may amplify one eigenvector relative to another before rounding loses the other.
# Later rounds can take more, since each column is then nearly free of the eigenvectors before it.
_FIRST_GAIN, _MOST_GAIN = 1e6, 2e8
_MOST_CONDITION = 30  # of a basis that can be rotated in float32
_DOMINANT = 6  # an eigenvalue this far above the cut would use up that gain in a few products
_MOST_DEGREE = 40
_MOST_ROUNDS = 200


def right_singular_vectors(
    matrix: sparse.csr_array,
    rank: int,
    engine: Engine,
    progress: Callable[[str], None] = lambda text: None,
) -> np.ndarray:
    """At most `rank` float32 columns, largest first. None has a singular value of 0."""
    rank = min(rank, *matrix.shape)
    if not (rank and matrix.nnz):
        return np.empty((matrix.shape[1], 0), np.float32)
    is_wide = matrix.shape[0] < matrix.shape[1]
    sides = (matrix.T.tocsr(), matrix) if is_wide else (matrix, matrix.T.tocsr())
    size, top = min(matrix.shape), top_singular_value(matrix) ** 2
    width = _subspace_width(size, rank)
    space = _Subspace(*sides, _start(size, width), engine)
    cut = min(float(matrix.data @ matrix.data) / size, 0.5 * top)  # the mean eigenvalue
    if width < size:
        space.damp(0, width, cut, _degree(_FIRST_GAIN, top, cut))

    for number in range(1, _MOST_ROUNDS + 1):
        progress(f"truncated SVD, round {number}")
        values = space.rayleigh_ritz()
        excess = max(
            space.residuals(values[:rank]) / (_TOLERANCE * values[:rank] + _ROUNDING * top)
        )
        if excess <= 1 or width == size:
            break
        last = np.clip(values[rank - 1], 2 * _ROUNDING * top, top)
        cut = min(max(values[-1], _ROUNDING * top), 0.99 * last)
        dominant = int(np.count_nonzero(values > _DOMINANT * cut))
        rest = min(top, max(1.5 * values[dominant], last))  # a Ritz value errs on the low side
        enough = _degree(2 * excess, last, cut) + 1
        space.damp(dominant, width, cut, min(enough, _degree(_MOST_GAIN, rest, cut)))
        space.damp(0, dominant, cut, _degree(_MOST_GAIN, top, cut))
    else:
        raise ArithmeticError(f"the truncated SVD did not converge in {_MOST_ROUNDS} rounds")

    rank = min(rank, int(np.count_nonzero(values > _ZERO * top)))
    if not is_wide:
        return np.ascontiguousarray(space.basis[:, :rank])
    vectors = space.image(rank)
    vectors /= np.sqrt(values[:rank], dtype=np.float32)
    return vectors


def svd_bytes(shape: tuple[int, int], entries: int, rank: int, workers: int) -> int:
    """The peak memory of `right_singular_vectors`, its result included."""
    small, large = sorted(shape)
    width = _subspace_width(small, min(rank, small)) if rank else 0
    squares = 8 * width * (18 * width + workers * 4096)  # partial Gram matrices and their inputs
    strips = workers * STRIP_BYTES * (3 * small + large)
    return 4 * width * (small + large) + squares + strips + 8 * entries


def _subspace_width(size: int, rank: int) -> int:
    """Extra vectors widen the gap between the wanted eigenvalues and those filtered out."""
    width = _COLUMNS * ceil(max(1.25 * rank, rank + 16) / _COLUMNS)
    return size if 2 * width > size else width


def _start(size: int, width: int) -> np.ndarray:
    """A fixed starting basis. The result does not depend on it, so it takes no seed."""
    if width == size:
        return np.eye(size, dtype=np.float32)
    basis = np.random.default_rng(0).random((size, width), np.float32)
    basis -= 0.5
    return basis


def _degree(gain: float, eigenvalue: float, cut: float) -> int:
    """The highest degree at which the filter amplifies this eigenvalue by at most `gain`."""
    return int(np.clip(acosh(gain) / acosh(2 * eigenvalue / cut - 1), 1, _MOST_DEGREE))


@dataclass(eq=False)
class _Subspace:
    """Columns that come ever nearer to the leading eigenvectors of A = wide·tall."""

    tall: sparse.csr_array
    wide: sparse.csr_array  # its transpose
    basis: np.ndarray
    engine: Engine

    def damp(self, start: int, stop: int, cut: float, degree: int) -> None:
        """Filter these columns by the Chebyshev polynomial that stays within ±1 from 0 to `cut`.

        They are kept orthogonal to the columns before `start`.
        """
        before = self.basis[:, :start]

        def of_strip(columns: slice) -> None:
            current, previous = new_strip(len(self.basis)), new_strip(len(self.basis))
            half, width = new_strip(self.tall.shape[0]), columns.stop - columns.start
            current[:, :width] = self.basis[:, columns]
            for step in range(degree):
                factor = 2.0 if step else 1.0
                multiply(self.tall, current, half)
                recur(self.wide, half, current, previous, (2 * factor / cut, -factor, -1.0))
                if start:
                    previous -= before @ (before.T @ previous)
                current, previous = previous, current
            self.basis[:, columns] = current[:, :width]

        self.engine.map_here(of_strip, slices(stop, _COLUMNS, start))

    def rayleigh_ritz(self) -> np.ndarray:
        """Make the columns the best eigenvectors that they span; return the falling values."""
        whitening, condition = self._whitening()
        if condition > _MOST_CONDITION:  # turning in float32 would lose that many digits
            self.basis = times(self.basis, whitening.astype(np.float32), self.engine)
            whitening, _ = self._whitening()
        of_image = gram(self.image(self.basis.shape[1]), self.engine)
        values, vectors = np.linalg.eigh(whitening.T @ of_image @ whitening)
        turn = (whitening @ vectors)[:, ::-1].astype(np.float32)
        self.basis = times(self.basis, turn, self.engine)
        return np.maximum(values[::-1], 0)

    def image(self, count: int) -> np.ndarray:
        """tall times the first `count` columns."""
        return multiply_in_turn([self.tall], self.basis[:, :count], self.engine)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """‖A·column − value·column‖ for each of the first columns."""
        columns = self.basis[:, : len(values)]
        products = multiply_in_turn([self.tall, self.wide], columns, self.engine)
        for rows in slices(len(columns), 1024):  # to spare a third array of that size
            products[rows] -= columns[rows] * values.astype(np.float32)
        return np.sqrt(np.einsum("ij,ij->j", products, products))

    def _whitening(self) -> tuple[np.ndarray, float]:
        """The matrix that makes the columns orthonormal, and how far they are from orthogonal."""
        products = gram(self.basis, self.engine)
        scales = np.diag(products) ** -0.5
        squares, axes = np.linalg.eigh(scales[:, None] * products * scales)
        lengths = np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))
        return scales[:, None] * axes / lengths, lengths[-1] / lengths[0]
