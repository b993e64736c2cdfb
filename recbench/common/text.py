"""Escapes users' text, so that no terminal or spreadsheet runs it."""

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# C0 and C1 controls, line separators, the marks that reorder a line, and lone surrogates.
_UNSEEN = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_CONTROLS = re.compile(rf"[\t\n{_UNSEEN}]")
_CONTROLS_IN_CELL = re.compile(f"[{_UNSEEN}]")  # a quoted cell can hold tabs and newlines

# Text that already has quotes before the sign gets one more, so that defusing can be undone.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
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


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
