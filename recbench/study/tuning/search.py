"""Which parameter values are tried: points of a grid, or Optuna's picks within ranges."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import isnan, log
from typing import Any

import numpy as np

from recbench.study.file.spec import Range
from recbench.study.planning.run_plan import RunPlan
from recbench.study.planning.space import Params, Space, ends, is_number

BATCH = 4  # trials within ranges that can be made at once
_EDGE = 0.05  # share of a range that counts as its end


def proposals(plan: RunPlan, costs: Sequence[float], seed: int) -> Iterator[list[Params]]:
    """Batches of points, of which the first is the model's defaults.

    The caller adds a batch's costs to `costs` before it asks for the next. A lower cost is better,
    and NaN means that the trial failed.
    """
    if plan.has_range:
        yield from _within_ranges(plan, costs, seed)
        return
    points = grid_points(plan, plan.space)
    # A larger budget tries all that a smaller one does.
    drawn = [points[at] for at in np.random.default_rng(seed).permutation(len(points))]
    first = points[0] | plan.defaults
    chosen = [first] * bool(plan.defaults)
    chosen += [point for point in drawn if point not in chosen][: plan.trials - len(chosen)]

    def place(point: Params) -> list[int]:
        """Each axis starts at its default, so that shared work is still done only once."""
        return [v != first[k] and 1 + ends(plan.space[k]).index(v) for k, v in point.items()]

    yield sorted(chosen, key=place)


def grid_points(plan: RunPlan, grid: Space) -> list[Params]:
    """Cheap parameters vary fastest, so that the work which they leave alone is done once."""
    speed = {name: place for place, name in enumerate(plan.model.cheap_parameters, 1)}
    names = sorted(grid, key=lambda name: (speed.get(name, 0), name))
    points = product(*(ends(grid[name]) for name in names))
    return [dict(zip(names, point, strict=True)) for point in points]


def _within_ranges(plan: RunPlan, costs: Sequence[float], seed: int) -> Iterator[list[Params]]:
    """Each batch follows from the costs of the batches before it, however many jobs there are."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    startup = plan.tuning.random_trials or max(2, min(10, plan.trials // 3))
    # Optuna's defaults for these options have changed before, and the trials with them.
    sampler = optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=startup, n_ei_candidates=24, multivariate=True, group=False,
        constant_liar=True,  # keeps the points of a batch apart
    )  # fmt: skip
    study = optuna.create_study(sampler=sampler)
    # Where a default lies outside the space, the sampler is told the nearest point. It learns
    # nothing from the trial if there is none, as for a default that is left to the data.
    nearest = {name: _nearest(plan.space[name], value) for name, value in plan.defaults.items()}
    study.enqueue_trial({name: value for name, value in nearest.items() if value is not None})
    while (done := len(costs)) < plan.trials:
        end = min(done + BATCH, plan.trials, startup if done < startup else plan.trials)
        trials = [study.ask() for _ in range(done, end)]
        points = [_suggested(plan, trial) for trial in trials]
        points[0] |= {} if done else plan.defaults
        yield points
        for trial, cost in zip(trials, costs[done:], strict=True):
            if isnan(cost) or (trial.number == 0 and None in nearest.values()):
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                study.tell(trial, cost)


def _nearest(values: list[Any] | Range, value: Any) -> Any:
    """In the terms that `_suggested` asks in; None if nothing is near."""
    if not isinstance(values, Range):
        return values.index(value) if value in values else None
    if not is_number(value):
        return None
    value = min(max(value, values.low), values.high)
    return round((value - values.low) / values.step) if values.step else value


def _suggested(plan: RunPlan, trial: Any) -> Params:
    params = {}
    for name, values in sorted(plan.space.items()):
        if not isinstance(values, Range):
            params[name] = values[trial.suggest_categorical(name, range(len(values)))]
        elif values.step:
            params[name] = plan.on_step(name, values, trial.suggest_int(name, 0, values.steps))
        elif plan.is_integer(name):
            low, high = int(values.low), int(values.high)
            params[name] = trial.suggest_int(name, low, high, log=values.log)
        else:
            params[name] = trial.suggest_float(name, values.low, values.high, log=values.log)
    return params


def on_edge(space: Space, best: Params) -> list[str]:
    """The parameters for which a better value may lie just outside what was searched."""
    return [name for name, values in space.items() if _is_at_end(values, best.get(name))]


def _is_at_end(values: list[Any] | Range, best: Any) -> bool:
    if not is_number(best):
        return False
    if isinstance(values, Range):
        low, high, at = (log(x) if values.log else x for x in (values.low, values.high, best))
        return min(at - low, high - at) <= _EDGE * (high - low)
    numbers = {value for value in values if isinstance(value, int | float)}
    # Nothing lies beyond 0 or infinity.
    return len(numbers) > 1 and best in {min(numbers), max(numbers)} - {0, float("inf")}
