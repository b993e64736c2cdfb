"""What a solver is: its settings, and a generator of steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from recbench.common.parameters import Parameters
from recbench.solvers.problem import Kind, Problem


@dataclass(frozen=True, eq=False)
class Progress:
    """The factors so far. They need stay unchanged only until the solver is resumed."""

    user_factors: np.ndarray
    item_factors: np.ndarray
    loss: float | None = None  # if the solver knows it; else the runner finds it, off the clock
    step_done: float = 1.0  # under 1 within a long step, where a time limit may stop it
    undone: bool = False  # the step was taken back, so it says nothing about convergence


class Solver(Parameters):
    """Its fields are its settings. The runner owns the clock and decides when to stop."""

    solves: ClassVar[tuple[Kind, ...]] = ("sparse", "dense", "implicit")
    """The losses that it takes. These three are squared; the fourth is "pairwise"."""
    window: ClassVar[int] = 5
    """How many steps it takes to tell that it has stopped gaining."""
    can_stall: ClassVar[bool] = True
    """Whether its gains may die out far from an optimum, so that convergence must be confirmed."""
    factor_copies: ClassVar[float] = 4
    """How many sets of factors it holds at once, for the memory estimate."""
    streams: ClassVar[bool] = False
    """True if it passes over the ratings in bands, and copies none of them into memory."""

    def steps(
        self, problem: Problem, user_factors: np.ndarray, item_factors: np.ndarray, seed: int
    ) -> Iterator[Progress]:
        """Yield after every step. The starting factors are the solver's to overwrite.

        A solver that returns has converged, if least squares confirms it.
        """
        raise NotImplementedError
