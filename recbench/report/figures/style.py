"""What figures are made of. Nothing is drawn here, and matplotlib is not imported until then."""

import hashlib
import io
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rich.cells import cell_len, set_cell_size

from recbench.common.text import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

T = TypeVar("T")

COLUMN_INCHES = 3.4
# Okabe and Ito's colours, less the yellow that vanishes on white. Lines also differ in shape.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
_MARKERS = "os^Dv<P"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)))
LINES_PER_PANEL = len(COLOURS)


@dataclass(frozen=True)
class Picture:
    """A figure that is yet to be drawn."""

    name: str
    caption: str
    height: float  # in inches
    draw: Callable[["Figure"], None]
    checksum: str  # of all that decides how it looks


@dataclass(frozen=True)
class Panel:
    """`draw` plots a line for each of `names`, in order, before anything else."""

    title: str
    names: Sequence[str]
    draw: Callable[["Axes"], None]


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


def line_style(number: int) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number % len(_DASHES)],
    }


def shorten(text: str, width: int) -> str:
    """`text` cut in the middle, since labels often differ only at their ends."""
    text = plain(text)
    if cell_len(text) <= width:
        return text
    half = (width - 1) // 2
    return f"{set_cell_size(text, half)}…{set_cell_size(text[::-1], half)[::-1]}"


def log_ticks(axis: "Axis", most: int = 7) -> None:
    """At most `most` plain-text labels for a log axis, whose default ones are mathtext."""
    from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

    low, high = sorted(axis.get_view_interval())
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 2, 5), (1, 3), (1,)):
        ticks = [tick for e in decades for step in steps if low <= (tick := step * 10.0**e) <= high]
        if len(ticks) <= most:
            break
    stride = -(-len(ticks) // most)
    axis.set_major_locator(FixedLocator(ticks[::stride]) if len(ticks) > 1 else MaxNLocator(3))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick_text(value)))


def _tick_text(value: float) -> str:
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        return f"{value:g}"
    mantissa, exponent = f"{value:.1e}".split("e")
    power = "10" + str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return power if float(mantissa) == 1 else f"{float(mantissa):g}·{power}"


def _legend_columns(names: Sequence[str]) -> int:
    return max(1, min(3, 56 // (max(map(cell_len, names)) + 7)))


def _legend_below(axes: "Axes", names: Sequence[str]) -> None:
    """A legend for the axes' lines, under the x label, where it hides no data."""
    from matplotlib.transforms import ScaledTranslation

    # Passing names explicitly keeps those that begin with an underscore.
    offset = ScaledTranslation(0, -0.36, axes.figure.dpi_scale_trans)
    axes.legend(
        axes.get_lines()[: len(names)],
        [shorten(name, 46) for name in names],
        loc="upper center",
        bbox_to_anchor=(0.45, 0),
        bbox_transform=axes.transAxes + offset,
        ncols=_legend_columns(names),
        columnspacing=1,
        handlelength=2.4,
        handletextpad=0.5,
        labelspacing=0.25,
        borderaxespad=0,
    )


def stacked_pictures(name: str, caption: str, panels: Sequence[Panel]) -> Iterator[Picture]:
    """Panels one above the other, each with its legend, three to a figure."""
    for page, group in pages(name, panels, 3):
        heights = [1.85 + 0.14 * -(-len(p.names) // _legend_columns(p.names)) for p in group]
        yield picture(page, caption, sum(heights), partial(_draw_stack, group))


def _draw_stack(panels: Sequence[Panel], figure: "Figure") -> None:
    for axes, panel in zip(figure.subplots(len(panels), squeeze=False).flat, panels, strict=True):
        panel.draw(axes)
        axes.set_title(shorten(panel.title, 48))
        axes.grid(color="0.92", linewidth=0.5)
        _legend_below(axes, panel.names)
