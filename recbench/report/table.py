"""The one table model behind every output format."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, groupby
from statistics import fmean, median, stdev

from rich.cells import cell_len

from recbench.report.prose.words import join, sentence

BETTER, WORSE, SIGNIFICANT = "△", "▽", "*"
TIMED_OUT, GIVEN, SAMPLED, SIDE_DATA = "†", "‡", "§", "◇"

Value = str | float | int | bool | None


@dataclass(frozen=True)
class Cell:
    """What a reader sees, and the unrounded values behind it.

    In CSV each item of `data` is a column, named by the column's key plus the item's key.
    """

    text: str = "–"
    data: Mapping[str, Value] = field(default_factory=dict)
    mark: str = ""
    bold: bool = False
    italic: bool = False
    underline: bool = False
    rank: float | None = None  # the value as shown, where it competes for bold
    spread: str = ""

    @property
    def full_text(self) -> str:
        return f"{self.text} ± {self.spread}" if self.spread else self.text


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    cells: Sequence[Cell]
    numeric: bool = True
    subtitle: str = ""
    group: str = ""  # a heading over neighbouring columns
    csv_only: bool = False
    # For a table that is too wide, and is split into narrower ones:
    repeated: bool = False  # it says which row is which, so each of them has it
    attached: bool = False  # it stays beside the column before it
    section: str = ""  # another of them begins where this changes

    def room_for_spread(self, cell: Cell) -> str:
        """What to leave blank after a number with no spread, to keep it under the means."""
        is_number = not cell.spread and (cell.text[-1:].isdigit() or cell.text.endswith("%"))
        return max((other.spread for other in self.cells), key=len) * is_number

    def letters(self, spread_size: float = 1.0) -> float:
        """Of its widest text, where a spread is set in a smaller size."""
        cells = [Cell(self.title), Cell(self.subtitle), *self.cells]
        return max(
            cell_len(cell.text + cell.mark * (not self.numeric))
            + spread_size * (len(cell.spread) + 1) * bool(cell.spread)
            for cell in cells
        )


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    subject: str  # a sentence on what it shows
    columns: Sequence[Column]
    groups: Sequence[object] = ()  # a value per row; a rule is drawn where it changes
    cautions: Sequence[str] = ()  # clauses on what could mislead
    marks: Sequence[str] = ()  # a few words on each mark

    @property
    def caption(self) -> str:
        return join(self.subject or f"{self.title}.", sentence(*self.cautions))

    @property
    def note(self) -> str:
        return join(*self.marks)

    @property
    def shown(self) -> list[Column]:
        return [column for column in self.columns if not column.csv_only]

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.shown), strict=True))

    def column_groups(self) -> list[tuple[str, int]]:
        """Each heading and how many columns it spans. Empty if there are no headings."""
        spans = [(group, len(list(run))) for group, run in groupby(c.group for c in self.shown)]
        return spans if any(group for group, _ in spans) else []

    def parts(self, line: float, width: Callable[[Column], float]) -> list["Table"]:
        """Each section in the fewest parts that fit the line, about equally wide."""
        names = [column for column in self.shown if column.repeated]
        room = max(line - sum(map(width, names)), line / 2)
        parts: list[list[Column]] = []
        for _, section in groupby(self.shown[len(names) :], lambda column: column.section):
            bundles: list[list[Column]] = []
            for column in section:
                if bundles and (column.attached or bundles[-1][-1].group == column.group != ""):
                    bundles[-1].append(column)
                else:
                    bundles.append([column])
            ways = [_packed(bundles, room * share / 20, width) for share in range(1, 21)]
            fewest = min(ways, key=len)
            parts += fewest
        return self._split_into(parts) if names and len(parts) > 1 else [self]

    def _split_into(self, column_sets: Sequence[Sequence[Column]]) -> list["Table"]:
        """A table for each set of columns, without the rows that would be blank in it."""
        names = [column for column in self.shown if column.repeated]
        tables = []
        for own in column_sets:
            texts = zip(*([cell.text for cell in column.cells] for column in own), strict=True)
            kept = [bool(set(row) - {"", "–"}) for row in texts]
            columns = [replace(c, cells=list(compress(c.cells, kept))) for c in (*names, *own)]
            tables.append(replace(self, columns=columns, groups=list(compress(self.groups, kept))))
        return tables

    def starts_group(self, row: int) -> bool:
        return 0 < row < len(self.groups) and self.groups[row] != self.groups[row - 1]


def _packed(
    bundles: Sequence[list[Column]], room: float, width: Callable[[Column], float]
) -> list[list[Column]]:
    parts: list[list[Column]] = []
    for bundle in bundles:
        if parts and sum(map(width, [*parts[-1], *bundle])) <= room:
            parts[-1] += bundle
        else:
            parts.append(list(bundle))
    return parts


def text_column(key: str, title: str, texts: Iterable[str], *, repeated: bool = False) -> Column:
    return Column(key, title, named_cells(texts), numeric=False, repeated=repeated)


def heading_column(key: str, title: str, cells: Sequence[Cell]) -> Column:
    """A name stands only in the first of its rows. CSV has it in each."""
    starts = (not n or cell != cells[n - 1] for n, cell in enumerate(cells))
    once = [c if new else Cell("", c.data) for c, new in zip(cells, starts, strict=True)]
    return Column(key, title, once, numeric=False, repeated=True)


def named_cells(names: Iterable[str], show: Callable[[str], str] = str) -> list[Cell]:
    return [Cell(show(name), {"": name}) for name in names]


def csv_column(key: str, texts: Iterable[str]) -> Column:
    return replace(text_column(key, key, texts), csv_only=True)


def number_column(key: str, title: str, values: Iterable[float | None], form: str = "") -> Column:
    return Column(key, title, [number_cell(value, form) for value in values])


def number_cell(value: float | None, form: str = "") -> Cell:
    """`value` in the format `form`, or to three significant digits."""
    if value is None:
        return Cell(data={"": None})
    return Cell(format(value, form) if form else significant(value), {"": value})


def significant(value: float, digits: int = 3) -> str:
    """At least `digits` significant digits, with an exponent only for extreme sizes."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    return fixed(value, max(0, digits - 1 - math.floor(math.log10(abs(value)))))


