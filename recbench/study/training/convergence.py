"""Tells from the objective whether a solver has converged, diverged or reached its target."""

from collections import deque
from itertools import islice, pairwise
from math import inf, isfinite
from typing import Any

import numpy as np

from recbench.saved.records import Status
from recbench.solvers.als import alternating_steps
from recbench.solvers.problem import Factors, Problem
from recbench.solvers.solver import Solver
from recbench.study.file.spec import Stop

_BLOWN_UP = 1e6  # times the starting objective
_TOLERANCES_TO_COME = 100  # what all further steps together may still gain...
_SETTLED_GAIN = 0.05  # ...and the same as a share of the gain so far
_VANISHED = 1e-6  # share of the starting factors' squared size
_SETTLED_SIZE = 0.01  # share by which their squared size may change in a step

_LEFT_TO_GAIN = 0.01  # share that least squares may gain on a fit that has converged
_FEWEST_CHECK_STEPS, _MOST_CHECK_STEPS = 4, 30
_CHECK_PRECISION = 1e-12  # of the gains of least squares, as a share of the energy
_STEPS_TO_NEXT_CHECK = 1.1  # times those taken so far


class ConvergenceTest:
    """Judges the objective after each whole step."""

    def __init__(
        self, stop: Stop, solver: Solver, problem: Problem, objective: float, factors: Factors
    ) -> None:
        """`objective` is that of the starting `factors`."""
        self._stop, self._problem, self._can_stall = stop, problem, solver.can_stall
        self._ceiling = _BLOWN_UP * max(objective, problem.energy)
        self._no_fit = min(objective, problem.energy)
        self._start_size = self._size = _size(factors)
        self._window = stop.window or solver.window
        self._history = deque([objective], maxlen=2 * self._window + 1)
        self._next_check = 0.0

    def has_diverged(self, objective: float) -> bool:
        return not isfinite(objective) or objective > self._ceiling

    def verdict(
        self, step: int, factors: Factors, objective: float, loss: float, undone: bool
    ) -> Status | None:
        stop = self._stop
        if self.has_diverged(objective):
            return "diverged"
        if stop.loss is not None and loss / self._problem.n_cells < stop.loss:
            return "target"
        if not undone and not self._problem.is_sampled:  # an estimate cannot show convergence
            self._history.append(objective)
            if self._has_converged(step, factors, loss):
                return "converged"
        return None

    def state(self) -> tuple[Any, ...]:
        """What it has noted since it was made, for a checkpoint."""
        return list(self._history), self._size, self._next_check

    def resume(self, state: tuple[Any, ...]) -> None:
        history, self._size, self._next_check = state
        self._history = deque(history, self._history.maxlen)

    def is_confirmed(self, factors: Factors, objective: float, loss: float) -> bool:
        """Whether least squares, tried from these factors, gains next to nothing."""
        problem = self._problem
        if problem.is_sampled:
            return False
        noise = _CHECK_PRECISION * problem.energy
        allowed = max(_LEFT_TO_GAIN, 10 * self._stop.tolerance) * self._scale(objective, loss)
        objectives, size = [objective], _size(factors)
        for step in islice(alternating_steps(problem, factors, loss), _MOST_CHECK_STEPS):
            factors = step.user_factors.astype(float), step.item_factors.astype(float)
            loss = problem.loss(*factors) if step.loss is None else step.loss
            objectives.append(loss + problem.penalty(*factors))
            left = allowed + noise - (objective - objectives[-1])
            if not left >= 0:
                return False
            size, last_size = _size(factors), size
            is_growing = size > (1 + _SETTLED_SIZE) * last_size
            if len(objectives) > _FEWEST_CHECK_STEPS and not is_growing:
                earlier, latest = -np.diff(objectives[-3:])
                if _to_come(earlier, latest, noise) <= left:
                    return True
        return not is_growing

    def _has_converged(self, step: int, factors: Factors, loss: float) -> bool:
        history, tolerance = list(self._history), self._stop.tolerance
        size, last_size = _size(factors), self._size
        self._size = size
        if len(history) <= self._window:
            return False
        recent, objective = history[-self._window - 1 :], history[-1]
        noise = self._problem.precision * self._problem.energy
        change = max(abs(before - after) for before, after in pairwise(recent))
        if change > tolerance * objective + noise or objective > recent[0] + noise:
            return False
        slack = tolerance * self._scale(objective, loss)
        if change > slack + noise:
            return False
        gain = self._no_fit - objective
        if gain <= slack + noise:
            # Around small factors the objective is flat too. With nothing gained, this is the end
            # only if the penalty has driven the factors to 0, or holds them where they are.
            if size <= _VANISHED * self._start_size:
                return True
            if abs(size - last_size) > _SETTLED_SIZE * size:
                return False
            is_doubtful = True
        else:
            to_come = _to_come(history[0] - recent[0], recent[0] - objective, noise)
            if to_come > min(_TOLERANCES_TO_COME * slack, _SETTLED_GAIN * gain):
                return False
            is_doubtful = self._can_stall or noise > slack
        if not is_doubtful:
            return True
        if step < self._next_check:
            return False
        self._next_check = _STEPS_TO_NEXT_CHECK * step
        return self.is_confirmed(factors, objective, loss)

    def _scale(self, objective: float, loss: float) -> float:
        """Gains are a share of this: the objective, unless a large mean's penalty swamps it."""
        if objective <= 2 * loss:
            return objective
        return min(objective, 2 * max(loss, self._problem.variation))


def _to_come(earlier: float, latest: float, noise: float) -> float:
    """Small gains that are not getting smaller add up. Continue them as a geometric series."""
    if latest <= noise:
        return 0.0
    return latest**2 / (earlier - latest) if earlier > latest else inf


def _size(factors: Factors) -> float:
    return float(np.vdot(factors[0], factors[0]) + np.vdot(factors[1], factors[1]))
