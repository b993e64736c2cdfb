"""A table as Markdown, CSV and LaTeX."""

from collections.abc import Iterator

import pandas as pd

from recbench.report.escape import SCRIPT_MACRO, latex_text, markdown_text
from recbench.report.table import Cell, Table
from recbench.text import csv_bytes

_ROWS_PER_FLOAT = 32  # with the caption, what one page holds
_SCRIPT_FONT = "Noto Sans CJK JP"
_SCRIPT_PREAMBLE = [
    "% Has non-Latin text: compile with xelatex and fontspec, or define this macro yourself.",
    rf"\providecommand{{{SCRIPT_MACRO}}}[1]{{{{\ifdefined\fontspec"
    rf"\IfFontExistsTF{{{_SCRIPT_FONT}}}{{\fontspec{{{_SCRIPT_FONT}}}}}{{}}\fi#1}}}}",
]


def table_files(table: Table, folder: str) -> Iterator[tuple[str, bytes]]:
    yield f"{folder}/{table.name}.md", to_markdown(table).encode()
    yield f"{folder}/{table.name}.csv", to_csv(table)
    yield f"{folder}/{table.name}.tex", to_latex(table).encode()


def to_markdown(table: Table) -> str:
    header = [
        markdown_text(f"{column.title} ({column.subtitle})" if column.subtitle else column.title)
        for column in table.columns
    ]
    rule = ["---:" if column.numeric else ":---" for column in table.columns]
    body = [[_markdown_cell(cell) for cell in row] for row in table.rows]
    lines = [f"| {' | '.join(row)} |" for row in [header, rule, *body]]
    caption = f"**{markdown_text(table.title)}.** {markdown_text(table.caption)}"
    return "\n".join([*lines, "", caption, ""])


def _markdown_cell(cell: Cell) -> str:
    text = markdown_text(cell.full_text)
    return (f"**{text}**" if cell.bold else text) + (f" {cell.mark}" if cell.mark else "")


def to_csv(table: Table) -> bytes:
    fields = {}
    for column in table.columns:
        for suffix in dict.fromkeys(key for cell in column.cells for key in cell.data):
            # Objects, so that a gap does not turn a column of counts into floats.
            values = [cell.data.get(suffix) for cell in column.cells]
            fields[column.key + suffix] = pd.Series(values, dtype=object)
    return csv_bytes(pd.DataFrame(fields))


def to_latex(table: Table) -> str:
    count = len(table.rows)
    lines = [
        line
        for start in range(0, count, _ROWS_PER_FLOAT)
        for line in _latex_float(table, range(start, min(start + _ROWS_PER_FLOAT, count)))
    ]
    preamble = [r"% Needs \usepackage{booktabs,graphicx}."]
    if any(SCRIPT_MACRO in line for line in lines):
        preamble += _SCRIPT_PREAMBLE
    return "\n".join([*preamble, *lines, ""])


def _latex_float(table: Table, numbers: range) -> Iterator[str]:
    rows = table.rows
    yield from (r"\begin{table*}[tbp]", r"\centering\small\setlength{\tabcolsep}{4.5pt}")
    if numbers.start:
        yield rf"\caption{{{latex_text(table.title)}, continued.}}"
    else:
        yield rf"\caption[{{{latex_text(table.title)}}}]{{{latex_text(table.title)}."
        yield rf"{latex_text(table.caption)}}}\label{{tab:{table.name}}}"
    yield r"\smallskip"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    alignment = "".join("r" if column.numeric else "l" for column in table.columns)
    yield from (rf"\begin{{tabular}}{{{alignment}}}", r"\toprule")
    yield " & ".join(latex_text(column.title) for column in table.columns) + r" \\"
    if any(column.subtitle for column in table.columns):
        yield " & ".join(latex_text(column.subtitle) for column in table.columns) + r" \\"
    yield r"\midrule"
    for number in numbers:
        if number > numbers.start and table.starts_group(number):
            yield r"\addlinespace"
        yield " & ".join(_latex_cell(cell) for cell in rows[number]) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}}", r"\end{table*}")


def _latex_cell(cell: Cell) -> str:
    text = latex_text(cell.text)
    if cell.bold:
        text = rf"\textbf{{{text}}}"
    if cell.spread:
        text += rf"{{\scriptsize\,$\pm${latex_text(cell.spread)}}}"
    if cell.mark:  # hangs into the margin, so that digits stay aligned
        text += rf"\rlap{{\textsuperscript{{{latex_text(cell.mark)}}}}}"
    return text
