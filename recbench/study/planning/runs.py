"""Checks a study's runs against the registry, before any data is read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from recbench import registry
from recbench.common.errors import InputError, unknown_name
from recbench.common.limits import MAX_TRIALS
from recbench.models.factor.model import FactorModel
from recbench.models.model import Model
from recbench.solvers.solver import Solver
from recbench.study.file.spec import Range, RunSpec, Stop, StudySpec, overlaid
from recbench.study.planning.ablation import spaces_under, with_parents_settings
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.space import (
    PENALTIES,
    Params,
    Space,
    ends,
    grid_size,
    holds,
    parse_space,
)
from recbench.study.training.trainer import SolverPlan
from recbench.study.tuning.sensitivity import parse_sensitivity

_DEFAULT_SEEDS = (None, 1, 2)  # the first is the seed of a study that repeats nothing


def plan_runs(spec: StudySpec, base: Path, n_splits: int | None = None) -> list[RunPlan]:
    """`base` is the folder from which the study's paths are taken.

    A study that makes a claim needs a spread over fits. Unless three splits give one, its seeded
    models get three seeds.
    """
    for label, count in Counter(run.name for run in spec.runs).items():
        if count > 1:
            raise InputError(f"{count} runs are labelled {label!r}; give each its own `label`")
    runs = {run.name: run for run in spec.runs if run.model is not None}
    references = spec.evaluate.reference, spec.evaluate.ranking_reference
    for named in (*references, *(run.ablation_of for run in runs.values())):
        if named is not None and named not in runs:
            raise unknown_name("label of a fitted run", named, runs)
    makes_a_claim = spec.report.highlight or any(run.ablation_of for run in runs.values())
    needs_seeds = makes_a_claim and n_splits is not None and n_splits < len(_DEFAULT_SEEDS)
    seeds = tuple(spec.model_seeds or (_DEFAULT_SEEDS if needs_seeds else (None,)))
    plans: dict[str, RunPlan] = {}

    def plan(label: str, below: tuple[str, ...] = ()) -> RunPlan:
        if label in below:
            raise InputError(f"run {label!r}: `ablation_of` must not lead back to this run")
        if label not in plans:
            parent = None
            if (above := runs[label].ablation_of) is not None:
                parent = plan(above, (*below, label))
                cls = _registered(registry.models, str(runs[label].model), Model)
                runs[label] = with_parents_settings(runs[label], runs[above], cls)
            plans[label] = _plan_run(spec, base, runs[label], parent, seeds)
        return plans[label]

    return [plan(label) for label in runs]


def _plan_run(
    spec: StudySpec, base: Path, run: RunSpec, parent: RunPlan | None, seeds: tuple[int | None, ...]
) -> RunPlan:
    where, cls = run.where, _registered(registry.models, str(run.model), Model)
    tuned = () if isinstance(run.tune, bool) else run.tune
    if "learning_rate" in {*run.params, *tuned} - set(cls.model_fields):
        raise InputError(
            f"{where}: learning_rate is a solver's setting, as in "
            'solvers = [{ name = "sgd", learning_rate = 0.01 }]'
        )
    model = cls.parse(_with_absolute_paths(cls, run.params, base), f"{where}: params")
    space, inherited = parse_space(cls, run.tune, run.params, where), Space()
    if parent is not None:
        space, inherited = spaces_under(parent, run, model, space)
    given = {name for name, value in run.params.items() if value is not None} | {*space, *inherited}
    _check_one_penalty(given, where)
    own_grid = model.default_grid(given)
    space |= own_grid
    tuning = overlaid(parent.tuning if parent else spec.tuning, run.tuning)
    if not isinstance(run.tune, Mapping):  # the model's own space keeps to the budget, even a grid
        tuning = tuning.model_copy(update={"trials": tuning.trials})
    solvers, trial_solver = _plan_solvers(model, run, overlaid(spec.stop, run.stop))
    plan = RunPlan(
        run.name, str(run.model), model, solvers, trial_solver, space, tuning,
        tuning.trials if space else 0, tuple(own_grid), parent, inherited,
        seeds if model.seeded else (None,), _defaults(model, space, run, parent),
    )  # fmt: skip
    plan = _with_grid_budget(_with_small_ranges_listed(plan))
    plan = replace(plan, sensitivity=parse_sensitivity(plan, run.sensitivity, where))
    _check_one_penalty({*given, *plan.sensitivity}, where)
    _check_values(plan)
    return plan


def _defaults(model: Model, space: Space, run: RunSpec, parent: RunPlan | None) -> Params:
    """A search tries the defaults first, except one that the study's own values rule out."""
    spelt_out = run.tune if isinstance(run.tune, Mapping) else {}
    asked = parse_space(type(model), run.tune, run.params, run.where)
    free = {name for name in asked if spelt_out.get(name, True) is True}
    free |= set(parent.defaults if parent else ()) - set(asked)
    values = {name: getattr(model, name) for name in space}
    for name, listed in space.items():  # as a grid spells it, so that 2 and 2.0 are one trial
        if isinstance(listed, list) and values[name] in listed:
            values[name] = listed[listed.index(values[name])]
    return {name: v for name, v in values.items() if name in free or holds(space[name], v)}


