"""Settings declared once, for validation, `recbench list` and cache keys."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Self, get_args, get_origin

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from recbench.common.errors import InputError, unknown_name

_LONGEST_RANGE = 1_000_000


class Parameters(BaseModel):
    """Frozen, typed settings in which an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,
        ser_json_inf_nan="strings",
    )

    @model_validator(mode="before")
    @classmethod
    def _without_numpy(cls, values: Any) -> Any:
        """NumPy's values count as Python's, so that both give the same keys and records."""
        if not isinstance(values, Mapping):
            return values
        return {
            name: np.asarray(value)
            if isinstance(value, list | np.ndarray) and cls._takes_an_array(name)
            else _plain(value)
            for name, value in values.items()
        }

    @classmethod
    def _takes_an_array(cls, name: str) -> bool:
        """A plug-in's parameter may."""
        field = cls.model_fields.get(name)
        kinds = (field.annotation, *get_args(field.annotation)) if field else ()
        return any((get_origin(kind) or kind) is np.ndarray for kind in kinds)

    @field_validator("*", mode="before")
    @classmethod
    def _no_boolean_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation in (int, float, int | None, float | None):
            raise ValueError(f"give a number, not {str(value).lower()}")
        return value

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate `values`, raising one `InputError` that starts with `where`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{where}: {_explain(cls, error)}") from None


def _plain(value: Any) -> Any:
    """With Python's numbers and lists in place of NumPy's and pandas', and of ranges."""
    if type(value) is dict:
        return {key: _plain(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, range):
        if value[_LONGEST_RANGE:]:
            raise ValueError(f"{value} has more values than the limit of {_LONGEST_RANGE:,}")
        return list(value)
    is_flat = all(hasattr(type(value), name) for name in ("tolist", "dtype")) and value.ndim <= 1
    # A time would turn into a bare count of nanoseconds.
    is_time = is_flat and getattr(value.dtype, "kind", "") in ("m", "M")
    return value.tolist() if is_flat and not is_time else value


def _explain(cls: type[BaseModel], error: ValidationError) -> str:
    problems = error.errors()
    # A misspelt key also shows up as a missing one; the spelling is the cause.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    path = problem["loc"]
    owner, keys = cls, list[str]()
    for part in path[:-1] if problem["type"] == "extra_forbidden" else path:
        if part in owner.model_fields:
            keys.append(str(part))
            owner = next(nested_tables(owner.model_fields[str(part)].annotation), owner)
        elif isinstance(part, int) and keys:
            keys[-1] += f" #{part + 1}"
    prefix = f"{'.'.join(keys)}: " if keys else ""
    prefix = re.sub(r"(#\d+)\.", r"\1: ", prefix)
    if problem["type"] == "extra_forbidden":
        return prefix + str(unknown_name("key", str(path[-1]), owner.model_fields))
    if problem["type"] == "missing":
        return prefix + "this key is required"
    if problem["type"] == "too_short":
        return prefix + "this cannot be empty"
    if problem["type"] == "value_error":
        return prefix + problem["msg"].removeprefix("Value error, ")
    return f"{prefix}{problem['msg'][0].lower()}{problem['msg'][1:]}, not {problem['input']!r:.80}"


def nested_tables(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from nested_tables(argument)
