"""Products of a sparse matrix with many dense columns, taken a strip at a time.

A strip's row is two cache lines: 32 float32 or 16 float64 numbers. Its sums stay in registers,
and a whole strip stays in the processor's cache, where a wide array would be read from memory
once for every non-zero. The matrices are CSR, and nothing checks that the shapes agree.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from recbench.common.compiled import BOOL, FLOAT, kernel, reads, writes
from recbench.common.simd import aligned_rows, load_line, splat_line, store, width
from recbench.neighbors.csr import CSR, arrays_of

STRIP_BYTES = 128
_ROWS_TURNED_AT_ONCE = 128  # of a strip; they stay in the first-level cache


def new_strip(rows: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line; otherwise each row would touch three."""
    return aligned_rows(rows, STRIP_BYTES // np.dtype(dtype).itemsize, dtype)


def multiply(matrix: sparse.csr_array, strip: np.ndarray, out: np.ndarray) -> None:
    """out = matrix·strip."""
    _MULTIPLY[strip.itemsize](*arrays_of(matrix), strip, out, False, out, 1.0, 0.0, 0.0)


def recur(
    matrix: sparse.csr_array,
    strip: np.ndarray,
    current: np.ndarray,
    previous: np.ndarray,
    weights: tuple[float, float, float],
) -> None:
    """previous = a·matrix·strip + b·current + c·previous: a step of a three-term recurrence."""
    _MULTIPLY[strip.itemsize](*arrays_of(matrix), strip, previous, True, current, *weights)


def add_transposed(strip: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """out += stripᵀ·diag(scales), for as many of the strip's columns as `out` has rows."""
    _ADD_TRANSPOSED[strip.itemsize](strip, scales, out)


def _multiply(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    strip: np.ndarray,
    out: np.ndarray,
    blends: bool,
    other: np.ndarray,
    of_product: float,
    of_other: float,
    of_out: float,
) -> None:
    lanes = 2 * width(strip)
    a, b, c = splat_line(strip, of_product), splat_line(strip, of_other), splat_line(strip, of_out)
    for row in range(len(starts) - 1):
        # Two pairs of sums take turns, so that an entry need not wait for the one before it.
        low = high = next_low = next_high = splat_line(strip, 0)
        entry, stop = np.int64(starts[row]), np.int64(starts[row + 1])
        while entry < stop:
            at = 2 * lanes * columns[np.uint64(entry)]
            value = splat_line(strip, values[np.uint64(entry)])
            low = low + value * load_line(strip, at)
            high = high + value * load_line(strip, at + lanes)
            low, high, next_low, next_high = next_low, next_high, low, high
            entry += 1
        at = 2 * lanes * row
        for total in (low + next_low, high + next_high):
            if blends:
                total = a * total + b * load_line(other, at) + c * load_line(out, at)
            store(out, at, total)
            at += lanes


def _add_transposed(strip: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(strip), _ROWS_TURNED_AT_ONCE):
        stop = start + _ROWS_TURNED_AT_ONCE
        part, part_scales = strip[start:stop], scales[start:stop]
        for column in range(len(out)):
            target = out[column, start:stop]
            for n in range(len(part)):
                target[n] += part[n, column] * part_scales[n]


def _multiply_kernel(dtype: str) -> Any:
    read, written = reads(dtype, 2), writes(dtype, 2)
    return kernel(*CSR, read, written, BOOL, read, FLOAT, FLOAT, FLOAT)(_multiply)


_DTYPES = {4: "float32", 8: "float64"}  # by the bytes of a number
_MULTIPLY = {size: _multiply_kernel(dtype) for size, dtype in _DTYPES.items()}
_ADD_TRANSPOSED = {
    size: kernel(reads(dtype, 2), reads(dtype), writes(dtype, 2))(_add_transposed)
    for size, dtype in _DTYPES.items()
}
