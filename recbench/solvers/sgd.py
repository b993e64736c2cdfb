"""The gradient steps of `loop`, compiled."""

from collections.abc import Callable, Iterable

import numpy as np

from recbench.common import prefetch
from recbench.common.compiled import FLOAT, FLOAT32, INT, kernel, reads, writes
from recbench.common.simd import LINE, load, splat, store, total
from recbench.solvers.problem import Cells, Problem
from recbench.solvers.stochastic import StochasticSolver

_CELLS_PER_WAVE_GROUP = 1 << 16  # few enough that the group's factors stay in the cache
_TRIPLES_AHEAD = 4  # how far ahead factors are prefetched


@kernel(
    reads("int32"), reads("int32"), reads("float64"), writes("float64", 2), writes("float64", 2),
    reads("float64"), reads("float64"), FLOAT,
)  # fmt: skip
def _update_cells(
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    user_factors: np.ndarray,
    item_factors: np.ndarray,
    user_decay: np.ndarray,
    item_decay: np.ndarray,
    rate: float,
) -> None:
    """The loop's `update_cells`, four factors at a time."""
    rank = user_factors.shape[1]
    whole = rank - rank % 4
    left, right = user_factors.reshape(-1), item_factors.reshape(-1)
    for n in range(len(values)):
        user, item = np.uint32(users[n]), np.uint32(items[n])
        p, q = user * rank, item * rank
        products, error, k = splat(left, 0), values[n], 0
        while k < whole:
            products = products + load(left, p + k) * load(right, q + k)
            k += 4
        for extra in range(3):
            if k + extra < rank:
                error -= left[np.uint64(p + k + extra)] * right[np.uint64(q + k + extra)]
        step = rate * (error - total(products))
        p_kept, q_kept, k = 1 - rate * user_decay[user], 1 - rate * item_decay[item], 0
        while k < whole:
            old_q = load(right, q + k)
            new_p = splat(left, p_kept) * load(left, p + k) + splat(left, step) * old_q
            store(left, p + k, new_p)
            store(right, q + k, splat(left, q_kept) * old_q + splat(left, step) * new_p)
            k += 4
        for extra in range(3):
            if k + extra < rank:
                i, j = np.uint64(p + k + extra), np.uint64(q + k + extra)
                left[i] = p_kept * left[i] + step * right[j]
                right[j] = q_kept * right[j] + step * left[i]


@kernel(*[writes("float32", 2)] * 2, writes("float32"), FLOAT32, FLOAT32, reads("int32", 2))
def _update_triples(
    user_factors: np.ndarray,
    item_factors: np.ndarray,
    offsets: np.ndarray,
    reg: float,
    rate: float,
    triples: np.ndarray,
) -> None:
    """The loop's `update_triples`, a cache line at a time. Rows must be `padded`."""
    length, half, one = user_factors.shape[1], LINE // 2, np.float32(1)
    left, right = user_factors.reshape(-1), item_factors.reshape(-1)
    kept = one - rate * reg
    keep = splat(left, kept)
    for n in range(len(triples)):
        i, j = np.uint32(triples[n, 1]), np.uint32(triples[n, 2])
        p, qi, qj = triples[n, 0] * length, i * length, j * length
        ahead = np.uint64(min(n + _TRIPLES_AHEAD, len(triples) - 1))
        next_p, next_i = triples[ahead, 0] * length, triples[ahead, 1] * length
        next_j = triples[ahead, 2] * length
        low = high = splat(left, 0)
        for k in range(0, length, LINE):
            prefetch.to_write(left, next_p + k)
            prefetch.to_write(right, next_i + k)
            prefetch.to_write(right, next_j + k)
            m = k + half
            low = low + load(left, p + k) * (load(right, qi + k) - load(right, qj + k))
            high = high + load(left, p + m) * (load(right, qi + m) - load(right, qj + m))
        moved = rate / (one + np.exp(total(low + high) + offsets[i] - offsets[j]))
        offsets[i], offsets[j] = kept * offsets[i] + moved, kept * offsets[j] - moved
        step = splat(left, moved)
        for k in range(0, length, half):
            old_p, old_i, old_j = load(left, p + k), load(right, qi + k), load(right, qj + k)
            store(left, p + k, keep * old_p + step * (old_i - old_j))
            store(right, qi + k, keep * old_i + step * old_p)
            store(right, qj + k, keep * old_j - step * old_p)


@kernel(reads("int32"), reads("int32"), INT, INT)
def _waves(users: np.ndarray, items: np.ndarray, n_users: int, n_items: int) -> np.ndarray:
    """Each cell's wave: the first after those of its user's and its item's earlier cells.

    Waves do not reach across groups of cells.
    """
    of_user, of_item = np.zeros(n_users, np.int32), np.zeros(n_items, np.int32)
    waves, floor, latest = np.empty(len(users), np.int32), 0, 0
    for n in range(len(users)):
        if n % _CELLS_PER_WAVE_GROUP == 0:
            floor = latest
        wave = max(of_user[users[n]], of_item[items[n]], floor) + 1
        waves[n] = of_user[users[n]] = of_item[items[n]] = wave
        latest = max(latest, wave)
    return waves


class SGD(StochasticSolver):
    """The loop's updates, compiled.

    Its results equal those of `loop`, to rounding. A loop over 10 or 20 factors is too short for
    the compiler, so the kernel uses explicit vectors, which makes it about 1.2 times as fast.
    """

    update_cells = staticmethod(_update_cells)
    update_triples = staticmethod(_update_triples)
    cells_between_yields = 1 << 20
    triples_between_yields = 1 << 23

    def schedule(self, problem: Problem) -> Callable[[], Iterable[Cells]]:
        """Sort the cells into waves, within which no two share a user or an item.

        The processor can overlap such updates, and their order does not change the result.
        """
        if not problem.is_in_memory or self.shuffle:
            return problem.cell_blocks
        (cells,) = problem.cell_blocks()
        order = np.argsort(_waves(cells.users, cells.items, *problem.shape), kind="stable")
        interleaved = [Cells(*(column[order] for column in cells))]
        return lambda: interleaved
