"""Loads plug-in files, and fingerprints the code behind a model, solver or metric."""

import inspect
import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from recbench.errors import InputError
from recbench.hashing import digest

_SOURCE = "__recbench_source__"


def load_plugins(paths: list[Path]) -> None:
    """Run each file, which registers what it defines."""
    for path in paths:
        try:
            source = path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read the plug-in {path}: {error.strerror}") from None
        module = ModuleType(f"recbench_plugin_{digest(path.resolve())}")
        module.__file__ = str(path)
        setattr(module, _SOURCE, source)
        sys.modules[module.__name__] = module
        try:
            # Not imported: cached bytecode can outlive an edit made within the same second.
            exec(compile(source, str(path), "exec", dont_inherit=True), module.__dict__)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"the plug-in {path} fails: {type(error).__name__}: {error}"
            ) from error


def code_digest(cls: type) -> str:
    """A hash of the source of a class and its bases outside recbench, and of what it requires."""
    foreign = [
        base
        for base in cls.__mro__
        if base.__module__.partition(".")[0] not in ("recbench", "pydantic", "builtins")
    ]
    versions = [library_version(module) for module in getattr(cls, "requires", ())]
    return digest([_source_of(base) for base in foreign], versions)


@cache
def library_version(module: str) -> str:
    try:
        return version(packages_distributions().get(module.partition(".")[0], [module])[0])
    except PackageNotFoundError:
        return "unknown"


def _source_of(cls: type) -> Any:
    module = sys.modules.get(cls.__module__)
    if hasattr(module, _SOURCE):
        return getattr(module, _SOURCE)
    package = sys.modules.get(cls.__module__.partition(".")[0])
    if folders := getattr(package, "__path__", None):
        return [
            file.read_bytes() for folder in folders for file in sorted(Path(folder).rglob("*.py"))
        ]
    if (file := getattr(module, "__file__", None)) and Path(file).is_file():
        return Path(file).read_bytes()
    # Defined in a notebook, which has no file: take the compiled methods and what they refer to.
    return {name: _compiled(member, cls.__module__, set()) for name, member in vars(cls).items()}


def _compiled(value: Any, home: str, seen: set[int]) -> Any:
    value = getattr(value, "__func__", value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_compiled(c, home, seen) for c in value.co_consts]
    if inspect.isfunction(value) and value.__module__ == home and id(value) not in seen:
        seen.add(id(value))
        used = inspect.getclosurevars(value)
        referred = [value.__code__, value.__defaults__, *used.globals.values()]
        referred += used.nonlocals.values()
        return [_compiled(other, home, seen) for other in referred]
    try:
        return digest(value)
    except TypeError:
        return getattr(value, "__qualname__", type(value).__qualname__)
