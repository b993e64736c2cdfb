"""The key under which the cache keeps a store."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any
from uuid import uuid4

from recbench.blocks.layout import Layout
from recbench.common.hashing import digest
from recbench.common.source_code import code_digest, imports_of
from recbench.common.user_code import user_code_digest


def store_key(role: str, content: Any, layout: Layout, builder: Callable[..., Any]) -> str:
    """Covers the content, the layout, and the builder's file with all of recbench behind it."""
    kind = re.sub("[^a-z]", "", role.rpartition("-")[2].lower()) or "store"
    return f"{kind}-{digest(content, layout, _code_of(builder))}"


def _code_of(function: Callable[..., Any]) -> Any:
    while isinstance(function, partial):
        function = function.func
    name, storing = getattr(function, "__qualname__", ""), "recbench.blocks.workspace"
    if function.__module__.startswith("recbench."):
        return name, code_digest(function.__module__, storing)
    try:
        lines, start = inspect.findsource(function)
    except (OSError, TypeError):  # typed at a prompt: nothing shows that it is unchanged
        return uuid4().hex
    source = "".join(lines).encode()
    # The file may have been edited since it was imported, so the code in memory counts too.
    running = _instructions(getattr(function, "__code__", None))
    behind = user_code_digest(function.__module__), code_digest(*imports_of(source), storing)
    return name, start, source, running, behind


def _instructions(value: Any) -> Any:
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, list(map(_instructions, value.co_consts))
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
