"""Columns of times since 1970. A time with no zone is taken as UTC.

Times are float64 seconds, which tell microseconds apart. Finer ones are int64 nanoseconds.
"""

import re
import statistics
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbench.common.bands import loaded, map_bands, stored
from recbench.common.on_disk import joined
from recbench.data.readers.parsing import BadCell, first_true, is_text, matches, to_numbers

_DAYS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_FORMATS = ("ISO8601", *(day + clock for day in _DAYS for clock in _CLOCKS))
_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ T].*)?|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}.*"
    r"|(\w{3},? )?(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d\d?,? .*\d{4}.*"
)
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


def to_times(
    column: pa.ChunkedArray, time_format: str | None, decimal: str | None, separator: str | None
) -> np.ndarray:
    """Dates, epoch times in any unit, or other numbers that rise with time."""
    if (row := first_true(pc.is_null(column, nan_is_null=True))) is not None:
        raise BadCell(row, "is missing; fill it in or remove the row")
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        return _from_nanoseconds(column.cast(pa.int64()).to_numpy())
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        micros = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return map_bands(lambda band: band / 1e6, micros.to_numpy())
    if time_format:
        return _parse_dates(column.cast(pa.string()), (time_format,))
    if is_text(column) and _mostly_dates(column.slice(0, 200)):
        return _parse_dates(column, _FORMATS)
    times = to_numbers(column, decimal, separator)
    if 19000101 <= times.min() <= times.max() <= 21001231:
        days = pa.chunked_array([pa.array(times.astype(np.int64)).cast(pa.string())])
        if not np.isnan(dates := _seconds(days, "%Y%m%d")).any():
            return dates
    typical, unit = np.median(loaded(times), overwrite_input=True), 1.0
    if typical >= 2**53:  # as floats, neighbouring integers would be equal
        with suppress(pa.ArrowInvalid):  # those written as floats are rounded already
            return _from_nanoseconds(column.cast(pa.int64()).to_numpy())
    while typical / unit >= 1e11:  # past the year 5000, so milliseconds or finer
        unit *= 1000
    return times if unit == 1 else map_bands(lambda band: band / unit, times)


def in_seconds(times: np.ndarray, *, round_up: bool = False) -> np.ndarray:
    """Nanoseconds are rounded to a whole microsecond."""
    if times.dtype != np.int64:
        return times
    return map_bands(lambda band: (band + 999 * round_up) // 1000 / 1e6, times)


def in_nanoseconds(times: np.ndarray) -> np.ndarray:
    if times.dtype == np.int64:
        return times
    return np.rint(times.clip(-9e9, 9e9) * 1e6).astype(np.int64) * 1000


def _from_nanoseconds(times: np.ndarray) -> np.ndarray:
    return stored(times.copy()) if (times % 1000).any() else in_seconds(times)


def look_like_times(cells: list[str]) -> bool:
    """Whether a sample of a column reads as dates, or as epoch times from 1980 to 2100."""
    cells = [cell for cell in cells if cell]
    if 2 * sum(bool(_DATE.fullmatch(cell)) for cell in cells) > len(cells):
        return True
    numbers = [float(cell) for cell in cells if re.fullmatch(r"[0-9]+(\.\d*)?([eE]\+?\d+)?", cell)]
    if not numbers:
        return False
    typical = statistics.median(numbers)
    epoch = any(3.2e8 <= typical / unit <= 4.1e9 for unit in (1, 1e3, 1e6, 1e9))
    return epoch or 19700101 <= min(numbers) <= max(numbers) <= 21001231


def _mostly_dates(top: pa.ChunkedArray) -> bool:
    numbers = matches(top, r"^[-+]?(\d+|\d{1,3}([., \x{a0}]\d{3})+)([.,]\d*)?([eE][-+]?\d+)?$")
    return 2 * pc.sum(numbers).as_py() < len(top)


def _parse_dates(column: pa.ChunkedArray, formats: tuple[str, ...]) -> np.ndarray:
    """Every format that reads the whole column must give the same times."""
    first = column.slice(0, 1)
    fitting = [form for form in formats if not np.isnan(_seconds(first, form)[0])]
    readings, furthest = [], 0
    for form in fitting:
        seconds = _seconds(column, form)
        unread = np.isnan(seconds)
        if unread.any():
            furthest = max(furthest, int(unread.argmax()))
        else:
            readings.append((form, seconds))
    if not readings:
        raise BadCell(
            furthest,
            f"{column[furthest].as_py()!r:.60} is not a date in a known format that the rows "
            "share; write dates like 2024-01-31, or give the `time_format`",
        )
    form, seconds = readings[0]
    for other_form, other in readings[1:]:
        if (differs := seconds != other).any():
            row = int(differs.argmax())
            raise BadCell(
                row,
                f"{column[row].as_py()!r} can be read as two dates; say "
                f'`time_format = "{form}"` or `time_format = "{other_form}"`',
            )
    if first_true(matches(column, r":\d\d\.\d{7}")) is None:
        return seconds
    dates = pd.to_datetime(column.to_pandas(), format=form, utc=True, errors="coerce")
    return _from_nanoseconds(dates.dt.tz_localize(None).to_numpy("datetime64[ns]").view(np.int64))


def _seconds(column: pa.ChunkedArray, form: str) -> np.ndarray:
    """NaN where a cell does not fit `form`."""

    def of_chunk(chunk: pa.Array) -> np.ndarray:
        encoded = chunk.dictionary_encode()
        text = encoded.dictionary.to_pandas()
        try:
            # pandas reads "now" and "today" under any format.
            dates = pd.to_datetime(
                text.where(text.str.contains(r"\d")), format=form, utc=True, errors="coerce"
            )
        except (ValueError, re.error) as error:
            raise BadCell(0, f"cannot be read with `time_format` {form!r}: {error}") from None
        seconds = ((dates - _EPOCH) / pd.Timedelta(seconds=1)).to_numpy(np.float64)
        return seconds[encoded.indices.to_numpy()]

    return joined(map(of_chunk, column.chunks))
