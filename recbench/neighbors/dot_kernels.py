"""The kernels of `DotProduct`. They check no bounds."""

import numpy as np

from recbench.common.compiled import BOOL, helper, kernel, reads, writes
from recbench.neighbors.csr import CSR
from recbench.neighbors.heap import LISTS, offer, offer_descending, rounded, sort_heap

_RUN = 64  # estimates tested at once against the worst score that is kept
_OFFSETS = reads("float64"), reads("float64"), BOOL  # and whether to round to float32
_HEAPS = *CSR[:2], *LISTS, writes("uint64", 2)  # what is masked, the lists so far, and their ties


@helper
def _score(terms: tuple, row: int, column: int) -> float:
    left, right, user_offset, item_offset, is_single = terms
    user, item, total = left[row], right[column], 0.0
    for at in range(len(user)):
        total += user[at] * item[at]
    total = rounded(rounded(total, is_single) + item_offset[column], is_single)
    return rounded(total + user_offset[row], is_single)


@helper
def _holds(ascending: np.ndarray, item: int) -> bool:
    first, size = 0, len(ascending)
    while size > 1:
        half = size >> 1
        first += half * (ascending[first + half] <= item)
        size -= half
    return size > 0 and ascending[first] == item


@kernel(
    reads("float64", 2), reads("float64", 2), *_OFFSETS,
    reads("int64"), reads("int32"), reads("float32", 2), reads("float64"), *_HEAPS,
)  # fmt: skip
def offer_tile(
    left: np.ndarray, right: np.ndarray, user_offset: np.ndarray, item_offset: np.ndarray,
    is_single: bool, rows: np.ndarray, tile: np.ndarray, products: np.ndarray, slack: np.ndarray,
    masked_starts: np.ndarray, masked: np.ndarray,
    keys: np.ndarray, items: np.ndarray, best: np.ndarray, ties: np.ndarray,
) -> bool:  # fmt: skip
    """Offer the items `tile` to the heaps of `rows`. False on NaN or +inf.

    `right` and `item_offset` are those of the tile alone. No score exceeds its entry in `products`
    by more than its item's offset and its row's `slack`.
    """
    terms = left, right, user_offset, item_offset, is_single
    offsets = item_offset.astype(np.float32)
    for n in range(len(rows)):
        row = rows[n]
        least = np.float32(best[row, 0] - slack[row])
        for start in range(0, len(tile), _RUN):
            first, end = np.uint64(start), np.uint64(min(start + _RUN, len(tile)))
            any_candidate = False
            for at in range(first, end):  # no branch, so it vectorises. NaN passes it
                any_candidate |= not products[n, at] + offsets[at] < least
            if not any_candidate:
                continue
            heap = best[row], ties[row], items[row]
            seen = masked[masked_starts[row] : masked_starts[row + 1]]
            for at in range(first, end):
                if products[n, at] + offsets[at] < least or _holds(seen, tile[at]):
                    continue
                if not offer(heap, _score(terms, row, at), keys[row], tile[at]):
                    return False
                least = np.float32(best[row, 0] - slack[row])
    return True


def _cells(
    left: np.ndarray, right: np.ndarray, user_offset: np.ndarray, item_offset: np.ndarray,
    is_single: bool, starts: np.ndarray, items: np.ndarray,
) -> np.ndarray:  # fmt: skip
    terms, scores = (left, right, user_offset, item_offset, is_single), np.empty(starts[-1])
    for row in range(len(left)):
        for at in range(starts[row], starts[row + 1]):
            scores[at] = _score(terms, row, items[at])
    return scores


cells = {  # by the type of the items' factors, which are too many to convert
    dtype: kernel(reads("float64", 2), reads(dtype, 2), *_OFFSETS, *CSR[:2])(_cells)
    for dtype in ("float32", "float64")
}


@kernel(reads("int64"), reads("int32"), *_OFFSETS, *_HEAPS, exact=True)
def offer_shared(
    rows: np.ndarray, order: np.ndarray, values: np.ndarray, shifts: np.ndarray, is_single: bool,
    masked_starts: np.ndarray, masked: np.ndarray,
    keys: np.ndarray, items: np.ndarray, best: np.ndarray, ties: np.ndarray,
) -> bool:  # fmt: skip
    """`offer_descending` for each of `rows`."""
    marks, finite = np.zeros(len(order), np.uint8), True
    for row in rows:
        heap = best[row], ties[row], items[row]
        seen = masked[masked_starts[row] : masked_starts[row + 1]]
        for item in seen:
            marks[item] = 1
        finite &= offer_descending(heap, keys[row], order, values, shifts[row], is_single, marks)
        for item in seen:
            marks[item] = 0
    return finite


@kernel(*_HEAPS[-3:], exact=True)
def sort_heaps(items: np.ndarray, best: np.ndarray, ties: np.ndarray) -> None:
    for row in range(len(items)):
        sort_heap((best[row], ties[row], items[row]))
