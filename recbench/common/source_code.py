"""Hashes of the code behind a result, which follow imports and ignore comments and docstrings.

A module of recbench that cannot change any result says so with `AFFECTS_RESULTS = False`. Its own
code is then left out, but what it imports still counts.
"""

import ast
import hashlib
import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from recbench.common.files import atomic_write
from recbench.common.hashing import digest

AFFECTS_RESULTS = False

_ROOT = Path(__file__).parents[1]
_IMPORT_FUNCTIONS = ("import_module", "__import__")
_READ_DOCSTRINGS = (b"__doc__", b"getdoc")


@dataclass(frozen=True)
class Code:
    """What a source file does, and what it may import anywhere in it.

    Relative imports keep their leading dots. A name that is computed at run time stands as the
    part that is known, followed by `*`.
    """

    digest: str
    imports: Sequence[str] = ()
    affects_results: bool = True

    def imports_in(self, package: str) -> Iterator[str]:
        """The imports' absolute names for a file in this package, and the packages above each."""
        for name in self.imports:
            level, home = len(name) - len(name.lstrip(".")), package.split(".")
            parts = [*home[: len(home) + 1 - level if level else 0], *name[level:].split(".")]
            parts = [part for part in parts if part]
            yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


@cache
def code_digest(*modules: str) -> str:
    """A hash of these recbench modules and of all that they import, however indirectly."""
    codes = (_own_code(module, _source(module)) for module in sorted(modules_behind(*modules)))
    return digest([code.digest for code in codes if code.affects_results])


def modules_behind(*modules: str) -> set[str]:
    # A name left over from a move would otherwise drop its code from every key without a word.
    if missing := [name for name in modules if name != "recbench" and _source(name) is None]:
        raise ModuleNotFoundError(f"{missing[0]} is no module of recbench")
    found: set[str] = set()
    waiting = list(modules)
    while waiting:
        if (module := waiting.pop()) not in found and (source := _source(module)) is not None:
            found.add(module)
            waiting += _own_imports(module, source)
    return found


@cache
def _own_imports(module: str, source: bytes) -> set[str]:
    package = module if _is_package(module) else module.rpartition(".")[0]
    names = _own_code(module, source).imports_in(package)
    return {name for name in names if name.startswith("recbench.")}


def imports_of(source: bytes) -> list[str]:
    """The recbench modules that a file outside recbench may import."""
    return [name for name in code_of(source).imports_in("") if _source(name) is not None]


@cache
def _own_code(module: str, source: bytes) -> Code:
    """Kept beside the module's bytecode, since parsing would add 0.3 s to every start."""
    path = Path(cache_from_source(str(_path(module)))).with_suffix(".json")
    made_from = hashlib.sha256(source + (_source(__name__) or b"")).hexdigest()
    with suppress(OSError, ValueError, KeyError):
        return Code(*json.loads(path.read_bytes())[made_from])
    code = code_of(source)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(json.dumps({made_from: astuple(code)}).encode())
    return code


@cache
def code_of(source: bytes) -> Code:
    try:
        with warnings.catch_warnings(action="ignore"):  # running it gives them again
            tree = ast.parse(source)
    except (SyntaxError, ValueError):  # reported if the file is ever imported
        return Code(digest(source))
    keep_docstrings = any(word in source for word in _READ_DOCSTRINGS)
    # The tree's node types and values in order, as in `ast.dump`, which takes twice as long.
    parts: list[Any] = []
    imports: list[str] = []
    waiting: list[Any] = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), list):
            node = node if keep_docstrings else [part for part in node if not _is_docstring(part)]
            parts.append([len(node)])
            waiting += node
        elif isinstance(node, ast.AST):
            parts.append(type(node).__name__.encode())
            waiting += [getattr(node, field, None) for field in node._fields]
            if isinstance(node, ast.Import | ast.ImportFrom | ast.Call):
                imports += _imported_by(node)
        else:
            parts.append(node)
    return Code(digest(repr(parts)), sorted(set(imports)), not any(map(_opts_out, tree.body)))


def _is_docstring(node: Any) -> bool:
    """A constant that stands as a statement, such as the text under a parameter."""
    return type(node) is ast.Expr and type(node.value) is ast.Constant


def _opts_out(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([ast.Name("AFFECTS_RESULTS")], ast.Constant(False)):
            return True
    return False


def _imported_by(node: ast.AST) -> list[str]:
    """Some may be no modules, since `from a import b` does not tell what b is."""
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module, names, level):
            start = "." * level + (f"{module}." if module else "")
            # Under another name, calls of an import function cannot be told from others.
            renamed = any(alias.asname and alias.name in _IMPORT_FUNCTIONS for alias in names)
            return [start + alias.name for alias in names] + ["*"] * renamed
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), given) if (
            name in _IMPORT_FUNCTIONS
        ):
            match given:
                case [ast.Constant(str(module))]:
                    return [module]
                case [ast.JoinedStr([ast.Constant(str(start)), *_])]:
                    return [f"{start}*"]
            return ["*"]
    return []


@cache
def _source(module: str) -> bytes | None:
    """None for a name that is no module, and for `recbench` itself, which only lists names."""
    is_ours = module.startswith("recbench.") and _path(module).is_file()
    return _path(module).read_bytes() if is_ours else None


def _is_package(module: str) -> bool:
    return _path(module).name == "__init__.py"


@cache
def _path(module: str) -> Path:
    path = _ROOT.joinpath(*module.split(".")[1:])
    return path / "__init__.py" if (path / "__init__.py").is_file() else path.with_suffix(".py")
