"""The one table model behind every output format."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median, stdev

BETTER, WORSE, TIMED_OUT = "△", "▽", "†"

Value = str | float | int | bool | None


@dataclass(frozen=True)
class Cell:
    """What a reader sees, and the unrounded values behind it.

    In CSV each entry of `data` is a column, named by the column's key plus the entry's key.
    """

    text: str = "–"
    data: Mapping[str, Value] = field(default_factory=dict)
    mark: str = ""
    bold: bool = False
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


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    caption: str
    columns: Sequence[Column]
    groups: Sequence[object] = ()  # a value per row; a rule is drawn where it changes

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))

    def starts_group(self, row: int) -> bool:
        return 0 < row < len(self.groups) and self.groups[row] != self.groups[row - 1]


def text_column(key: str, title: str, texts: Iterable[str]) -> Column:
    return Column(key, title, [Cell(text, {"": text}) for text in texts], numeric=False)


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
    """Mean ± sample standard deviation."""
    mean = fmean(values)
    spread = stdev(values) if len(values) > 1 and math.isfinite(mean) else None
    text = fixed(mean, decimals)
    spread_text = "" if spread is None else fixed(spread, decimals)
    return Cell(text, {"": mean, "_sd": spread}, rank=as_shown(text), spread=spread_text)


def embolden(cells: Sequence[Cell], higher_is_better: bool | None) -> list[Cell]:
    """The cells with the best in bold, ties included. Nothing wins against nothing."""
    ranks = [cell.rank for cell in cells if cell.rank is not None]
    if higher_is_better is None or not ranks or len(cells) < 2:
        return list(cells)
    best = max(ranks) if higher_is_better else min(ranks)
    return [replace(cell, bold=cell.rank == best) for cell in cells]
