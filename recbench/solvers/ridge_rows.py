"""Many small ridge regressions, one for each row of a sparse matrix.

Work arrays are flat, with rows `stride` apart. A stride is a whole number of tiles (two vectors),
and what pads a row is 0.
"""

from typing import Any

import numpy as np

from recbench.common.compiled import FLOAT, helper, kernel, reads, writes
from recbench.common.simd import load, splat, store, total, width

_GATHERED_ROWS = 64  # stay in the L1 cache
_LEAST_PIVOT = 1e-11  # relative; a direction that only rounding supports gets no weight


@helper
def _add_gram(data: np.ndarray, length: int, size: int, stride: int, out: np.ndarray) -> None:
    """out += dataᵀ·data on the tiles that reach the upper triangle, four rows at a time."""
    half = width(data)
    for top in range(0, size, 4):
        for left in range(top - top % (2 * half), stride, 2 * half):
            a = top * stride + left
            b, c, d = a + stride, a + 2 * stride, a + 3 * stride
            a0, a1, b0, b1 = load(out, a), load(out, a + half), load(out, b), load(out, b + half)
            c0, c1, d0, d1 = load(out, c), load(out, c + half), load(out, d), load(out, d + half)
            for t in range(length):
                x0, x1 = load(data, t * stride + left), load(data, t * stride + left + half)
                at = t * stride + top
                y = splat(data, data[np.uint64(at)])
                a0, a1 = a0 + y * x0, a1 + y * x1
                y = splat(data, data[np.uint64(at + 1)])
                b0, b1 = b0 + y * x0, b1 + y * x1
                y = splat(data, data[np.uint64(at + 2)])
                c0, c1 = c0 + y * x0, c1 + y * x1
                y = splat(data, data[np.uint64(at + 3)])
                d0, d1 = d0 + y * x0, d1 + y * x1
            for place, low, high in ((a, a0, a1), (b, b0, b1), (c, c0, c1), (d, d0, d1)):
                store(out, place, low)
                store(out, place + half, high)


@helper
def _inner_products(
    data: np.ndarray, size: int, length: int, apart: int, stride: int, out: np.ndarray
) -> None:
    """out = data·dataᵀ for `size` rows of `length`, one row against four at a time."""
    half = width(data)
    for a in range(size):
        b = a
        while b + 4 <= size:
            s0 = s1 = s2 = s3 = splat(data, 0)
            for k in range(0, length, half):
                x, at = load(data, a * apart + k), b * apart + k
                s0, s1 = s0 + x * load(data, at), s1 + x * load(data, at + apart)
                s2, s3 = s2 + x * load(data, at + 2 * apart), s3 + x * load(data, at + 3 * apart)
            for summed in (s0, s1, s2, s3):
                out[np.uint64(a * stride + b)] = out[np.uint64(b * stride + a)] = total(summed)
                b += 1
        while b < size:
            summed = splat(data, 0)
            for k in range(0, length, half):
                summed = summed + load(data, a * apart + k) * load(data, b * apart + k)
            out[np.uint64(a * stride + b)] = out[np.uint64(b * stride + a)] = total(summed)
            b += 1


@helper
def _gather(
    other: np.ndarray, columns: np.ndarray, first: int, count: int, apart: int, out: np.ndarray
) -> None:
    """Copy the rows of `other` that `count` cells name, from cell `first` on."""
    rank, half = other.shape[1], width(other)
    whole = rank - rank % half
    for t in range(count):
        source = other[np.uint32(columns[np.uint64(first + t)])]
        for k in range(0, whole, half):
            store(out, t * apart + k, load(source, k))
        for k in range(whole, rank):
            out[np.uint64(t * apart + k)] = source[np.uint64(k)]


@helper
def _add_rows(
    scales: np.ndarray,
    first: int,
    count: int,
    data: np.ndarray,
    length: int,
    apart: int,
    out: np.ndarray,
) -> None:
    """out += scales[first : first + count]·data."""
    for k in range(0, length, width(data)):
        summed = load(out, k)
        for t in range(count):
            summed = summed + splat(data, scales[np.uint64(first + t)]) * load(data, t * apart + k)
        store(out, k, summed)


