"""Arguments, progress and messages. Each command imports the numeric stack only when it runs."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from recbench import __version__
from recbench.cli import check, inspect, serving, studies
from recbench.common.compiled import defer_kernels
from recbench.common.errors import InputError, RunError
from recbench.common.text import plain

app = typer.Typer(
    help="Compare recommender models on identical splits, and get the tables for the paper.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(studies.run, studies.report, studies.describe),
    *(serving.refit, serving.recommend, serving.similar, serving.predict, serving.embeddings),
    *(studies.split, check.check, studies.synth),
):
    app.command()(command)
app.command("list")(inspect.list_registry)
app.add_typer(inspect.cache_app, name="cache")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"recbench {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # A terminal that cannot show a name gets its escape code, not a crash.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Python would end by searching all that was imported for garbage, which takes up to 0.2 s.
    atexit.register(gc.freeze)
    defer_kernels()  # a run loads them before it fits
    try:
        app()
    except (InputError, RunError, OSError, MemoryError) as error:
        for line in "".join(getattr(error, "__notes__", ())).splitlines():  # a plug-in's traceback
            typer.echo(plain(line), err=True)
        typer.echo(f"Error: {plain(str(error) or type(error).__name__)}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