def _check_one_penalty(given: set[str], where: str) -> None:
    if given >= PENALTIES:
        raise InputError(f"{where}: `reg_ratio` only sets a default for `reg`; give one of them")


def _with_small_ranges_listed(plan: RunPlan) -> RunPlan:
    """Steps that the budget can all pay for are a grid. A sampler would try some of them twice."""
    _check_steps(plan, plan.space, "tune")
    if not (plan.has_range and grid_size(plan.space)) or plan.grid_trials > plan.trials:
        return plan
    space: Space = {
        name: [plan.on_step(name, values, number) for number in range(values.steps + 1)]
        if isinstance(values, Range)
        else values
        for name, values in plan.space.items()
    }
    return replace(plan, space=space)


def _check_steps(plan: RunPlan, space: Space, key: str) -> None:
    for name, values in space.items():
        if not (isinstance(values, Range) and values.step and plan.is_integer(name)):
            continue
        if values.step % 1 or values.low % 1:
            raise InputError(
                f"run {plan.label!r}: {key}.{name} is a whole number, so `low` and `step` must be"
            )


def _with_grid_budget(plan: RunPlan) -> RunPlan:
    """A grid is tried in full, unless `trials` is set and is less."""
    if not plan.space or plan.has_range:
        return plan
    if (points := plan.grid_trials) > MAX_TRIALS:
        raise InputError(
            f"run {plan.label!r}: the grid has {points:,} points; the limit is {MAX_TRIALS:,}"
        )
    is_limited = "trials" in plan.tuning.model_fields_set
    return replace(plan, trials=min(points, plan.trials) if is_limited else points)


def _check_values(plan: RunPlan) -> None:
    """A value that the model refuses is an error now, not an hour into the run."""
    axes = [[(name, value) for value in ends(values)] for name, values in plan.space.items()]
    points = ([choice] for axis in axes for choice in axis) if plan.has_range else product(*axes)
    for point in points:
        plan.with_params(dict(point))
    _check_steps(plan, plan.sensitivity, "sensitivity")
    for name, values in plan.sensitivity.items():
        for value in ends(values):
            plan.with_params({name: value}, "sensitivity")


def _plan_solvers(model: Model, run: RunSpec, stop: Stop) -> tuple[list[SolverPlan], SolverPlan]:
    """The run's solvers, and the one that fits its trials."""
    where = run.where
    stop = overlaid(Stop.parse(model.default_stop, where), stop)
    if not isinstance(model, FactorModel):
        if run.solvers:
            raise InputError(f"{where}: {run.model} needs no solver; remove `solvers`")
        if not (model.has("fit") or model.has("iterate")):
            raise InputError(f"{where}: {run.model} must have a method `fit` or `iterate`")
        if run.stop.metric and not model.has("iterate"):
            raise InputError(f"{where}: {run.model} has no steps to stop at; remove stop.metric")
        only = SolverPlan(stop=stop if model.has("iterate") else Stop())
        return [only], only
    plans, uses = [], Counter[str]()
    for table in run.solvers or [{"name": model.default_solver}]:
        settings = dict(table)
        if "name" not in settings:
            raise InputError(f"{where}: a solver's table needs a `name`")
        name = str(settings.pop("name"))
        own_stop = Stop.parse(settings.pop("stop", {}), f"{where}: {name}'s stop")
        cls = _registered(registry.solvers, name, Solver)
        if model.problem_kind not in cls.solves:
            able = [
                other
                for other in registry.solvers.names()
                if model.problem_kind in registry.solvers.get(other).solves
            ]
            raise InputError(f"{where}: {name} cannot solve {run.model}; use {', '.join(able)}")
        uses[name] += 1
        shown = name if uses[name] == 1 else f"{name}#{uses[name]}"
        solver = cls.parse(settings, f"{where}: solver {name}")
        plans.append(SolverPlan(shown, solver, overlaid(stop, own_stop)))
    default = SolverPlan(model.default_solver, registry.solvers.get(model.default_solver)(), stop)
    return plans, next((plan for plan in plans if plan.name == default.name), default)


def _registered(kinds: registry.Registry, name: str, base: type) -> Any:
    entry = kinds.get(name)
    if not (isinstance(entry, type) and issubclass(entry, base)):
        raise InputError(f"{kinds.kind} {name!r} must be a subclass of recbench.{base.__name__}")
    return entry


def _with_absolute_paths(cls: type[Model], params: dict[str, Any], base: Path) -> dict[str, Any]:
    def located(source: Any) -> Any:
        if isinstance(source, dict) and "path" in source:
            return source | {"path": located(source["path"])}
        return str(base / Path(source).expanduser()) if isinstance(source, str | Path) else source

    return {k: located(v) if k in cls.file_fields else v for k, v in params.items()}
