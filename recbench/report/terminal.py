"""Tables in the terminal."""

from collections.abc import Iterator
from dataclasses import replace

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.filesize import decimal
from rich.table import Table as RichTable
from rich.text import Text

from recbench.common.text import plain
from recbench.report.datasets import DatasetResults, datasets_of
from recbench.report.machines import machine_of
from recbench.report.metric_names import is_ranking, metric_title, parse_name
from recbench.report.model_rows import name_columns
from recbench.report.prose import captions
from recbench.report.prose.notes import study_notes
from recbench.report.prose.words import join, sentence
from recbench.report.table import Cell, Column, Table, text_column
from recbench.report.tables.paper import main_table
from recbench.report.tables.race import mean_cell, steps_cell
from recbench.report.tables.scores import score_cells
from recbench.saved.joint import JointResults
from recbench.saved.results import Results


def print_results(results: Results | JointResults, console: Console) -> None:
    """Each data set's summary, and the main table of a study that has one or quotes figures."""
    datasets = datasets_of(results)
    for data in datasets:
        _print_summary(data, console)
        if data.name:
            console.print()
    manifest = datasets[0].manifest
    if datasets[0].name or "report" in manifest.study or manifest.published:
        table = main_table(datasets)
        for piece in _within(table, console.width) if table else ():
            console.print()
            print_table(piece, console)


def _within(table: Table, width: int) -> list[Table]:
    """The main table without its spreads, in as many pieces as the terminal needs."""
    columns = [
        replace(column, cells=[replace(cell, spread="") for cell in column.cells])
        for column in table.shown
    ]
    *first, last = replace(table, columns=columns).parts(
        width, lambda column: 2 + max(column.letters(), cell_len(column.group))
    )
    marks = [mark for mark in table.marks if not mark.startswith("±")]
    # The summaries above have given the cautions.
    tables = [*(replace(piece, marks=()) for piece in first), replace(last, marks=marks)]
    return [replace(piece, subject="", cautions=()) for piece in tables]


def _print_summary(data: DatasetResults, console: Console) -> None:
    """A row per label and solver, the blocks stored, and the notes."""
    if data.rows:
        print_table(_summary(data), console)
    for table in _warm_and_cold(data):
        console.print()
        print_table(table, console)
    for line in [*_blocks_lines(data.results), *study_notes(data.results)]:
        print_line(line, console)


def print_line(line: str, console: Console) -> None:
    console.print(Text(plain(line)))


def print_table(table: Table, console: Console) -> None:
    """Numbers keep their width; text wraps to make room. Only `Text` is immune to markup."""
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for column in table.shown:
        title = Text("\n".join(map(plain, filter(None, [column.group, column.title]))))
        if column.subtitle:
            title.append(f"\n{plain(column.subtitle)}")
        justify: JustifyMethod = "right" if column.numeric else "left"
        grid.add_column(title, justify=justify, no_wrap=column.numeric, overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_cell_text, row))
    console.print(Text(plain(table.title), "bold"))
    console.print(grid)
    if words := join(table.subject, sentence(*table.cautions), table.note):
        console.print(Text(plain(words), "dim"))


def _cell_text(cell: Cell) -> Text:
    spread = f"±{cell.spread}" if cell.spread else ""
    text = plain(cell.text) + spread + cell.mark
    styles = {"bold": cell.bold, "italic": cell.italic, "underline": cell.underline}
    return Text.assemble((text, " ".join(style for style, used in styles.items() if used)))


def _summary(data: DatasetResults) -> Table:
    results, manifest, rows = data.results, data.manifest, data.rows
    metrics = [m for m in data.usual_metrics() if not _is_of_some_users(m)]
    ranked = rows if any(map(is_ranking, metrics)) else []
    # A closed form has no solver or steps, and a status only if it went wrong.
    steps = [steps_cell(row) for row in rows]
    statuses = [
        row.status if row.problem or cell.data[""] is not None else ""
        for row, cell in zip(rows, steps, strict=True)
    ]
    columns = [
        *name_columns(rows, ranked=bool(ranked)),
        replace(text_column("status", "Status", statuses), csv_only=not any(statuses)),
        Column("steps", "Steps", steps, csv_only=all(cell.data[""] is None for cell in steps)),
    ]
    if len(set(map(machine_of, results.fits))) == 1:
        prepare = [mean_cell(row, lambda fit: fit.prepare_seconds, _seconds) for row in rows]
        solve = [mean_cell(row, lambda fit: fit.fit_seconds, _seconds) for row in rows]
        is_unprepared = all(cell.data[""] is None for cell in prepare)
        columns += [Column("prepare", "Prep s", prepare, csv_only=is_unprepared)]
        columns += [Column("fit", "Fit s", solve)]
    for metric in metrics:
        # The status says why a score is missing, and there is room for one spread only.
        cells = [
            replace(cell, text="–")
            if cell.data[""] is None
            else replace(cell, spread=cell.spread if metric == metrics[0] else "")
            for cell in score_cells(data, rows, metric)
        ]
        title = "Cold" if metric == "rmse_cold_item" else metric_title(metric)
        columns.append(Column(metric, title, cells))
    if not metrics:
        errors = [mean_cell(row, lambda fit: fit.train_mse) for row in rows]
        columns.append(Column("train_mse", "Training MSE", errors))
    marks = [
        "Prep counts reused work at its first cost." * any(f.prepare_reused for f in results.fits),
        "Cold: RMSE on items with no training rating." * ("rmse_cold_item" in metrics),
    ]
    table = Table("summary", manifest.name, f"Data: {data.title}.", columns, marks=marks)
    return captions.explained(table, {data: rows}, metrics)


def _warm_and_cold(data: DatasetResults) -> Iterator[Table]:
    if metrics := [m for m in data.usual_metrics() if _is_of_some_users(m)]:
        rows = [row for row in data.rows if any(map(row.scores, metrics))]
        columns = [Column(m, metric_title(m), score_cells(data, rows, m)) for m in metrics]
        names = name_columns(rows, ranked=True)
        yield Table("users", "Warm and cold users", "", [*names, *columns])


def _is_of_some_users(metric: str) -> bool:
    return is_ranking(metric) and bool(parse_name(metric).subset)


def _seconds(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:.1f}" if value < 100 else f"{value:.0f}"


def _blocks_lines(results: Results) -> list[str]:
    """A line per kind of store, from the first fit that used one."""
    lines: dict[str, str] = {}
    for store in (store for fit in results.fits for store in fit.stores if store.grid_blocks > 1):
        lines.setdefault(
            store.role,
            f"{store.role}: {store.stored:,} of {store.grid_blocks:,} blocks stored"
            f" ({store.skipped_empty:,} empty, {store.skipped_mirror:,} mirrored),"
            f" {decimal(store.bytes)}",
        )
    return list(lines.values())
