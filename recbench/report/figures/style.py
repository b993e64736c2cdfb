"""What figures are made of. Nothing is drawn here, and matplotlib is not imported until then."""

import hashlib
import io
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rich.cells import cell_len, set_cell_size

from recbench.common.text import plain
from recbench.report.prose.words import number_text

if TYPE_CHECKING:
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

T = TypeVar("T")

COLUMN_INCHES = 3.336  # a column of ACM's two-column pages is 241.1 pt wide


@dataclass(frozen=True)
class Picture:
    """A figure that is yet to be drawn."""

    name: str
    caption: str
    height: float  # in inches
    draw: Callable[["Figure"], object]
    checksum: str  # of all that decides how it looks


def picture(name: str, caption: str, height: float, draw: Callable[["Figure"], None]) -> Picture:
    """`draw` fills a column-wide figure. It is a `partial` of a module's function over data."""
    content = io.BytesIO()
    pickler = _SteadyPickler(content)
    pickler.fast = True  # no memo, which would tell equal objects from identical ones
    pickler.dump((_drawing_code(), height, draw))
    return Picture(name, caption, height, draw, hashlib.sha256(content.getvalue()).hexdigest())


class _SteadyPickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> list[str] | None:
        """The order of a set differs from one process to the next."""
        return sorted(map(repr, value)) if isinstance(value, set | frozenset) else None


@cache
def _drawing_code() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest() + version("matplotlib")


def pages(name: str, panels: Sequence[T], size: int) -> Iterator[tuple[str, Sequence[T]]]:
    """The panels in groups of `size`, named `name`, `name-2`, `name-3`..."""
    for number, group in enumerate(batches(panels, size), 1):
        yield name if number == 1 else f"{name}-{number}", group


def batches(things: Sequence[T], most: int) -> list[Sequence[T]]:
    """The fewest batches of at most `most`, about equally large."""
    count = -(-len(things) // most)
    ends = [-(-len(things) * number // count) for number in range(1, count + 1)]
    return [things[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def shorten(text: str, width: int) -> str:
    """`text` cut in the middle, since labels often differ only at their ends."""
    text = plain(text)
    if cell_len(text) <= width:
        return text
    half = (width - 1) // 2
    return f"{set_cell_size(text, half)}…{set_cell_size(text[::-1], half)[::-1]}"


def round_numbers(low: float, high: float, most: int, log: bool) -> list[float]:
    """At most `most` ticks between two values."""
    from matplotlib.ticker import MaxNLocator

    ticks: list[float] = []
    if log:
        decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        for steps in ((1, 2, 5), (1, 3), (1,)):
            ticks = [t for e in decades for step in steps if low <= (t := step * 10.0**e) <= high]
            if len(ticks) <= most:
                break
    if len(ticks) < 2 and low < high:
        even = MaxNLocator(most + 1, steps=[1, 2, 5, 10]).tick_values(low, high)
        ticks = [t for tick in even if low <= (t := round(float(tick), 12)) <= high]
    return ticks[:: -(-len(ticks) // most)] if ticks else [low]


def log_ticks(axis: "Axis", most: int = 7) -> None:
    """Plain-text labels for a log axis, whose default ones are mathtext."""
    low, high = sorted(axis.get_view_interval())
    ticks = round_numbers(low, high, most, log=True)
    axis.set_ticks(ticks, [number_text(tick) for tick in ticks])
    axis.set_ticks([], minor=True)
