"""Prints and writes what a fitted model has found."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from recbench.common.text import long_csv_bytes, plain

if TYPE_CHECKING:
    from pandas import DataFrame


def emit(blocks: "Iterable[DataFrame]", out: Path | None, as_json: bool) -> None:
    """A table, as a file, as JSON or as CSV."""
    if out is not None:
        from recbench.serving.export import export_table

        say(f"Wrote {export_table(blocks, out):,} rows to {out}")
    elif as_json:
        print_json(dict(block.items()) for block in blocks)
    else:
        for number, block in enumerate(blocks):
            typer.echo(long_csv_bytes(block, header=number == 0), nl=False)


def print_json(blocks: Iterable[Mapping[Any, Any]]) -> None:
    """One list of objects, from blocks of columns."""
    opening = "["
    for columns in blocks:
        values = [
            column if type(column) is list else column.tolist() for column in columns.values()
        ]
        for row in zip(*values, strict=True):
            sys.stdout.write(opening + json.dumps(dict(zip(columns, row, strict=True))))
            opening = ",\n "
    sys.stdout.write("[]\n" if opening == "[" else "]\n")


def print_items(items: Mapping[str, Any], extra: dict[str, list[str]] | None = None) -> None:
    ids, names = items["item"].tolist(), items["name"].tolist()
    columns = {"#": [str(n + 1) for n in range(len(ids))], "item": ids}
    if names != ids:
        columns["name"] = names
    columns["score"] = [f"{score:#.4g}" for score in items["score"]]
    print_table(columns | (extra or {}))


def print_table(columns: dict[str, list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in columns:
        table.add_column(
            name, justify="right" if name in ("#", "score") else "left", overflow="fold"
        )
    for row in zip_longest(*columns.values(), fillvalue=""):
        table.add_row(*(Text(plain(cell)) for cell in row))  # Text is never read as markup
    Console().print(table)


def say(line: str) -> None:
    typer.echo(plain(line))


def warn(*lines: str) -> None:
    """On standard error, so that a table can still be piped."""
    for line in filter(None, lines):
        typer.echo(plain(line), err=True)


def some(texts: Sequence[str], most: int) -> str:
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
