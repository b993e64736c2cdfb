"""What is saved in place of a predictor that is too large to keep."""

from dataclasses import astuple, dataclass
from typing import Any, Self

from recbench.data.training import Training

MOST_SAVED_BYTES = 10**9


@dataclass(eq=False)
class Recipe:
    """All that fitting the model again takes. Settings are JSON."""

    params: str
    solver: str  # "" for a model with none
    solver_params: str
    steps: int | None
    modules: tuple[str, str]  # that the model and the solver came from
    train: Training
    memory_plan: tuple[int, int, int, int | None]  # the same plan finds the same cached stores

    @classmethod
    def of(cls, model: Any, train: Training, plan: Any) -> Self:
        """From a closed-form `Model` and the `MemoryPlan`. Only earlier releases name a solver."""
        modules = type(model).__module__, ""
        return cls(model.model_dump_json(), "", "{}", None, modules, train, astuple(plan))
