"""Products of a CSR block with factors, in time that follows its entries.

The factors are float32 with rows as `simd.padded` makes them, so that a row is whole vectors.
"""

import numpy as np

from recbench.common.compiled import kernel, reads, writes
from recbench.common.simd import LINE, load, splat, store, width

_CSR = reads("float32"), reads("int32"), reads("int32")


@kernel(*_CSR, reads("float32", 2), writes("float32", 2))
def add_transposed_product(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, left: np.ndarray, out: np.ndarray
) -> None:
    """out += blockᵀ·left."""
    length, lanes = left.shape[1], width(left)
    for row in range(len(left)):
        for offset in range(0, length, LINE):
            at = row * length + offset
            first, second = load(left, at), load(left, at + lanes)
            for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                to, value = indices[entry] * length + offset, splat(left, data[entry])
                store(out, to, load(out, to) + value * first)
                store(out, to + lanes, load(out, to + lanes) + value * second)


@kernel(*_CSR, reads("float32", 2), writes("float64", 2))
def add_product(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """out += block·right, where `out` has no padding."""
    length, lanes = right.shape[1], width(right)
    sums = np.empty(length, np.float32)
    for row in range(len(out)):
        if indptr[row] == indptr[row + 1]:
            continue
        for offset in range(0, length, LINE):
            first = second = splat(right, 0)
            for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                at, value = indices[entry] * length + offset, splat(right, data[entry])
                first = first + value * load(right, at)
                second = second + value * load(right, at + lanes)
            store(sums, offset, first)
            store(sums, offset + lanes, second)
        for column in range(out.shape[1]):
            out[row, column] += sums[column]
