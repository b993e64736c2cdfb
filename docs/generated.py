"""A Sphinx extension that adds to the Markdown pages what follows from the code.

`<!-- generated: models -->` in a page stands for the text that `models()` gives.
"""

import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from textwrap import indent
from typing import Any

import typer
from pydantic import BaseModel
from sphinx.application import Sphinx
from sphinx.util import docname_join

import recbench
from recbench import registry
from recbench.cli import app as command_line
from recbench.common.compiled import defer_kernels
from recbench.common.field_help import as_toml, describe_fields
from recbench.common.parameters import nested_tables
from recbench.study.file.shipped_studies import shipped_studies

defer_kernels()  # nothing is fitted, so none need be compiled

Blocks = Iterator[str]  # of Markdown, which blank lines will divide

_MARKER = re.compile(r"<!-- generated: (\w+) -->")
_FAMILIES = {
    "factor": "Factor models",
    "ssvd": "sSVD",
    "item_item": "Neighbourhood and linear models",
    "transitions": "Models that count transitions",
}
_TABLES = {
    "": "Top level",
    "data.ratings": "A ratings file",
    "data.user_links": "A file of links",
    "data.user_tags": "A file of tags",
    "data.user_features": "Any file",
    "split.folds": "A given fold",
    "runs": "`[[runs]]`",
}
# Users are handed these, and never import them.
_HANDED_OVER = [
    "serving.model.FittedModel",
    "serving.recommendations.Recommendations",
    "saved.results.Results",
    "audit.findings.Findings",
    "evaluation.lists.Lists",
    "solvers.problem.Problem",
]


def models() -> Blocks:
    families: dict[str, list[str]] = {}
    for name in _built_in(registry.models):
        families.setdefault(registry.models.get(name).__module__.split(".")[2], []).append(name)
    for family, names in families.items():
        yield f"## {_FAMILIES.get(family, family.capitalize())}"
        for name in names:
            model = registry.models.get(name)
            yield from (f"### `{name}`", _docstring(model), _traits(model), *_fields(model))


def _traits(model: Any) -> str:
    stop = {key: value for key, value in model.default_stop.items() if value != sys.maxsize}
    default = model.model_construct()
    grid = default.default_grid(set())
    traits = {
        "Predicts ratings" if model.predicts_ratings else "Only ranks": True,
        "reads the order of events": model.reads_order,
        "scores new users from a history": default.can_fold_in(),
        "depends on the seed": model.seeded,
        "leaves the ratings on disk": model.streams,
        f"needs `{'`, `'.join(model.requires)}`": model.requires,
        f"default solver `{getattr(model, 'default_solver', '')}`": hasattr(model, "prepare"),
        f"default `stop = {as_toml(stop)}`": stop,
        f"searches `{as_toml(grid)}` unless you set that": grid,
    }
    return f"*{'; '.join(trait for trait, holds in traits.items() if holds)}.*"


def solvers() -> Blocks:
    return _entries(registry.solvers)


def splits() -> Blocks:
    return _entries(registry.splits)


def metrics() -> Blocks:
    return _entries(registry.metrics)


def datasets() -> Blocks:
    return _entries(registry.datasets, "###")


def studies() -> Blocks:
    for name, path in shipped_studies().items():
        comment = re.match(r"(#.*\n)*", path.read_text("utf-8"))
        yield _definition(f"**`{name}`**", re.sub(r"(?m)^# ?", "", comment[0] if comment else ""))


def keys() -> Blocks:
    """Each table once, under the first key that leads to it."""
    from recbench.data.spec import FoldSpec
    from recbench.study.file.joint import DatasetSpec
    from recbench.study.file.spec import Range, StudySpec

    titles: dict[type[BaseModel], str] = {}

    def visit(table: type[BaseModel], path: str) -> None:
        titles[table] = _TABLES.get(path, f"`{path}`" if "." in path else f"`[{path}]`")
        for key, field in table.model_fields.items():
            for inner in nested_tables(field.annotation):
                if inner not in titles:
                    visit(inner, f"{path}.{key}".lstrip("."))

    visit(StudySpec, "")
    visit(FoldSpec, "split.folds")
    titles |= {Range: "A range", DatasetSpec: "`[[datasets]]`"}
    for table, title in titles.items():
        base = next((base for base in table.__mro__[1:] if base in titles), None)
        yield from (f"## {title}", _docstring(table))
        if base:
            yield f"It also takes the keys of {_link(titles[base].lower())}."
        yield from _fields(table, skip=base.model_fields if base else (), titles=titles)


