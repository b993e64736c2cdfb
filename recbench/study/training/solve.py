"""Drives one solver on one problem, and keeps the clock."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import nan
from time import perf_counter

import numpy as np

from recbench.saved.records import Status
from recbench.solvers.problem import Factors, Problem, starting_factors
from recbench.solvers.solver import Progress, Solver
from recbench.study.file.spec import Stop
from recbench.study.training.convergence import Stopper

_SCORED_STEP_GROWTH = 1.15  # the trace is scored at each early step, then ever more rarely


@dataclass(eq=False)
class Solution:
    factors: Factors
    objective: float
    train_mse: float
    status: Status = "converged"
    steps: int = 0
    partial_pass: float = 0.0
    seconds: float = 0.0
    trace: list[dict[str, float]] = field(default_factory=list)


@np.errstate(over="ignore", invalid="ignore")  # overflow is reported as the status "diverged"
def solve(
    problem: Problem,
    solver: Solver,
    stop: Stop,
    *,
    rank: int,
    seed: int,
    start_scale: float | None = None,
    test_error: Callable[[np.ndarray, np.ndarray], float] | None = None,
    on_progress: Callable[[Solution], None] = lambda solution: None,
    should_stop: Callable[[Solution], bool] | None = None,
) -> Solution:
    """Only the time inside the solver counts. `test_error` feeds the trace and nothing else.

    `should_stop` sees every whole step that has not diverged, the last one too. The solver may
    overwrite the factors afterwards, so it must copy any that it keeps.
    """
    solution = Solution(starting_factors(problem, rank, seed, start_scale), nan, nan)
    loss = nan

    def assess(factors: Factors, known_loss: float | None = None) -> None:
        nonlocal loss
        if any(side[cold].any() for side, cold in zip(factors, problem.cold, strict=True)):
            factors, known_loss = _without_cold(factors, problem), None
        loss = problem.loss(*factors) if known_loss is None else known_loss
        solution.factors, solution.objective = factors, loss + problem.penalty(*factors)
        solution.train_mse = nan if problem.is_sampled else loss / problem.n_cells

    def record(is_scored: bool) -> None:
        is_scored = is_scored and solution.status != "diverged"
        solution.trace.append({
            "step": solution.steps + solution.partial_pass,
            "seconds": solution.seconds,
            "objective": solution.objective,
            "train_mse": solution.train_mse,
            "test_rmse": test_error(*solution.factors) if test_error and is_scored else nan,
        })  # fmt: skip

    assess(solution.factors, None if rank else problem.energy)
    record(is_scored=True)
    if rank == 0 or problem.energy == 0:
        assess((0 * solution.factors[0], 0 * solution.factors[1]), problem.energy)
        return solution
    stopper = Stopper(stop, solver, problem, solution.objective, solution.factors)
    started = perf_counter()
    steps = solver.steps(problem, *solution.factors, seed)
    next_scored = 1.0
    while True:
        try:
            progress = next(steps, None)
        except np.linalg.LinAlgError:  # how LAPACK answers factors that have overflowed
            progress = Progress(*solution.factors, loss=nan)
        solution.seconds += perf_counter() - started
        if progress is None:
            if not stopper.is_confirmed(solution.factors, solution.objective, loss):
                solution.status = "max-steps"  # it has taken all that it had
            if test_error:
                solution.trace[-1]["test_rmse"] = test_error(*solution.factors)
            return solution
        status: Status | None = None
        is_out_of_time = stopper.is_out_of_time(solution.seconds)
        if progress.step_done >= 1:
            solution.steps += 1
            assess(_factors_of(progress), progress.loss)
            measures = solution.factors, solution.objective, loss, progress.undone
            status = stopper.verdict(solution.steps, *measures)
            status = status or ("time-limit" if is_out_of_time else None)
            if status != "diverged" and should_stop and should_stop(solution):
                status = "early-stop"
        elif is_out_of_time:
            solution.partial_pass = progress.step_done
            last, last_objective = solution.factors, solution.objective
            assess(_factors_of(progress))
            # A solver that works on a copy would have undone a step that made things worse.
            if last[0] is not solution.factors[0] and not solution.objective <= last_objective:
                assess(last)
            status = "diverged" if stopper.has_diverged(solution.objective) else "time-limit"
        if status is not None:
            solution.status = status
            record(is_scored=True)
            return solution
        if progress.step_done >= 1:
            is_scored = solution.steps >= next_scored
            next_scored = solution.steps * _SCORED_STEP_GROWTH if is_scored else next_scored
            record(is_scored)
        on_progress(solution)
        del progress
        started = perf_counter()


def _factors_of(progress: Progress) -> Factors:
    users, items = progress.user_factors, progress.item_factors
    return np.ascontiguousarray(users, np.float64), np.ascontiguousarray(items, np.float64)


def _without_cold(factors: Factors, problem: Problem) -> Factors:
    """With exact zeros for those who have no training row, so that their scores tie."""
    users, items = factors[0].copy(), factors[1].copy()
    users[problem.cold[0]] = items[problem.cold[1]] = 0
    return users, items
