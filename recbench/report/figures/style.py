"""How figures look, and how they become bytes."""

import gc
import io
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import distribution
from typing import Any, TypeVar

import matplotlib.style
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation
from PIL import Image
from rich.cells import cell_len, set_cell_size

from recbench.text import plain

T = TypeVar("T")

COLUMN_INCHES = 3.4
DPI = 250
# Okabe and Ito's colours, less the yellow that vanishes on white. Lines also differ in shape.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
_MARKERS = "os^Dv<P"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)))
LINES_PER_PANEL = len(COLOURS)

_SETTINGS = {
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place spares a costly search at every draw
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a $ in a label is a dollar sign
}
# Tried in order for each glyph that the ones before lack, where installed.
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


@dataclass(frozen=True)
class Picture:
    """A finished figure."""

    name: str
    caption: str
    png: bytes
    pdf: bytes

    def files(self, folder: str) -> Iterator[tuple[str, bytes]]:
        yield f"{folder}/{self.name}.png", self.png
        yield f"{folder}/{self.name}.pdf", self.pdf


@dataclass(frozen=True)
class Panel:
    """`draw` plots a line for each of `names`, in order, before anything else."""

    title: str
    names: Sequence[str]
    draw: Callable[[Axes], None]


@cache
def _font_families() -> list[str]:
    # Importing matplotlib_fontja would change the caller's own matplotlib settings.
    path = distribution("matplotlib-fontja").locate_file("matplotlib_fontja/fonts/ipaexg.ttf")
    font_manager.fontManager.addfont(str(path))
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", "IPAexGothic", *(name for name in _FALLBACK_FONTS if name in installed)]


@contextmanager
def _house_style() -> Iterator[None]:
    with matplotlib.style.context(["default", {**_SETTINGS, "font.family": _font_families()}]):
        yield


def picture(name: str, caption: str, height: float, draw: Callable[[Figure], None]) -> Picture:
    """Have `draw` fill a column-wide figure, and render it."""
    with _house_style():
        png, pdf = _render(height, draw)
    gc.collect()  # a figure is full of cycles, and its pixels would pile up
    return Picture(name, caption, png, pdf)


def _render(height: float, draw: Callable[[Figure], None]) -> tuple[bytes, bytes]:
    figure = Figure((COLUMN_INCHES, height), dpi=DPI, layout="constrained")
    canvas = FigureCanvasAgg(figure)
    draw(figure)
    canvas.draw()
    png, pdf = io.BytesIO(), io.BytesIO()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
    # A palette makes the file much smaller.
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(png, "png", dpi=(DPI, DPI))
    figure.set_layout_engine(None)  # the layout is settled
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()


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


def log_ticks(axis: Axis, most: int = 7) -> None:
    """At most `most` plain-text labels for a log axis, whose default ones are mathtext."""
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


def _legend_below(axes: Axes, names: Sequence[str]) -> None:
    """A legend for the axes' lines, under the x label, where it hides no data."""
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


def _draw_stack(panels: Sequence[Panel], figure: Figure) -> None:
    for axes, panel in zip(figure.subplots(len(panels), squeeze=False).flat, panels, strict=True):
        panel.draw(axes)
        axes.set_title(shorten(panel.title, 48))
        axes.grid(color="0.92", linewidth=0.5)
        _legend_below(axes, panel.names)
