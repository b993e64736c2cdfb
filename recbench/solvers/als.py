"""Alternating least squares."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recbench.solvers.linalg import balancing, times
from recbench.solvers.problem import Factors, Known, Problem
from recbench.solvers.solver import Progress, Solver, State


class ALS(Solver):
    """Alternating least squares: all items, then all users, then the least penalty for P·Qᵀ.

    The last part rebalances P against Q, which changes no prediction. With a small penalty, that
    balance would otherwise be the slowest thing to converge.

    For `mf-implicit`, each side moves 1.5 times the way to its solution from the second step on.
    The objective still falls at every step, and the optimum is the same.
    """

    window: ClassVar[int] = 2
    factor_copies: ClassVar[float] = 3.5
    can_stall: ClassVar[bool] = False
    streams: ClassVar[bool] = True

    def steps(
        self,
        problem: Problem,
        user_factors: np.ndarray,
        item_factors: np.ndarray,
        seed: int,
        state: State | None = None,
    ) -> Iterator[Progress]:
        return alternating_steps(problem, (user_factors, item_factors), state=state)


def alternating_steps(
    problem: Problem, factors: Factors, loss: float | None = None, state: State | None = None
) -> Iterator[Progress]:
    """The steps of ALS. With no `loss` and no `state`, the factors count as a random start."""
    state, engine = {} if state is None else state, problem.engine
    while True:
        known = Known(balanced=state["balanced"]) if state else Known(is_random=loss is None)
        factors, grams, loss, dtype = problem.alternate(factors, state.get("loss", loss), known)
        user_turn, item_turn = (turn.astype(dtype) for turn in balancing(*grams))
        factors = times(factors[0], user_turn, engine), times(factors[1], item_turn, engine)
        state.update(loss=loss, balanced=np.sum(user_turn * (grams[0] @ user_turn), axis=0))
        yield Progress(*factors, None if loss is None else max(loss, 0.0))
