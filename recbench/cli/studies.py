"""The commands that take a study: run, report, describe, split and synth."""

import gc
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recbench.common.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

Study = Annotated[
    str, typer.Argument(help="A study file, a ratings file, or a name from `recbench list`.")
]
Data = Annotated[
    Path | None,
    typer.Option(
        help="The folder of the named data sets, or of an output folder's files if they have been "
        "moved. [default: $RECBENCH_DATA, or download]"
    ),
]
Cache = Annotated[
    str | None,
    typer.Option(help="A folder or URL for the stores. [default: $RECBENCH_CACHE, or the user's]"),
]
Memory = Annotated[
    str | None, typer.Option(help="Peak memory, such as 1G. [default: half of what is free]")
]
Workers = Annotated[int | None, typer.Option(help="How many threads to use. [default: all cores]")]
Device = Annotated[
    str, typer.Option(help="Where networks train: auto (CUDA if there is one), cpu, cuda or mps.")
]
Dataset = Annotated[str | None, typer.Option(help="Just this one of the study's [[datasets]].")]


def run(
    study: Study = "demo",
    out: Annotated[Path, typer.Option(help="The folder for results and the report.")] = Path("out"),
    data: Data = None,
    cache: Cache = None,
    cache_limit: Annotated[
        str | None,
        typer.Option(help="The cache's size. [default: $RECBENCH_CACHE_LIMIT, or up to 50G]"),
    ] = None,
    memory: Memory = None,
    workers: Workers = None,
    jobs: Annotated[
        int | None,
        typer.Option(help="Fits and trials at once, each in a process of its own. [default: 1]"),
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    device: Device = "auto",
    only: Annotated[
        list[str] | None,
        typer.Option(help="Run just this label and its ablations; may be repeated."),
    ] = None,
    dataset: Annotated[
        list[str] | None,
        typer.Option(help="Run just this one of the study's [[datasets]]; may be repeated."),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Refit what OUT already holds.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the fits to come.")] = False,
) -> None:
    """Fit and score a study's models, and write its report."""
    from recbench.cli.unchanged import Stamp

    options = cache, cache_limit, memory, workers, jobs, scheduler, device, only, dataset
    stamp = Stamp(study, out, data, options)
    if not (fresh or dry_run) and stamp.is_current():
        typer.echo(f"Nothing has changed, so all fits are already in {out}", err=True)
        _import_without_gc("recbench.report.terminal")
        _print_results(out)
        return

    from recbench import api
    from recbench.cli.progress import progress_display
    from recbench.report.figures.painter import drawing_process

    # The process would not keep to a limit on memory or threads.
    with drawing_process(not dry_run and memory is None and workers != 1):
        _import_without_gc("recbench.study.running.joint")
        with progress_display() as listener:
            runs = api.run(
                study, out=out, data=data, cache=cache, memory=memory, workers=workers, jobs=jobs,
                scheduler=scheduler, only=only or (), fresh=fresh, dry_run=dry_run, device=device,
                listener=listener, cache_limit=cache_limit, dataset=dataset or (),
            )  # fmt: skip
    if dry_run:
        for fit in runs.to_dict("records"):
            name, trials = "/".join(filter(None, [fit.get("dataset"), fit["run"]])), fit["trials"]
            typer.echo(f"{name} (tuned in {trials} trials)" if trials else name)
        typer.echo(f"Fits to come: {len(runs)}")
        return
    _print_results(out)
    if (runs["status"] == "failed").any():
        raise typer.Exit(1)
    stamp.save()


def report(out: Annotated[Path, typer.Argument(help="The output folder of a run.")]) -> None:
    """Write the tables, figures and report.html again, with no refit."""
    from recbench import api
    from recbench.report.figures.painter import drawing_process

    gc.set_threshold(100_000)  # most of a report is imports, which leave no garbage to look for
    with drawing_process():
        api.write_report(out)
    _print_results(out)


def describe(
    study: Study,
    user: Annotated[str | None, typer.Option(help="Also describe this user's tags.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the plots.")] = Path("out"),
    data: Data = None,
    dataset: Dataset = None,
) -> None:
    """Print statistics of a study's data, and plot it."""
    from recbench import api
    from recbench.saved.joint import part_folder
    from recbench.saved.output import Output
    from recbench.study.file.joint import about
    from recbench.study.file.source import studies_in

    studies = studies_in(study, dataset)
    if user is not None and len(studies) > 1:
        raise InputError(f"say whose user {user!r} is, as in --dataset {next(iter(studies))!r}")
    for name, found in studies.items():
        with about(name):
            description = api.describe(found, user=user, data=data)
        description.print(_console())
        with Output(part_folder(out, name)) as output:
            files = dict(description.files(output.read))
            output.change(files)
        folder = output.path / next(iter(files)).partition("/")[0]
        typer.echo(f"Wrote {len(files)} files under {folder}")
        del description


def split(
    study: Study,
    out: Annotated[Path, typer.Option(help="The folder for the splits.")],
    data: Data = None,
    dataset: Dataset = None,
) -> None:
    """Write a study's splits as files, for other tools."""
    from recbench import api
    from recbench.cli.progress import progress_display

    with progress_display() as listener:
        written = api.export_splits(study, out, dataset=dataset, data=data, listener=listener)
    for folder in dict.fromkeys(path.parent for path in written):
        typer.echo(f"Wrote {folder}")


def synth(
    folder: Annotated[Path, typer.Argument(help="Where to write the files.")],
    scale: Annotated[float, typer.Option(help="Times Last.fm's users and items.")] = 1.0,
    seed: Annotated[int, typer.Option(help="The seed of the generator.")] = 0,
) -> None:
    """Write Last.fm-shaped data, and a study that fits sSVD on it."""
    from recbench.data.catalog.synthetic import write_synthetic

    typer.echo(f"Wrote {write_synthetic(folder, scale, seed)} and its data")


def _import_without_gc(module: str) -> None:
    """Imports leave no garbage, so the collector need not search them, now or later."""
    gc.disable()
    import_module(module)
    gc.freeze()
    gc.enable()


def _console() -> "Console":
    from rich.console import Console

    return Console(highlight=False, emoji=False)


def _print_results(out: Path) -> None:
    from recbench.report.reconstruction import print_reconstructions
    from recbench.report.terminal import print_results
    from recbench.saved.joint import JointResults, open_results

    results, console = open_results(out), _console()
    if not isinstance(results, JointResults):
        print_reconstructions(results, console)
    print_results(results, console)
    typer.echo(f"Report: {out / 'report.html'}")
