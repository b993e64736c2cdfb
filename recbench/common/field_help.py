"""Declared settings in a user's words, for `recbench list` and the manual's reference."""

import ast
import inspect
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from textwrap import dedent
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

_KINDS = {bool: "true or false", int: "integer", float: "number", str: "text", dict: "table"}
_TOO_LARGE_TO_MATTER = 2**31
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


class FieldHelp(NamedTuple):
    """Values are written as in a study file. A part that does not apply is empty."""

    name: str
    default: str  # or "required"
    allowed: str
    description: str
    search: str  # what `tune = true` tries


def describe_fields(cls: Any) -> list[FieldHelp]:
    """The settings of a model, a solver, a split or a study's table. Anything else has none."""
    space, fields = getattr(cls, "search_space", {}), getattr(cls, "model_fields", {})
    docstrings = _docstrings(cls) if fields else {}
    return [
        FieldHelp(
            name,
            _default(field),
            _allowed(field.annotation, field.metadata),
            field.description or docstrings.get(name, ""),
            as_toml(space[name]) if name in space else "",
        )
        for name, field in fields.items()
    ]


def as_toml(value: Any) -> str:
    """On one line, which tomli-w does not offer for lists and tables."""
    if value is None:
        return "unset"
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {as_toml(part)}" for key, part in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | str) else str(value)


def _docstrings(cls: type) -> dict[str, str]:
    """The text under each field. pydantic would read it at every import, which takes 0.1 s."""
    found = {}
    for owner in reversed([base for base in cls.__mro__ if base not in BaseModel.__mro__]):
        with suppress(OSError, TypeError, SyntaxError):  # a class from a prompt has no source
            definition: Any = ast.parse(dedent(inspect.getsource(owner))).body[0]
            for pair in pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = inspect.cleandoc(text)
    return found


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.default
    is_unset = field.default_factory or value is None or isinstance(value, BaseModel)
    return "" if is_unset or (isinstance(value, list | dict) and not value) else as_toml(value)


def _allowed(kind: Any, constraints: Iterable[Any] = ()) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        inner = (part for extra in parts[1:] for part in getattr(extra, "metadata", [extra]))
        return _allowed(parts[0], [*constraints, *inner])
    if origin in (Union, UnionType):
        choices = (_allowed(part, constraints) for part in parts if part is not NoneType)
        return " or ".join(dict.fromkeys(filter(None, choices)))
    if origin is Literal:
        return " or ".join(map(as_toml, parts))
    if origin is list:
        return f"list, each {each}" if parts and (each := _allowed(parts[0])) else "list"
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return "path or table" if "path" in kind.model_fields else "table"
    bounds = [
        f" {sign} {bound:,.10g}"
        for key, sign in _BOUNDS.items()
        for constraint in constraints
        if kind in (int, float) and (bound := getattr(constraint, key, None)) is not None
        if bound < _TOO_LARGE_TO_MATTER
    ]
    return _KINDS.get(origin or kind, "") + " and".join(bounds)
