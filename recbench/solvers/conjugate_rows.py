"""The ridge regressions of `ridge_rows` by conjugate gradients, for well-conditioned rows.

An iteration costs cells × rank, where forming a row's system costs cells × rank². All arrays of
factors are float32, with rows of whole cache lines that are filled up with zeros.
"""

import numpy as np

from recbench.common.compiled import FLOAT32, helper, kernel, reads, writes
from recbench.common.simd import LINE, aligned_rows, load_line, splat_line, store, total

# Of the residual, and so of the error, as a share of the solution. Factorising in float32 leaves
# about as much.
_TOLERANCE = 1e-5


@helper
def _add_weighted_rows(
    other: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
    x: np.ndarray,
    of_score: float,
    of_value: float,
    out: np.ndarray,
) -> None:
    """out += Σ (of_score·f·x + of_value·y)·f over these cells, four at a time."""
    length, last = other.shape[1], stop - 1
    for cell in range(start, stop, 4):
        # Past the end, the last cell stands in with no weight.
        i, j = np.uint64(cell), np.uint64(min(cell + 1, last))
        m, n = np.uint64(min(cell + 2, last)), np.uint64(min(cell + 3, last))
        a, b = columns[i] * length, columns[j] * length
        c, d = columns[m] * length, columns[n] * length
        sa = sb = sc = sd = splat_line(x, 0)
        for k in range(0, length, LINE):
            line = load_line(x, k)
            sa, sb = sa + line * load_line(other, a + k), sb + line * load_line(other, b + k)
            sc, sd = sc + line * load_line(other, c + k), sd + line * load_line(other, d + k)
        sa = splat_line(x, of_score * total(sa) + of_value * values[i])
        sb = splat_line(x, of_score * total(sb) + of_value * values[j] if i < j else np.float32(0))
        sc = splat_line(x, of_score * total(sc) + of_value * values[m] if j < m else np.float32(0))
        sd = splat_line(x, of_score * total(sd) + of_value * values[n] if m < n else np.float32(0))
        for k in range(0, length, LINE):
            first = load_line(out, k) + sa * load_line(other, a + k) + sb * load_line(other, b + k)
            store(out, k, first + sc * load_line(other, c + k) + sd * load_line(other, d + k))


@helper
def _mix(a: float, x: np.ndarray, b: float, y: np.ndarray, out: np.ndarray) -> float:
    """out = a·x + b·y, and its squared length."""
    squares = splat_line(x, 0)
    for k in range(0, len(out), LINE):
        line = splat_line(x, a) * load_line(x, k) + splat_line(x, b) * load_line(y, k)
        store(out, k, line)
        squares = squares + line * line
    return total(squares)


@helper
def _dot(x: np.ndarray, y: np.ndarray) -> float:
    products = splat_line(x, 0)
    for k in range(0, len(x), LINE):
        products = products + load_line(x, k) * load_line(y, k)
    return total(products)


_CELLS = reads("int64"), reads("int32"), reads("float32")


@kernel(*_CELLS, reads("float32", 2), *[FLOAT32] * 3, *[writes("float32", 2)] * 2)
def _move_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    other: np.ndarray,
    gram_weight: float,
    value_weight: float,
    share: float,
    work: np.ndarray,
    own: np.ndarray,
) -> None:
    x, residual, direction, curved = work[0], work[1], work[2], work[3]
    zero, one = np.float32(0), np.float32(1)
    for row in range(len(own)):
        start, stop, before = starts[row], starts[row + 1], own[row]
        size = _mix(one, before, zero, before, x)
        _mix(-one, x, zero, x, residual)
        _add_weighted_rows(
            other, columns, values, start, stop, x, -gram_weight, value_weight, residual
        )
        left = _mix(one, residual, zero, residual, direction)
        for _ in range(2 * len(x)):
            if not left > _TOLERANCE**2 * size:
                break
            _mix(one, direction, zero, direction, curved)
            _add_weighted_rows(
                other, columns, values, start, stop, direction, gram_weight, zero, curved
            )
            step = left / _dot(direction, curved)
            size = _mix(one, x, step, direction, x)
            earlier, left = left, _mix(one, residual, -step, curved, residual)
            _mix(one, residual, left / earlier, direction, direction)
        _mix(one - share, before, share, x, before)


def move_rows(
    cells: tuple[np.ndarray, np.ndarray, np.ndarray],
    other: np.ndarray,
    weights: tuple[float, float],
    share: float,
    own: np.ndarray,
) -> None:
    """Move each row of `own` this share of the way to what `solve_rows` gives for a ridge of 1."""
    (starts, columns, values), work = cells, aligned_rows(4, own.shape[1])
    _move_rows(starts, columns, values.astype(np.float32), other, *weights, share, work, own)
