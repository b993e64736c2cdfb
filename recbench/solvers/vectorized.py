"""Nonlinear conjugate gradients on all factors at once."""

from collections.abc import Iterator
from itertools import count
from typing import ClassVar

import numpy as np

from recbench.solvers.linalg import gram, power
from recbench.solvers.problem import Factors, Problem
from recbench.solvers.solver import Progress, Solver, State

_STEPS_BETWEEN_RESTARTS = 10


class Vectorized(Solver):
    """Preconditioned conjugate gradients on whole arrays, with an exact line search.

    It rebalances the factors, as `als` does, after every tenth step.
    """

    window: ClassVar[int] = _STEPS_BETWEEN_RESTARTS
    factor_copies: ClassVar[float] = 9

    def steps(
        self,
        problem: Problem,
        user_factors: np.ndarray,
        item_factors: np.ndarray,
        seed: int,
        state: State | None = None,
    ) -> Iterator[Progress]:
        factors, state = (user_factors, item_factors), {} if state is None else state
        del user_factors, item_factors
        for step in count(state.get("steps", 0)):
            if step % _STEPS_BETWEEN_RESTARTS == 0:
                factors = direction = previous = problem.rebalanced(*factors)
                previous_size, objective = 0.0, problem.objective(*factors)
            else:
                direction, previous = state["direction"], state["previous"]
                previous_size, objective = state["previous_size"], state["objective"]
            state.clear()  # so that the last step's arrays are freed as they are replaced
            gradient = problem.gradient(*factors)
            scaled = _preconditioned(problem, factors, gradient)
            size = _inner(gradient, scaled)
            # Polak–Ribière, which falls back to steepest descent when it turns negative.
            kept = (size - _inner(gradient, previous)) / previous_size if previous_size else 0.0
            direction = _combine(max(kept, 0.0), direction, -1.0, scaled)
            previous = scaled

            curvature = problem.loss_curvature(factors, direction)
            curvature[0] += problem.penalty(*direction)
            change = np.polynomial.Polynomial([0.0, _inner(gradient, direction), *curvature])
            length = _lowest_point(change)
            factors = _combine(1.0, factors, length, direction)
            objective += float(change(length))
            state.update(direction=[*direction], previous=[*previous], previous_size=size)
            state.update(objective=objective, steps=step + 1)
            yield Progress(*factors, max(objective - problem.penalty(*factors), 0.0))


def _preconditioned(problem: Problem, factors: Factors, gradient: Factors) -> Factors:
    """Divide each row's gradient by its Hessian, as if the row had met the other side at random.

    Without this, a first singular value a thousand times the last slows every step as much.
    """
    counts = problem.user_counts, problem.item_counts
    penalties = problem.user_penalty, problem.item_penalty
    scaled = []
    for own, other in ((0, 1), (1, 0)):
        hessian = gram(factors[other], problem.engine, counts[other])
        hessian += penalties[own].sum() * np.eye(len(hessian))
        # The floor keeps a direction that has all but vanished from taking over the step.
        hessian += 1e-7 * np.trace(hessian) * np.eye(len(hessian))
        side = gradient[own] @ power(hessian, -1)
        side *= (problem.n_cells / np.maximum(counts[own], 1))[:, None]
        scaled.append(side)
    return scaled[0], scaled[1]


def _lowest_point(quartic: np.polynomial.Polynomial) -> float:
    if not np.isfinite(quartic.coef).all():
        return np.nan
    candidates = np.append(quartic.deriv().trim().roots().real, 0.0)
    return float(candidates[np.nanargmin(quartic(candidates))])


def _inner(left: Factors, right: Factors) -> float:
    return float(np.vdot(left[0], right[0]) + np.vdot(left[1], right[1]))


def _combine(a: float, x: Factors, b: float, y: Factors) -> Factors:
    return a * x[0] + b * y[0], a * x[1] + b * y[1]
