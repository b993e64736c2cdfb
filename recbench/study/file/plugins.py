"""Loads plug-in files, and fingerprints the code behind a model, solver or metric."""

import inspect
import re
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Self

from recbench.common.errors import InputError
from recbench.common.hashing import digest
from recbench.common.source_code import code_digest, imports_of
from recbench.saved.predictor_classes import PLUGIN_PREFIX

_ORIGIN = "__recbench_plugin__"
# A plug-in reaches these as attributes of `recbench`, which leaves no import to follow.
_PUBLIC_PREDICTORS = ("recbench.predictors.factor", "recbench.predictors.item_item")


@dataclass(frozen=True)
class Plugin:
    """A plug-in file as plain data, so that a process which cannot read it can still run it."""

    module: str
    path: str
    source: bytes

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(_module_name(path), str(path), path.read_bytes())
        except OSError as error:
            raise InputError(f"cannot read the plug-in {path}: {error.strerror}") from None

    @classmethod
    def loaded_from(cls, path: Path) -> Self:
        """As it was when it ran, whatever has become of the file."""
        return getattr(sys.modules[_module_name(path)], _ORIGIN)

    @property
    def is_loaded(self) -> bool:
        return getattr(sys.modules.get(self.module), _ORIGIN, None) == self

    def run(self) -> None:
        """Run its code, which registers what it defines."""
        module = sys.modules[self.module] = ModuleType(self.module)
        module.__file__ = self.path
        setattr(module, _ORIGIN, self)
        try:
            # Not imported: cached bytecode can outlive an edit made within the same second.
            exec(compile(self.source, self.path, "exec", dont_inherit=True), module.__dict__)
        except (Exception, SystemExit) as error:
            del sys.modules[self.module]
            raise InputError(
                f"the plug-in {self.path} fails: {type(error).__name__}: {error}"
            ) from error


def load_plugins(paths: list[Path]) -> None:
    for path in paths:
        Plugin.read(path).run()


def _module_name(path: Path) -> str:
    stem = re.sub(r"[^\w-]", "_", path.stem)
    return f"{PLUGIN_PREFIX}{stem}_{digest(path.resolve())[:8]}"


def class_digest(cls: type) -> str:
    """A hash of the code behind a class and its bases, and of the versions that it requires."""
    modules, sources = set[str](), []
    for base in cls.__mro__:
        package = base.__module__.partition(".")[0]
        if package == "recbench":
            modules.add(base.__module__)
        elif package not in ("pydantic", "builtins"):
            sources.append(source := _source_of(base))
            modules.update(_PUBLIC_PREDICTORS if hasattr(cls, "fit") else ())
            for text in source if isinstance(source, list) else ():
                modules.update(imports_of(text))
    versions = [library_version(module) for module in getattr(cls, "requires", ())]
    return digest(code_digest(*sorted(modules)), sources, versions)


@cache
def library_version(module: str) -> str:
    try:
        return version(packages_distributions().get(module.partition(".")[0], [module])[0])
    except PackageNotFoundError:
        return "unknown"


def _source_of(cls: type) -> list[bytes] | dict[str, Any]:
    module = sys.modules.get(cls.__module__)
    if plugin := getattr(module, _ORIGIN, None):
        return [plugin.source]
    package = sys.modules.get(cls.__module__.partition(".")[0])
    if folders := getattr(package, "__path__", None):
        return [
            file.read_bytes() for folder in folders for file in sorted(Path(folder).rglob("*.py"))
        ]
    if (file := getattr(module, "__file__", None)) and Path(file).is_file():
        return [Path(file).read_bytes()]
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
