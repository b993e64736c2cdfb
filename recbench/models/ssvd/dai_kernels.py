"""Finds each cell's heaviest ratings, for a band of users at once, one user in each vector lane.

A slot is a row of an array: a weight for each user of the band, and then a value for each. A run
of slots holds ratings by falling weight, and weight 0 marks a free place. A rating must be heavier
to displace another, so among equals the one that came first stays.
"""

import numpy as np

from recbench.common.compiled import helper, kernel, reads, writes
from recbench.common.simd import load, splat, store
from recbench.models.ssvd.dai_lanes import any_greater, where_greater

BAND = 16
SLOT = 2 * BAND
LEAST_WEIGHT = 1e-18  # of a user or an item; the product of two lighter ones would underflow
_LANES = 8
_ONE = 0x3F800000  # the bits of a float32 1, which is the greatest weight


@helper
def _is_heavier(source: np.ndarray, row: int, factor: float, slots: np.ndarray, slot: int) -> bool:
    """Whether, for any user, a row's weight times `factor` exceeds a slot's."""
    found, scale = False, splat(slots, factor)
    for lane in range(0, BAND, _LANES):
        found |= any_greater(load(source, row + lane) * scale, load(slots, slot * SLOT + lane))
    return found


@helper
def _insert(weight: np.ndarray, value: np.ndarray, slots: np.ndarray, top: int, end: int) -> None:
    """Sink one vector of ratings into a run of slots, given in elements. The lightest drops out."""
    offered = weight
    for place in range(top, end, SLOT):
        held, its_value = load(slots, place), load(slots, place + BAND)
        # All that the offered rating beats move down by one, so that equals keep their order.
        store(slots, place, where_greater(offered, held, weight, held))
        store(slots, place + BAND, where_greater(offered, held, value, its_value))
        weight = where_greater(offered, held, held, weight)
        value = where_greater(offered, held, its_value, value)


@kernel(
    reads("int32"), reads("int32"), reads("float32"), reads("float32", 2), reads("int32"),
    writes("float32", 2),
)  # fmt: skip
def keep_heaviest_by_item(
    starts: np.ndarray,
    raters: np.ndarray,
    values: np.ndarray,
    user_weights: np.ndarray,
    runs: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Fill each item's run of slots with its ratings by the band's heaviest users.

    The ratings are in CSC form. `user_weights` has a row for each rater, and a column for each
    user of the band.
    """
    one = np.float32(1)
    slots[:] = 0
    for item in range(len(runs) - 1):
        top, end = runs[item], runs[item + 1]
        for rating in range(starts[item], starts[item + 1]):
            row, used = raters[rating] * BAND, min(top + rating - starts[item] + 1, end)
            if _is_heavier(user_weights, row, one, slots, used - 1):
                value = splat(slots, values[rating])
                for lane in range(0, BAND, _LANES):
                    weight = load(user_weights, row + lane)
                    _insert(weight, value, slots, top * SLOT + lane, used * SLOT)


@kernel(
    reads("int32"), reads("int32"), reads("float32"), reads("int64"), reads("float32"),
    reads("float64", 2), reads("int32"), writes("int64"), writes("int64"),
)  # fmt: skip
def weigh_neighbors(
    starts: np.ndarray,
    neighbors: np.ndarray,
    similarities: np.ndarray,
    targets: np.ndarray,
    own: np.ndarray,
    covariates: np.ndarray,
    runs: np.ndarray,
    keys: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Turn the targets' similarities into keys that sort by falling weight, and then by id.

    Each target joins its neighbours, with its `own` similarity. Items that nobody has rated are
    left out. `ends` gets the end of each target's keys.
    """
    end = 0
    for row in range(len(targets)):
        target = targets[row]
        for entry in range(starts[row], starts[row + 1] + 1):
            item, similarity, square = target, own[target], 0.0
            if entry < starts[row + 1]:
                item, similarity = neighbors[entry], similarities[entry]
            for axis in range(covariates.shape[1]):
                square += (covariates[target, axis] - covariates[item, axis]) ** 2
            nearness = np.exp(np.float32(-square if square > 0 else 0))  # NaN marks a cold item
            weight = min(similarity * nearness, np.float32(1))
            keys[end] = np.int64(_ONE - np.float32(weight).view(np.int32)) << 32 | item
            end += (weight >= LEAST_WEIGHT) & (runs[item + 1] > runs[item])
        ends[row] = end


@kernel(
    reads("int64"), reads("int64"), reads("int32"), reads("float32", 2), reads("float32", 2),
    reads("float64"), writes("float32", 2), writes("float32", 2),
)  # fmt: skip
def weighted_means(
    starts: np.ndarray,
    keys: np.ndarray,
    runs: np.ndarray,
    slots: np.ndarray,
    bounds: np.ndarray,
    fill: np.ndarray,
    kept: np.ndarray,
    out: np.ndarray,
) -> None:
    """A row of `out` for each target item: the band's means of the ratings that its cells keep.

    `bounds` has a row of each user's greatest weight for others, and a row of the greatest of all.
    `kept` has a slot for each rating that a cell keeps.
    """
    last = len(kept) - 1
    sums, totals = np.empty(BAND), np.empty(BAND)
    has_own = np.zeros(len(runs) - 1, np.bool_)  # a rating that outweighs all by others
    for run in range(len(has_own)):
        if runs[run + 1] > runs[run]:
            has_own[run] = _is_heavier(slots, runs[run] * SLOT, np.float32(1), bounds, 0)
    for target in range(len(out)):
        kept[:] = 0
        others_can_enter = True
        for entry in range(np.uint64(starts[target]), np.uint64(starts[target + 1])):
            item = np.uint32(keys[entry])
            if not (others_can_enter or has_own[item]):
                continue
            factor = np.int32(_ONE - (keys[entry] >> 32)).view(np.float32)
            others_can_enter = _is_heavier(bounds, 0, factor, kept, last)
            if not (others_can_enter or _is_heavier(bounds, BAND, factor, kept, last)):
                break  # the neighbours to come are lighter still
            for slot in range(runs[item], runs[item + np.uint32(1)]):
                if not _is_heavier(slots, slot * SLOT, factor, kept, last):
                    break
                for lane in range(0, BAND, _LANES):
                    weight = load(slots, slot * SLOT + lane) * splat(slots, factor)
                    value = load(slots, slot * SLOT + BAND + lane)
                    _insert(weight, value, kept, lane, kept.size)
        for user in range(BAND):
            sums[user] = totals[user] = 0
        for slot in range(len(kept)):
            for user in range(BAND):
                sums[user] += np.float64(kept[slot, user]) * kept[slot, BAND + user]
                totals[user] += kept[slot, user]
        for user in range(BAND):
            out[target, user] = sums[user] / totals[user] if totals[user] > 0 else fill[user]
