"""A table's files: Markdown and CSV, and LaTeX from its own module."""

from collections.abc import Iterator, Mapping

import pandas as pd

from recbench.common.text import csv_bytes
from recbench.report.escape import markdown_text
from recbench.report.latex import to_latex
from recbench.report.table import Cell, Column, Table


def table_files(
    table: Table, folder: str, label_prefix: str, raw_labels: Mapping[str, str] | None = None
) -> Iterator[tuple[str, bytes]]:
    yield f"{folder}/{table.name}.md", to_markdown(table).encode()
    yield f"{folder}/{table.name}.csv", to_csv(table)
    yield f"{folder}/{table.name}.tex", to_latex(table, label_prefix, raw_labels).encode()


def to_markdown(table: Table) -> str:
    header = [markdown_text(_heading(column)) for column in table.shown]
    rule = ["---:" if column.numeric else ":---" for column in table.shown]
    body = [[_markdown_cell(cell) for cell in row] for row in table.rows]
    lines = [f"| {' | '.join(row)} |" for row in [header, rule, *body]]
    texts = (markdown_text(text) for text in (table.caption, table.note) if text)
    return "\n\n".join(["\n".join(lines), *texts]) + "\n"


def _heading(column: Column) -> str:
    title = f"{column.group}: {column.title}" if column.group else column.title
    return f"{title} ({column.subtitle})" if column.subtitle else title


def _markdown_cell(cell: Cell) -> str:
    text = markdown_text(cell.full_text).lstrip("\u2003")  # emphasis cannot start at an indent
    emphasis = "**" * cell.bold + "*" * cell.italic
    text = f"<ins>{text}</ins>" if cell.underline else text  # GitHub drops <u>
    return f"{emphasis}{text}{emphasis}" + (f" {markdown_text(cell.mark)}" if cell.mark else "")


def to_csv(table: Table) -> bytes:
    fields = {}
    for column in table.columns:
        for suffix in dict.fromkeys(key for cell in column.cells for key in cell.data):
            # Objects, so that a gap does not turn a column of counts into floats.
            values = [cell.data.get(suffix) for cell in column.cells]
            fields[column.key + suffix] = pd.Series(values, dtype=object)
    return csv_bytes(pd.DataFrame(fields))
