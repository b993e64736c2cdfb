"""The values that a run's `tune` allows."""

from collections.abc import Collection, Mapping
from math import isclose, prod
from typing import Any

from recbench.common.errors import InputError, unknown_name
from recbench.models.model import Model
from recbench.study.file.spec import Range

Params = dict[str, Any]
Space = dict[str, list[Any] | Range]

PENALTIES = {"reg", "reg_ratio"}  # two ways to set one thing


def with_alternatives(names: Collection[str]) -> set[str]:
    return {*names, *PENALTIES} if PENALTIES.intersection(names) else set(names)


def parse_space(
    cls: type[Model],
    tune: bool | list[str] | Params,
    fixed: Collection[str],
    where: str,
    key: str = "tune",
) -> Space:
    """`True`, alone or for one parameter, stands for the model's own search space."""
    if tune and not cls.tunable:
        raise InputError(f"{where}: this model cannot be tuned; remove `{key}`")
    if tune is True and cls.model_fields and not cls.search_space:
        raise InputError(f"{where}: this model has no search space of its own; {_give_values()}")
    if isinstance(tune, bool):
        tune = [name for name in cls.search_space if tune and name not in with_alternatives(fixed)]
    space: Space = {}
    for name, values in (tune if isinstance(tune, Mapping) else dict.fromkeys(tune, True)).items():
        if name not in cls.model_fields:
            raise InputError(f"{where}: {key}: {unknown_name('parameter', name, cls.model_fields)}")
        if name in fixed:
            raise InputError(f"{where}: {name} is under both `params` and `tune`; keep one")
        values = cls.search_space.get(name) if values is True else values
        if isinstance(values, dict | Range):
            space[name] = Range.parse(dict(values), f"{where}: {key}.{name}")
        elif isinstance(values, list | tuple) and values:
            space[name] = list(values)
        else:
            raise InputError(f"{where}: {key}.{name} has no values; {_give_values(name, key)}")
    return space


def ends(values: list[Any] | Range) -> list[Any]:
    return [values.low, values.high] if isinstance(values, Range) else values


def holds(values: list[Any] | Range, value: Any) -> bool:
    """Whether a search of these values could try this one."""
    if not isinstance(values, Range):
        return value in values
    if not (is_number(value) and values.low <= value <= values.high):
        return False
    return not values.step or isclose(at := (value - values.low) / values.step, round(at))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def grid_size(space: Space) -> int | None:
    """How many points there are; None if a range has no step."""
    if any(isinstance(values, Range) and not values.step for values in space.values()):
        return None
    return prod(v.steps + 1 if isinstance(v, Range) else len(v) for v in space.values())


def largest_values(space: Space) -> Params:
    """Of the parameters that take numbers alone."""
    return {
        name: max(ends(values))
        for name, values in space.items()
        if all(type(value) in (int, float) for value in ends(values))
    }


def _give_values(name: str = "reg", key: str = "tune") -> str:
    return (
        f"give a list or a range, as in {key} = {{ {name} = [1, 10] }} or "
        f"{{ {name} = {{ low = 0.01, high = 10, log = true }} }}"
    )
