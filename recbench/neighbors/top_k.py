"""The k largest entries of each row of scores, which are given or are a sparse product."""

from typing import Any

import numpy as np
from scipy import sparse

from recbench.common import prefetch
from recbench.common.compiled import helper, jitable, kernel, reads, writes
from recbench.neighbors.csr import CSR, arrays_of
from recbench.neighbors.heap import LISTS, Heap, mix, offer, select_row, selected_lists, sort_heap

_JUST_ABOVE_0 = 1e-30  # no float32 equals it, so no score ties with it
# Fetching the start of a row this many entries early halves the time, where rows are short.
_AHEAD, _FETCHED, _LINE = 4, 256, 16


def tie_keys(seed: int, users: np.ndarray) -> np.ndarray:
    """A key for each user, from which the random order of that user's equal scores follows."""
    return mix(np.random.SeedSequence(seed).generate_state(1, np.uint64) + users.astype(np.uint64))


def tie_ranks(keys: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Of equal scores in a user's row, the item with the higher of these goes first."""
    return mix(keys[:, None] + items.astype(np.uint64))


def select_top_k(
    scores: np.ndarray, masked: sparse.csr_array, k: int, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `k` best columns as int32, best first, and their float64 scores.

    Columns stored in the row of `masked`, and those scored `-inf`, are left out. Short lists are
    padded with -1 and `-inf`. `scores` may be overwritten.
    """
    scores = np.require(
        scores, np.float32 if scores.dtype == np.float32 else np.float64, ["C", "W"]
    )
    scores[np.repeat(np.arange(len(scores)), np.diff(masked.indptr)), masked.indices] = -np.inf
    return select_in_rows(scores.ravel(), np.arange(len(scores) + 1) * scores.shape[1], k, keys)


def select_in_rows(
    scores: np.ndarray, starts: np.ndarray, k: int, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`select_top_k` of the rows `scores[starts[row] : starts[row + 1]]`, of any lengths."""
    is_single = scores.dtype == np.float32
    scores = np.ascontiguousarray(scores, np.float32 if is_single else np.float64)
    select = _select_float32 if is_single else _select_float64
    return selected_lists(select, (scores, starts.astype(np.int64)), k, keys)


class RunningTopK:
    """`select_top_k` for scores that come one range of columns at a time, in any order."""

    def __init__(self, masked: sparse.csr_array, k: int, keys: np.ndarray) -> None:
        self._masked, self._k, self._keys = masked, k, keys
        self._lists = np.full((len(keys), k), -1, np.int32), np.full((len(keys), k), -np.inf)

    def offer(self, scores: np.ndarray, first_column: int) -> None:
        masked = self._masked[:, first_column : first_column + scores.shape[1]]
        items, best = select_top_k(scores, masked, self._k, self._keys + np.uint64(first_column))
        items[items >= 0] += first_column
        items, best = np.hstack([self._lists[0], items]), np.hstack([self._lists[1], best])
        kept = np.lexsort((tie_ranks(self._keys, items), best))[:, ::-1][:, : self._k]
        self._lists = np.take_along_axis(items, kept, 1), np.take_along_axis(best, kept, 1)

    def lists(self) -> tuple[np.ndarray, np.ndarray]:
        return self._lists


def dense_product(
    left: sparse.csr_array, right: sparse.csr_array, onto: np.ndarray | None = None
) -> np.ndarray:
    """left @ right as a float32 array. It is added to `onto`, which may be overwritten."""
    shape = left.shape[0], right.shape[1]
    scores = (
        np.zeros(shape, np.float32) if onto is None else np.require(onto, np.float32, ["C", "W"])
    )
    if scores.shape != shape:
        raise ValueError(f"the product has shape {shape}, not {scores.shape}")
    _multiply(*arrays_of(left), *arrays_of(right), scores)
    return scores


def check_shape(shape: tuple[int, ...], cells: sparse.csr_array) -> None:
    if shape != cells.shape:
        raise ValueError(f"the scores have shape {shape}, not {cells.shape}")


def product_operands(
    left: sparse.csr_array, right: sparse.csr_array, masked: sparse.csr_array, n_items: int
) -> tuple[np.ndarray, ...]:
    """Their arrays for a kernel, which checks no bounds itself."""
    check_shape((left.shape[0], n_items), masked)
    return *arrays_of(left), *arrays_of(right), *arrays_of(masked)[:2]


def product_top_k(
    left: sparse.csr_array,
    right: sparse.csr_array,
    masked: sparse.csr_array,
    k: int,
    keys: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`select_top_k` of `dense_product(left, right)`, with one row of scores in memory."""
    scores = np.zeros(right.shape[1], np.float32)
    operands = *product_operands(left, right, masked, len(scores)), scores
    return selected_lists(_select_from_product, operands, k, keys)


def _select(
    scores: np.ndarray, starts: np.ndarray, keys: np.ndarray, items: np.ndarray, best: np.ndarray
) -> bool:
    ties = np.zeros(items.shape[1], np.uint64)
    for row in range(len(keys)):
        heap = best[row], ties, items[row]
        if not select_row(scores[starts[row] : starts[row + 1]], keys[row], heap):
            return False
    return True


_select_float32 = kernel(reads("float32"), reads("int64"), *LISTS, exact=True)(_select)
_select_float64 = kernel(reads("float64"), reads("int64"), *LISTS, exact=True)(_select)


@jitable
def add_row(left: tuple[Any, ...], right: tuple[Any, ...], row: int, scores: np.ndarray) -> None:
    """Add a row of left @ right to `scores`."""
    left_starts, left_columns, left_values = left
    starts, columns, values = right
    for entry in range(left_starts[row], left_starts[row + 1]):
        inner, weight = left_columns[entry], left_values[entry]
        soon = left_columns[min(entry + _AHEAD, left_starts[-1] - 1)]
        for place in range(starts[soon], min(starts[soon + 1], starts[soon] + _FETCHED), _LINE):
            prefetch.to_read(columns, place)
            prefetch.to_read(values, place)
        # Unsigned positions spare the test for a negative index.
        for at in range(np.uint64(starts[inner]), np.uint64(starts[inner + 1])):
            scores[np.uint32(columns[at])] += weight * values[at]


@helper
def _take_positive(
    left: tuple[Any, ...], right: tuple[Any, ...], row: int,
    scores: np.ndarray, masked: np.ndarray, key: int, heap: Heap,
) -> bool:  # fmt: skip
    """Select among the positive scores that `add_row` gave, and set all back to 0.

    False if they do not fill the list, or if one is not finite.
    """
    (left_starts, left_columns, _), (starts, columns, _), (kept, _, items) = left, right, heap
    for item in masked:
        scores[item] = 0
    kept[:] = _JUST_ABOVE_0
    worst, finite = np.float32(_JUST_ABOVE_0), True
    for inner in left_columns[left_starts[row] : left_starts[row + 1]]:
        for at in range(np.uint64(starts[inner]), np.uint64(starts[inner + 1])):
            column = np.uint32(columns[at])
            score, scores[column] = scores[column], 0
            if not score < worst:
                finite &= offer(heap, score, key, column)
                worst = np.float32(kept[0])
    sort_heap(heap)
    return finite and items[-1] >= 0


@kernel(*CSR, *CSR, writes("float32", 2), exact=True)
def _multiply(
    left_starts: np.ndarray, left_columns: np.ndarray, left_values: np.ndarray,
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray,
    scores: np.ndarray,
) -> None:  # fmt: skip
    left, right = (left_starts, left_columns, left_values), (starts, columns, values)
    for row in range(len(scores)):
        add_row(left, right, row, scores[row])


@kernel(*CSR, *CSR, *CSR[:2], writes("float32"), *LISTS, exact=True)
def _select_from_product(
    left_starts: np.ndarray, left_columns: np.ndarray, left_values: np.ndarray,
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray,
    masked_starts: np.ndarray, masked: np.ndarray, scores: np.ndarray,
    keys: np.ndarray, items: np.ndarray, best: np.ndarray,
) -> bool:  # fmt: skip
    left, right = (left_starts, left_columns, left_values), (starts, columns, values)
    ties = np.zeros(items.shape[1], np.uint64)
    for row in range(len(keys)):
        heap = best[row], ties, items[row]
        seen = masked[masked_starts[row] : masked_starts[row + 1]]
        terms = 0
        for entry in range(left_starts[row], left_starts[row + 1]):
            terms += starts[left_columns[entry] + 1] - starts[left_columns[entry]]
        if terms < len(scores):  # quicker to visit the terms again than to scan the row
            add_row(left, right, row, scores)
            if _take_positive(left, right, row, scores, seen, keys[row], heap):
                continue
            items[row], best[row] = -1, -np.inf
        add_row(left, right, row, scores)
        for item in seen:
            scores[item] = -np.inf
        if not select_row(scores, keys[row], heap):
            return False
        for item in range(len(scores)):
            scores[item] = 0
    return True
