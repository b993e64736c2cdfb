"""Loads plug-in files, and hashes the code behind a model, solver or metric.

Each plug-in gets a package of its own, which holds it and the files beside it that it imports. Its
`import net` gives `<package>.net`. So two plug-ins may each have a `net.py`, and running one again
forgets all of its earlier code.
"""

import builtins
import dis
import importlib
import inspect
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from importlib.util import decode_source, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Self

import recbench
from recbench.common.errors import InputError, needs_library
from recbench.common.hashing import digest
from recbench.common.source_code import code_digest, code_of
from recbench.common.torch_library import import_torch
from recbench.common.tracebacks import own_traceback
from recbench.common.user_code import (
    PLUGIN_FILES,
    Files,
    files_imported,
    imports_digest,
    may_be_own,
    user_code_digest,
)
from recbench.saved.predictor_classes import PLUGIN_PREFIX

AFFECTS_RESULTS = False


@dataclass(frozen=True)
class Plugin:
    """A plug-in as plain data, so that a process which cannot read its files can still run it.

    It is also the finder and the loader of the modules in its package.
    """

    module: str  # the full name of the plug-in file's own module
    path: str
    files: Files

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            file, stem = path.resolve(), _stem(path)
            source = file.read_bytes()
            files = files_imported(file.parent, imports := [*code_of(source).imports_in("")])
        except OSError as error:
            raise InputError(f"cannot read the plug-in {path}: {error.strerror}") from None
        files = {name: found for name, found in files.items() if found[0] != file.name}
        # A plug-in may be named after a library or a package that it imports.
        is_taken = stem in imports or stem in files or not may_be_own(stem)
        name = "__plugin__" if is_taken else stem
        return cls(f"{_package_of(path)}.{name}", str(file), files | {name: (file.name, source)})

    @classmethod
    def loaded_from(cls, path: Path) -> Self:
        """As it was when it ran, whatever has become of its files."""
        return sys.modules[_package_of(path)].__loader__  # type: ignore[return-value]

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    @property
    def is_loaded(self) -> bool:
        return self.module in sys.modules and sys.modules[self.package].__loader__ == self

    def run(self) -> None:
        """Run its code, which registers what it defines."""
        for name in [name for name in [*sys.modules] if name.partition(".")[0] == self.package]:
            del sys.modules[name]
        package = module_from_spec(ModuleSpec(self.package, self, is_package=True))  # type: ignore[arg-type]
        setattr(package, PLUGIN_FILES, self.files)
        sys.modules[self.package] = package
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        try:
            importlib.import_module(self.module)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and error.name == "torch":
                raise InputError(f"the plug-in {self.path} {needs_library('torch')}") from None
            failure = InputError(f"the plug-in {self.path} fails: {type(error).__name__}: {error}")
            failure.add_note(own_traceback(error))
            raise failure from error

    def spec_of(self, module: str) -> ModuleSpec | None:
        name = module.partition(".")[2]
        if name not in self.files:  # so that no code runs which the fit's key does not cover
            raise ModuleNotFoundError(f"No module named {name!r}", name=module)
        path = Path(self.path).parent / self.files[name][0]
        if path.name.endswith(tuple(EXTENSION_SUFFIXES)):
            return spec_from_file_location(module, path)
        is_package = path.name == "__init__.py" or (not path.suffix and module != self.module)
        folders = [str(path.parent if path.suffix else path)] if is_package else None
        loader: Any = self
        return spec_from_file_location(
            module, path, loader=loader, submodule_search_locations=folders
        )

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own kind of module will do."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        # No bytecode is cached, since it can outlive an edit made within the same second.
        source = self.get_source(module.__name__)
        exec(compile(source, module.__file__ or "", "exec", dont_inherit=True), vars(module))

    def get_source(self, module: str) -> str:
        """Tracebacks call it too, where the file cannot be read."""
        return decode_source(self.files[module.partition(".")[2]][1])

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """What an `import` statement in one of its files calls."""
        if level == 0 and self._is_own(name):
            return __import__(name, {"__package__": self.package}, None, fromlist, 1)
        if level == 0 and name.partition(".")[0] == "torch":
            import_torch()  # so that its memory counts towards no fit
        module = __import__(name, globals, locals, fromlist, level)
        if module is importlib:
            module = ModuleType("importlib")
            vars(module).update(__getattr__=importlib.__getattribute__)
            vars(module).update(import_module=self._import_module)
        return module

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        if package and self._is_own(package):
            package = f"{self.package}.{package}"
        full_name = f"{self.package}.{name}" if self._is_own(name) else name
        return importlib.import_module(full_name, package)

    def _is_own(self, name: str) -> bool:
        return name.partition(".")[0] in self.files


