"""The commands that show what there is: list and cache."""

import shutil
import textwrap
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recbench.cli.studies import Cache
from recbench.common.errors import unknown_name
from recbench.common.text import plain
from recbench.study.file.shipped_studies import shipped_studies

if TYPE_CHECKING:
    from recbench.registry import Registry

cache_app = typer.Typer(help="Show or clear the stores.", no_args_is_help=True)


def list_registry(
    name: Annotated[str | None, typer.Argument(help="Explain this one's parameters.")] = None,
    study: Annotated[Path | None, typer.Option(help="Include this study file's plug-ins.")] = None,
    plugins: Annotated[
        list[str] | None, typer.Option("--plugin", help="Include this plug-in file or module.")
    ] = None,
) -> None:
    """List the models, solvers, data, splits, metrics and studies."""
    from recbench.cli.summaries import summary

    if name is not None and name.lower().endswith(".toml") and study is None:
        study, name = Path(name), None
    _load_plugins(study, plugins or [])
    studies = {key: path.read_text(encoding="utf-8") for key, path in shipped_studies().items()}
    if name is not None:
        _explain(name, studies)
        return
    for heading, entries in _registries().items():
        typer.echo(heading)
        for key in entries.names():
            _entry(key, summary(entries, key) + " (plug-in)" * (not entries.is_built_in(key)))
    typer.echo("Studies")
    for key, text in studies.items():
        _entry(key, text.splitlines()[0].lstrip("# "))
    typer.echo("`recbench list NAME` shows the parameters, or the study's file.")


def _registries() -> "dict[str, Registry]":
    from recbench import registry

    return {
        "Models": registry.models,
        "Solvers": registry.solvers,
        "Data sets": registry.datasets,
        "Splits": registry.splits,
        "Metrics": registry.metrics,
    }


def _load_plugins(study: Path | None, plugins: list[str]) -> None:
    if study is not None:
        from recbench.study.file.source import open_study

        open_study(str(study))
    if plugins:
        from recbench.study.reopen import load_plugins

        load_plugins(plugins)


def _entry(name: str, text: str, column: int = 16) -> None:
    head, width = f"  {plain(name):<{column}} ", max(shutil.get_terminal_size().columns, 60)
    text, indent = plain(" ".join(text.split())), " " * (column + 3)
    wrapped = textwrap.fill(text, width, initial_indent=head, subsequent_indent=indent)
    typer.echo(wrapped or head.rstrip())


def _explain(name: str, studies: dict[str, str]) -> None:
    from recbench.cli.summaries import summary
    from recbench.common.field_help import describe_fields

    if name in studies:
        typer.echo(studies[name], nl=False)
        return
    matching = [entries for entries in _registries().values() if name in entries]
    if not matching:
        known = [key for entries in _registries().values() for key in entries.names()]
        raise unknown_name("name", name, [*known, *studies])
    for entries in matching:
        entry = entries.get(name)
        typer.echo(plain(f"{name} ({entries.kind}): {summary(entries, name)}"))
        for field in describe_fields(entry):
            search = field.search and f" Tuning tries {field.search}."
            setting = f"{field.name} = {field.default}" if field.default else field.name
            _entry(setting, field.description + search, column=26)


@cache_app.command()
def info(cache: Cache = None) -> None:
    """Show where the stores are, how much room they take and the limit."""
    from recbench.blocks import cache as caches
    from recbench.blocks.memory import format_bytes

    folder = caches.Cache(cache)
    stores, size = folder.contents(), sum(folder.files().values())
    limit = folder.limit(stores)
    typer.echo(
        f"{plain(folder.root.url)}: {len(stores)} stores, {format_bytes(size)}, "
        + (f"limit {format_bytes(int(limit))}" if isfinite(limit) else "no limit")
    )


@cache_app.command()
def clear(cache: Cache = None) -> None:
    """Delete the stores that are not in use. Downloads and your own files stay."""
    from recbench.blocks import cache as caches
    from recbench.blocks.memory import format_bytes

    typer.echo(f"Freed {format_bytes(caches.Cache(cache).clear())}")
