"""What the counting models share: the counts, their memory, and how trials reuse them."""

from bisect import bisect_right
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from recbench.blocks.memory import MemoryPlan
from recbench.data.training import Training
from recbench.models.item_item.neighbor_lists import neighbor_lists
from recbench.models.model import Context, Model, Needs
from recbench.models.ssvd.neighbor_counts import NeighborCount
from recbench.models.transitions.counts import ENTRY_BYTES, EVENT_BYTES, TASK_BYTES, Transitions

MOST_WINDOW, MOST_HISTORY = 1000, 10_000
_MOST_ENTRIES, _FEWEST_NEIGHBORS = 20_000_000, 50  # of `neighbors = "auto"`


class CountingModel(Model):
    """Ranks by counts of transitions. A subclass weighs the distances, and scores the counts."""

    predicts_ratings: ClassVar[bool] = False
    seeded: ClassVar[bool] = False
    reads_order: ClassVar[bool] = True
    streams: ClassVar[bool] = True

    def gaps(self) -> np.ndarray:
        """What a transition counts for at distance 1, 2 and so on. They never rise."""
        raise NotImplementedError

    def row_length(self, train: Training) -> int:
        """How many of its largest counts each item keeps."""
        return len(train.items)

    def counts(self, train: Training, context: Context) -> sparse.csr_array:
        """Items × items, which the caller may change."""
        source = Transitions(train.sequences, self.gaps())
        return neighbor_lists(source, self.row_length(train), context, "transitions", source.gaps)

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        source, events = Transitions(train.sequences, self.gaps()), len(train.sequences.items)
        lists = ENTRY_BYTES * int(source.lengths(self.row_length(train)).sum())
        tasks = plan.workers * TASK_BYTES * len(train.items)
        # Lists that prove far shorter than their bound are copied.
        return Needs(building=lists + max(lists // 2, EVENT_BYTES * events + tasks), held=lists)


class WindowModel(CountingModel):
    """Counts over a window, so that on large data not all counts can be kept."""

    neighbors: NeighborCount = "auto"
    """How many of its largest counts each item keeps, or "all". With "auto" it keeps all, unless
    that could make more than 20 million in total; then as many as make no more, and at least 50."""

    def row_length(self, train: Training) -> int:
        size = len(train.items)
        if self.neighbors != "auto":
            return size if self.neighbors == "all" else min(self.neighbors, size)
        longest = Transitions(train.sequences, self.gaps()).lengths(size)
        fits = bisect_right(
            range(1, size + 1), _MOST_ENTRIES, key=lambda k: np.minimum(longest, k).sum()
        )
        return min(max(fits, _FEWEST_NEIGHBORS), size)

    def resolved(self, train: Training) -> dict[str, Any]:
        if self.neighbors != "auto":
            return {}
        k = self.row_length(train)
        return {"neighbors": k if k < len(train.items) else "all"}

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        return replace(super().needs(train, plan), advice="lower `neighbors` or `window`")
