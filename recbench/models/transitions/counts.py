"""How often each item follows each other one, counted a row at a time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from recbench.common.bands import occurrences
from recbench.common.compiled import FLOAT, INT, kernel, reads, writes
from recbench.common.on_disk import page_out
from recbench.data.sequences import Sequences
from recbench.neighbors.csr import arrays_of
from recbench.neighbors.product import empty_lists, in_parts
from recbench.neighbors.pruning import keep_largest

if TYPE_CHECKING:
    from recbench.blocks.engine import Engine

ENTRY_BYTES = 8  # a float32 and an int32
EVENT_BYTES = 9  # while it counts: each event's item and place, and a mask
TASK_BYTES = 32  # of an item, while a task counts a row
_BREAK = -1  # stands between two users


@dataclass(frozen=True, eq=False)
class Transitions:
    """C[b, a] = Σ_d gaps[d − 1]·(times that a follows b at distance d), plus backward·Cᵀ."""

    sequences: Sequences
    gaps: np.ndarray  # they never rise, and none is negative
    backward: float = 0.0

    def lengths(self, k: int) -> np.ndarray:
        """The most entries that each row can have."""
        reach = min(len(self.gaps), self.sequences.lengths.max(initial=0)) * (
            2 if self.backward else 1
        )
        return np.minimum(reach * event_counts(self.sequences), min(k, self.sequences.n_items))

    def lists(self, k: int, engine: "Engine | None" = None) -> sparse.csr_array:
        """The k largest entries of each row. No others are ever stored."""
        counts = event_counts(self.sequences)
        lists = empty_lists(self.lengths(k), len(counts))
        log = np.insert(self.sequences.items, self.sequences.starts, _BREAK)
        page_out()
        starts = np.concatenate([[0], np.cumsum(counts)])
        places = np.empty(starts[-1], np.uint32)
        _place_by_item(log, starts.copy(), places)
        operands = log, starts, places, self.gaps, self.backward, *arrays_of(lists)
        in_parts(lambda *span: _count_rows(*operands, *span), counts, engine)
        lists.eliminate_zeros()
        return lists


def event_counts(sequences: Sequences) -> np.ndarray:
    """Of each item, with repeats."""
    return occurrences(sequences.items, sequences.n_items)


@kernel(reads("int32"), writes("int64"), writes("uint32"))
def _place_by_item(log: np.ndarray, free: np.ndarray, places: np.ndarray) -> None:
    """Write the places of each item's events, from its entry in `free` on."""
    for place, item in enumerate(log):
        if item != _BREAK:
            places[free[item]] = place
            free[item] += 1


@kernel(
    reads("int32"), reads("int64"), reads("uint32"), reads("float64"), FLOAT,
    reads("int32"), writes("int32"), writes("float32"), INT, INT, exact=True,
)  # fmt: skip
def _count_rows(
    log: np.ndarray, starts: np.ndarray, places: np.ndarray, gaps: np.ndarray, backward: float,
    slots: np.ndarray, kept_items: np.ndarray, kept_counts: np.ndarray, first: int, last: int,
) -> None:  # fmt: skip
    """Write each of these rows' largest counts to its slots."""
    size = len(starts) - 1
    sums, met = np.zeros(size), np.empty(size + 1, np.uint32)
    found, keys = np.empty(size, np.float32), np.empty((2, size), np.int64)
    for row in range(first, last):
        count = 0
        for place in places[starts[row] : starts[row + 1]]:
            for step, share in ((1, 1.0), (-1, backward)):
                for distance, gap in enumerate(gaps, 1):
                    item, weight = log[place + step * distance], share * gap
                    if item == _BREAK or weight == 0:
                        break
                    met[count] = item
                    count += sums[item] == 0
                    sums[item] += weight
        for at in range(count):
            found[at], sums[met[at]] = sums[met[at]], 0
        for at in range(keep_largest(row, met, found[:count], slots[row + 1] - slots[row], keys)):
            kept_items[slots[row] + at], kept_counts[slots[row] + at] = met[at], found[at]
