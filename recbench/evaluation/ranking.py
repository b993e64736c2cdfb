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
from recbench.evaluation.wrappers import among
from recbench.neighbors.top_k import select_in_rows, tie_keys
from recbench.predictors.predictor import Predictor

_BYTES_PER_LISTED = 64  # an item, its score, and temporaries
_TASKS_PER_SLOT = 4  # on a cluster, whose lists all come back before any is stored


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
        predictor = among(predictor, is_candidate)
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
    listed = max(width, 1, 0 if candidates is None else candidates.nnz // max(len(users), 1))
    size = max(1, min(predictor.users_at_once(share), share // (_BYTES_PER_LISTED * listed)))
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
    places, best = select_in_rows(values, candidates.indptr, width, tie_keys(seed, users))
    cells = np.where(places < 0, -1, candidates.indptr[:-1, None] + places)
    return np.append(candidates.indices, -1)[cells], best
