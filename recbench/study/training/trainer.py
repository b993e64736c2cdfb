"""The one way from a model and its training rows to a predictor."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import perf_counter
from typing import Any, Self

from recbench.common.generators import seeded_generators
from recbench.data.training import Training
from recbench.evaluation.cold_users import SideDataWatch
from recbench.models.factor.model import FactorModel
from recbench.models.model import Context, Model
from recbench.solvers.solver import Solver
from recbench.study.file.spec import Stop
from recbench.study.training.loop import Scorer, Steps, Trained, Validator, run_steps
from recbench.study.training.model_steps import ModelSteps
from recbench.study.training.solver_steps import SolverSteps


@dataclass(frozen=True)
class SolverPlan:
    """A solver and the rules that stop it. A model that needs no solver has only the rules."""

    name: str = ""
    solver: Solver | None = None
    stop: Stop = field(default_factory=Stop)

    def with_stop(self, **keys: Any) -> Self:
        return replace(self, stop=self.stop.model_copy(update=keys))


def predicts_ratings(model: Model, implicit: bool) -> bool:
    return model.can_rate() and not implicit


def input_of(model: Model, train: Training) -> Training:
    """The model's own view of the training data."""
    view = train.for_model(rates=predicts_ratings(model, train.implicit))
    # A plug-in gets a copy, since `np.add.at` and PyTorch write even to read-only arrays.
    return view if model.is_built_in else deepcopy(view)


class Trainer:
    """A model on its training data. What its solvers share is prepared once, on construction."""

    def __init__(self, model: Model, train: Training, context: Context) -> None:
        self.model, self._context = model, context
        self.train = input_of(model, train)
        self._watch = watch = SideDataWatch(self.train, context)
        self.prepared = None
        if isinstance(model, FactorModel):
            with seeded_generators(context.seed):
                own = model.prepare(watch.train, context)
            self.prepared = replace(own, predictor=lambda *found: watch.mark(own.predictor(*found)))

    @property
    def side_data(self) -> list[str]:
        """The kinds that the model has read so far, such as "item_tags"."""
        return self._watch.side_data

    def automatic_params(self) -> dict[str, Any]:
        """The values that the parameters left to the data have taken."""
        return self.model.resolved(self.train) | (self.prepared.settled if self.prepared else {})

    def fit(
        self,
        plan: SolverPlan,
        *,
        validator: Validator | None = None,
        test_error: Scorer | None = None,
        checkpoint: Path | None = None,
    ) -> Trained:
        """`test_error` feeds a solver's trace and nothing else."""
        model, context = self.model, self._context
        with seeded_generators(context.seed):
            steps: Steps
            if isinstance(model, FactorModel):
                assert self.prepared and plan.solver
                steps = SolverSteps(
                    self.prepared, plan.solver, plan.stop,
                    rank=model.rank, seed=context.seed, start_scale=model.start_scale,
                )  # fmt: skip
            elif model.has("iterate") and (plan.stop.limits or not model.has("fit")):
                steps, test_error = ModelSteps(model, self._watch, context), None
            else:
                started = perf_counter()
                predictor = self._watch.mark(model.fit(self._watch.train, context))
                return Trained(predictor, "converged", perf_counter() - started)
            return run_steps(
                steps, plan.stop, validator=validator, test_error=test_error,
                checkpoint=checkpoint, progress=self._progress_of(plan),
            )  # fmt: skip

    def _progress_of(self, plan: SolverPlan) -> Callable[[str], None]:
        return lambda text: self._context.progress(f"{plan.name}, {text}" if plan.name else text)
