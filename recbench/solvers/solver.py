"""What a solver is: its settings, and a generator of steps."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from recbench.common.parameters import Parameters
from recbench.solvers.problem import Kind, Problem

State = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Progress:
    """What a solver yields: the factors so far.

    Attributes
    ----------
    user_factors, item_factors : numpy.ndarray
        A row for each user and for each item. The solver may overwrite them in its next step.
    loss : float, optional
        The loss without the penalty, if the solver knows it. Otherwise the training loop computes
        it, off the clock.
    step_done : float
        The share of the step that is done. A solver with long steps yields shares under 1 too, so
        that a time limit can stop it within a step.
    undone : bool
        True if the step was taken back, so that it says nothing about convergence.
    """

    user_factors: np.ndarray
    item_factors: np.ndarray
    loss: float | None = None
    step_done: float = 1.0
    undone: bool = False


class Solver(Parameters):
    """A method that improves the factors of a problem step by step.

    A subclass declares its settings as fields, and implements `steps`. The training loop keeps the
    clock and decides when to stop.

    Attributes
    ----------
    solves : tuple of str
        The kinds of problem that it takes. "sparse", "dense" and "implicit" have squared losses.
        The fourth kind is "pairwise".
    window : int
        How many steps it takes to tell that the objective has stopped falling.
    can_stall : bool
        True if its gains may die out far from an optimum. Least squares must then confirm that it
        has converged.
    factor_copies : float
        How many sets of factors it holds at once, for the memory estimate.
    streams : bool
        True if it passes over the ratings in bands, and copies none of them into memory.
    """

    solves: ClassVar[tuple[Kind, ...]] = ("sparse", "dense", "implicit")
    window: ClassVar[int] = 5
    can_stall: ClassVar[bool] = True
    factor_copies: ClassVar[float] = 4
    streams: ClassVar[bool] = False

    def steps(
        self, problem: Problem, user_factors: np.ndarray, item_factors: np.ndarray, seed: int
    ) -> Iterator[Progress]:
        """Improve the factors, and yield after every step.

        Parameters
        ----------
        problem : Problem
            The objective, and the operations on it.
        user_factors, item_factors : numpy.ndarray
            The starting factors, in float64. The solver may overwrite them.
        seed : int
            For any random draws.

        Yields
        ------
        Progress
            A solver that returns has converged, if least squares confirms it.

        Notes
        -----
        To be resumed from a checkpoint, take a further parameter called `state`. It is a dict,
        empty on a fresh start. At the end of each whole step it must hold all that the next step
        needs besides the factors, as arrays, numbers, None, lists, dicts or NumPy generators. A
        solver that keeps nothing there starts again after an interruption.
        """
        raise NotImplementedError

    def steps_from(
        self,
        problem: Problem,
        user_factors: np.ndarray,
        item_factors: np.ndarray,
        seed: int,
        state: State,
    ) -> Iterator[Progress]:
        """Call `steps`, with `state` if it takes one. This is what the training loop calls."""
        steps: Callable[..., Iterator[Progress]] = self.steps
        optional = {"state": state} if "state" in inspect.signature(steps).parameters else {}
        return steps(problem, user_factors, item_factors, seed, **optional)
