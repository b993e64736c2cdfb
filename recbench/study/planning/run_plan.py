"""A run that has been checked: its model, its solvers and what is searched."""

from collections.abc import Collection
from dataclasses import dataclass, field
from importlib.util import find_spec
from math import prod
from typing import Any, get_args

from pydantic import ValidationError

from recbench.evaluation.spec import EvaluateSpec
from recbench.models.model import Model
from recbench.study.file.spec import Range, Tuning
from recbench.study.planning.space import Params, Space, ends, grid_size, holds, largest_values
from recbench.study.training.trainer import SolverPlan, predicts_ratings
from recbench.study.training.validation import Criterion


@dataclass(frozen=True, eq=False)
class RunPlan:
    label: str
    model_name: str
    model: Model
    solvers: list[SolverPlan]
    trial_solver: SolverPlan  # one for all trials, so that the run's solvers share their choice
    space: Space
    tuning: Tuning
    trials: int
    own_grid: tuple[str, ...]  # what the model searches unasked; the winner must beat its fallback
    parent: "RunPlan | None"  # of an ablation
    inherited: Space  # parameters that take the parent's chosen values, with what those may be
    seeds: tuple[int | None, ...] = (None,)  # None is the split's own seed
    defaults: Params = field(default_factory=dict)  # the values with which a search begins
    sensitivity: Space = field(default_factory=dict)  # what is varied around the chosen values

    @property
    def ablation_of(self) -> str | None:
        return self.parent.label if self.parent else None

    @property
    def depth(self) -> int:
        """How many runs stand above it in a line of ablations."""
        return 1 + self.parent.depth if self.parent else 0

    def is_under(self, labels: Collection[str]) -> bool:
        """Whether it has one of these labels, or is an ablation of a run that has."""
        return self.label in labels or bool(self.parent and self.parent.is_under(labels))

    @property
    def fits_per_split(self) -> int:
        return len(self.solvers) * len(self.seeds) + self.most_trials * (self.tuning.folds or 1)

    @property
    def most_trials(self) -> int:
        """On one split, those of `sensitivity` included."""
        sizes = [6 if isinstance(v, Range) else len(v) + 1 for v in self.sensitivity.values()]
        return self.trials + (prod(sizes[:2]) + sum(sizes[2:]) if sizes else 0)

    @property
    def is_race(self) -> bool:
        """Whether time decides its result, or is compared between its solvers."""
        return len(self.solvers) > 1 or any(plan.stop.seconds for plan in self.solvers)

    @property
    def streams(self) -> bool:
        """Whether the ratings can stay on disk. A plug-in is given a copy of them."""
        solvers = (plan.solver for plan in (*self.solvers, self.trial_solver) if plan.solver)
        parts: list[Any] = [self.model, *solvers]
        return all(part.streams and part.__module__.startswith("recbench.") for part in parts)

    @property
    def uses_first_split(self) -> bool:
        """Whether some of its values are chosen there, whatever split it is fitted on."""
        of_parent = self.parent and self.inherited and self.parent.uses_first_split
        return bool(of_parent or (self.space and self.tuning.once))

    @property
    def has_range(self) -> bool:
        return any(isinstance(values, Range) for values in self.space.values())

    @property
    def prunes(self) -> bool:
        """Never a grid, whose scores also show the sensitivity, nor on one fold of several."""
        return self.tuning.prune and self.has_range and not self.tuning.folds

    @property
    def grid_trials(self) -> int:
        """How many trials it takes to try all of a grid, and the defaults if they lie outside."""
        is_inside = all(holds(self.space[name], value) for name, value in self.defaults.items())
        return (grid_size(self.space) or 0) + (not is_inside)

    def tuning_criterion(self, evaluate: EvaluateSpec, implicit: bool) -> Criterion:
        rates, where = predicts_ratings(self.model, implicit), f"run {self.label!r}: tuning.metric"
        stop = self.trial_solver.stop.metric
        column = self.tuning.metric or (stop if stop and stop != "auto" else None)
        return Criterion.of(column, evaluate, rates, where)

    def stopping_criterion(
        self, solver: SolverPlan, evaluate: EvaluateSpec, implicit: bool
    ) -> Criterion | None:
        if not solver.stop.metric:
            return None
        if solver.stop.metric == "auto":
            return self.tuning_criterion(evaluate, implicit)
        rates, where = predicts_ratings(self.model, implicit), f"run {self.label!r}: stop.metric"
        return Criterion.of(solver.stop.metric, evaluate, rates, where)

    def with_params(self, params: Params, key: str = "tune") -> Model:
        if not params:
            return self.model
        return type(self.model).parse(dict(self.model) | params, f"run {self.label!r}: {key}")

    def accepted(self, params: Params) -> Params:
        """Those that this model takes. Its parent may be another model."""
        return {name: v for name, v in params.items() if accepts(type(self.model), name, v)}

    def inherit(self, chosen: Params) -> Params:
        """What an ablation takes of the values that were chosen for its parent."""
        return self.accepted({name: v for name, v in chosen.items() if name in self.inherited})

    def is_integer(self, name: str) -> bool:
        annotation = type(self.model).model_fields[name].annotation
        return annotation is int or int in get_args(annotation)

    def on_step(self, name: str, values: Range, number: int) -> float:
        """The value that lies so many steps above `low`."""
        value = values.low + number * (values.step or 0)
        return round(value) if self.is_integer(name) else float(f"{value:.12g}")

    def largest(self, also: Space | None = None) -> Params:
        """The greatest value of each searched number, and of those in `also`."""
        spaces = self.space, also or {}
        tops = [self._typed(largest_values(space), space) for space in spaces]
        tops.append(largest_values({name: [value] for name, value in self.defaults.items()}))
        return {name: max(top[name] for top in tops if name in top) for name in tops[0] | tops[1]}

    def extremes(self) -> list[Model]:
        """Models among which the most demanding is found; the model itself if nothing varies."""
        searched = self.inherited | self.space
        spaces = [searched, searched | self.sensitivity] if self.sensitivity else [searched]
        models = [model for space in spaces for model in self._extremes(space)]
        return [*models, self.model] if self.defaults else models

    def missing_library(self) -> str | None:
        return next((name for name in self.model.requires if find_spec(name) is None), None)

    def _extremes(self, space: Space) -> list[Model]:
        top = self.accepted(self._typed(largest_values(space), space))
        others = [
            {name: value}
            for name, values in space.items()
            for value in ([min(ends(values))] if name in top else ends(values))
        ]
        return [self.with_params(top | self.accepted(self._typed(p, space))) for p in [{}, *others]]

    def _typed(self, params: Params, space: Space) -> Params:
        return {
            name: int(v) if isinstance(space[name], Range) and self.is_integer(name) else v
            for name, v in params.items()
        }


def accepts(cls: type[Model], name: str, value: Any) -> bool:
    try:
        cls.model_validate({name: value})
    except ValidationError as error:
        return not any(problem["loc"][:1] == (name,) for problem in error.errors())
    return True
