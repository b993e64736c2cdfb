"""Hashes of recbench's own code, which follow its imports."""

import re
from functools import cache
from pathlib import Path

from recbench.common.hashing import digest

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^\s*from recbench((?:\.\w+)*) import (\([^)]*\)|.*)", re.MULTILINE)
# Names alone. With it in the hash, adding a model would refit every other.
_LEFT_OUT = ("recbench.registry",)


@cache
def code_digest(*modules: str) -> str:
    """A hash of these recbench modules and of all that they import, however indirectly."""
    return digest([_source(module) for module in sorted(modules_behind(*modules))])


def modules_behind(*modules: str) -> set[str]:
    found: set[str] = set()
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in found and module not in _LEFT_OUT and _source(module) is not None:
            found.add(module)
            waiting += imports_of(_source(module))
    return found


@cache
def imports_of(source: bytes) -> list[str]:
    """The recbench modules that a source file may import, inside functions too."""
    modules = []
    for path, names in _IMPORT.findall(source):
        package = f"recbench{path.decode()}"
        modules += [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names.decode()))]
    return modules


@cache
def _source(module: str) -> bytes | None:
    """None for a package, whose `__init__` holds no logic, and for a name that is no module."""
    parts = module.split(".")
    path = _ROOT.joinpath(*parts[1:]).with_suffix(".py")
    return path.read_bytes() if parts[0] == "recbench" and parts[1:] and path.is_file() else None
