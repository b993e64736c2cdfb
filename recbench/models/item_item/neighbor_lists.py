"""Neighbour lists for a fit: the memory that they take, and how tuning trials share them."""

from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.blocks.memory import MemoryPlan
from recbench.common.hashing import digest
from recbench.common.on_disk import MOST_BYTES_IN_MEMORY
from recbench.data.training import Training
from recbench.models.model import Context, Needs
from recbench.neighbors.product import largest_in_rows
from recbench.neighbors.rule import SimilarityRule
from recbench.neighbors.search import longest_lists

_ENTRY_BYTES = 8  # a float32 and an int32
_COLUMNS = 5  # of four bytes a rating, in the matrix and its transpose; long ones are on disk
_TASK_BYTES = 32  # of a column, while a task builds a row


class ListSource(Protocol):
    """A matrix of which only each row's k largest entries are ever stored."""

    def lengths(self, k: int) -> np.ndarray: ...

    def lists(self, k: int, engine: Engine) -> sparse.csr_array: ...


def neighbor_lists(
    source: ListSource, k: int, context: Context, name: str, settings: Any
) -> sparse.csr_array:
    """`source.lists(k)`, which the caller may change.

    Trials with equal `settings` cut theirs from one at the search's largest k, if memory allows.
    """
    if context.search is None:
        return source.lists(k, context.engine)
    largest = max(k, int(context.largest("neighbors", k)))
    # Within ranges each trial has new settings, and longer lists than its own would be wasted.
    earlier = context.shared(f"settings of {name}", None, list[str])
    earlier.append(digest(settings))
    repeats = len(earlier) == 1 or any(a == b for a, b in pairwise(earlier[-3:]))
    spare = context.workspace.plan.spare if context.workspace else np.inf
    # Beside the shared lists stand the trial's own, and half as much again while it builds.
    if not repeats or 2.5 * _ENTRY_BYTES * source.lengths(largest).sum() > spare:
        return source.lists(k, context.engine)
    shared = context.shared(
        name, (settings, largest), lambda: source.lists(largest, context.engine)
    )
    return largest_in_rows(shared, k, context.engine)


def list_needs(
    rule: SimilarityRule, k: int, train: Training, plan: MemoryPlan, kept: int = 1
) -> Needs:
    """Of a fit that keeps so many sets of lists, and takes half a set more while it builds."""
    lists = _ENTRY_BYTES * int(longest_lists(rule, k).sum())
    rows = _COLUMNS * min(4 * len(train.rows), MOST_BYTES_IN_MEMORY)
    tasks = plan.workers * _TASK_BYTES * max(train.shape)
    held = kept * lists + rows
    return Needs(building=held + lists // 2 + tasks, held=held, advice="lower `neighbors`")
