"""Each user's best unseen items, selected block by block under a memory budget."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.common.bands import occurrences, slices
from recbench.common.on_disk import page_out
from recbench.data.dataset import Rows
from recbench.data.training import Training
from recbench.evaluation.protocol import CannotFoldIn, Protocol
from recbench.neighbors.top_k import select_top_k, tie_keys
from recbench.predictors.predictor import Predictor

R = TypeVar("R")
# Calls its first argument on each block of these users' top-k lists, as `map_lists` does.
Ranker = Callable[[Callable[[slice, np.ndarray, Any], None], np.ndarray, int], Any]

_BYTES_PER_LISTED = 64  # an item, its score, and the metrics' temporaries
_BYTES_PER_SCORE = 16  # a float64, and as much again in temporaries
_TASKS_PER_SLOT = 4  # on a cluster, whose lists all come back before any is reduced


@dataclass(frozen=True, eq=False)
class ColdStart:
    """A cold user whose scores all tie gets the popularity order in place of a random one."""

    is_cold: np.ndarray  # by user: there is no training row from which to learn a taste
    popularity: np.ndarray  # by item

    @classmethod
    def of(cls, positives: sparse.csr_array) -> Self:
        counts = occurrences(positives.indices, positives.shape[1])
        return cls(np.diff(positives.indptr) == 0, counts)


class Among(Predictor):
    """A predictor that lists only the candidates."""

    def __init__(self, source: Predictor, is_candidate: np.ndarray) -> None:
        self._source, self._others = source.for_ranking(), np.flatnonzero(~is_candidate)
        self.n_items = len(is_candidate)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        scores = np.asarray(self._source.score_users(users))
        scores = np.require(scores, np.result_type(scores, np.float32), "W")
        scores[:, self._others] = -np.inf
        return scores


def seen_items(train: Training, validation: Rows | None = None) -> sparse.csr_array:
    """Ones on the pairs that no list may hold: those of training and of validation."""
    return Protocol(validation).seen(train)


def ranker_under(
    protocol: Protocol,
    predictor: Predictor,
    train: Training,
    is_candidate: np.ndarray,
    **options: Any,
) -> Ranker:
    """The way to this predictor's lists. `options` are for `map_lists`."""
    cold_start = ColdStart.of(train.for_model(rates=False).shared_matrix())
    if (history := protocol.history) is not None and predictor.ranking == "full":
        positives = history.take(np.flatnonzero(train.is_positive(history))).pattern(train.shape)
        is_cold = cold_start.is_cold & (positives @ cold_start.popularity == 0)
        cold_start = ColdStart(is_cold, cold_start.popularity)
        if (folded := predictor.for_ranking().fold_in(positives)) is None:
            raise CannotFoldIn
        predictor = folded
    if protocol.candidates is None and not is_candidate.all():
        predictor = Among(predictor, is_candidate)
    return partial(
        map_lists, predictor=predictor, seen=protocol.seen(train), cold_start=cold_start,
        candidates=protocol.candidates, **options,
    )  # fmt: skip


