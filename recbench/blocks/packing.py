"""Converts a block to the kind that stores it cheapest, and back.

A block's entries are its cells that differ from the layout's fill value.

A block with no entry is absent. It is sparse if at most one cell in 32 is an entry, masked (a bit
for each cell, and the entries' values) if at most half are, and otherwise dense. Dense blocks are
compressed with LZ4. Masked ones are not, which saves time and costs up to half as much disk again.
A symmetric matrix keeps only the blocks on and above its diagonal.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import sparse

from recbench.blocks.chunks import Block
from recbench.blocks.encoding import Csr, Masked, Packed
from recbench.blocks.layout import Layout, Position
from recbench.common.compiled import FLOAT, INT, jitable, kernel, reads, writes

_ONE = np.uint64(1)
_WORDS_AT_ONCE = 32  # their cells stay in the first-level cache


def pack(block: Block | None, position: Position, layout: Layout) -> Packed:
    """A block, or None for an empty one, padded and without the diagonal that a layout implies."""
    (row, column), extent = position, layout.extent(*position)
    if layout.symmetric and row > column:
        raise ValueError(f"a symmetric store has no block {position} below its diagonal")
    if block is None:
        return no_entries(layout)
    if block.shape != extent:
        raise ValueError(f"block {position} must have the shape {extent}, not {block.shape}")
    drops_diagonal = layout.implies_diagonal(row, column)
    if layout.capacity is not None or (sparse.issparse(block) and layout.fill == 0):
        csr = _canonical(sparse.csr_array(block, dtype=layout.dtype), drops_diagonal)
        if csr.nnz <= layout.sparse_capacity:
            indptr = np.full(layout.block_shape[0] + 1, csr.nnz, np.int32)
            indptr[: len(csr.indptr)] = csr.indptr
            return Csr(np.ascontiguousarray(csr.data), csr.indices.astype(np.int32), indptr)
        if layout.capacity is not None:
            raise ValueError(f"a block's {csr.nnz} entries are past the layout's capacity")
    dense = block if isinstance(block, np.ndarray) else block.toarray()
    return _cheapest(_padded(dense, layout, drops_diagonal), layout)


def no_entries(layout: Layout) -> Csr:
    indptr = np.zeros(layout.block_shape[0] + 1, np.int32)
    return Csr(np.empty(0, layout.dtype), np.empty(0, np.int32), indptr)


def statistics(block: Packed, layout: Layout) -> tuple[int, float, float]:
    """The number of a block's entries, their sum of squares and their largest magnitude."""
    values = block.ravel() if isinstance(block, np.ndarray) else block.data
    return _MEASURE[values.dtype](values, layout.fill)


def unpack(block: Packed, fill: float, out: np.ndarray) -> np.ndarray:
    """Write all cells of the padded block to `out`, and return it."""
    if isinstance(block, Csr):
        _SCATTER[out.dtype](*block, fill, out)
    elif isinstance(block, Masked):
        _UNMASK[out.dtype](*block, fill, out)
    elif block is not out:
        np.copyto(out, block)
    return out


def _canonical(csr: sparse.csr_array, drops_diagonal: bool) -> sparse.csr_array:
    if drops_diagonal or not (csr.has_canonical_format and csr.data.all()):
        csr = csr.copy()
        csr.sum_duplicates()
        if drops_diagonal:
            csr.data[csr.indices == np.repeat(np.arange(csr.shape[0]), np.diff(csr.indptr))] = 0
        csr.eliminate_zeros()
    return csr


def _padded(block: np.ndarray, layout: Layout, drops_diagonal: bool) -> np.ndarray:
    drops_diagonal = drops_diagonal and bool(_are_entries(block.diagonal(), layout.fill).any())
    if block.shape == layout.block_shape and not drops_diagonal:
        return np.ascontiguousarray(block, layout.dtype)
    padded, (height, width) = np.empty(layout.block_shape, layout.dtype), block.shape
    padded[:height, :width] = block
    padded[height:] = padded[:height, width:] = layout.fill
    if drops_diagonal:
        np.fill_diagonal(padded, layout.fill)
    return padded


def _cheapest(block: np.ndarray, layout: Layout) -> Packed:
    mask = np.empty(-(-block.size // 64), np.uint64)
    count = _MARK[block.dtype](block.ravel(), layout.fill, mask)
    if count > max(layout.masked_capacity, layout.sparse_capacity):
        return block
    values = np.empty(count, block.dtype)
    _GATHER[block.dtype](mask, block.ravel(), values)
    if count > layout.sparse_capacity:
        return Masked(mask, values)
    indices, indptr = np.empty(count, np.int32), np.empty(len(block) + 1, np.int32)
    _locate(mask, block.shape[1], indices, indptr)
    return Csr(values, indices, indptr)


@jitable
def _are_entries(values: Any, fill: float) -> Any:
    """If the fill value is NaN, every number is an entry."""
    return (values != fill) & ((fill == fill) | (values == values))


def _measure(values: np.ndarray, fill_value: float) -> tuple[int, float, float]:
    entries, energy, fill = 0, 0.0, values.dtype.type(fill_value)
    largest_bits: Any = 0  # non-negative floats order as their bits do, and this vectorises
    for j in range(len(values)):
        counts = _are_entries(values[j], fill)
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
            is_entry = _are_entries(run[bit], fill)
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
