"""The kernel of `elastic_net`: coordinate descent on a block of regressions at once.

A row of `weights` (an item's) or of `residuals` (a user's) is a cache line, with a number for each
regression of the block. All of X's entries are 1, so only their places are given.
"""

from typing import Any

import numpy as np

from recbench.common import prefetch
from recbench.common.compiled import FLOAT, INT, helper, kernel, reads, writes
from recbench.common.simd import (
    LINE,
    any_greater,
    load_line,
    splat_line,
    store,
    where_greater,
)
from recbench.neighbors.pruning import keep_largest

_PLACES = reads("int32"), reads("int32")  # where each row starts, and its columns
_SWEEPS_PER_ROUND = 3  # the first is over all candidates, and the others over those that moved


@helper
def _reach(
    starts: np.ndarray, members: np.ndarray, rows: np.ndarray, marks: np.ndarray, mark: int,
    found: np.ndarray,
) -> int:  # fmt: skip
    """Put the distinct members of these rows at the start of `found`, and return how many."""
    count = 0
    for row in rows:
        for member in members[starts[row] : starts[row + 1]]:
            found[count] = member
            count += marks[member] != mark
            marks[member] = mark
    return count


@helper
def _shuffle(items: np.ndarray, chance: int) -> int:
    """On dense data, sweeps in a fixed order take four times as long to converge."""
    for at in range(1, len(items)):
        chance = chance * 48271 % 2147483647
        other = chance * (at + 1) >> 31
        items[at], items[other] = items[other], items[at]
    return chance


@helper
def _sweep(
    active: np.ndarray, starts: np.ndarray, users: np.ndarray, weights: np.ndarray,
    residuals: np.ndarray, allowed: np.ndarray, places: np.ndarray, largest: np.ndarray,
    settings: tuple[Any, ...],
) -> int:  # fmt: skip
    """Give each item in turn its best weights. Those that moved come first; return how many."""
    l1, l2, tolerance = settings
    zero, top, moved = splat_line(weights, 0), load_line(largest, 0), 0
    for at, item in enumerate(active):
        soon = active[min(at + 2, len(active) - 1)]
        prefetch.to_write(weights, LINE * soon)
        prefetch.to_read(users, starts[soon])
        own, total, spare = users[starts[item] : starts[item + 1]], zero, zero
        for user in own:
            total, spare = spare, total + load_line(residuals, LINE * user)
        old = load_line(weights, LINE * item)
        new = total + spare + splat_line(weights, len(own)) * old - splat_line(weights, l1)
        new = where_greater(new, zero, new, zero) * splat_line(weights, 1 / (len(own) + l2))
        new = new * load_line(allowed, LINE * places[item])
        change, top = new - old, where_greater(new, top, new, top)
        least = top * splat_line(weights, tolerance)
        if any_greater(change * change, least * least):
            store(weights, LINE * item, new)
            for user in own:
                store(residuals, LINE * user, load_line(residuals, LINE * user) - change)
            active[at], active[moved] = active[moved], item
            moved += 1
    store(largest, 0, top)
    return moved


@kernel(
    *_PLACES, *_PLACES, reads("int32"), FLOAT, FLOAT, FLOAT, INT, writes("float32", 2),
    writes("float32", 2), reads("int32"), writes("int32"), writes("float32"),
)  # fmt: skip
def fit_blocks(
    starts: np.ndarray, users: np.ndarray, user_starts: np.ndarray, items: np.ndarray,
    targets: np.ndarray, l1: float, l2: float, tolerance: float, rounds: int,
    weights: np.ndarray, residuals: np.ndarray,
    slots: np.ndarray, kept_items: np.ndarray, kept_weights: np.ndarray,
) -> int:  # fmt: skip
    """Write target j's largest weights to the places slots[j] to slots[j + 1].

    Returns the number of targets in the blocks that `rounds` cut short.
    """
    n_items, n_users, unsettled = len(weights), len(residuals), 0
    item_marks, user_marks = np.full(n_items, -1, np.int32), np.full(n_users, -1, np.int32)
    near_items, near_users = np.empty(n_items + 1, np.int32), np.empty(n_users + 1, np.int32)
    found, values = np.empty(n_items + 1, np.int32), np.empty(n_items + 1, np.float32)
    keys, largest = np.empty((2, n_items), np.int64), np.empty(LINE, np.float32)
    # Row p is 0 for the regression of the block's p-th item, which must not explain itself.
    allowed, places = np.ones((LINE + 1, LINE), np.float32), np.full(n_items, LINE, np.int8)
    for place in range(LINE):
        allowed[place, place] = 0
    for first in range(0, len(targets), LINE):
        block = targets[first : first + LINE]
        # With no negative weight, an item that shares no user with the target can only stay at 0.
        count = _reach(starts, users, block, user_marks, first, near_users)
        count = _reach(user_starts, items, near_users[:count], item_marks, first, near_items)
        candidates, chance = near_items[:count], 1
        residuals.fill(0)
        largest.fill(0)
        for place, target in enumerate(block):
            places[target] = place
            for user in users[starts[target] : starts[target + 1]]:
                residuals[user, place] = 1
        for sweep in range(_SWEEPS_PER_ROUND * rounds):
            is_full = sweep % _SWEEPS_PER_ROUND == 0
            active = candidates if is_full else candidates[:count]
            chance = _shuffle(active, chance)
            count = _sweep(
                active, starts, users, weights, residuals, allowed, places, largest,
                (l1, l2, tolerance),
            )  # fmt: skip
            if is_full and not count:
                break
        else:
            unsettled += len(block)
        for place, target in enumerate(block):
            places[target], count, slot = LINE, 0, slots[target]
            for item in candidates:
                found[count], values[count] = item, weights[item, place]
                count += weights[item, place] > 0
                weights[item, place] = 0
            count = keep_largest(target, found, values[:count], slots[target + 1] - slot, keys)
            for at in range(count):
                kept_items[slot + at], kept_weights[slot + at] = found[at], values[at]
    return unsettled
