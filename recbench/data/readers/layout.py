"""The separator, the header and the first data row of a text file, judged from its first lines.

DuckDB's sniffer is not used. It takes the first row of `ann,jazz` for a header, does not know `::`
or runs of spaces, and reads a file with one short row as a single column, all without a word.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from recbench.common.errors import InputError
from recbench.data.file_spec import FileSpec
from recbench.data.readers.headings import folded, is_known
from recbench.data.readers.records import SELDOM_QUOTED, SEPARATORS, Record, records
from recbench.data.readers.streams import HEAD_LINES

_MOST_ROWS_ABOVE = 30
_NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d\s.,:/+\-eETZ]*")
_UNIT = re.compile(r"[-:]*|\(\D*\)|\[\D*\]")
_MISSING = frozenset({"na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf"})
_INNER_QUOTE = re.compile(r'(?<!\\)\\"(?![\t;,|]|$)')  # as in "The \"Quiet\" Pond"


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str] | None
    width: int
    sample: list[list[str]]  # the first data rows, `width` cells each
    first_line: int  # of the data, from 1
    rows_above: int  # titles and comments


def find_layout(head: list[str], spec: FileSpec, label: str) -> Layout:
    """The separator, the header and the first data row of a file that starts with `head`."""
    _check_no_other_format(head, label)
    head = [_INNER_QUOTE.sub('""', line) for line in head]
    separator = spec.separator or choose_separator(head, label)
    rows = _split_each(head, separator)
    asked = {folded(column) for column in spec.columns or () if isinstance(column, str)}
    at = None if spec.header is False else _find_header(rows, head, separator, asked)
    if at is None:
        above = next((n for n, row in enumerate(rows) if not _is_title(row)), len(rows))
        at = above if spec.header and above < len(rows) else None
    if at is not None:
        above = at
    header = None if at is None else _as_header(rows[at], head, separator)
    first_line = rows[above].line + (header is not None) if above < len(rows) else len(head) + 1
    body = _body(head, separator, first_line)
    if not body:
        raise InputError(f"{label} has no data rows of two or more columns")
    if header is None:
        width = _most_common(row.width for row in body)
        _check_not_ragged(body, width, label)
        if spec.header is None:
            _check_not_header(body, label)
    elif all(_UNIT.fullmatch(cell) for cell in body[0].cells):
        raise InputError(
            f"{label}, line {body[0].line}: this row under the header is not data; remove it"
        )
    else:
        width = max(header.width, min(len(header.cells), max(row.width for row in body)))
    sample = [(row.cells + [""] * width)[:width] for row in body]
    names = None if header is None else header.cells[:width]
    return Layout(separator, names, width, sample, first_line, above)


def _check_no_other_format(head: list[str], label: str) -> None:
    """These would pass for delimited text, and be misread or refused for the wrong cause."""
    first = "".join(head).lstrip().partition("\n")[0]
    if first.lower().startswith("%%matrixmarket"):
        raise InputError(f"{label} starts with a Matrix Market banner; end its name with .mtx")
    if re.match(r'\[?\s*\{\s*"[^"]*"\s*:', first):
        raise InputError(
            f"{label} holds JSON; if it has an object a line, end its name with .jsonl"
        )
    if re.fullmatch(r"\d+:[\s,]*", first):
        raise InputError(
            f"{label}: a line such as {first.strip()!r} heads an item's rows in the Netflix "
            'Prize files; say `format = "netflix"`'
        )


def _split_each(head: list[str], separator: str) -> list[Record]:
    """A record per line, so that a stray quote in a title cannot swallow the table."""
    return [
        row
        for number, line in enumerate(head, 1)
        for row in records([line.rstrip("\n")], separator, start=number)
    ]


def _body(head: list[str], separator: str, first_line: int) -> list[Record]:
    if separator in SELDOM_QUOTED:
        return [row for row in _split_each(head, separator) if row.line >= first_line]
    rows = list(records(head[first_line - 1 :], separator, start=first_line))
    return rows[:-1] if len(head) == HEAD_LINES and len(rows) > 1 else rows  # the last may be cut


def _most_common(counts: Iterable[int]) -> int:
    return Counter(counts).most_common(1)[0][0]


def choose_separator(head: list[str], label: str) -> str:
    lines = [line for line in head if line.strip() and line[0] not in "#%"] or head

    def evenness(separator: str) -> float:
        widths = [len(row.cells) for row in _split_each(lines, separator)]
        split = Counter(width for width in widths if width > 1)
        return max(split.values(), default=0) / max(len(widths), 1)

    shares = {separator: evenness(separator) for separator in SEPARATORS}
    best = max(shares, key=lambda separator: shares[separator])
    # Titles and names are full of spaces, so a space separates only if nothing else does.
    if shares[best] < 0.5 and evenness(" ") > (0.5 if shares[best] else 0):
        return " "
    if not shares[best]:
        raise InputError(
            f"{label} does not split into columns at a comma, semicolon, tab, space, | or ::; "
            "name its `separator`"
        )
    return best


def _is_comment(row: Record) -> bool:
    first = row.cells[0]
    return first.startswith(("# ", "%", "sep=")) or first == "#"


def _is_title(row: Record) -> bool:
    """A comment, or one cell of words. A lone id is a data row that was cut short."""
    if _is_comment(row):
        return True
    return row.filled == 1 and not any(_NUMERIC.fullmatch(cell) for cell in row.cells)


def _as_header(row: Record, head: list[str], separator: str) -> Record:
    """NumPy and graph collections write their headers as comments."""
    bare = re.sub(r"^[#%] +", "", head[row.line - 1].rstrip("\n"))
    return next(records([bare], separator, start=row.line), row)


def _find_header(
    rows: list[Record], head: list[str], separator: str, asked: set[str]
) -> int | None:
    """The row with the most known names, or else the last row of words above numbers."""
    lower = rows[len(rows) // 2 :]
    if not lower:
        return None
    width = _most_common(row.width for row in lower)
    lower = [row for row in lower if row.width == width]
    numbers = [
        at
        for at in range(width)
        if 2 * sum(bool(_NUMERIC.fullmatch(row.cells[at])) for row in lower) >= len(lower)
    ]
    coded = all(_has_digit(cell) for row in lower for cell in row.cells[:2])  # u17, B00X4
    best, most, full_rows = None, 0, 0
    for at, original in enumerate(rows[:_MOST_ROWS_ABOVE]):
        row, comment = _as_header(original, head, separator), _is_comment(original)
        full = row.width >= width
        if full and numbers and not comment and _holds_numbers(row, numbers):
            break
        known = [bool(cell) and (is_known(cell) or folded(cell) in asked) for cell in row.cells]
        words = not any(_NUMERIC.fullmatch(cell) for cell in row.cells)
        if comment:
            plausible = row.width == width and words and sum(known) >= 2
        elif numbers and any(known):
            plausible = words or known[0 if row.cells[0] else 1]  # id, 0, 1, 2
        elif sum(known) >= 2:
            plausible = words and (not full_rows or all(known))
        else:
            # Among rows of plain text, one tag such as "movie" does not make a header.
            plain = coded and not full_rows and not any(map(_has_digit, row.cells))
            gaps = any(cell.casefold() in _MISSING for cell in row.cells)
            plausible = bool(numbers or plain) and full and words and not gaps
        if plausible and row.filled >= 2 and (sum(known) > most or not most):
            best, most = at, sum(known)
        full_rows += full and not comment and row.filled >= 2
    return best


def _has_digit(cell: str) -> bool:
    return any(letter.isdigit() for letter in cell)


def _check_not_header(body: list[Record], label: str) -> None:
    """Stop at a first row that is as likely a header as data."""
    first = body[0].cells
    numbered = len(first) > 2 and first == [str(at) for at in range(len(first))]  # as pandas does
    below = {cell for row in body[1:] for cell in row.cells}
    named = any(is_known(cell) and cell not in below for cell in first)
    if numbered or (named and not any(_NUMERIC.fullmatch(cell) for cell in first)):
        raise InputError(
            f"{label}, line {body[0].line}: this row ({', '.join(first):.60}) may be a header or "
            "data; say `header = true` or `header = false`"
        )


def _holds_numbers(row: Record, columns: list[int]) -> bool:
    return all(_NUMERIC.fullmatch(row.cells[at]) for at in columns)


def _check_not_ragged(body: list[Record], width: int, label: str) -> None:
    """With no header to go by, a shorter row may mean that the others were split too often."""
    integers = all(cell.isdigit() for row in body for cell in row.cells if cell)
    for row in body:
        if integers and (len(row.cells) < width or row.width > width):
            raise InputError(
                f"{label}, line {row.line}: {row.width} numbers where other rows have {width}; "
                'if each line is an id and then its items, say `format = "lists"` (or '
                '"counted-lists" if it starts with their count), and otherwise mend the row'
            )
        if len(row.cells) < width:
            raise InputError(
                f"{label}, line {row.line}: {len(row.cells)} of the {width} columns that other "
                "rows have; complete the row, and quote any cell that holds the separator"
            )
