"""Settings declared once, for validation, `recbench list` and cache keys."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from recbench.errors import InputError, unknown_name


class Parameters(BaseModel):
    """Frozen, typed settings in which an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
        ser_json_inf_nan="strings",
    )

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


def _explain(cls: type[BaseModel], error: ValidationError) -> str:
    problems = error.errors()
    # A misspelt key also shows up as a missing one; the spelling is the cause.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    path = problem["loc"]
    owner, keys = cls, list[str]()
    for part in path[:-1] if problem["type"] == "extra_forbidden" else path:
        if part in owner.model_fields:
            keys.append(str(part))
            owner = next(_nested(owner.model_fields[str(part)].annotation), owner)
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


def _nested(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _nested(argument)
