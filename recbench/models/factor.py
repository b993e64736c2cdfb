"""Models that are fitted by a solver."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.data.training import Training
from recbench.limits import MAX_RANK
from recbench.models.model import Context, Model
from recbench.models.predictor import Predictor
from recbench.solvers.problem import Kind, Problem

SOLVING_PARAMETERS = ("start_scale", "rank", "reg", "reg_ratio")  # no store depends on these


@dataclass(frozen=True, eq=False)
class Prepared:
    """A problem that all of a model's solvers share, and the way from its factors to scores."""

    problem: Problem
    predictor: Callable[[np.ndarray, np.ndarray], Predictor]
    settled: dict[str, Any] = field(default_factory=dict)  # values that automatic parameters took


class FactorModel(Model):
    """A model that turns training data into a problem. It implements `prepare`, not `fit`."""

    rank: int = Field(10, ge=1, le=MAX_RANK)
    """Factors per user and per item."""
    reg: float | None = Field(None, ge=0, allow_inf_nan=False)
    """Strength of the penalty. By default it follows from `reg_ratio` and the data."""
    start_scale: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Standard deviation of the starting factors. By default it follows the values' scale."""

    problem_kind: ClassVar[Kind] = "sparse"
    guarded_search: ClassVar[dict[str, list[Any]]] = {}
    """A grid tried on a hold-out unless one of its keys, or `reg`, is set or tuned.

    A model that has one must predict its base at rank 0, which it gets if no trial beats that.
    """

    def prepare(self, train: Training, context: Context) -> Prepared:
        raise NotImplementedError