class _Finder:
    """Hands the modules of a plug-in's package to that plug-in."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package = sys.modules.get(name.partition(".")[0])
        plugin = getattr(package, "__loader__", None)
        return plugin.spec_of(name) if isinstance(plugin, Plugin) else None


def load_plugins(paths: list[Path]) -> None:
    for path in paths:
        Plugin.read(path).run()


def _stem(path: Path) -> str:
    return re.sub(r"[^\w-]", "_", path.stem)


def _package_of(path: Path) -> str:
    return f"{PLUGIN_PREFIX}{_stem(path)}_{digest(path.resolve())[:8]}"


def class_digest(cls: type) -> str:
    """A hash of the code behind a class and its bases, and of the versions that it requires."""
    modules, own_code = set[str](), []
    for base in cls.__mro__:
        package = base.__module__.partition(".")[0]
        if package == "recbench":
            modules.add(base.__module__)
        elif package not in ("pydantic", "builtins"):
            own_code.append(_code_of_class(base))
    if own_code and hasattr(cls, "fit"):
        # A plug-in reaches these as attributes of `recbench`, which leaves no import to follow.
        modules |= {recbench.FactorPredictor.__module__, recbench.ItemItemPredictor.__module__}
    versions = [library_version(module) for module in getattr(cls, "requires", ())]
    return digest(code_digest(*sorted(modules)), own_code, versions)


@cache
def library_version(module: str) -> str:
    try:
        return version(distribution_of(module))
    except (PackageNotFoundError, OSError):
        return "unknown"


def distribution_of(module: str) -> str:
    """The name under which pip installs it."""
    return _distributions().get(module.partition(".")[0], [module])[0]


@cache
def _distributions() -> Mapping[str, list[str]]:
    try:
        return packages_distributions()
    except OSError:  # a half-removed package must not stop a study
        return {}


def _code_of_class(cls: type) -> Any:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if file and (cls.__module__.startswith(PLUGIN_PREFIX) or Path(file).is_file()):
        return cls.__qualname__, user_code_digest(cls.__module__)
    # Defined in a notebook, which has no file: take the compiled methods and what they refer to.
    members = {name: member for name, member in vars(cls).items() if name != "__doc__"}
    return {name: _compiled(member, cls.__module__, set()) for name, member in members.items()}


def _compiled(value: Any, home: str, seen: set[int]) -> Any:
    value = getattr(value, "__func__", value)
    if isinstance(value, CodeType):
        imported = [i.argval for i in dis.get_instructions(value) if i.opname == "IMPORT_NAME"]
        constants = [_compiled(constant, home, seen) for constant in value.co_consts]
        return value.co_code, value.co_names, constants, imports_digest(imported)
    if inspect.isfunction(value) and value.__module__ == home and id(value) not in seen:
        seen.add(id(value))
        used = inspect.getclosurevars(value)
        referred = [value.__code__, value.__defaults__, *used.globals.values()]
        referred += used.nonlocals.values()
        return [_compiled(other, home, seen) for other in referred]
    try:
        return digest(value)
    except TypeError:
        module = getattr(inspect.getmodule(value), "__name__", "builtins")
        return getattr(value, "__qualname__", type(value).__qualname__), imports_digest([module])
