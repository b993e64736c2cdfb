"""Models that are fitted by a solver."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.blocks.memory import MemoryPlan
from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.model import Context, Model, Needs
from recbench.predictors.predictor import Predictor
from recbench.solvers.problem import Kind, Problem


@dataclass(frozen=True, eq=False)
class Prepared:
    """What a `FactorModel` hands to its solvers.

    Attributes
    ----------
    problem : Problem
        The objective, which all of the run's solvers share.
    predictor : callable
        Takes user factors and item factors, and gives a `Predictor`.
    settled : dict
        The values that automatic parameters have taken, for the record.
    """

    problem: Problem
    predictor: Callable[[np.ndarray, np.ndarray], Predictor]
    settled: dict[str, Any] = field(default_factory=dict)


class FactorModel(Model):
    """A model that turns training data into a problem. It implements `prepare`, not `fit`."""

    rank: int = Field(10, ge=1, le=MAX_RANK)
    """Factors per user and per item."""
    reg: float | None = Field(None, ge=0, allow_inf_nan=False)
    """Strength of the penalty. By default it follows from `reg_ratio` and the data."""
    start_scale: float | None = Field(None, gt=0, allow_inf_nan=False)
    """The standard deviation of the starting factors, which are normal. By default their products
    are a hundredth of a typical target.
    """

    problem_kind: ClassVar[Kind] = "sparse"
    default_solver: ClassVar[str] = "als"
    """For a run that names none, and for every tuning trial."""
    cheap_parameters: ClassVar[tuple[str, ...]] = ("start_scale", "rank", "reg", "reg_ratio")

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        return Needs()

    def prepare(self, train: Training, context: Context) -> Prepared:
        """Turn the training rows into a problem for the solvers.

        Parameters
        ----------
        train, context
            As for `Model.fit`.

        Returns
        -------
        Prepared
            The problem, and the way from its factors to a predictor.
        """
        raise NotImplementedError
