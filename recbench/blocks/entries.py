"""Counts and converts a block's entries, which are the cells that differ from the fill value."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from recbench.common.compiled import FLOAT, INT, jitable, kernel, reads, writes

_ONE = np.uint64(1)
_WORDS_AT_ONCE = 32  # their cells stay in the first-level cache


class Csr(NamedTuple):
    data: np.ndarray
    indices: np.ndarray  # int32, like `indptr`
    indptr: np.ndarray


class Masked(NamedTuple):
    """A padded block's entries, row by row."""

    mask: np.ndarray  # uint64 words, with a bit for each cell from the lowest on
    data: np.ndarray


def measure(values: np.ndarray, fill: float) -> tuple[int, float, float]:
    """The number of entries in a vector, their sum of squares and their largest magnitude."""
    return _MEASURE[values.dtype](values, fill)


@jitable
def are_entries(values: Any, fill: float) -> Any:
    """If the fill value is NaN, every number is an entry."""
    return (values != fill) & ((fill == fill) | (values == values))


def mask_of(block: np.ndarray, fill: float) -> tuple[np.ndarray, int]:
    """The mask of a block's entries, and their number."""
    mask = np.empty(-(-block.size // 64), np.uint64)
    return mask, _MARK[block.dtype](block.ravel(), fill, mask)


def to_masked(block: np.ndarray, mask: np.ndarray, count: int) -> Masked:
    values = np.empty(count, block.dtype)
    _GATHER[block.dtype](mask, block.ravel(), values)
    return Masked(mask, values)


def to_csr(block: np.ndarray, mask: np.ndarray, count: int) -> Csr:
    indices, indptr = np.empty(count, np.int32), np.empty(len(block) + 1, np.int32)
    _locate(mask, block.shape[1], indices, indptr)
    return Csr(to_masked(block, mask, count).data, indices, indptr)


def to_dense(entries: Csr | Masked, fill: float, out: np.ndarray) -> None:
    if isinstance(entries, Csr):
        _SCATTER[out.dtype](*entries, fill, out)
    else:
        _UNMASK[out.dtype](*entries, fill, out)


def _measure(values: np.ndarray, fill_value: float) -> tuple[int, float, float]:
    entries, energy, fill = 0, 0.0, values.dtype.type(fill_value)
    largest_bits: Any = 0  # non-negative floats order as their bits do, and this vectorises
    for j in range(len(values)):
        counts = are_entries(values[j], fill)
        value = np.float64(values[j]) if counts else 0.0
        entries += counts
        energy += value * value
        largest_bits = max(largest_bits, np.float64(abs(value)).view(np.int64))
    return entries, energy, float(np.int64(largest_bits).view(np.float64))


def _scatter(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, fill: float, out: np.ndarray
) -> None:
    for i in range(len(out)):
        row = out[i]
        row[:] = fill
        for entry in range(indptr[i], indptr[i + 1]):
            row[indices[entry]] = data[entry]


def _mark(cells: np.ndarray, fill_value: float, mask: np.ndarray) -> int:
    count, fill = 0, cells.dtype.type(fill_value)
    for word in range(len(mask)):
        run, bits = cells[64 * word : 64 * word + 64], np.uint64(0)
        for bit in range(len(run)):
            is_entry = are_entries(run[bit], fill)
            bits |= np.uint64(is_entry) << np.uint64(bit)
            count += is_entry
        mask[word] = bits
    return count


@kernel(reads("uint64"), INT, writes("int32"), writes("int32"))
def _locate(mask: np.ndarray, width: int, indices: np.ndarray, indptr: np.ndarray) -> None:
    entry = row = indptr[0] = 0
    for word in range(len(mask)):
        bits = mask[word]
        while bits:
            cell = 64 * word + np.int64(trailing_zeros(bits))  # type: ignore[call-arg]
            while cell >= (row + 1) * width:
                row += 1
                indptr[row] = entry
            indices[entry] = cell - row * width
            bits &= bits - _ONE
            entry += 1
    indptr[row + 1 :] = entry


def _gather(mask: np.ndarray, cells: np.ndarray, values: np.ndarray) -> None:
    entry = np.uint64(0)  # unsigned, which spares the test for a negative index
    for word in range(len(mask)):
        bits, first = mask[word], np.uint64(64 * word)
        while bits:
            values[entry] = cells[first + trailing_zeros(bits)]  # type: ignore[call-arg]
            bits &= bits - _ONE
            entry += _ONE


def _unmask(mask: np.ndarray, values: np.ndarray, fill: float, out: np.ndarray) -> None:
    cells, entry = out.reshape(-1), np.uint64(0)
    for start in range(0, len(mask), _WORDS_AT_ONCE):
        cells[64 * start : 64 * (start + _WORDS_AT_ONCE)] = fill
        for word in range(start, min(start + _WORDS_AT_ONCE, len(mask))):
            bits, first = mask[word], np.uint64(64 * word)
            while bits:
                cells[first + trailing_zeros(bits)] = values[entry]  # type: ignore[call-arg]
                bits &= bits - _ONE
                entry += _ONE


def _by_dtype(function: Callable[..., Any], types: Callable[[str], tuple[Any, ...]]) -> Any:
    return {np.dtype(name): kernel(*types(name))(function) for name in ("float32", "float64")}


_MEASURE = _by_dtype(_measure, lambda t: (reads(t), FLOAT))
_SCATTER = _by_dtype(_scatter, lambda t: (reads(t), *[reads("int32")] * 2, FLOAT, writes(t, 2)))
_MARK = _by_dtype(_mark, lambda t: (reads(t), FLOAT, writes("uint64")))
_GATHER = _by_dtype(_gather, lambda t: (reads("uint64"), reads(t), writes(t)))
_UNMASK = _by_dtype(_unmask, lambda t: (reads("uint64"), reads(t), FLOAT, writes(t, 2)))
