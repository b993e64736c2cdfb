"""Escapes users' text, so that no terminal or spreadsheet runs it."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# C0 and C1 controls, line separators, the marks that reorder a line, and lone surrogates.
_UNSEEN = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_CONTROLS = re.compile(rf"[\t\n{_UNSEEN}]")
_CONTROLS_IN_CELL = re.compile(f"[{_UNSEEN}]")  # a quoted cell can hold tabs and newlines

# Text that already has quotes before the sign gets one more, so that defusing can be undone.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def plain(text: str) -> str:
    """`text` on one line, with each control character spelt as its Python escape."""
    return _CONTROLS.sub(_escape, text)


def csv_bytes(frame: "pd.DataFrame", *, header: bool = True) -> bytes:
    """UTF-8 CSV in which text that a spreadsheet would run starts with an apostrophe."""
    import pandas as pd  # the command line needs `plain` before it needs pandas

    cells = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufmM":
            column = [_safe_cell(cell) for cell in frame.iloc[:, position].tolist()]
            cells.isetitem(position, pd.Series(column, frame.index, dtype=object))
    cells.columns = [_safe_cell(name) for name in frame.columns]
    return cells.to_csv(index=False, header=header, lineterminator="\n").encode()


def long_csv_bytes(
    frame: "pd.DataFrame", *, header: bool = True, safe: Callable[[str], str] | None = None
) -> bytes:
    """As `csv_bytes`, several times as fast, if each column holds numbers or text and not both.

    `safe` makes a cell of a text. Arrow's own writer would quote all text, and write 4.0 as 4.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    columns = []
    for _, column in frame.items():
        if column.dtype.kind in "iuf":
            cells = pa.array(column).cast(pa.string())
            if column.dtype.kind == "f" and (column == column.round()).any():
                cells = pc.replace_substring_regex(cells, r"^-?\d+$", r"\0.0")
        else:
            codes, distinct = column.factorize()
            texts = [_quoted((safe or _safe_cell)(text)) for text in distinct.tolist()]
            cells = pa.array(texts, pa.string()).take(pa.array(codes, mask=codes < 0))
        columns.append(cells)
    lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace").to_pylist()
    return csv_bytes(frame.iloc[:0]) * header + "\n".join([*lines, ""]).encode()


def defuse(cell: str) -> str:
    """`cell`, with an apostrophe in front if a spreadsheet would run it."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell


def undefuse(cell: str) -> str:
    """`cell`, less the apostrophe that `defuse` added."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _safe_cell(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return defuse(_CONTROLS_IN_CELL.sub(_escape, cell))


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
