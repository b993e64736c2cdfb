"""L-BFGS for many small convex problems in step, so that their gradients are matrix products.

SciPy's takes one problem at a time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

# Takes the numbers of some problems and a point for each, and gives the values and the gradients.
Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_MEMORY = 10
_MOST_STEPS = 500
_NOISE = 1e-5  # in a value. The last steps gain less than this, and go by the gradient alone.
_dots = partial(np.einsum, "ij,ij->i")


class LBFGS:
    """Row n of `points` starts at 0, and goes to the minimum of problem n."""

    def __init__(self, problems: int, size: int) -> None:
        self.points = np.zeros((problems, size))
        self._scales = np.ones(problems)  # the inverse curvature where no step has shown it
        # Each problem's last steps, the latest first, and how they changed its gradient.
        self._moves, self._changes = np.zeros((2, _MEMORY, problems, size))
        self._weights = np.zeros((_MEMORY, problems))

    def minimize(self, objective: Objective, tolerance: float) -> None:
        """Go on until no entry of a gradient exceeds `tolerance`.

        A later call, on like problems, starts from the points and the curvatures of this one.
        """
        values, slopes = objective(np.arange(len(self.points)), self.points)
        lengths = np.ones(len(values))
        for _ in range(_MOST_STEPS):
            rows = np.flatnonzero(np.abs(slopes).max(axis=1) > tolerance)
            if not len(rows):
                return
            step = lengths[rows, None] * self._newton_step(rows, slopes[rows])
            value, slope = objective(rows, self.points[rows] + step)
            fell = value <= values[rows] + _NOISE
            lengths[rows] = np.where(fell, 1, lengths[rows] / 4)
            rows, step, value, slope = (part[fell] for part in (rows, step, value, slope))
            self._remember(rows, step, slope - slopes[rows])
            self.points[rows] += step
            values[rows], slopes[rows] = value, slope

    def _newton_step(self, rows: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        moves, changes, weights = (
            self._moves[:, rows],
            self._changes[:, rows],
            self._weights[:, rows],
        )
        step, shares = -slopes, np.empty_like(weights)
        for n in range(_MEMORY):
            shares[n] = weights[n] * _dots(moves[n], step)
            step -= shares[n, :, None] * changes[n]
        step *= self._scales[rows, None]
        for n in reversed(range(_MEMORY)):
            step += (shares[n] - weights[n] * _dots(changes[n], step))[:, None] * moves[n]
        return step

    def _remember(self, rows: np.ndarray, move: np.ndarray, change: np.ndarray) -> None:
        curvature = _dots(move, change)
        is_curved = curvature > 0
        self._scales[rows[~is_curved]] *= 2  # the step was too short to show any above rounding
        rows, move, change, curvature = (x[is_curved] for x in (rows, move, change, curvature))
        self._scales[rows] = curvature / _dots(change, change)
        kept = self._moves, self._changes, self._weights
        for past, latest in zip(kept, (move, change, 1 / curvature), strict=True):
            past[1:, rows] = past[:-1, rows]
            past[0, rows] = latest
