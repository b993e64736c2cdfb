"""What the top-k kernels share: a heap for each user, and the seeded order of equal scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recbench.common.compiled import helper, jitable, reads, writes
from recbench.common.errors import NonFinitePredictions

Heap = tuple[np.ndarray, np.ndarray, np.ndarray]  # scores, keys for ties, and items
LISTS = reads("uint64"), writes("int32", 2), writes("float64", 2)  # keys, items and scores

_RUN = 64  # scores tested at once against the worst that is kept
_PLACES = np.arange(_RUN, dtype=np.int32)


def selected_lists(
    select: Callable[..., bool], operands: tuple[Any, ...], k: int, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lists that `select(*operands, *LISTS)` fills. It gives False on NaN or +inf."""
    items = np.full((len(keys), k), -1, np.int32)
    best = np.full((len(keys), k), -np.inf)
    if k and not select(*operands, keys, items, best):
        raise NonFinitePredictions("the model gave NaN or infinite ranking scores")
    return items, best


@jitable
def mix(x: Any) -> Any:
    """SplitMix64's finaliser. It is one to one, so sorting by it permutes its arguments."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@helper
def _replace_worst(heap: Heap, size: int, score: float, tie: int, item: int) -> None:
    """Put an entry in place of the root of a heap that has its worst entry there."""
    scores, ties, items = heap
    at, one, end = np.uint64(0), np.uint64(1), np.uint64(size)
    while at + at + one < end:
        child = at + at + one
        other = min(child + one, end - one)
        if scores[other] == scores[child]:
            child += np.uint64(ties[other] < ties[child])
        else:  # a sum, since a branch would be mispredicted half the time
            child += np.uint64(scores[other] < scores[child])
        if score < scores[child] or (score == scores[child] and tie <= ties[child]):
            break
        scores[at], ties[at], items[at] = scores[child], ties[child], items[child]
        at = child
    scores[at], ties[at], items[at] = score, tie, item


@helper
def offer(heap: Heap, score: float, key: int, item: int) -> bool:
    """Let an item into the heap if it beats the worst there. False on NaN or +inf."""
    kept, ties, _ = heap
    if -np.inf < score < np.inf:
        tie = mix(key + np.uint64(item))
        if score > kept[0] or (score == kept[0] and tie > ties[0]):
            _replace_worst(heap, len(kept), np.float64(score), tie, np.int32(item))
    return score < np.inf


@helper
def sort_heap(heap: Heap) -> None:
    """Best first."""
    kept, ties, items = heap
    for last in range(len(kept) - 1, 0, -1):
        root = kept[0], ties[0], items[0]
        _replace_worst(heap, last, kept[last], ties[last], items[last])
        kept[last], ties[last], items[last] = root


@helper
def _any_wins_tie(heap: Heap, key: int, items: np.ndarray) -> bool:
    """Whether one of these would displace the worst entry if their scores were equal."""
    worst, wins = heap[1][0], False
    for at in range(len(items)):  # no branch, so it vectorises
        wins |= mix(key + np.uint64(items[at])) > worst
    return wins


@helper
def select_row(scores: np.ndarray, key: int, heap: Heap) -> bool:
    """Let the best scores into the heap, and sort it, best first. False on NaN or +inf."""
    kept, size = heap[0], len(scores)
    for start in range(0, size, _RUN):
        first, end = np.uint64(start), np.uint64(min(start + _RUN, size))
        worst = scores.dtype.type(kept[0])  # in the scores' own precision, to compare twice as many
        # No branch, so this loop vectorises; it rules out nearly every run. NaN passes it.
        any_candidate = False
        for item in range(first, end):
            any_candidate |= not scores[item] < worst
        if not any_candidate:
            continue
        any_above = False
        for item in range(first, end):
            any_above |= not scores[item] <= worst
        if not (any_above or _any_wins_tie(heap, key + first, _PLACES)):
            continue
        for item in range(first, end):
            if not scores[item] < worst and not offer(heap, scores[item], key, item):
                return False
    sort_heap(heap)
    return True


@jitable
def rounded(score: float, is_single: bool) -> float:
    """The score as an array of float32, or else of float64, would hold it."""
    return np.float64(np.float32(score)) if is_single else score


@helper
def offer_descending(
    heap: Heap, key: int, items: np.ndarray, values: np.ndarray,
    shift: float, is_single: bool, marks: np.ndarray,
) -> bool:  # fmt: skip
    """Offer the items whose mark is 0, with the scores `values + shift`, until none can enter.

    `items` and `values` are in the order of descending values. False on NaN or +inf.
    """
    kept, finite = heap[0], True
    for start in range(0, len(items), _RUN):
        end, top = min(start + _RUN, len(items)), rounded(values[start] + shift, is_single)
        if top < kept[0] or top == -np.inf:
            break
        if top == kept[0] and not _any_wins_tie(heap, key, items[start:end]):
            continue
        for at in range(start, end):
            score = rounded(values[at] + shift, is_single)
            if not score < kept[0] and marks[items[at]] == 0:
                finite &= offer(heap, score, key, items[at])
    return finite


def descending(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The items and the values for `offer_descending`. NaN comes first, so that it is met."""
    items = np.argsort(values)[::-1].astype(np.int32)
    return items, values[items].astype(np.float64, copy=False)