def fixed(value: float, decimals: int, sign: str = "") -> str:
    plain = abs(value) < 1e9 and decimals <= 7
    return format(value, f"{sign},.{decimals}f" if plain else f"{sign}.2e").replace("-", "−")


def as_shown(text: str) -> float | None:
    """The rounded number that a reader sees, or None for words. Equal-looking cells tie."""
    try:
        return float(text.replace("−", "-").replace(",", ""))
    except ValueError:
        return None


def decimals_for(values: Iterable[float]) -> int:
    """One precision for a column: three decimals near 1, and in step with other scales."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    exponent = math.floor(math.log10(median(sizes))) if sizes else 0
    return max(0, 3 - exponent) if exponent >= 0 else 2 - exponent


def spread_cell(values: Sequence[float], decimals: int) -> Cell:
    """Mean ± sample standard deviation, unless that rounds to zero."""
    mean = fmean(values)
    spread = stdev(values) if len(values) > 1 and math.isfinite(mean) else None
    text = fixed(mean, decimals)
    spread_text = fixed(spread, decimals) if spread and round(spread, decimals) else ""
    return Cell(text, {"": mean, "_sd": spread}, rank=as_shown(text), spread=spread_text)


def embolden(cells: Sequence[Cell], higher_is_better: bool | None) -> list[Cell]:
    """The cells with the best in bold, ties included. A single cell is never bold."""
    ranks = [cell.rank for cell in cells if cell.rank is not None]
    if higher_is_better is None or not ranks or len(cells) < 2:
        return list(cells)
    best = max(ranks) if higher_is_better else min(ranks)
    return [replace(cell, bold=cell.rank == best) for cell in cells]


def underline_second(cells: Sequence[Cell], higher_is_better: bool | None) -> list[Cell]:
    """The cells with the second best value underlined, ties included."""
    ranks = sorted({cell.rank for cell in cells if cell.rank is not None})
    if higher_is_better is None or len(ranks) < 2:
        return list(cells)
    second = ranks[-2] if higher_is_better else ranks[1]
    return [replace(cell, underline=cell.rank == second) for cell in cells]
