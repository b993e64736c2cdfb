"""The one-line summary of each name in a registry.

Importing every model takes two seconds, so those of the built-in ones are read from their source.
"""

import ast
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import recbench
from recbench.common.errors import InputError
from recbench.registry import Registry

_Definitions = dict[str, ast.ClassDef | ast.FunctionDef]


def summary(entries: Registry, name: str) -> str:
    module, _, attribute = (entries.location(name) or "").partition(":")
    if module and attribute in (definitions := _definitions(module)):
        docstring = ast.get_docstring(definitions[attribute])
        requires = _requires(definitions, attribute) or ()
    else:
        try:
            entry = entries.get(name)
        except InputError as error:
            return str(error)
        docstring, requires = entry.__doc__, getattr(entry, "requires", ())
    line = (docstring or "").strip().partition("\n")[0]
    if any(find_spec(library) is None for library in requires):
        return f"{line} (not installed)"
    return line


@cache
def _definitions(module: str) -> _Definitions:
    path = Path(recbench.__file__).parent.joinpath(*module.split(".")[1:]).with_suffix(".py")
    body = ast.parse(path.read_bytes()).body if path.is_file() else []
    return {node.name: node for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef)}


def _requires(definitions: _Definitions, name: str) -> tuple[str, ...] | None:
    """The `requires` of this class, or else of a base class in the same file."""
    if not isinstance(node := definitions.get(name), ast.ClassDef):
        return None
    for statement in node.body:
        match statement:
            case ast.AnnAssign(target=ast.Name("requires"), value=ast.expr() as value):
                return ast.literal_eval(value)
    inherited = (_requires(definitions, ast.unparse(base)) for base in node.bases)
    return next(filter(None, inherited), None)
