"""A table as LaTeX floats."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from recbench.common.hashing import digest
from recbench.report.escape import latex_preamble, latex_text
from recbench.report.table import Cell, Column, Table

# What one page holds, in rows of a table. A line of caption is a little taller than a row.
_ROWS_PER_FLOAT = 52
_CAPTION_LETTERS_PER_ROW = 50
_ROWS_FOR_HEADER = 4
# Widths in points. ACM's two-column page has a line of 506 and columns of 241, and its letters
# are this wide at \small. A table that passes the line by a little shrinks to it.
_WIDEST, _WIDEST_IN_COLUMN = 540, 270
_LETTER, _GAP = 3.8, 9.0
_NOTE_LETTERS, _NOTE_LETTERS_IN_COLUMN = 330, 150  # in two lines at \footnotesize
_AFTER_LABEL = r"((?: \([\w#.-]+\))?(?: is better(?: in this fit)?)?)"
_NAMING = ("label", "verdict")  # the keys of columns whose cells name a model


def label_prefix(name: str, content: Any = None) -> str:
    """What sets a study's labels apart: its name, and a checksum of `content` if there is any."""
    letters = re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip("-")
    if content is None and letters == name.replace(" ", "-"):
        return f"tab:{letters}"
    return "tab:" + "-".join(filter(None, [letters, digest(name, content)[:6]]))


def to_latex(table: Table, prefix: str, raw_labels: Mapping[str, str] | None = None) -> str:
    """A table that is too wide is set in parts, and one that is too long in several floats.

    `raw_labels` holds the LaTeX that stands for some of the labels.
    """
    title, lines, floats = latex_text(table.title), [], _floats(table)
    width = max(sum(map(_width, part.shown)) for tabulars in floats for part, _ in tabulars)
    is_narrow = width <= _WIDEST_IN_COLUMN and len(table.note) <= _NOTE_LETTERS_IN_COLUMN
    kind = "table" if is_narrow else "table*"
    for number, tabulars in enumerate(floats):
        lines += [rf"\begin{{{kind}}}[tbp]", r"\centering\small\setlength{\tabcolsep}{4.5pt}"]
        if number:  # it keeps the table's number, and hyperref gets an anchor of its own
            anchor = f"{prefix}:{table.name}:{number}"
            lines += [rf"\addtocounter{{table}}{{-1}}\def\theHtable{{{anchor}}}"]
            lines += [rf"\caption[{{{title}, continued}}]{{{title}, continued.}}"]
        else:
            lines += [rf"\caption[{{{title}}}]{{{latex_text(table.caption)}}}"]
            lines += [rf"\label{{{prefix}:{table.name}}}"]
        for part, rows in tabulars:
            lines += _tabular(part, rows, raw_labels or {})
        if table.note and tabulars is floats[-1]:
            size = r"\footnotesize" if len(table.note) <= _NOTE_LETTERS else r"\scriptsize"
            lines += [rf"\par\smallskip{{{size} {latex_text(table.note)}\par}}"]
        lines.append(rf"\end{{{kind}}}")
    return "\n".join([*latex_preamble("\n".join(lines)), *lines, ""])


def _floats(table: Table) -> list[list[tuple[Table, range]]]:
    """For each float, the rows of each part that it holds."""
    floats: list[list[tuple[Table, range]]] = [[]]
    letters = len(table.caption) + len(table.note) // 2
    room = max(_ROWS_PER_FLOAT - letters // _CAPTION_LETTERS_PER_ROW, 12)
    for part in table.parts(_WIDEST, _width):
        rows = range(len(part.rows))
        while rows:
            if floats[-1] and len(rows) + _ROWS_FOR_HEADER > room:
                floats.append([])
                room = _ROWS_PER_FLOAT
            taken = rows[: room - _ROWS_FOR_HEADER]
            floats[-1].append((part, taken))
            rows, room = rows[len(taken) :], room - len(taken) - _ROWS_FOR_HEADER
    return floats


def _width(column: Column) -> float:
    return _GAP + _LETTER * column.letters(spread_size=0.75)


def _tabular(table: Table, numbers: range, raw_labels: Mapping[str, str]) -> Iterator[str]:
    columns, rows = table.shown, table.rows
    yield r"\par\medskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    alignment = "".join("r" if column.numeric else "l" for column in columns)
    yield from (rf"\begin{{tabular}}{{{alignment}}}", r"\toprule")
    yield from _group_headings(table)
    yield " & ".join(_heading(column.title, column) for column in columns) + r" \\"
    if any(column.subtitle for column in columns):
        yield " & ".join(_heading(column.subtitle, column) for column in columns) + r" \\"
    yield r"\midrule"
    for number in numbers:
        if number > numbers.start and table.starts_group(number):
            yield r"\midrule" if len(set(table.groups)) <= 4 else r"\addlinespace[2pt]"
        cells = [
            _cell(cell, column, raw_labels if column.key in _NAMING else {})
            for cell, column in zip(rows[number], columns, strict=True)
        ]
        yield " & ".join(cells) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}}")


def _heading(text: str, column: Column) -> str:
    is_centred = any(cell.spread for cell in column.cells)
    return rf"\multicolumn{{1}}{{c}}{{{latex_text(text)}}}" if is_centred else latex_text(text)


def _group_headings(table: Table) -> Iterator[str]:
    headings, rules, first = [], "", 1
    for group, span in table.column_groups():
        headings.append(rf"\multicolumn{{{span}}}{{c}}{{{latex_text(group)}}}")
        rules += rf"\cmidrule(lr){{{first}-{first + span - 1}}}" if group else ""
        first += span
    if headings:
        yield from (" & ".join(headings) + r" \\", rules)


def _cell(cell: Cell, column: Column, raw_labels: Mapping[str, str]) -> str:
    text = _named(cell.text, raw_labels)
    if cell.bold:
        text = rf"\textbf{{{text}}}"
    if cell.italic:
        text = rf"\textit{{{text}}}"
    if cell.underline:
        text = rf"\underline{{{text}}}"
    if cell.spread:
        text += _spread(cell.spread)
    sign = latex_text(cell.mark.replace("*", "∗"))  # the plain one is raised already, and tiny
    mark = rf"\textsuperscript{{{sign}}}" * bool(sign)
    if not column.numeric:
        return text + mark
    # A mark hangs into the margin, so that digits stay aligned.
    room = column.room_for_spread(cell)
    return text + rf"\rlap{{{mark}}}" * bool(mark) + rf"\hphantom{{{_spread(room)}}}" * bool(room)


def _named(text: str, raw_labels: Mapping[str, str]) -> str:
    """A label may be followed by its solver in brackets, and by a verdict."""
    for label in sorted(raw_labels, key=len, reverse=True):
        if match := re.fullmatch(re.escape(label) + _AFTER_LABEL, text):
            return f"{{{raw_labels[label]}}}{latex_text(match[1])}"
    return latex_text(text)


def _spread(spread: str) -> str:
    return rf"{{\scriptsize\,$\pm${latex_text(spread)}}}"