@helper
def _solve(
    system: np.ndarray, size: int, stride: int, weight: float, ridge: float, work: np.ndarray
) -> None:
    """Solve (weight·system + ridge·I)·x = work[0] into work[1], by Uᵀ·D⁻¹·U in place."""
    half = width(system)
    right, x, inverse, forward = work[0], work[1], work[2], work[3]
    for j in range(size):
        row, diagonal = j * stride, np.uint64(j * stride + j)
        least = _LEAST_PIVOT * (weight * system[diagonal] + ridge)
        first = j - j % (2 * half)
        for left in range(first, stride, 2 * half):
            low = splat(system, weight) * load(system, row + left)
            high = splat(system, weight) * load(system, row + left + half)
            for k in range(j):
                at = k * stride
                y = splat(system, system[np.uint64(at + j)] * inverse[np.uint64(k)])
                low, high = (
                    low - y * load(system, at + left),
                    high - y * load(system, at + left + half),
                )
            store(system, row + left, low)
            store(system, row + left + half, high)
        pivot = system[diagonal] + ridge
        inverse[j] = 1 / pivot if pivot > least else 0.0
        forward[j] = right[j]
        y = splat(system, right[j] * inverse[j])
        for left in range(first, stride, half):
            store(right, left, load(right, left) - y * load(system, row + left))
    x[:stride] = 0
    for j in range(size - 1, -1, -1):
        known = splat(system, 0)
        for left in range(j - j % half, stride, half):
            known = known + load(system, j * stride + left) * load(x, left)
        x[j] = (forward[j] - total(known)) * inverse[j]


def _solve_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    other: np.ndarray,
    ridge: np.ndarray,
    gram_weight: float,
    value_weight: float,
    out: np.ndarray,
) -> None:
    rank, half = other.shape[1], width(other)
    widest = rank + -rank % (2 * half)
    gathered = np.zeros(max(_GATHERED_ROWS, rank) * widest, other.dtype)
    system, work = np.empty(widest * widest, other.dtype), np.empty((4, widest), other.dtype)
    right, x = work[0], work[1]
    for row in range(len(out)):
        start, n = starts[row], starts[row + 1] - starts[row]
        size = min(n, rank)
        stride = size + -size % (2 * half)
        system[: (size + -size % 4) * stride] = 0
        right[:stride] = 0
        if n >= rank:
            for offset in range(start, start + n, _GATHERED_ROWS):
                taken = min(_GATHERED_ROWS, start + n - offset)
                _gather(other, columns, offset, taken, widest, gathered)
                _add_gram(gathered, taken, size, stride, system)
                _add_rows(values, offset, taken, gathered, rank, widest, right)
            _solve(system, size, stride, gram_weight, ridge[row], work)
        else:
            _gather(other, columns, start, n, widest, gathered)
            _inner_products(gathered, n, rank, widest, stride, system)
            for t in range(n):
                right[t] = values[np.uint64(start + t)]
            _solve(system, size, stride, gram_weight, ridge[row], work)
            for t in range(n):
                right[t] = x[t]
            x[:] = 0
            _add_rows(right, 0, n, gathered, rank, widest, x)
        for k in range(rank):
            out[row, k] = value_weight * x[k]


def _compiled(dtype: str) -> Any:
    cells = reads("int64"), reads("int32"), reads("float64")
    settings = reads("float64"), FLOAT, FLOAT
    return kernel(*cells, reads(dtype, 2), *settings, writes(dtype, 2))(_solve_rows)


_KERNELS = {np.dtype(dtype): _compiled(dtype) for dtype in ("float32", "float64")}


def solve_rows(
    cells: tuple[np.ndarray, np.ndarray, np.ndarray],
    other: np.ndarray,
    ridge: np.ndarray,
    weights: tuple[float, float],
    out: np.ndarray,
) -> None:
    """out[row] = (g·FᵀF + ridge[row]·I)⁻¹ · Fᵀ·(v·y), for (g, v) = `weights`.

    `cells` is (starts, columns, values). F holds the rows of `other` that the row's cells name,
    and y their values. With fewer cells than the rank, the equal Fᵀ·(g·FFᵀ + ridge·I)⁻¹·(v·y) is
    the smaller system; in a long tail that is nearly every row.
    """
    _KERNELS[other.dtype](*cells, other, ridge, *weights, out)
