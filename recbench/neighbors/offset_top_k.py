"""The k largest entries of each row of a sparse product plus one vector that all rows share."""

import numpy as np
from scipy import sparse

from recbench.common.compiled import helper, kernel, reads, writes
from recbench.neighbors.csr import CSR
from recbench.neighbors.heap import (
    LISTS,
    descending,
    offer,
    offer_descending,
    select_row,
    selected_lists,
    sort_heap,
)
from recbench.neighbors.top_k import add_row, product_operands

_ITEMS_PER_TERM = 6  # scanning so many scores takes as long as visiting one term twice more


class Offsets:
    """A number for each item, which is added to its score for every user."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = np.ascontiguousarray(values, np.float32)
        self._descending = descending(self.values)

    def top_k(
        self,
        left: sparse.csr_array,
        right: sparse.csr_array,
        masked: sparse.csr_array,
        k: int,
        keys: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`select_top_k` of `dense_product(left, right) + values`.

        An item that the product leaves out scores its offset, so such items are visited from the
        largest offset down, and only until none of them can enter the list.
        """
        operands = product_operands(left, right, masked, len(self.values))
        by_item = self.values, *self._descending, np.zeros(right.shape[1], np.float32)
        return selected_lists(_select, (*operands, *by_item), k, keys)


@helper
def _take(sums: np.ndarray, offsets: np.ndarray, items: np.ndarray, key: int, heap: tuple) -> bool:
    """Offer these items to the heap, and mask them, so that none is offered twice."""
    worst, finite = np.float32(heap[0][0]), True
    for at in range(len(items)):
        item = np.uint32(items[at])
        score, sums[item] = sums[item] + offsets[item], -np.inf
        if not score < worst:
            finite &= offer(heap, score, key, item)
            worst = np.float32(heap[0][0])
    return finite


@kernel(
    *CSR, *CSR, *CSR[:2], reads("float32"), reads("int32"), reads("float64"), writes("float32"),
    *LISTS, exact=True,
)  # fmt: skip
def _select(
    left_starts: np.ndarray, left_columns: np.ndarray, left_values: np.ndarray,
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray,
    masked_starts: np.ndarray, masked: np.ndarray,
    offsets: np.ndarray, largest_first: np.ndarray, largest: np.ndarray, sums: np.ndarray,
    keys: np.ndarray, items: np.ndarray, best: np.ndarray,
) -> bool:  # fmt: skip
    left, right = (left_starts, left_columns, left_values), (starts, columns, values)
    ties, finite = np.zeros(items.shape[1], np.uint64), True
    for row in range(len(keys)):
        heap, key, terms = (best[row], ties, items[row]), keys[row], 0
        inners = left_columns[left_starts[row] : left_starts[row + 1]]
        seen = masked[masked_starts[row] : masked_starts[row + 1]]
        add_row(left, right, row, sums)
        for item in seen:
            sums[item] = -np.inf
        for inner in inners:
            terms += starts[inner + 1] - starts[inner]
        if _ITEMS_PER_TERM * terms >= len(sums):
            for item in range(len(sums)):
                sums[item] += offsets[item]
            finite &= select_row(sums, key, heap)
            for item in range(len(sums)):
                sums[item] = 0
            continue
        for inner in inners:
            finite &= _take(sums, offsets, columns[starts[inner] : starts[inner + 1]], key, heap)
        finite &= offer_descending(heap, key, largest_first, largest, 0.0, False, sums)
        sort_heap(heap)
        for item in seen:
            sums[item] = 0
        for inner in inners:
            for at in range(np.uint64(starts[inner]), np.uint64(starts[inner + 1])):
                sums[np.uint32(columns[at])] = 0
    return finite
