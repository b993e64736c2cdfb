"""Tables in the terminal."""

from collections.abc import Sequence
from dataclasses import replace

from rich import box
from rich.console import Console, JustifyMethod
from rich.filesize import decimal
from rich.table import Table as RichTable
from rich.text import Text

from recbench.report import captions
from recbench.report.entries import Entry, entries_of
from recbench.report.notes import study_notes
from recbench.report.race import machine_of, mean_cell, steps_cell
from recbench.report.scores import headline_columns, score_cells
from recbench.report.table import Cell, Column, Table, text_column
from recbench.saved.results import Results
from recbench.text import plain


def print_results(results: Results, console: Console) -> None:
    """The study's summary: a row per label and solver, the blocks stored, and the notes."""
    if entries := entries_of(results):
        print_table(_summary(results, entries), console)
    for line in [*_blocks_lines(results), *study_notes(results)]:
        print_line(line, console)


def print_line(line: str, console: Console) -> None:
    console.print(Text(plain(line)))


def print_table(table: Table, console: Console) -> None:
    """Numbers keep their width; text wraps to make room. Only `Text` is immune to markup."""
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for column in table.columns:
        title = Text(plain(column.title))
        if column.subtitle:
            title.append(f"\n{plain(column.subtitle)}")
        justify: JustifyMethod = "right" if column.numeric else "left"
        grid.add_column(title, justify=justify, no_wrap=column.numeric, overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_cell_text, row))
    console.print(Text(plain(table.title), "bold"))
    console.print(grid)
    if table.caption:
        console.print(Text(plain(table.caption), "dim"))


def _cell_text(cell: Cell) -> Text:
    spread = f"±{cell.spread}" if cell.spread else ""
    return Text(plain(cell.text) + spread + cell.mark, "bold" if cell.bold else "")


def _summary(results: Results, entries: Sequence[Entry]) -> Table:
    manifest = results.manifest
    columns = [text_column("label", "Model", (entry.label for entry in entries))]
    if any(entry.solver for entry in entries):
        columns.append(text_column("solver", "Solver", (entry.solver or "–" for entry in entries)))
    columns += [
        text_column("status", "Status", (entry.status for entry in entries)),
        Column("steps", "Steps", [steps_cell(entry) for entry in entries]),
    ]
    if len(set(map(machine_of, results.fits))) == 1:
        prepare = [mean_cell(entry, lambda fit: fit.prepare_seconds, _seconds) for entry in entries]
        solve = [mean_cell(entry, lambda fit: fit.fit_seconds, _seconds) for entry in entries]
        columns += [Column("prepare", "Prep s", prepare), Column("fit", "Fit s", solve)]
    metrics = headline_columns(manifest, entries)
    for metric in metrics:
        # The status says why a score is missing, and there is room for one spread only.
        cells = [
            replace(cell, text="–")
            if cell.rank is None
            else replace(cell, spread=cell.spread if metric == metrics[0] else "")
            for cell in score_cells(manifest, entries, metric, {})
        ]
        title = "Cold" if metric == "rmse_cold_item" else captions.metric_title(metric)
        columns.append(Column(metric, title, cells))
    if not metrics:
        errors = [mean_cell(entry, lambda fit: fit.train_mse) for entry in entries]
        columns.append(Column("train_mse", "Training MSE", errors))
    caption = captions.join(
        captions.setting(manifest),
        captions.spread(manifest),
        "Prep counts reused work at its first cost."
        if any(column.key == "prepare" for column in columns)
        and any(fit.prepare_reused for fit in results.fits)
        else "",
        "Cold: RMSE on items with no training rating." if "rmse_cold_item" in metrics else "",
    )
    return Table("summary", manifest.name, caption, columns)


def _seconds(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:.1f}" if value < 100 else f"{value:.0f}"


def _blocks_lines(results: Results) -> list[str]:
    """A line per kind of store, from the first fit that used one."""
    lines: dict[str, str] = {}
    for store in (store for fit in results.fits for store in fit.stores):
        lines.setdefault(
            store.role,
            f"{store.role}: {store.stored:,} of {store.grid_blocks:,} blocks stored"
            f" ({store.skipped_empty:,} empty, {store.skipped_mirror:,} mirrored),"
            f" {decimal(store.bytes)}",
        )
    return list(lines.values())
