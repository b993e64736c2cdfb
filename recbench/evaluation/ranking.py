"""Each user's best unseen items, selected block by block under a memory budget."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.common.bands import filled, slices
from recbench.common.on_disk import page_out
from recbench.data.training import Training
from recbench.evaluation.cold_users import ColdStart
from recbench.evaluation.protocol import CannotFoldIn, Protocol
from recbench.neighbors.top_k import select_top_k, tie_keys
from recbench.predictors.predictor import Predictor

_BYTES_PER_LISTED = 64  # an item, its score, and temporaries
_TASKS_PER_SLOT = 4  # on a cluster, whose lists all come back before any is stored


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


def ranked_lists(
    predictor: Predictor,
    train: Training,
    protocol: Protocol,
    is_candidate: np.ndarray,
    users: np.ndarray,
    k: int,
    **options: Any,
) -> np.ndarray:
    """The users' top items under a protocol, on disk if many. `options` are for `_map_lists`."""
    cold_start = ColdStart.of(predictor, train, protocol)
    if protocol.folds_in and predictor.ranking == "full":
        ranker = predictor.for_ranking()
        if (folded := ranker.folded_in(protocol.histories(train, ranker.reads_order))) is not None:
            predictor = folded
        elif not protocol.continues:
            raise CannotFoldIn
    predictor = cold_start.applied_to(predictor)
    if protocol.candidates is None and not is_candidate.all():
        predictor = Among(predictor, is_candidate)
    width = min(k, len(train.items))
    lists = filled(len(users) * width, np.int32(-1)).reshape(len(users), width)

    def keep(block: slice, items: np.ndarray, _: np.ndarray) -> None:
        lists[block] = items

    seen = protocol.masked(train)
    _map_lists(keep, users, k, predictor, seen, candidates=protocol.candidates, **options)
    return lists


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

    _map_lists(keep, users, k, predictor, seen, engine=engine, seed=seed, memory_bytes=memory_bytes)
    return items, scores


def _map_lists(
    keep: Callable[[slice, np.ndarray, np.ndarray], None],
    users: np.ndarray,
    k: int,
    predictor: Predictor,
    seen: sparse.csr_array,
    *,
    engine: Engine,
    seed: int,
    memory_bytes: int,
    candidates: sparse.csr_array | None = None,
) -> None:
    """Call `keep(block, items, scores)` on the `top_k` lists of each block `users[block]`.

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
    lists = partial(select, remote or predictor, width, seed, share)

    def request(block: slice) -> tuple[np.ndarray, sparse.csr_array]:
        page_out()
        return users[block], pairs[users[block]]

    if remote is None:
        engine.map_here(lambda block: keep(block, *lists(request(block))), blocks)
        return
    for wave in slices(len(blocks), _TASKS_PER_SLOT * engine.slots):
        found = engine.map(lists, map(request, blocks[wave]))
        for block, best in zip(blocks[wave], found, strict=True):
            keep(block, *best)


def _lists(
    predictor: Predictor,
    width: int,
    seed: int,
    memory_bytes: int,
    request: tuple[np.ndarray, sparse.csr_array],
) -> tuple[np.ndarray, np.ndarray]:
    users, seen = request
    return predictor.top_k(users, seen, width, tie_keys(seed, users))


def _lists_among(
    predictor: Predictor,
    width: int,
    seed: int,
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
        unmasked = sparse.csr_array(scores.shape)
        places, best[rows] = select_top_k(scores, unmasked, width, tie_keys(seed, users[rows]))
        items[rows] = np.take_along_axis(listed, places, axis=1)  # the last column pads
    return items, best
