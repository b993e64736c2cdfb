"""Finds the files of a user's own code that a module imports, and hashes them."""

import re
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

import cloudpickle

from recbench.common.hashing import digest
from recbench.common.source_code import code_digest, code_of, imports_of

AFFECTS_RESULTS = False

# By module name, the file's path from the folder that it is imported from, and its content.
# A folder with no `__init__.py` has its own path and no content.
Files = dict[str, tuple[str, bytes]]

# The attribute under which a plug-in's package holds its `Files`, as they were when it ran.
PLUGIN_FILES = "__plugin_files__"

_SUFFIXES = ("/__init__.py", *EXTENSION_SUFFIXES, ".py")  # in the order that Python tries them
_LOADING = Lock()
_first_seen: dict[Path, str] = {}


def files_imported(folder: Path, names: Iterable[str]) -> Files:
    """Those of the named modules that lie in `folder`, and all that they import from there."""
    files: Files = {}
    asked, waiting = set[str](), list(names)
    while waiting:
        if (name := waiting.pop()) in asked:
            continue
        asked.add(name)
        if name.endswith("*"):
            waiting += _modules_starting(folder, name[:-1])
        elif (path := _file_of(folder, name)) is not None:
            source = b"" if (folder / path).is_dir() else (folder / path).read_bytes()
            files[name] = path, source
            waiting += _imports(name, path, source)
    return dict(sorted(files.items()))


def user_code_digest(module: str) -> str:
    """A hash of a module outside recbench, and of the user's and recbench's code that it imports.

    A module of a plug-in stands for the whole plug-in, and one of a package for all of its files.
    Imports of installed libraries are not followed.
    """
    top = module.partition(".")[0]
    if files := getattr(sys.modules.get(top), PLUGIN_FILES, {}):
        return _digest(files, _names_imported(files))
    folders = getattr(sys.modules.get(top), "__path__", ())
    paths = [path for folder in folders for path in sorted(Path(folder).rglob("*.py"))]
    if (file := getattr(sys.modules.get(module), "__file__", None)) and Path(file).is_file():
        paths.append(Path(file))
    if paths and _is_installed(paths[0]):  # nobody edits its comments, and it may be very large
        sources = [path.read_bytes() for path in paths]
        ours = {name for text in sources if b"recbench" in text for name in imports_of(text)}
        return digest(sources, code_digest(*sorted(ours)))
    if _own_folder(top):
        return imports_digest([module, f"{top}.*"])
    # A script, or a file that was loaded by its path.
    files = {module: (paths[-1].name, paths[-1].read_bytes())} if paths else {}
    return _digest(files, _names_imported(files))


def imports_digest(modules: Iterable[str]) -> str:
    """A hash of those that are the user's own code, and of what they import."""
    return _digest({}, modules)


def for_other_process(function: Callable[..., Any]) -> Callable[..., Any]:
    """If the function is a plug-in's, one that brings the plug-in along when it is pickled."""
    package = sys.modules.get(function.__module__.partition(".")[0])
    if package is None or not hasattr(package, PLUGIN_FILES):
        return function
    return partial(_call_in_plugin, package.__loader__, cloudpickle.dumps(function))


def _call_in_plugin(plugin: Any, pickled: bytes, /, *arguments: Any, **named: Any) -> Any:
    with _LOADING:
        if not plugin.is_loaded:
            plugin.run()
    return cloudpickle.loads(pickled)(*arguments, **named)


def _digest(files: Files, imported: Iterable[str]) -> str:
    codes = {name: code_of(source).digest for name, (_, source) in files.items()}
    ours = {name for _, source in files.values() for name in imports_of(source)}
    elsewhere = []
    asked, waiting = set(files), list(imported)
    while waiting:  # the modules that Python finds by itself, as through PYTHONPATH
        name = waiting.pop()
        if name in asked or name.partition(".")[0] in files or not (folder := _own_folder(name)):
            continue
        found = files_imported(folder, [name.partition(".")[0], name])
        asked |= {name, *found}
        waiting += _names_imported(found)
        for path, source in found.values():
            # This process may still run a file as it was before an edit, so both forms count.
            now = code_of(source).digest
            elsewhere.append((path, now, _first_seen.setdefault(folder / path, now)))
            ours.update(imports_of(source))
    return digest(codes, sorted(set(elsewhere)), code_digest(*sorted(ours)))


def _names_imported(files: Files) -> list[str]:
    return [other for name, file in files.items() for other in _imports(name, *file)]


def _imports(name: str, path: str, source: bytes) -> Iterator[str]:
    package = name if path.endswith("/__init__.py") else name.rpartition(".")[0]
    return code_of(source).imports_in(package)


def _file_of(folder: Path, name: str) -> str | None:
    top, stem = name.partition(".")[0], name.replace(".", "/")
    if not may_be_own(top) or (name != top and not _file_of(folder, name.rpartition(".")[0])):
        return None
    if not _installed_in(folder).isdisjoint([top, f"{top}.py"]):
        return None
    for suffix in _SUFFIXES:
        if (folder / f"{stem}{suffix}").is_file():
            return stem + suffix
    # As in Python, a plain folder is a package only if no true one has its name.
    is_taken = name == top and getattr(_spec(top), "origin", None)
    return stem if (folder / stem).is_dir() and not is_taken else None


def _modules_starting(folder: Path, start: str) -> Iterator[str]:
    """Every module whose name starts so. Plain folders count only if `start` leads into them."""
    package, dot, _ = start.rpartition(".")
    place = folder / package.replace(".", "/")
    for path in (*place.glob("*.py"), *place.glob("*/__init__.py")):
        name = package + dot + (path.parent.name if path.parent != place else path.stem)
        if name.startswith(start) and path != place / "__init__.py":
            yield from (name, f"{name}.*")


def _own_folder(name: str) -> Path | None:
    """The folder from which Python imports this name, unless it holds installed libraries."""
    spec = _spec(name.partition(".")[0])
    places = [*(spec.submodule_search_locations or filter(None, [spec.origin]))] if spec else []
    return Path(places[0]).parent if places and not _is_installed(Path(places[0])) else None


def _is_installed(path: Path) -> bool:
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    if any(map(path.is_relative_to, libraries)):
        return True
    return any(part.name in _installed_in(part.parent) for part in (path, *path.parents))


@cache
def _installed_in(folder: Path) -> set[str]:
    """What pip has put in a folder, as with `--target`. The user's own code may lie beside it."""
    records = (path.read_text("utf-8") for path in folder.glob("*.dist-info/RECORD"))
    return {name for record in records for name in re.findall(r"^[^/,\n]+", record, re.MULTILINE)}


def _spec(top: str) -> ModuleSpec | None:
    if not may_be_own(top) or top == "__main__":
        return None
    try:
        return find_spec(top)
    except ValueError:  # a module that was made in memory
        return None


def may_be_own(top: str) -> bool:
    """No file of the user's takes the place of recbench or of the standard library."""
    return top != "recbench" and top not in sys.stdlib_module_names
