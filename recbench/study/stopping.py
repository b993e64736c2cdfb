"""The rules that end a fit, the same for every solver."""

from collections import deque
from itertools import pairwise
from math import inf, isfinite

from recbench.saved.records import Status
from recbench.solvers.problem import Problem
from recbench.study.spec import Stop

_BLOWN_UP = 1e6  # times the starting objective
_TOLERANCES_TO_COME = 100  # what all further steps together may still gain...
_SETTLED_GAIN = 0.05  # ...and the same as a share of the gain so far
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
        self._window = window
        self._history = deque([objective], maxlen=2 * window + 1)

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
            self._history.append(objective)
            if self._has_converged(size):
                return "converged"
        if step >= stop.max_steps:
            return "max-steps"
        return "time-limit" if self.is_out_of_time(seconds) else None

    def is_out_of_time(self, seconds: float) -> bool:
        return self._stop.seconds is not None and seconds >= self._stop.seconds

    def _has_converged(self, size: float) -> bool:
        history, tolerance = list(self._history), self._stop.tolerance
        if len(history) <= self._window:
            return False
        recent, objective = history[-self._window - 1 :], history[-1]
        noise = self._problem.precision * self._problem.energy
        change = max(abs(before - after) for before, after in pairwise(recent))
        if change > tolerance * objective + noise or objective > recent[0] + noise:
            return False
        # Around small factors the objective is flat too. With nothing gained, that is the end only
        # if the penalty has driven the factors to 0.
        gain = self._no_fit - objective
        if gain <= tolerance * objective + noise:
            return size <= _VANISHED * self._start_size
        # Small steps that are not getting smaller add up. Continue them as a geometric series.
        latest, earlier = recent[0] - objective, history[0] - recent[0]
        if latest <= noise:
            return True
        to_come = latest**2 / (earlier - latest) if earlier > latest else inf
        return to_come <= min(_TOLERANCES_TO_COME * tolerance * objective, _SETTLED_GAIN * gain)
