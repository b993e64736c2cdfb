"""The one path from a model to a predictor. Studies, tuning and the contract suite all take it."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import numpy as np

from recbench.data.training import Training
from recbench.models.factor.model import FactorModel
from recbench.models.model import Context, Model
from recbench.predictors.predictor import Predictor
from recbench.saved.records import Status
from recbench.solvers.solver import Solver
from recbench.study.file.spec import Stop
from recbench.study.training.solve import Solution, solve

# Called after each step with its number and a way to the predictor so far. True ends the fit.
Watch = Callable[[int, Callable[[], Predictor]], bool]


@dataclass(frozen=True)
class SolverPlan:
    name: str = ""
    solver: Solver | None = None  # None, with an empty name, for a model that needs no solver
    stop: Stop = field(default_factory=Stop)


@dataclass(frozen=True, eq=False)
class Fitted:
    predictor: Predictor | None  # None if the fit diverged
    status: Status
    seconds: float
    steps: int | None = None
    solution: Solution | None = None


def predicts_ratings(model: Model, implicit: bool) -> bool:
    return model.can_rate() and not implicit


def input_of(model: Model, train: Training) -> Training:
    """The model's own view of the training data."""
    view = train.for_model(rates=predicts_ratings(model, train.implicit))
    # A plug-in gets a copy, since `np.add.at` and PyTorch write even to read-only arrays.
    return view if type(model).__module__.startswith("recbench.") else deepcopy(view)


def stop_after(steps: int) -> Watch:
    return lambda step, predictor: step >= steps


class Fitter:
    """A model on its training data. What its solvers share is prepared once, on construction."""

    def __init__(self, model: Model, train: Training, context: Context) -> None:
        self.model, self._context = model, context
        self.train = input_of(model, train)
        self.prepared = None
        if isinstance(model, FactorModel):
            self.prepared = model.prepare(self.train, context)

    def automatic_params(self) -> dict[str, Any]:
        """The values that the parameters left to the data have taken."""
        return self.model.resolved(self.train) | (self.prepared.settled if self.prepared else {})

    def fit(
        self,
        plan: SolverPlan,
        watch: Watch | None = None,
        trace_error: Callable[[Predictor], float] | None = None,
    ) -> Fitted:
        """`trace_error` feeds a solver's trace and nothing else."""
        if self.prepared is not None:
            return self._solve(plan, watch, trace_error)
        if watch is not None:
            return self._iterate(watch)
        started = perf_counter()
        predictor = self.model.fit(self.train, self._context)
        return Fitted(predictor, "converged", perf_counter() - started)

    def _iterate(self, watch: Watch) -> Fitted:
        started, status = perf_counter(), "max-steps"
        context = replace(self._context, state={})
        for step, predictor in enumerate(self.model.iterate(self.train, context), 1):
            if watch(step, predictor):
                status = "early-stop"
                break
        return Fitted(predictor(), status, perf_counter() - started, step)  # type: ignore[arg-type]

    def _solve(
        self,
        plan: SolverPlan,
        watch: Watch | None,
        trace_error: Callable[[Predictor], float] | None,
    ) -> Fitted:
        model, prepared = self.model, self.prepared
        assert isinstance(model, FactorModel) and prepared and plan.solver

        def should_stop(now: Solution) -> bool:
            assert watch is not None
            # Copies, since the solver goes on to overwrite its factors.
            return watch(now.steps, lambda: prepared.predictor(*map(np.copy, now.factors)))

        def on_progress(now: Solution) -> None:
            self._context.progress(f"{plan.name}, step {now.steps}, f = {now.objective:.6g}")

        solution = solve(
            prepared.problem,
            plan.solver,
            plan.stop,
            rank=model.rank,
            seed=self._context.seed,
            start_scale=model.start_scale,
            test_error=trace_error and (lambda p, q: trace_error(prepared.predictor(p, q))),
            on_progress=on_progress,
            should_stop=watch and should_stop,
        )
        predictor = None if solution.status == "diverged" else prepared.predictor(*solution.factors)
        return Fitted(predictor, solution.status, solution.seconds, solution.steps, solution)
