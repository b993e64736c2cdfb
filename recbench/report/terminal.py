"""Tables in the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.filesize import decimal
from rich.table import Table as RichTable
from rich.text import Text

from recbench.common.text import plain
from recbench.report import captions
from recbench.report.datasets import DatasetResults, datasets_of
from recbench.report.machines import machine_of
from recbench.report.metric_names import is_ranking, metric_title, parse_name
from recbench.report.model_rows import ModelRow, name_columns
from recbench.report.notes import study_notes
from recbench.report.table import TIMED_OUT, Cell, Column, Table, text_column
from recbench.report.tables.paper import main_table
from recbench.report.tables.published import Published, published_column
from recbench.report.tables.race import mean_cell, steps_cell
from recbench.report.tables.scores import score_cells
from recbench.saved.joint import JointResults
from recbench.saved.results import Results


def print_results(results: Results | JointResults, console: Console) -> None:
    """Each data set's summary, and then the main table of a study that has one."""
    datasets = datasets_of(results)
    for data in datasets:
        _print_summary(data, console)
        if data.name:
            console.print()
    if datasets[0].name or "report" in datasets[0].manifest.study:
        table = main_table(datasets)
        for piece in _within(table, console.width) if table else ():
            console.print()
            print_table(piece, console)


def _within(table: Table, width: int) -> list[Table]:
    """The main table without its spreads, in as many pieces as the terminal needs."""
    names, *scores = (
        replace(column, cells=[replace(cell, spread="") for cell in column.cells])
        for column in table.shown
    )

    def width_of(column: Column) -> int:
        texts = (column.group, column.title, *(cell.text + cell.mark for cell in column.cells))
        return 1 + max(map(cell_len, texts))

    pieces: list[list[Column]] = []
    for column in scores:
        if not pieces or sum(map(width_of, [names, *pieces[-1], column])) > width:
            pieces.append([])
        pieces[-1].append(column)
    tables = replace(table, columns=[names, *scores], caption="").split_into(pieces)
    return [*tables[:-1], replace(tables[-1], caption=f"{table.caption} {_marks(table)}")]


def _marks(table: Table) -> str:
    marks = {cell.mark for column in table.columns for cell in column.cells}
    if not any(marks) and "no mark" not in table.note:
        return ""
    return f"The marks are explained in tables/{table.name}.md."


def _print_summary(data: DatasetResults, console: Console) -> None:
    """A row per label and solver, the blocks stored, and the notes."""
    if data.rows:
        print_table(_summary(data), console)
    for table in (*_warm_and_cold(data), *_published(data)):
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
    if table.caption:
        console.print(Text(plain(table.caption), "dim"))


def _cell_text(cell: Cell) -> Text:
    spread = f"±{cell.spread}" if cell.spread else ""
    text = plain(cell.text) + spread + cell.mark
    styles = {"bold": cell.bold, "italic": cell.italic, "underline": cell.underline}
    return Text.assemble((text, " ".join(style for style, used in styles.items() if used)))


def _summary(data: DatasetResults) -> Table:
    results, manifest, rows = data.results, data.manifest, data.rows
    metrics = [m for m in data.usual_metrics() if not _is_of_some_users(m)]
    ranked = rows if any(map(is_ranking, metrics)) else []
    columns = [
        *_names(rows, ranked=bool(ranked)),
        text_column("status", "Status", (row.status for row in rows)),
        Column("steps", "Steps", [steps_cell(row) for row in rows]),
    ]
    if len(set(map(machine_of, results.fits))) == 1:
        prepare = [mean_cell(row, lambda fit: fit.prepare_seconds, _seconds) for row in rows]
        solve = [mean_cell(row, lambda fit: fit.fit_seconds, _seconds) for row in rows]
        columns += [Column("prepare", "Prep s", prepare), Column("fit", "Fit s", solve)]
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
    caption = captions.join(
        captions.scoring(manifest, rows),
        "Prep counts reused work at its first cost."
        if any(column.key == "prepare" for column in columns)
        and any(fit.prepare_reused for fit in results.fits)
        else "",
        "Cold: RMSE on items with no training rating." if "rmse_cold_item" in metrics else "",
        captions.ranked_users(manifest, ranked),
        captions.given_lists(ranked),
    )
    return Table("summary", manifest.name, caption, columns)


def _warm_and_cold(data: DatasetResults) -> Iterator[Table]:
    if metrics := [m for m in data.usual_metrics() if _is_of_some_users(m)]:
        rows = [row for row in data.rows if any(map(row.scores, metrics))]
        columns = [Column(m, metric_title(m), score_cells(data, rows, m)) for m in metrics]
        yield Table("users", "Warm and cold users", "", [*_names(rows, ranked=True), *columns])


def _published(data: DatasetResults) -> Iterator[Table]:
    """Ours beside the published figures, two metrics to a table."""
    manifest = data.manifest
    quoted = [m for m in data.published_metrics if is_ranking(m) or not manifest.data.implicit]
    for metrics in (quoted[start : start + 2] for start in range(0, len(quoted), 2)):
        published = Published(manifest, metrics)
        shown = published.rows_for(data.rows, metrics)
        columns = _names(shown, ranked=any(map(is_ranking, metrics)))
        for metric in metrics:
            cells = score_cells(data, shown, metric, published.decimals(metric))
            means = [replace(cell, spread="") for cell in cells]
            ours = Column(metric, metric_title(metric), means, subtitle="ours")
            columns += [ours, published_column(ours, published.cells(shown, metric))]
        columns += published.source_columns(shown)
        yield Table("published", "Published figures", published.caption(), columns)


def _is_of_some_users(metric: str) -> bool:
    return is_ranking(metric) and bool(parse_name(metric).subset)


def _names(rows: Sequence[ModelRow], *, ranked: bool) -> list[Column]:
    """Without the time limit's mark, since the summary has a status column."""
    labels, solvers = name_columns(rows, ranked=ranked)
    cells = [replace(cell, mark=cell.mark.replace(TIMED_OUT, "")) for cell in labels.cells]
    return [replace(labels, cells=cells), solvers]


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
