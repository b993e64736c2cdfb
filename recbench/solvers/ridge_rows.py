"""Many small ridge regressions, one for each row of a sparse matrix."""

import numpy as np

from recbench.compiled import FLOAT, INT, kernel, reads, writes

_GATHERED_ROWS = 256
_SMALLEST_BLAS_PRODUCT = 8  # rows; under this a call costs more than the loops
_LEAST_PIVOT = 1e-11  # relative; a direction that only rounding supports gets no weight


@kernel(writes("float64", 2), writes("float64"))
def _solve_in_place(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Cholesky solve from the lower triangle of a positive semi-definite matrix."""
    size = len(vector)
    for j in range(size):
        pivot_row = matrix[j]
        pivot, value = pivot_row[j], vector[j]
        for k in range(j):
            pivot -= pivot_row[k] * pivot_row[k]
            value -= pivot_row[k] * vector[k]
        inverse = 1 / np.sqrt(pivot) if pivot > _LEAST_PIVOT * pivot_row[j] else 0.0
        pivot_row[j], vector[j] = inverse, value * inverse
        i = j + 1
        while i + 4 <= size:  # four rows at once share the loads of the pivot row
            a, b, c, d = matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]
            sum_a = sum_b = sum_c = sum_d = 0.0
            for k in range(j):
                sum_a += a[k] * pivot_row[k]
                sum_b += b[k] * pivot_row[k]
                sum_c += c[k] * pivot_row[k]
                sum_d += d[k] * pivot_row[k]
            a[j], b[j] = (a[j] - sum_a) * inverse, (b[j] - sum_b) * inverse
            c[j], d[j] = (c[j] - sum_c) * inverse, (d[j] - sum_d) * inverse
            i += 4
        for last in range(i, size):
            a, sum_a = matrix[last], 0.0
            for k in range(j):
                sum_a += a[k] * pivot_row[k]
            a[j] = (a[j] - sum_a) * inverse
    for j in range(size - 1, -1, -1):
        pivot_row = matrix[j]
        value = vector[j] * pivot_row[j]
        vector[j] = value
        for k in range(j):
            vector[k] -= value * pivot_row[k]


@kernel(
    reads("int64"), reads("int32"), reads("float64"), reads("float64", 2), reads("float64"),
    FLOAT, FLOAT, INT, INT, writes("float64", 2),
)  # fmt: skip
def solve_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    other: np.ndarray,
    ridge: np.ndarray,
    gram_weight: float,
    value_weight: float,
    first: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """out[row] = (gram_weight·FᵀF + ridge[row]·I)⁻¹ · Fᵀ·(value_weight·y).

    F holds the rows of `other` that the row's cells name, and y their values. With fewer cells
    than the rank, the equal Fᵀ·(gram_weight·FFᵀ + ridge·I)⁻¹·y is the smaller system; in a long
    tail that is nearly every row.
    """
    rank = other.shape[1]
    gathered = np.empty((max(_GATHERED_ROWS, rank), rank))
    cells, part, dual = np.empty(rank * rank), np.empty((rank, rank)), np.empty(rank)
    for row in range(first, stop):
        start, n = starts[row], starts[row + 1] - starts[row]
        solution = out[row]
        solution[:] = 0
        size = min(n, rank)
        system = cells[: size * size].reshape(size, size)
        if n < rank:
            for a in range(n):
                source, target = other[columns[start + a]], gathered[a]
                for k in range(rank):
                    target[k] = source[k]
                dual[a] = value_weight * values[start + a]
            if n >= _SMALLEST_BLAS_PRODUCT:
                np.dot(gathered[:n], gathered[:n].T, system)
            else:
                for a in range(n):
                    for b in range(a + 1):
                        total = 0.0
                        for k in range(rank):
                            total += gathered[a, k] * gathered[b, k]
                        system[a, b] = total
        else:
            for offset in range(0, n, len(gathered)):
                taken = min(len(gathered), n - offset)
                for a in range(taken):
                    source, target = other[columns[start + offset + a]], gathered[a]
                    value = value_weight * values[start + offset + a]
                    for k in range(rank):
                        target[k] = source[k]
                        solution[k] += value * source[k]
                np.dot(gathered[:taken].T, gathered[:taken], part if offset else system)
                if offset:
                    system += part
        for a in range(size):
            line = system[a]
            for b in range(a + 1):
                line[b] *= gram_weight
            line[a] += ridge[row]
        _solve_in_place(system, dual[:n] if n < rank else solution)
        if n < rank:
            for a in range(n):
                source, value = gathered[a], dual[a]
                for k in range(rank):
                    solution[k] += value * source[k]
