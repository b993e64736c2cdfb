"""The steps of one solver on one problem."""

from collections.abc import Iterator
from math import nan
from typing import Any

import numpy as np

from recbench.models.factor.model import Prepared
from recbench.predictors.predictor import Predictor
from recbench.saved.records import Status
from recbench.solvers.problem import Factors, Problem, starting_factors
from recbench.solvers.solver import Progress, Solver
from recbench.study.file.spec import Stop
from recbench.study.training.convergence import ConvergenceTest

_quietly = np.errstate(over="ignore", invalid="ignore")  # overflow shows as "diverged"


class SolverSteps:
    """A snapshot is the pair of factors. See `loop.Steps` for the methods."""

    @_quietly
    def __init__(
        self,
        prepared: Prepared,
        solver: Solver,
        stop: Stop,
        *,
        rank: int,
        seed: int,
        start_scale: float | None = None,
    ) -> None:
        problem = self._problem = prepared.problem
        self._prepared, self._solver, self._seed = prepared, solver, seed
        self._state: dict[str, Any] = {}
        self._iterator: Iterator[Progress] | None = None
        self._progress: Progress | None = None
        self._has_nothing_to_fit = rank == 0 or problem.energy == 0
        users, items = starting_factors(problem, rank, seed, start_scale)
        if self._has_nothing_to_fit:
            self._measure((0 * users, 0 * items), problem.energy)
        else:
            self._measure((users, items))
        self._test = ConvergenceTest(stop, solver, problem, self._objective, self._factors)

    @property
    def measures(self) -> dict[str, float]:
        mse = nan if self._problem.is_sampled else self._loss / self._problem.n_cells
        return {"objective": self._objective, "train_mse": mse, "test_rmse": nan}

    @_quietly
    def take(self) -> float | None:
        if self._has_nothing_to_fit:
            return None
        self._progress = None  # its factors would stay in memory beside the next ones
        users, items = self._factors
        self._iterator = self._iterator or self._solver.steps_from(
            self._problem, users, items, self._seed, self._state
        )
        try:
            self._progress = next(self._iterator, None)
        except np.linalg.LinAlgError:  # how LAPACK answers factors that have overflowed
            self._progress = Progress(users, items, loss=nan)
        return None if self._progress is None else self._progress.step_done

    @_quietly
    def review(self, step: int, done: float | None) -> Status | None:
        progress, test = self._progress, self._test
        if progress is None:
            found = self._factors, self._objective, self._loss
            return "converged" if self._has_nothing_to_fit or test.is_confirmed(*found) else None
        if progress.step_done >= 1:
            self._measure(_factors_of(progress), progress.loss)
            return test.verdict(step, self._factors, self._objective, self._loss, progress.undone)
        last, last_objective = self._factors, self._objective
        self._measure(_factors_of(progress))
        # A solver that works on a copy would have undone a step that made things worse.
        if last[0] is not self._factors[0] and not self._objective <= last_objective:
            self._measure(last)
        return "diverged" if test.has_diverged(self._objective) else None

    def snapshot(self, keep: bool = False) -> Factors:
        users, items = self._factors
        return (users.copy(), items.copy()) if keep else (users, items)

    def predictor(self, snapshot: Factors) -> Predictor:
        return self._prepared.predictor(*snapshot)

    def state(self) -> dict[str, Any] | None:
        if not self._state:
            return None
        found = self._factors, self._objective, self._loss
        return {"own": self._state, "found": found, "test": self._test.state()}

    def resume(self, state: dict[str, Any]) -> None:
        self._state, (self._factors, self._objective, self._loss) = state["own"], state["found"]
        self._test.resume(state["test"])

    def _measure(self, factors: Factors, known_loss: float | None = None) -> None:
        problem = self._problem
        if any(side[cold].any() for side, cold in zip(factors, problem.cold, strict=True)):
            factors, known_loss = _without_cold(factors, problem), None
        self._loss = problem.loss(*factors) if known_loss is None else known_loss
        self._factors, self._objective = factors, self._loss + problem.penalty(*factors)


def _factors_of(progress: Progress) -> Factors:
    users, items = progress.user_factors, progress.item_factors
    return np.ascontiguousarray(users, np.float64), np.ascontiguousarray(items, np.float64)


def _without_cold(factors: Factors, problem: Problem) -> Factors:
    """With exact zeros for those who have no training row, so that their scores tie."""
    users, items = factors[0].copy(), factors[1].copy()
    users[problem.cold[0]] = items[problem.cold[1]] = 0
    return users, items
