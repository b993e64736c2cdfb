"""A user's pairwise logistic loss and its slopes, in one pass over the scores.

Only the user's own items enter a pair one by one. Each other score is shared between its two
neighbours on a fine grid, so the time grows with the items plus the history, not their product.
"""

import numpy as np

from recbench.common.compiled import helper, kernel, reads, writes

_NODES_PER_UNIT = 64  # of scores; a slope is then within 3e-6 of exact
_WIDEST = 700  # range of scores whose exponentials float64 holds


@helper
def _ends(scores: np.ndarray) -> tuple[float, float]:
    """The least score and the greatest. Only integers' extremes vectorise, so they are rounded."""
    least, most = np.int32(2**31 - 1), np.int32(-(2**31))
    for n in range(len(scores)):
        whole = np.int32(scores[n])
        least, most = min(least, whole), max(most, whole)
    return least - 1.0, most + 1.0


@kernel(writes("float32", 2), reads("int32"), reads("int32"), reads("int32"), writes("float32"))
def to_slopes(
    scores: np.ndarray,
    masked_starts: np.ndarray,
    masked: np.ndarray,
    own_starts: np.ndarray,
    own: np.ndarray,
) -> np.ndarray:
    """Each row's mean of log(1 + exp(x_j − x_i)). Every score is replaced by the slope there.

    For each row, x_i runs over its part of `own`, and x_j over its `scores` that are not masked.
    Scores too far apart get an infinite loss and no slope.
    """
    losses, cells = np.full(len(scores), np.inf), np.empty(scores.shape[1], np.uint32)
    for user, row in enumerate(scores):
        left_out = masked[masked_starts[user] : masked_starts[user + 1]]
        seen = own[own_starts[user] : own_starts[user + 1]]
        low, high = _ends(row)
        if high - low > _WIDEST:
            row[:], seen[:] = 0, 0
            continue
        last, start = np.uint32((high - low) * _NODES_PER_UNIT), np.float32(low)
        for n in range(len(row)):
            place = (row[n] - start) * np.float32(_NODES_PER_UNIT)
            cell = min(np.uint32(np.int32(place)), last)  # also for a score that is not finite
            cells[n], row[n] = cell, place - np.float32(np.int32(cell))
        cells[left_out] = last + 2  # its table of slopes stays 0

        weights = np.zeros((last + 4, 2))
        for n in range(len(row)):
            weights[cells[n], 0] += 1
            weights[cells[n], 1] += row[n]
        at_nodes = weights[: last + 2, 0] - weights[: last + 2, 1]
        at_nodes[1:] += weights[: last + 1, 1]

        middle, share = (low + high) / 2, 1 / max(len(seen) * (len(row) - len(left_out)), 1)
        odds = np.exp(middle - low - np.arange(last + 2) / _NODES_PER_UNIT)
        slopes, at_low = np.zeros(last + 4), 0.0
        for n in range(len(seen)):
            at_low += share * np.logaddexp(0, low - seen[n])
            own_odds, total = np.exp(seen[n] - middle), 0.0
            for node in range(len(odds)):
                slope = share / (1 + own_odds * odds[node])
                slopes[node] += slope
                total += slope * at_nodes[node]
            seen[n] = -total
        # A node's loss is the integral of the slopes up to it, which spares the logarithms.
        integrals = (np.cumsum(slopes) - (slopes + slopes[0]) / 2) / _NODES_PER_UNIT
        losses[user] = np.sum(at_nodes * (at_low + integrals[: last + 2]))

        table = slopes.astype(np.float32)
        for n in range(len(row)):
            below = table[cells[n]]
            row[n] = below + row[n] * (table[cells[n] + np.uint32(1)] - below)
    return losses
