"""Runs a solver on a bare problem, through the training loop."""

from dataclasses import dataclass

import numpy as np

from recbench.models.factor.model import Prepared
from recbench.study.training.loop import Trained, run_steps
from recbench.study.training.solver_steps import SolverSteps


@dataclass(frozen=True, eq=False)
class Solution(Trained):
    factors: tuple[np.ndarray, ...] = ()
    objective: float = np.nan
    train_mse: float = np.nan
    test_rmse: float = np.nan


def solve(problem, solver, stop, *, rank, seed, start_scale=None, test_error=None):
    """`test_error` takes the user and item factors, and feeds the trace."""
    prepared = Prepared(problem, lambda *factors: factors)
    steps = SolverSteps(prepared, solver, stop, rank=rank, seed=seed, start_scale=start_scale)
    trained = run_steps(steps, stop, test_error=test_error and (lambda found: test_error(*found)))
    return Solution(**vars(trained), factors=steps.snapshot(), **trained.measures)
