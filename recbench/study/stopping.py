"""The rules that end a fit, the same for every solver."""

from collections import deque
from itertools import pairwise
from math import isfinite

from recbench.saved.records import Status
from recbench.solvers.problem import Problem
from recbench.study.spec import Stop

_BLOWN_UP = 1e6  # times the starting objective
_SETTLED_GAIN = 0.01  # share of the gain so far that a step may still add
_VANISHED = 1e-6  # share of the starting factors' squared size


class Stopper:
    """Judges the objective after each whole step."""

    def __init__(
        self, stop: Stop, window: int, problem: Problem, objective: float, size: float
    ) -> None:
        """`objective` and `size` (the squared norm) are those of the starting factors."""
        self._stop = stop
        self._problem = problem
        self._ceiling = _BLOWN_UP * max(objective, problem.energy)
        self._no_fit = min(objective, problem.energy)
        self._start_size = size
        self._recent = deque([objective], maxlen=window + 1)

    def has_diverged(self, objective: float) -> bool:
        return not isfinite(objective) or objective > self._ceiling

    def verdict(
        self, step: int, seconds: float, objective: float, loss: float, size: float, undone: bool
    ) -> Status | None:
        stop = self._stop
        if self.has_diverged(objective):
            return "diverged"
        if stop.loss is not None and loss / self._problem.n_cells < stop.loss:
            return "target"
        if not undone:
            self._recent.append(objective)
            if self._has_converged(size):
                return "converged"
        if step >= stop.max_steps:
            return "max-steps"
        return "time-limit" if self.is_out_of_time(seconds) else None

    def is_out_of_time(self, seconds: float) -> bool:
        return self._stop.seconds is not None and seconds >= self._stop.seconds

    def _has_converged(self, size: float) -> bool:
        recent, tolerance = self._recent, self._stop.tolerance
        if len(recent) != recent.maxlen:
            return False
        noise = self._problem.precision * self._problem.energy
        change = max(abs(before - after) for before, after in pairwise(recent))
        if change > tolerance * recent[-1] + noise or recent[-1] > recent[0] + noise:
            return False
        # Around small factors the objective is flat too. That is the end only if the fit has
        # gained something and has stopped gaining, or if the penalty has driven the factors to 0.
        gain = self._no_fit - recent[-1]
        if gain > noise and change <= _SETTLED_GAIN * gain:
            return gain > tolerance * recent[-1] or change <= tolerance * gain + noise
        return size <= _VANISHED * self._start_size
