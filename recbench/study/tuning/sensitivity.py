"""The parameter values around a run's chosen ones that its `sensitivity` asks to have scored."""

from collections.abc import Mapping
from math import exp, log
from typing import Any

from recbench.common.errors import InputError
from recbench.study.file.spec import Range
from recbench.study.planning.run_plan import RunPlan, accepts
from recbench.study.planning.space import Params, Space, is_number, parse_space
from recbench.study.tuning.search import grid_points

_SHARES = (-1 / 4, -1 / 8, 0, 1 / 8, 1 / 4)  # of a range's width, away from the chosen value
_MULTIPLES = (1 / 4, 1 / 2, 1, 2, 4)  # of a value that has no range


def parse_sensitivity(run: RunPlan, asked: bool | list[str] | Params, where: str) -> Space:
    """For each parameter a list, or a range within which the chosen value decides the list."""
    cls, tuned = type(run.model), run.inherited | run.space
    if asked is True and not (tuned or cls.search_space):
        raise InputError(f'{where}: name the parameters to vary, as in sensitivity = ["reg"]')
    if isinstance(asked, bool):
        asked = list(tuned or cls.search_space) if asked else []
    given: Params = dict(asked) if isinstance(asked, Mapping) else dict.fromkeys(asked, True)
    for name, values in given.items():
        if values is True and name in cls.model_fields:
            given[name] = tuned.get(name) or _near_its_value(run, name)
    return parse_space(cls, given, (), where, "sensitivity")


def _near_its_value(run: RunPlan, name: str) -> Any:
    """For a parameter that is not tuned."""
    value, own = getattr(run.model, name), run.model.search_space.get(name)
    if isinstance(value, bool):
        return [False, True]
    is_in_range = isinstance(own, dict) and is_number(value) and own["low"] <= value <= own["high"]
    if is_in_range or not (is_number(value) and 0 < abs(value) < float("inf")):
        return own
    values = (_rounded(run, name, value * multiple) for multiple in _MULTIPLES if multiple != 1)
    return [value, *(other for other in values if accepts(type(run.model), name, other))]


def centre_of(run: RunPlan, chosen: Params) -> Params:
    """The tuned values, and those of the other parameters that are to be varied."""
    tuned = {name: value for name, value in chosen.items() if name in run.inherited | run.space}
    return {name: getattr(run.model, name) for name in run.sensitivity} | tuned


def points_around(run: RunPlan, centre: Params) -> list[Params]:
    """Every pair of values of the first two parameters, then each other parameter by itself."""
    axes = {}
    for name, values in run.sensitivity.items():
        listed = _within(run, name, values, centre[name]) if isinstance(values, Range) else values
        axes[name] = [centre[name], *(value for value in listed if value != centre[name])]
    names = list(axes)
    groups = [names[:2], *([name] for name in names[2:])]
    parts = [grid_points(run, {name: axes[name] for name in group}) for group in groups]
    points = (centre | point for part in parts for point in part)
    return list({repr(point): point for point in points}.values())


def _within(run: RunPlan, name: str, values: Range, centre: Any) -> list[Any]:
    """Five values around `centre`, or across the range if it lies outside."""
    forth, back = (log, exp) if values.log else (float, float)
    low, high = forth(values.low), forth(values.high)
    if is_number(centre) and values.low <= centre <= values.high:
        places = [forth(centre) + share * (high - low) for share in _SHARES if share]
    else:
        places = [low + (high - low) * number / 4 for number in range(5)]
    if values.step:
        steps = (round((min(max(place, low), high) - low) / values.step) for place in places)
        return [run.on_step(name, values, number) for number in steps]
    clipped = (min(max(_rounded(run, name, back(p)), values.low), values.high) for p in places)
    return [int(value) if run.is_integer(name) else value for value in clipped]


def _rounded(run: RunPlan, name: str, value: float) -> float:
    return round(value) if run.is_integer(name) else float(f"{value:.3g}")