def commands(command: Any = None, name: str = "recbench") -> Blocks:
    command = command or typer.main.get_command(command_line)
    context = command.context_class(command, info_name=name)
    yield f"## `{name}`"
    yield f"```text\n{' '.join([name, *command.collect_usage_pieces(context)])}\n```"
    yield inspect.cleandoc(command.help)
    for record in filter(None, (option.get_help_record(context) for option in command.params)):
        yield _definition(f"**`{record[0]}`**", record[1])
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def api() -> Blocks:
    public = {name: getattr(recbench, name) for name in recbench.__all__}
    yield "## Functions"
    for name in filter(lambda name: inspect.isfunction(public[name]), public):
        yield _autodoc(f"autofunction:: recbench.{name}")
    yield "## Classes"
    for name in filter(lambda name: inspect.isclass(public[name]), public):
        is_given = issubclass(public[name], (BaseModel, recbench.Context, recbench.Training))
        yield _autodoc(f"autoclass:: recbench.{name}{'()' * is_given}")
    yield "## Objects that you are given"
    for path in _HANDED_OVER:
        yield _autodoc(f"autoclass:: recbench.{path}()")
    yield _autodoc("automethod:: recbench.blocks.workspace.Workspace.matrix")
    for module in ("registry", "testing"):
        yield from (f"## `recbench.{module}`", _autodoc(f"automodule:: recbench.{module}"))


def _autodoc(directive: str) -> str:
    return f"```{{eval-rst}}\n.. {directive}\n```"


def _built_in(entries: registry.Registry) -> list[str]:
    return list(filter(entries.is_built_in, entries.names()))


def _entries(entries: registry.Registry, level: str = "##") -> Blocks:
    for name in _built_in(entries):
        entry = entries.get(name)
        yield from (f"{level} `{name}`", _docstring(entry), *_fields(entry))


def _fields(cls: Any, skip: Iterable[str] = (), titles: dict[Any, str] | None = None) -> Blocks:
    for field in describe_fields(cls):
        if field.name in skip:
            continue
        is_set = field.default not in ("", "required")
        term = f"`{field.name} = {field.default}`" if is_set else f"`{field.name}`"
        notes = ", ".join(filter(None, [field.allowed, "required" * (field.default == "required")]))
        inner = nested_tables(cls.model_fields[field.name].annotation)
        see = [
            f"Its keys: {_link(titles[t])}." for t in dict.fromkeys(inner) if t in (titles or {})
        ]
        search = [f"`tune = true` tries `{field.search}`."] * bool(field.search)
        gap = "\n\n" if "\n\n" in field.description else " "
        text = gap.join([field.description, *see, *search])
        yield _definition(f"**{term}** ({notes})" if notes else f"**{term}**", text)


def _definition(term: str, text: str) -> str:
    return f"{term}\n: {indent(text.strip(), '  ').lstrip()}"


def _docstring(thing: Any) -> str:
    return inspect.cleandoc(thing.__doc__ or "")


def _link(title: str) -> str:
    return f"[{title}](#{re.sub(r'[][`.]', '', title).lower().replace(' ', '-')})"


def _sidebar(index: str) -> Blocks:
    """A part for each of the index's sections, with the pages that it links to."""
    for caption, text in re.findall(r"(?ms)^## (.+?)$(.*?)(?=^## |\Z)", index):
        pages = "\n".join(re.findall(r"\]\((\S+)\.md\)", text))
        yield f"```{{toctree}}\n:caption: {caption}\n:hidden:\n\n{pages}\n```"


def _complete(app: Sphinx, page: str, source: list[str]) -> None:
    def link(at: re.Match[str]) -> str:
        """Markdown that is no page, such as a study's table, is offered like any other file."""
        return at[0] if docname_join(page, at[1]) in app.env.found_docs else f"](path:{at[1]}.md)"

    text = re.sub(r"\]\(([^):]+)\.md\)", link, source[0])
    text = text.replace("```csv title=", "```text title=")  # Pygments has no CSV
    text = re.sub(r'(?m)^```(\w+) title="(.+)"$', r"```{code-block} \1\n:caption: `\2`\n", text)
    if _MARKER.search(text):
        text = _MARKER.sub(lambda at: "\n\n".join(globals()[at[1]]()), text)
        app.env.note_reread()  # the code may have changed
    source[0] = "\n\n".join([text, *(_sidebar(text) if page == app.config.root_doc else ())])


def _no_type_before_a_colon(
    app: Sphinx, what: str, name: str, thing: Any, options: Any, lines: list[str]
) -> None:
    """Napoleon reads an attribute's first line as "type: text", so give it an empty type."""
    if what in ("attribute", "data", "property") and lines and lines[0]:
        lines[0] = f": {lines[0]}"


def setup(app: Sphinx) -> None:
    app.connect("source-read", _complete)
    app.connect("autodoc-process-docstring", _no_type_before_a_colon, priority=400)
