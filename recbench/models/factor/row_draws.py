"""A draw from the posterior of a Bayesian linear regression, for each row of a sparse matrix.

The systems are too small to fill a vector, so eight rows are factorised side by side, one in each
lane. Only lower triangles are formed. A system's right-hand side is its last row, so that the
factorisation does the forward substitution too.
"""

from typing import Any

import numpy as np

from recbench.blocks.engine import Engine
from recbench.common.compiled import helper, kernel, reads, writes
from recbench.common.simd import aligned_rows, load_line, splat_line, store
from recbench.solvers.csr import Arrays, CsrRows

_LANES = 8  # float64 values in a cache line
_TILE_ROWS = 6  # as many lines as AVX2's registers can sum at once
_GATHERED_ROWS = 64  # stay in the L1 cache


@helper
def _spread(data: np.ndarray, at: int) -> Any:
    """In every lane, the element that lies `at` places from the start of the matrix."""
    return splat_line(data, data[0, np.uint64(at)])


@helper
def _add_gram(data: np.ndarray, count: int, size: int, out: np.ndarray) -> None:
    """out += dataᵀ·data over `count` rows, on tiles that cover rows 0 to `size` of the triangle."""
    stride = data.shape[1]
    for left in range(0, size, _LANES):
        for top in range(left, size + 1, _TILE_ROWS):
            a = b = c = d = e = f = splat_line(data, 0)
            for t in range(count):
                x, y = load_line(data, t * stride + left), t * stride + top
                a, b = a + _spread(data, y) * x, b + _spread(data, y + 1) * x
                c, d = c + _spread(data, y + 2) * x, d + _spread(data, y + 3) * x
                e, f = e + _spread(data, y + 4) * x, f + _spread(data, y + 5) * x
            at = top * stride + left
            for line in (a, b, c, d, e, f):
                store(out, at, load_line(out, at) + line)
                at += stride


@helper
def _draw(systems: np.ndarray, normals: np.ndarray) -> None:
    """For each lane's L·Lᵀ and b, overwrite the normals z with L⁻ᵀ·(L⁻¹·b + z)."""
    size = len(normals)
    apart = size * _LANES
    for j in range(size):
        for i in range(j, size + 1):
            line = load_line(systems, i * apart + j * _LANES)
            for k in range(0, j * _LANES, _LANES):
                line = line - load_line(systems, i * apart + k) * load_line(systems, j * apart + k)
            if i > j:
                line = line * load_line(systems, j * apart + j * _LANES)
            store(systems, i * apart + j * _LANES, line)
            if i == j:  # the diagonal is kept inverted
                for lane in range(_LANES):
                    systems[j, j, lane] = 1 / np.sqrt(systems[j, j, lane])
    for j in range(size - 1, -1, -1):
        at = j * _LANES
        line = load_line(normals, at) + load_line(systems, size * apart + at)
        for i in range(j + 1, size):
            line = line - load_line(systems, i * apart + at) * load_line(normals, i * _LANES)
        store(normals, at, line * load_line(systems, j * apart + at))


@kernel(
    reads("int64"), reads("int32"), reads("float64"), reads("float64", 2), reads("float64"),
    reads("float64", 2), reads("float64", 2), *[writes("float64", 2)] * 4,
)  # fmt: skip
def _draw_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    design: np.ndarray,
    weights: np.ndarray,
    precision: np.ndarray,
    pulls: np.ndarray,
    gathered: np.ndarray,
    gram: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    size, length, stride = out.shape[1], design.shape[1], gathered.shape[1]
    lanes, systems = work[:size], work[size:].reshape(size + 1, size, _LANES)
    for first in range(0, len(out), _LANES):
        taken = min(_LANES, len(out) - first)
        for lane in range(taken):
            row = first + lane
            for at in range(0, gram.size, _LANES):
                store(gram, at, splat_line(gram, 0))
            for start in range(starts[row], starts[row + 1], _GATHERED_ROWS):
                count = min(_GATHERED_ROWS, starts[row + 1] - start)
                for t in range(count):
                    column, value = np.uint32(columns[start + t]), values[start + t]
                    for k in range(0, length, _LANES):
                        store(gathered, t * stride + k, load_line(design, column * length + k))
                    gathered[t, size] = design[column, size - 1] * value - design[column, size]
                _add_gram(gathered, count, size, gram)
            weight = weights[row]
            for i in range(size):
                for j in range(i + 1):
                    systems[i, j, lane] = weight * gram[i, j] + precision[i, j]
                systems[size, i, lane] = weight * gram[size, i] + pulls[row, i]
                lanes[i, lane] = out[row, i]
        _draw(systems, lanes)
        for lane in range(taken):
            for i in range(size):
                out[first + lane, i] = lanes[i, lane]


def draw_rows(
    side: CsrRows,
    other: np.ndarray,
    weights: tuple[np.ndarray, np.ndarray],
    prior: tuple[np.ndarray, np.ndarray],
    normals: np.ndarray,
    engine: Engine,
) -> np.ndarray:
    """Each row's factors and offset, from one row of standard `normals`, which is overwritten.

    A cell's value is the product of its row's and its column's factors, plus both offsets and
    noise. `other` holds the columns' factors and offsets. The noise's precision is the row's
    weight times the column's. The `prior` is each row's mean, and the precision of all.
    """
    (own_weights, other_weights), (means, precision) = weights, prior
    size, roots, pulls = other.shape[1], np.sqrt(other_weights)[:, None], means @ precision
    design = aligned_rows(len(other), size + 1, np.float64)
    design[:, : size - 1], design[:, size - 1], design[:, size] = other[:, :-1], 1, other[:, -1]
    design *= roots

    def of_band(cells: Arrays, rows: slice) -> None:
        reach = size + _TILE_ROWS  # of the last tile
        shapes = (_GATHERED_ROWS, reach), (reach, reach), (size * (size + 2), _LANES)
        gathered, gram, work = (aligned_rows(n, length, np.float64) for n, length in shapes)
        terms = design, own_weights[rows], precision, pulls[rows]
        _draw_rows(*cells, *terms, gathered, gram, work, normals[rows])

    side.map(engine, size**2 / 2, of_band)
    return normals
