"""A table as LaTeX floats."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from recbench.common.hashing import digest
from recbench.report.escape import latex_preamble, latex_text
from recbench.report.table import Cell, Column, Table

# What one page holds, in rows of a table. A line of caption is a little taller than a row.
_ROWS_PER_FLOAT, _ROWS_PER_PAPER_FLOAT = 38, 48
_CAPTION_LETTERS_PER_ROW = 65
_ROWS_FOR_HEADER = 4
# Widths in points, at \small. The line of the `article` class is 345 wide, and most are wider.
_WIDEST = 380
# A two-column page has a line of about 500, and columns of about 240.
_WIDEST_FOR_PAPER, _WIDEST_IN_COLUMN = 580, 250
_LETTER, _SPREAD_LETTER, _GAP = 4.6, 4.0, 9.0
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
    kind = "table" if table.for_paper and _width(table.shown) <= _WIDEST_IN_COLUMN else "table*"
    for number, tabulars in enumerate(floats):
        lines += [rf"\begin{{{kind}}}[tbp]", r"\centering\small\setlength{\tabcolsep}{4.5pt}"]
        if number:  # it keeps the table's number, and hyperref gets an anchor of its own
            anchor = f"{prefix}:{table.name}:{number}"
            lines += [rf"\addtocounter{{table}}{{-1}}\def\theHtable{{{anchor}}}"]
            lines += [rf"\caption[{{{title}, continued}}]{{{title}, continued.}}"]
        else:
            lines += [rf"\caption[{{{title}}}]{{{title}."]
            lines += [rf"{latex_text(table.caption)}}}\label{{{prefix}:{table.name}}}"]
        for part, rows in tabulars:
            lines += _tabular(part, rows, raw_labels or {})
        if table.note and tabulars is floats[-1]:
            lines += [
                rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize {latex_text(table.note)}}}"
            ]
        lines.append(rf"\end{{{kind}}}")
    return "\n".join([*latex_preamble("\n".join(lines)), *lines, ""])


def _floats(table: Table) -> list[list[tuple[Table, range]]]:
    """For each float, the rows of each part that it holds."""
    floats: list[list[tuple[Table, range]]] = [[]]
    letters = len(table.caption) + len(table.note) // 2
    page = _ROWS_PER_PAPER_FLOAT if table.for_paper else _ROWS_PER_FLOAT
    room = max(page - letters // _CAPTION_LETTERS_PER_ROW, 12)
    for part in (part for section in table.sections() for part in _narrow_parts(section)):
        rows = range(len(part.rows))
        while rows:
            if floats[-1] and len(rows) + _ROWS_FOR_HEADER > room:
                floats.append([])
                room = page
            taken = rows[: room - _ROWS_FOR_HEADER]
            floats[-1].append((part, taken))
            rows, room = rows[len(taken) :], room - len(taken) - _ROWS_FOR_HEADER
    return floats


def _narrow_parts(table: Table) -> list[Table]:
    """The fewest parts that fit the line, about equally wide."""
    if not (names := [column for column in table.shown if column.repeated]):
        return [table]
    bundles: list[list[Column]] = []
    for column in table.shown[len(names) :]:
        if bundles and (
            column.attached or (column.group and column.group == bundles[-1][-1].group)
        ):
            bundles[-1].append(column)
        else:
            bundles.append([column])
    widest = _WIDEST_FOR_PAPER if table.for_paper else _WIDEST
    room = max(widest - int(_width(names)), widest // 2)
    fewest = len(_packed(bundles, room))
    attempts = (_packed(bundles, narrower) for narrower in range(room % 10, room + 1, 10))
    return table.split_into(next(parts for parts in attempts if len(parts) == fewest))


def _packed(bundles: Sequence[list[Column]], room: float) -> list[list[Column]]:
    parts: list[list[Column]] = []
    for bundle in bundles:
        if parts and _width([*parts[-1], *bundle]) <= room:
            parts[-1] += bundle
        else:
            parts.append(list(bundle))
    return parts


def _width(columns: Sequence[Column]) -> float:
    def of_cell(cell: Cell) -> float:
        spread = _SPREAD_LETTER * (len(cell.spread) + 1) if cell.spread else 0
        return _LETTER * cell_len(cell.text) + spread

    return sum(
        _GAP + max(map(of_cell, [Cell(column.title), Cell(column.subtitle), *column.cells]))
        for column in columns
    )


def _tabular(table: Table, numbers: range, raw_labels: Mapping[str, str]) -> Iterator[str]:
    columns, rows = table.shown, table.rows
    yield r"\par\medskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    alignment = "".join("r" if column.numeric else "l" for column in columns)
    yield from (rf"\begin{{tabular}}{{{alignment}}}", r"\toprule")
    yield from _group_headings(table)
    yield " & ".join(latex_text(column.title) for column in columns) + r" \\"
    if any(column.subtitle for column in columns):
        yield " & ".join(latex_text(column.subtitle) for column in columns) + r" \\"
    yield r"\midrule"
    for number in numbers:
        if number > numbers.start and table.starts_group(number):
            yield r"\midrule" if table.for_paper else r"\addlinespace"
        cells = [
            _cell(cell, raw_labels if column.key in _NAMING else {})
            + (_room_for_spread(cell, column) if table.for_paper else "")
            for cell, column in zip(rows[number], columns, strict=True)
        ]
        yield " & ".join(cells) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}}")


def _group_headings(table: Table) -> Iterator[str]:
    headings, rules, first = [], "", 1
    for group, span in table.column_groups():
        headings.append(rf"\multicolumn{{{span}}}{{c}}{{{latex_text(group)}}}")
        rules += rf"\cmidrule(lr){{{first}-{first + span - 1}}}" if group else ""
        first += span
    if headings:
        yield from (" & ".join(headings) + r" \\", rules)


def _cell(cell: Cell, raw_labels: Mapping[str, str]) -> str:
    text = _named(cell.text, raw_labels)
    if cell.bold:
        text = rf"\textbf{{{text}}}"
    if cell.italic:
        text = rf"\textit{{{text}}}"
    if cell.underline:
        text = rf"\underline{{{text}}}"
    if cell.spread:
        text += _spread(cell)
    if cell.mark:  # hangs into the margin, so that digits stay aligned
        text += rf"\rlap{{\textsuperscript{{{latex_text(cell.mark)}}}}}"
    return text


def _named(text: str, raw_labels: Mapping[str, str]) -> str:
    """A label may be followed by its solver in brackets, and by a verdict."""
    for label in sorted(raw_labels, key=len, reverse=True):
        if match := re.fullmatch(re.escape(label) + _AFTER_LABEL, text):
            return f"{{{raw_labels[label]}}}{latex_text(match[1])}"
    return latex_text(text)


def _spread(cell: Cell) -> str:
    return rf"{{\scriptsize\,$\pm${latex_text(cell.spread)}}}"


def _room_for_spread(cell: Cell, column: Column) -> str:
    """Keeps a number that has no spread under the means of its column."""
    other = next((other for other in column.cells if other.spread), None)
    is_number = cell.text[-1:].isdigit() or cell.text.endswith("%")
    return rf"\hphantom{{{_spread(other)}}}" if other and is_number and not cell.spread else ""
