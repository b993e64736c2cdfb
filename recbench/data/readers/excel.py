"""A sheet of an .xlsx workbook as comma-separated text, so that the same rules find its table."""

import csv
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import StringIO
from pathlib import Path
from typing import IO, Any

from recbench.common.errors import InputError, unknown_name
from recbench.data.file_spec import FileSpec
from recbench.data.readers.streams import TextFile, seekable

# openpyxl passes on what its zip and XML readers raise; the latter's errors are SyntaxErrors.
_DAMAGED = (OSError, KeyError, TypeError, ValueError, SyntaxError, zipfile.BadZipFile, zlib.error)


class Sheet(TextFile):
    def __init__(self, path: Path, spec: FileSpec, label: str) -> None:
        super().__init__(path, None, label)
        name, rows = _read_sheet(path, spec.sheet, label)
        self.kind = f"sheet {name!r}"
        width, text = max(map(len, rows), default=0), StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [_as_text(cell, spec.decimal or ".") for cell in row] + [""] * (width - len(row))
            for row in rows
        )
        self._content = text.getvalue()

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        yield StringIO(self._content, newline=None)


def _read_sheet(path: Path, name: str | None, label: str) -> tuple[str, list[tuple]]:
    from openpyxl import load_workbook  # slow to import, and few runs need it

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and the like
            book = load_workbook(seekable(path, label), read_only=True, data_only=True)
            with closing(book):
                sheet = _choose(book.worksheets, name, label)
                return sheet.title, list(_rows(sheet))
    except InputError:
        raise
    except _DAMAGED as error:
        raise InputError(
            f"{label} is not a whole .xlsx workbook ({error!s:.100}); save it again"
        ) from None


def _choose(sheets: list[Any], name: str | None, label: str) -> Any:
    if name is not None:
        by_name = {sheet.title: sheet for sheet in sheets}
        if name not in by_name:
            raise InputError(f"{label}: {unknown_name('sheet', name, by_name)}")
        return by_name[name]
    used = [s for s in sheets if any(cell is not None for row in _rows(s) for cell in row)]
    if not used:
        raise InputError(f"{label} is empty")
    if len(used) > 1:
        listed = ", ".join(repr(sheet.title) for sheet in used[:10])
        raise InputError(f"{label} has several sheets ({listed}); name one with `sheet`")
    return used[0]


def _rows(sheet: Any) -> Iterator[tuple]:
    sheet.reset_dimensions()  # some writers record a wrong size, which would cut the table short
    return sheet.iter_rows(values_only=True)


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return "" if cell is None else str(int(cell) if isinstance(cell, bool) else cell)
