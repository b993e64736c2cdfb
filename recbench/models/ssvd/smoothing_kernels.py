"""The inner loops of smoothing. `sums[u, 0]` is a numerator and `sums[u, 1]` its denominator."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from recbench.common.compiled import FLOAT, INT, kernel, reads, writes
from recbench.neighbors.csr import CSR

NO_EVIDENCE = 1e-30  # a smaller denominator is made of float32 underflow


@kernel(
    reads("int32"), reads("int32"), reads("float32"), reads("float32", 2), INT, writes("float32", 3)
)
def add_ratings(
    user: np.ndarray,
    item: np.ndarray,
    value: np.ndarray,
    weights: np.ndarray,
    offset: int,
    sums: np.ndarray,
) -> None:
    """Add each rating to its user's row, by the weights that its item has for the panel's items."""
    width = sums.shape[2]
    n = 0
    while n < len(user):
        numerator, denominator = sums[user[n], 0], sums[user[n], 1]
        a, x = weights[item[n], offset : offset + width], value[n]
        if n + 1 < len(user) and user[n + 1] == user[n]:
            # Two ratings at once halve the stores, which are the bottleneck.
            b, y = weights[item[n + 1], offset : offset + width], value[n + 1]
            for j in range(width):
                first, second = a[j], b[j]
                numerator[j] += x * first + y * second
                denominator[j] += first + second
            n += 2
        else:
            for j in range(width):
                first = a[j]
                numerator[j] += x * first
                denominator[j] += first
            n += 1


@kernel(reads("int64"), reads("int32"), reads("float32"), reads("float32", 2), writes("float32", 2))
def add_neighbours(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    panel: np.ndarray,
    out: np.ndarray,
) -> None:
    """out += (rows of a sparse matrix) · panel."""
    for u in range(len(out)):
        row = out[u]
        for entry in range(starts[u], starts[u + 1]):
            weight, other = weights[entry], panel[neighbours[entry]]
            for j in range(len(row)):
                row[j] += weight * other[j]


@kernel(
    reads("float32", 3),
    FLOAT,
    reads("float64", 2),
    reads("float64", 2),
    FLOAT,
    writes("float32", 2),
)
def divide(
    sums: np.ndarray,
    scale: float,
    user_prior: np.ndarray,
    item_prior: np.ndarray,
    shrinkage: float,
    out: np.ndarray,
) -> None:
    """Fill a block of y."""
    width = item_prior.shape[1]
    priors = np.empty(width)
    for u in range(len(sums)):
        numerator, denominator, row = sums[u, 0], sums[u, 1], out[u]
        priors[:] = 0
        for k in range(len(item_prior)):
            of_user, of_items = user_prior[u, k], item_prior[k]
            for j in range(width):
                priors[j] += of_user * of_items[j]
        for j in range(width):
            prior = priors[j]
            total = denominator[j] + shrinkage
            mean = (scale * numerator[j] + shrinkage * prior) / total
            row[j] = mean if total >= NO_EVIDENCE else prior


@kernel(
    *CSR, reads("int64"), reads("int32"), reads("float32", 2),
    FLOAT, reads("float64", 2), reads("float64", 2), FLOAT,
)  # fmt: skip
def smooth_rows(
    starts: np.ndarray, neighbours: np.ndarray, weights: np.ndarray,
    panel_starts: np.ndarray, panel_columns: np.ndarray, panel_sums: np.ndarray,
    scale: float, user_prior: np.ndarray, item_prior: np.ndarray, shrinkage: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """A block of y less the prior, as sorted CSR, from rows of A and a sparse panel."""
    height, width, most = len(user_prior), len(item_prior), 0
    for u in range(height):
        terms = 0
        for other in neighbours[starts[u] : starts[u + 1]]:
            terms += panel_starts[other + 1] - panel_starts[other]
        most += min(terms, width)
    values, columns = np.empty(most, np.float32), np.empty(most, np.int32)
    ends, count = np.zeros(height + 1, np.int32), np.uint64(0)
    # A bit for each column that is reached gives them back in order, with no sort.
    sums, reached = np.zeros((width, 2), np.float32), np.zeros(width // 64 + 1, np.uint64)
    one = np.uint64(1)
    for u in range(height):
        for entry in range(starts[u], starts[u + 1]):
            weight, other = weights[entry], neighbours[entry]
            for at in range(np.uint64(panel_starts[other]), np.uint64(panel_starts[other + 1])):
                j = np.uint64(panel_columns[at])
                sums[j, 0] += weight * panel_sums[at, 0]
                sums[j, 1] += weight * panel_sums[at, 1]
                reached[j >> np.uint64(6)] |= one << (j & np.uint64(63))
        first = count
        for n in range(len(reached)):
            word, reached[n] = reached[n], 0
            while word:
                columns[count] = 64 * n + np.int64(trailing_zeros(word))  # type: ignore[call-arg]
                count += one
                word &= word - one
        last, count = count, first
        for at in range(first, last):
            j, prior = np.uint64(columns[at]), 0.0
            for k in range(item_prior.shape[1]):
                prior += user_prior[u, k] * item_prior[j, k]
            total = sums[j, 1] + shrinkage
            value = np.float32((scale * sums[j, 0] - sums[j, 1] * prior) / total)
            sums[j, 0] = sums[j, 1] = 0
            values[count], columns[count] = value, j
            count += np.uint64((total >= NO_EVIDENCE) & (value != 0))
        ends[u + 1] = count
    return values[:count], columns[:count], ends
