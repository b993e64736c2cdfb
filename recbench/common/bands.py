"""Passes over all ratings, a band at a time, so that no temporary is as long as they are."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from recbench.common.on_disk import joined, page_out

BAND_CELLS = 1 << 20
_SAMPLES_PER_BAND = 1024


def slices(stop: int, size: int, start: int = 0) -> Iterator[slice]:
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def spans(length: int) -> Iterator[slice]:
    """A slice for each band. An empty column gets one too, so that results keep their type."""
    for span in slices(length, BAND_CELLS) if length else [slice(0, 0)]:
        yield span
        page_out()


def bands(array: np.ndarray) -> Iterator[np.ndarray]:
    return (array[span] for span in spans(len(array)))


def row_bands(starts: np.ndarray, at_least: int = 1) -> list[slice]:
    """Ranges of a CSR matrix's rows, of about equal size. A row counts as one more cell."""
    n_rows = len(starts) - 1
    count = max(at_least, -(-(int(starts[-1]) + n_rows) // BAND_CELLS))
    if count <= 1:
        return [slice(0, n_rows)]
    sizes = starts + np.arange(n_rows + 1)
    inner = np.searchsorted(sizes, np.linspace(0, sizes[-1], count + 1)[1:-1])
    edges = np.unique([0, *inner, n_rows]).tolist()
    return [slice(*span) for span in pairwise(edges)]


def whole_runs(ascending: np.ndarray) -> list[slice]:
    """Slices of about a band each, which keep equal values together."""
    firsts = {int(np.searchsorted(ascending, band[0])) for band in bands(ascending) if len(band)}
    return [slice(*span) for span in pairwise([*sorted(firsts | {0}), len(ascending)])]


def map_bands(function: Callable[..., np.ndarray], *columns: np.ndarray) -> np.ndarray:
    """`function(*columns)`, where each row of the result follows from one row of the columns."""
    if len(columns[0]) <= BAND_CELLS:
        return function(*columns)
    return joined(function(*(c[span] for c in columns)) for span in spans(len(columns[0])))


def stored(column: np.ndarray) -> np.ndarray:
    """The same values, on disk if they are many."""
    return map_bands(np.ascontiguousarray, column)


def loaded(column: np.ndarray) -> np.ndarray:
    """A copy in memory, made without holding the column beside it."""
    copy = np.empty_like(column)
    for span in spans(len(column)):
        copy[span] = column[span]
    return copy


def cast(column: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    if column.dtype == dtype:
        return column
    return map_bands(lambda band: band.astype(dtype), column)


def filled(length: int, value: np.generic) -> np.ndarray:
    return map_bands(np.array, np.broadcast_to(value, length))


def take(column: np.ndarray, index: np.ndarray) -> np.ndarray:
    return map_bands(column.__getitem__, index)


def is_among(numbers: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return map_bands(lambda band: np.isin(band, wanted), numbers)


def is_in_sorted(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Which of the values occur in `ascending`."""
    if not len(ascending):
        return np.zeros(len(values), bool)
    return map_bands(lambda b: ascending.take(ascending.searchsorted(b), mode="clip") == b, values)


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """The first row, and each row that differs from the one before it in some column."""
    is_start = np.zeros(len(columns[0]), bool)
    is_start[:1] = True
    for column in columns:
        is_start[1:] |= with_next(np.not_equal, column)
    return positions_of(is_start)


def positions_of(mask: np.ndarray) -> np.ndarray:
    """Like `np.flatnonzero`, but int32."""
    return joined(np.flatnonzero(mask[s]).astype(np.int32) + s.start for s in spans(len(mask)))


def stable_order(key: np.ndarray) -> np.ndarray:
    """A stable `np.argsort` of integers. Sorting them with their places packed in is far faster."""
    bits = len(key).bit_length()
    if not len(key) or (int(key.max()) - int(least := key.min())) >> (63 - bits):
        return np.argsort(key, kind="stable")
    packed = np.subtract(key, least, dtype=np.int64) << bits
    packed += np.arange(len(key))
    packed.sort()
    return np.bitwise_and(packed, (1 << bits) - 1, out=packed)


def sorted_by_first(*columns: np.ndarray) -> list[np.ndarray]:
    """The rows, sorted stably by the first column. Long columns get a sample sort on disk.

    On 20 million rows, DuckDB's sort took a quarter to a half more time in as much memory.
    """
    key = columns[0]
    if is_ascending(key):
        return list(columns)
    if len(key) <= BAND_CELLS:
        order = stable_order(key)
        return [column[order] for column in columns]
    step = max(BAND_CELLS // _SAMPLES_PER_BAND, 1)
    bounds = np.sort(joined(band[::step] for band in bands(key)))[:: BAND_CELLS // step][1:]
    ranges = joined(np.searchsorted(bounds, band).astype(np.uint16) for band in bands(key))
    edges = np.cumsum([0, *occurrences(ranges, len(bounds) + 1)])
    dealt, free = [filled(len(key), column.dtype.type(0)) for column in columns], edges[:-1].copy()
    for span in spans(len(key)):
        order = np.argsort(ranges[span], kind="stable")
        sizes = np.bincount(ranges[span], minlength=len(free))
        places = np.repeat(free - (np.cumsum(sizes) - sizes), sizes) + np.arange(len(order))
        for target, column in zip(dealt, columns, strict=True):
            target[places] = column[span][order]
        free += sizes
    for start, stop in pairwise(edges):
        order = stable_order(dealt[0][start:stop])
        for target in dealt:
            target[start:stop] = target[start:stop][order]
        page_out()
    return dealt


def with_next(
    compare: Callable[[np.ndarray, np.ndarray], np.ndarray], column: np.ndarray
) -> np.ndarray:
    """Each row but the last, compared with its successor."""
    return map_bands(compare, column[:-1], column[1:])


def is_ascending(column: np.ndarray) -> bool:
    return not any((column[:-1][s] > column[1:][s]).any() for s in spans(len(column)))


def extremes(values: np.ndarray) -> tuple[float, float]:
    ends = np.array([(band.min(), band.max()) for band in bands(values)])
    return float(ends.min()), float(ends.max())


def count_where(test: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> int:
    return sum(int(np.count_nonzero(test(band))) for band in bands(values))


def mean_of(values: np.ndarray) -> float:
    return float(sum(band.sum(dtype=float) for band in bands(values)) / len(values))


def sum_of_squares(values: np.ndarray, around: float = 0.0) -> float:
    return float(sum((np.subtract(band, around, dtype=float) ** 2).sum() for band in bands(values)))


def standard_deviation(values: np.ndarray) -> float:
    return float(np.sqrt(sum_of_squares(values, mean_of(values)) / len(values)))


def occurrences(numbers: np.ndarray, size: int) -> np.ndarray:
    """How often each number under `size` occurs."""
    return sum(np.bincount(band, minlength=size) for band in bands(numbers))  # type: ignore[return-value]


def distinct(numbers: np.ndarray) -> np.ndarray:
    """Like `np.unique`."""
    return np.unique(np.concatenate([np.unique(band) for band in bands(numbers)]))


def sums_by(numbers: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """For each number under `size`, the sum of its rows' values."""
    parts = (np.bincount(numbers[span], values[span], size) for span in spans(len(numbers)))
    return sum(parts, np.zeros(size))


@np.errstate(invalid="ignore", over="ignore")
def narrowest_type(values: np.ndarray) -> np.dtype:
    """The smallest type that holds every value exactly, such as a byte for whole stars."""
    for dtype in map(np.dtype, (np.uint8, np.float32)):
        if all((band.astype(dtype) == band).all() for band in bands(values)):
            return dtype
    return values.dtype
