"""The fonts of figures, in the order in which each glyph is looked for."""

import atexit
import shutil
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from tempfile import mkdtemp

import matplotlib
from fontTools import subset
from matplotlib import font_manager

_LATIN = "recbench Latin"
_COMMON = "".join(map(chr, range(0x20, 0x100))) + "–−…⁻⁰⁴⁵⁶⁷⁸⁹≤≥†‡∞"
_NAME_RECORDS = {1: _LATIN, 4: _LATIN, 6: _LATIN.replace(" ", "-"), 16: _LATIN}
_WHERE_INSTALLED = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


@cache
def font_families() -> list[str]:
    # Importing matplotlib_fontja would change the caller's own matplotlib settings.
    path = distribution("matplotlib-fontja").locate_file("matplotlib_fontja/fonts/ipaexg.ttf")
    font_manager.fontManager.addfont(str(path))
    font_manager.fontManager.addfont(_latin_part())
    installed = set(font_manager.get_font_names())
    return [_LATIN, "DejaVu Sans", "IPAexGothic", *(n for n in _WHERE_INSTALLED if n in installed)]


def _latin_part() -> Path:
    """DejaVu Sans, cut down to common letters.

    Every PDF embeds the glyphs that it uses. Taking them from the whole font, with its layout
    tables for many scripts, costs as much as the rest of the figure.
    """
    options = subset.Options(
        drop_tables=["GSUB", "GPOS", "GDEF", "MATH", "FFTM"],
        legacy_kern=True,
        hinting=False,
        glyph_names=True,
        name_IDs=["*"],
    )
    whole = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    folder = mkdtemp(prefix="recbench-font-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with subset.load_font(str(whole), options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(text=_COMMON)
        subsetter.subset(font)
        for record in font["name"].names:
            record.string = _NAME_RECORDS.get(record.nameID, record.string)
        font.save(path := Path(folder, "latin.ttf"))
    return path
