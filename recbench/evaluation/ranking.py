"""Each user's best unseen items, selected block by block under a memory budget."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numba.extending import register_jitable
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.compiled import kernel, reads, writes
from recbench.models.predictor import Predictor

R = TypeVar("R")

_BYTES_PER_SCORE = 16  # a float64, and as much again for the predictor's temporaries
_BYTES_PER_LISTED = 64  # an item, its score, and the metrics' temporaries
_MOST_BLOCK_USERS = 128  # enough for BLAS to run at speed; more only leaves the CPU's cache
_TASKS_PER_SLOT = 4  # on a cluster, whose lists all come back before any is reduced
_RUN = 128  # scores tested at once against the worst that is kept


class NonFinitePredictions(ArithmeticError):
    """A predictor gave NaN or infinity where a score was needed."""


def top_k(
    predictor: Predictor,
    seen: sparse.csr_array,
    users: np.ndarray,
    k: int,
    *,
    engine: Engine,
    seed: int,
    memory_bytes: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The `k` best items of each user, best first, and their scores.

    Items stored in the user's row of `seen`, and those scored `-inf`, are left out. Short lists
    are padded with item -1 and score `-inf`. Equal scores fall in a random order that depends
    only on `seed` and the user.
    """
    items = np.full((len(users), k), -1, np.int32)
    scores = np.full((len(users), k), -np.inf)

    def keep(block: slice, block_items: np.ndarray, block_scores: np.ndarray) -> None:
        width = block_items.shape[1]
        items[block, :width], scores[block, :width] = block_items, block_scores

    map_lists(keep, predictor, seen, users, k, engine=engine, seed=seed, memory_bytes=memory_bytes)
    return items, scores


def map_lists(
    reduce: Callable[[slice, np.ndarray, np.ndarray], R],
    predictor: Predictor,
    seen: sparse.csr_array,
    users: np.ndarray,
    k: int,
    *,
    engine: Engine,
    seed: int,
    memory_bytes: int,
) -> list[R]:
    """Call `reduce(block, items, scores)` on the `top_k` lists of each block `users[block]`.

    The lists have min(k, all items) columns, and only the running blocks' are in memory.
    """
    n_items = seen.shape[1]
    width = min(k, n_items)
    users = np.asarray(users, np.int32)
    bytes_per_user = n_items * _BYTES_PER_SCORE + width * _BYTES_PER_LISTED
    size = int(np.clip(memory_bytes // (engine.workers * bytes_per_user), 1, _MOST_BLOCK_USERS))
    salt = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    blocks = [slice(start, start + size) for start in range(0, len(users), size)]
    remote = predictor.for_workers() if engine.is_remote else None
    lists = partial(_lists, remote or predictor, width, salt)

    def request(block: slice) -> tuple[np.ndarray, sparse.csr_array]:
        return users[block], seen[users[block]]

    if remote is None:
        return engine.map_here(lambda block: reduce(block, *lists(request(block))), blocks)
    reduced, at_once = [], _TASKS_PER_SLOT * engine.slots
    for start in range(0, len(blocks), at_once):
        wave = blocks[start : start + at_once]
        found = engine.map(lists, map(request, wave))
        reduced += [reduce(block, *best) for block, best in zip(wave, found, strict=True)]
    return reduced


def _lists(
    predictor: Predictor, width: int, salt: np.ndarray, request: tuple[np.ndarray, sparse.csr_array]
) -> tuple[np.ndarray, np.ndarray]:
    users, rated = request
    scores = _scores_of(predictor, users, rated.shape[1])
    scores[np.repeat(np.arange(len(users)), np.diff(rated.indptr)), rated.indices] = -np.inf
    items = np.full((len(users), width), -1, np.int32)
    best = np.full((len(users), width), -np.inf)
    keys = _mix(salt + users.astype(np.uint64))
    select = _select_float32 if scores.dtype == np.float32 else _select_float64
    if width and not select(scores, keys, items, best):
        raise NonFinitePredictions("the model gave NaN or infinite ranking scores")
    return items, best


def _scores_of(predictor: Predictor, users: np.ndarray, n_items: int) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):  # reported once, by the selection
        scores = np.asarray(predictor.score_users(users))
    if scores.shape != (len(users), n_items):
        raise ValueError(f"score_users gave shape {scores.shape}, not {(len(users), n_items)}")
    dtype = np.float32 if scores.dtype == np.float32 else np.float64
    return np.require(scores, dtype, ["C_CONTIGUOUS", "WRITEABLE"])


@register_jitable
def _mix(x: Any) -> Any:
    """SplitMix64's finaliser. It is one to one, so sorting by it permutes its arguments."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@register_jitable
def _replace_worst(
    heap: tuple[np.ndarray, np.ndarray, np.ndarray], size: int, score: float, tie: int, item: int
) -> None:
    """Put an entry in place of the root of a heap that has its worst entry there."""
    scores, ties, items = heap
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and (scores[child + 1], ties[child + 1]) < (scores[child], ties[child]):
            child += 1
        if (score, tie) <= (scores[child], ties[child]):
            break
        scores[at], ties[at], items[at] = scores[child], ties[child], items[child]
        at = child
    scores[at], ties[at], items[at] = score, tie, item


@register_jitable
def _select(scores: np.ndarray, keys: np.ndarray, items: np.ndarray, best: np.ndarray) -> bool:
    """Fill the padded `items` and `best` from each row of scores; False on NaN or +inf."""
    k = items.shape[1]
    ties = np.zeros(k, np.uint64)
    worst = np.empty(1, scores.dtype)  # in the scores' own precision, to compare twice as many
    for row in range(len(scores)):
        kept, kept_items = best[row], items[row]
        heap = kept, ties, kept_items
        for start in range(0, scores.shape[1], _RUN):
            run = scores[row, start : start + _RUN]
            worst[0] = kept[0]
            # No branch, so this loop vectorises; it rules out nearly every run. NaN passes it.
            any_candidate = False
            for n in range(len(run)):
                any_candidate |= not run[n] < worst[0]
            if not any_candidate:
                continue
            for n in range(len(run)):
                score = np.float64(run[n])
                if score < kept[0] or score == -np.inf:
                    continue
                if not score < np.inf:
                    return False
                tie = _mix(keys[row] + np.uint64(start + n))
                if score > kept[0] or tie > ties[0]:
                    _replace_worst(heap, k, score, tie, start + n)
        for last in range(k - 1, 0, -1):
            root = kept[0], ties[0], kept_items[0]
            _replace_worst(heap, last, kept[last], ties[last], kept_items[last])
            kept[last], ties[last], kept_items[last] = root
    return True


_LISTS = reads("uint64"), writes("int32", 2), writes("float64", 2)
_select_float32 = kernel(reads("float32", 2), *_LISTS, exact=True)(_select)
_select_float64 = kernel(reads("float64", 2), *_LISTS, exact=True)(_select)
