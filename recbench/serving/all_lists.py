"""Every user's list, a block of users at a time."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from recbench.blocks.cgroups import usable_cores
from recbench.blocks.engine import Engine
from recbench.blocks.memory import MemoryPlan, default_budget
from recbench.evaluation.ranking import top_k
from recbench.evaluation.wrappers import among
from recbench.predictors.predictor import Predictor

_ROWS_PER_BLOCK = 200_000


def all_lists(
    predictor: Predictor,
    seen: sparse.csr_array,
    is_candidate: np.ndarray | None,
    k: int,
    seed: int,
    plan: MemoryPlan | None,
) -> Iterator[tuple[np.ndarray, ...]]:
    """For each block, the user, rank, item and score of every entry."""
    plan, k = plan or MemoryPlan(default_budget(), usable_cores()), min(k, seen.shape[1])
    if is_candidate is not None:
        predictor = among(predictor, is_candidate)
    size = max(1, _ROWS_PER_BLOCK // k)
    for start in range(0, seen.shape[0], size):
        users = np.arange(start, min(start + size, seen.shape[0]), dtype=np.int32)
        # Opened for each block, since it holds BLAS to one thread for the caller's code too.
        with Engine(plan.workers) as engine:
            items, scores = top_k(
                predictor, seen, users, k,
                engine=engine, seed=seed, memory_bytes=plan.ranking_bytes,
            )  # fmt: skip
        rows, places = listed = np.nonzero(items >= 0)
        yield users[rows], places + 1, items[listed], scores[listed]
