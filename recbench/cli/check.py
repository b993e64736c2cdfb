"""The command that audits an output folder, or compares two."""

from pathlib import Path
from typing import Annotated

import typer

from recbench.cli.printing import say
from recbench.cli.serving import GivenStudy, Plugins
from recbench.cli.studies import Data, Memory, Workers


def check(
    out: Annotated[Path, typer.Argument(help="The output folder to check.")],
    expected: Annotated[
        Path | None,
        typer.Argument(help="A folder to compare it with. runs.csv and manifest.json will do."),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(help="Allowed difference; relative for scores above 1.", show_default="0.002"),
    ] = None,
    subset: Annotated[bool, typer.Option("--subset", help="Let OUT hold fewer fits.")] = False,
    data: Data = None,
    study: GivenStudy = None,
    plugins: Plugins = None,
    memory: Memory = None,
    workers: Workers = None,
) -> None:
    """Audit an output folder, or compare two.

    It names each file, list, score or table that is not as it should be, and then exits with
    status 1. It also says what it could not check. It runs no plug-in that you have not named.
    """
    from recbench.audit import check
    from recbench.cli.progress import progress_display

    with progress_display(resumes=False) as listener:
        found = check.check(
            out, expected, tolerance=tolerance, subset=subset, data=data, study=study,
            plugins=plugins or (), memory=memory, workers=workers, listener=listener,
        )  # fmt: skip
    for line in found.lines():
        say(line)
    if not found.passed:
        raise typer.Exit(1)
