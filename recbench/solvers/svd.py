"""The solver that reads the optimum off a truncated SVD."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from recbench.solvers.problem import Kind, Problem
from recbench.solvers.solver import Progress, Solver, State
from recbench.solvers.spectrum import spectra


class SVD(Solver):
    """The known optimum: y's truncated SVD, its singular values lowered by `reg`."""

    solves: ClassVar[tuple[Kind, ...]] = ("dense",)
    window: ClassVar[int] = 2
    can_stall: ClassVar[bool] = False

    def steps(
        self,
        problem: Problem,
        user_factors: np.ndarray,
        item_factors: np.ndarray,
        seed: int,
        state: State | None = None,
    ) -> Iterator[Progress]:
        del item_factors
        for spectrum in spectra(problem, user_factors, seed + 1, {} if state is None else state):
            factors, loss = spectrum.optimum(problem, user_factors.shape[1])
            yield Progress(*factors, loss)