def top_k(
    predictor: Predictor,
    seen: sparse.csr_array,
    users: np.ndarray,
    k: int,
    *,
    engine: Engine,
    seed: int,
    memory_bytes: int,
    cold_start: ColdStart | None = None,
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

    map_lists(
        keep, users, k, predictor, seen,
        engine=engine, seed=seed, memory_bytes=memory_bytes, cold_start=cold_start,
    )  # fmt: skip
    return items, scores


def map_lists(
    reduce: Callable[[slice, np.ndarray, np.ndarray], R],
    users: np.ndarray,
    k: int,
    predictor: Predictor,
    seen: sparse.csr_array,
    *,
    engine: Engine,
    seed: int,
    memory_bytes: int,
    cold_start: ColdStart | None = None,
    candidates: sparse.csr_array | None = None,
) -> list[R]:
    """Call `reduce(block, items, scores)` on the `top_k` lists of each block `users[block]`.

    The lists have min(k, all items) columns, and only the running blocks' are in memory.
    With `candidates`, a list is chosen among the user's row there, and `seen` is not looked at.
    """
    predictor, width = predictor.for_ranking(), min(k, seen.shape[1])
    users = np.asarray(users, np.int32)
    share = memory_bytes // engine.workers
    size = max(1, min(predictor.users_at_once(share), share // (_BYTES_PER_LISTED * max(width, 1))))
    blocks = list(slices(len(users), size))
    remote = predictor.for_workers() if engine.is_remote else None
    select, pairs = (_lists, seen) if candidates is None else (_lists_among, candidates)
    lists = partial(select, remote or predictor, width, seed, cold_start, share)

    def request(block: slice) -> tuple[np.ndarray, sparse.csr_array]:
        page_out()
        return users[block], pairs[users[block]]

    if remote is None:
        return engine.map_here(lambda block: reduce(block, *lists(request(block))), blocks)
    reduced, at_once = [], _TASKS_PER_SLOT * engine.slots
    for start in range(0, len(blocks), at_once):
        wave = blocks[start : start + at_once]
        found = engine.map(lists, map(request, wave))
        reduced += [reduce(block, *best) for block, best in zip(wave, found, strict=True)]
    return reduced


def _lists(
    predictor: Predictor,
    width: int,
    seed: int,
    cold_start: ColdStart | None,
    memory_bytes: int,
    request: tuple[np.ndarray, sparse.csr_array],
) -> tuple[np.ndarray, np.ndarray]:
    users, seen = request
    keys = tie_keys(seed, users)
    items, scores = predictor.top_k(users, seen, width, keys)
    if cold_start is None or width == 0:
        return items, scores
    # Only a list of equal scores can come from a row of equal scores.
    is_level = ((scores == scores[:, :1]) | (items < 0)).all(axis=1) & (items[:, 0] >= 0)
    suspects = np.flatnonzero(cold_start.is_cold[users] & is_level)
    at_once = max(1, memory_bytes // (_BYTES_PER_SCORE * seen.shape[1]))
    for start in range(0, len(suspects), at_once):
        rows = suspects[start : start + at_once]
        whole = np.asarray(predictor.score_users(users[rows]))
        rows = rows[whole.min(axis=1) == whole.max(axis=1)]
        del whole
        popularity = np.tile(cold_start.popularity.astype(np.float64), (len(rows), 1))
        items[rows], _ = select_top_k(popularity, seen[rows], width, keys[rows])
    return items, scores


def _lists_among(
    predictor: Predictor,
    width: int,
    seed: int,
    cold_start: ColdStart | None,
    memory_bytes: int,
    request: tuple[np.ndarray, sparse.csr_array],
) -> tuple[np.ndarray, np.ndarray]:
    users, candidates = request
    values = predictor.score_candidates(users, candidates, memory_bytes)
    items, best = np.full((len(users), width), -1, np.int32), np.empty((len(users), width))
    starts, lengths = candidates.indptr, np.diff(candidates.indptr)
    at_once = max(1, memory_bytes // (_BYTES_PER_LISTED * max(lengths.max(), 1)))
    for rows in slices(len(users), at_once):
        # A row of scores for each user, with a column for each place among the candidates.
        is_filled = np.arange(lengths[rows].max() + 1) < lengths[rows, None]
        listed, scores = np.full(is_filled.shape, -1), np.full(is_filled.shape, -np.inf)
        cells = slice(starts[rows.start], starts[rows.stop])
        listed[is_filled], scores[is_filled] = candidates.indices[cells], values[cells]
        if cold_start is not None:
            is_level = ((scores == scores[:, :1]) | ~is_filled).all(axis=1)
            tied = (cold_start.is_cold[users[rows]] & is_level)[:, None] & np.isfinite(scores)
            scores[tied] = cold_start.popularity[listed[tied]]
        unmasked = sparse.csr_array(scores.shape)
        places, best[rows] = select_top_k(scores, unmasked, width, tie_keys(seed, users[rows]))
        items[rows] = np.take_along_axis(listed, places, axis=1)  # the last column pads
    return items, best
