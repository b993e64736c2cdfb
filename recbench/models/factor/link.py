"""The coefficients by which side data explains the vectors of users or items."""

import numpy as np
from scipy import sparse

from recbench.common.bands import slices
from recbench.common.compiled import FLOAT32, kernel, reads, writes
from recbench.common.simd import LINE, load_line, splat_line, store, total
from recbench.neighbors.csr import as_csr
from recbench.solvers.strips import STRIP_BYTES, multiply, new_strip

_ITERATIONS = 6  # of conjugate gradients, from the last sample
_ROUNDING = 1e-12  # of a squared residual in float32, relative to the first
_COLUMNS = STRIP_BYTES // 4


class Link:
    """A ridge regression on side data. `explained` is kept equal to features·coefficients."""

    def __init__(self, features: sparse.csr_array, width: int) -> None:
        self._features = as_csr(features)
        self._transposed = as_csr(self._features.T)
        self._squares = self._transposed.power(2).sum(axis=1)
        self.explained, self.coefficients = (np.zeros((size, width)) for size in features.shape)

    def approach(self, targets: np.ndarray, pulls: np.ndarray, ridges: np.ndarray) -> None:
        """Move towards (XᵀX + diag(ridges))⁻¹·(Xᵀ·targets + pulls), for the features X."""
        errors, slopes = targets - self.explained, pulls - ridges[:, None] * self.coefficients
        for span in slices(targets.shape[1], _COLUMNS):
            change, effect = self._change(errors[:, span], slopes[:, span], ridges)
            self.coefficients[:, span] += change
            self.explained[:, span] += effect

    def _change(
        self, errors: np.ndarray, slopes: np.ndarray, ridges: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The change in a strip of the coefficients, and in what they explain, in float32."""
        (rows, width), columns = errors.shape, len(ridges)
        image, effect = new_strip(rows), new_strip(rows)
        residual, direction, curved, change = (new_strip(columns) for _ in range(4))
        ridges = ridges.astype(np.float32)
        scales = 1 / (self._squares + ridges)  # the preconditioner
        image[:, :width] = errors
        multiply(self._transposed, image, residual)
        residual[:, :width] += slopes
        earlier = np.inf
        left = first = _advance(0, direction, curved, ridges, scales, change, residual)
        for remaining in reversed(range(_ITERATIONS)):
            if left <= _ROUNDING * first:
                break
            penalty = _next_direction(left / earlier, residual, ridges, scales, direction)
            multiply(self._features, direction, image)
            step = left / (penalty + float(np.vdot(image, image)))
            effect += step * image
            if remaining:  # the last residual is of no use
                multiply(self._transposed, image, curved)
            earlier, left = (
                left,
                _advance(step, direction, curved, ridges, scales, change, residual),
            )
        return change[:, :width], effect[:, :width]


_READ, _WRITTEN, _BY_ROW = reads("float32", 2), writes("float32", 2), reads("float32")


@kernel(FLOAT32, _READ, _BY_ROW, _BY_ROW, _WRITTEN)
def _next_direction(
    kept: float, residual: np.ndarray, ridges: np.ndarray, scales: np.ndarray, direction: np.ndarray
) -> float:
    """direction = kept·direction + scales·residual. Returns the ridges' penalty on it."""
    penalty, keep = splat_line(scales, 0), splat_line(scales, kept)
    for row in range(len(ridges)):
        ridge, scale = splat_line(ridges, ridges[row]), splat_line(scales, scales[row])
        for at in range(row * _COLUMNS, (row + 1) * _COLUMNS, LINE):
            line = keep * load_line(direction, at) + scale * load_line(residual, at)
            store(direction, at, line)
            penalty = penalty + ridge * line * line
    return total(penalty)


@kernel(FLOAT32, _READ, _READ, _BY_ROW, _BY_ROW, _WRITTEN, _WRITTEN)
def _advance(
    step: float,
    direction: np.ndarray,
    curved: np.ndarray,
    ridges: np.ndarray,
    scales: np.ndarray,
    change: np.ndarray,
    residual: np.ndarray,
) -> float:
    """Take the step, given XᵀX·direction in `curved`. Returns the residual's scaled squares."""
    squares, length = splat_line(scales, 0), splat_line(scales, step)
    for row in range(len(ridges)):
        ridge, scale = splat_line(ridges, ridges[row]), splat_line(scales, scales[row])
        for at in range(row * _COLUMNS, (row + 1) * _COLUMNS, LINE):
            along = load_line(direction, at)
            store(change, at, load_line(change, at) + length * along)
            line = load_line(residual, at) - length * (load_line(curved, at) + ridge * along)
            store(residual, at, line)
            squares = squares + scale * line * line
    return total(squares)
