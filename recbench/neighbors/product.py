"""Sparse products of which only each row's k largest entries are ever stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from recbench.neighbors import pruning
from recbench.neighbors.csr import arrays_of, as_csr, check_entries

if TYPE_CHECKING:  # a saved model must open without Dask
    from recbench.blocks.engine import Engine

_TASKS_PER_WORKER = 8


@dataclass(frozen=True, eq=False)
class Product:
    """(left @ right)[i, j] / (row_scales[i] · column_scales[j] + shrinkage).

    Both matrices come from `as_csr`, and all that they store is positive. Ties in a row fall by
    `pruning.tie_ranks` of its number, or of its entry in `owners` if that is given.
    """

    left: sparse.csr_array
    right: sparse.csr_array
    row_scales: np.ndarray
    column_scales: np.ndarray
    shrinkage: float = 0.0
    zero_diagonal: bool = False
    owners: np.ndarray | None = None

    @cached_property
    def _terms(self) -> np.ndarray:
        """How many multiplications each row takes."""
        so_far = np.cumsum(np.diff(self.right.indptr)[self.left.indices], dtype=np.int64)
        return np.diff(np.concatenate([[0], so_far])[self.left.indptr])

    def lengths(self, k: int) -> np.ndarray:
        """The most entries that each row's list can have."""
        return np.minimum(self._terms, min(k, self.right.shape[1]))

    def lists(
        self, k: int, engine: "Engine | None" = None, rows: np.ndarray | None = None
    ) -> sparse.csr_array:
        """The k largest entries of each row, or of `rows`."""
        rows = np.arange(self.left.shape[0]) if rows is None else rows.astype(np.int64)
        owners = rows if self.owners is None else self.owners[rows].astype(np.int64)
        lists = empty_lists(self.lengths(k)[rows], self.right.shape[1])
        operands = *arrays_of(self.left), *arrays_of(self.right)
        scales = self.row_scales, self.column_scales, self.shrinkage

        def fill(first: int, last: int) -> None:
            pruning.prune_product_rows(
                *operands, *scales, self.zero_diagonal, owners[first:last], rows[first:last],
                lists.indptr[first : last + 1], lists.indices, lists.data,
            )  # fmt: skip

        in_parts(fill, self._terms[rows], engine)
        lists.eliminate_zeros()
        return lists


def empty_lists(lengths: np.ndarray, width: int) -> sparse.csr_array:
    """A matrix of stored zeros, so many in each row, for a kernel to overwrite."""
    entries = int(lengths.sum())
    check_entries(entries)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    arrays = np.zeros(entries, np.float32), np.zeros(entries, np.int32), starts
    return sparse.csr_array(arrays, shape=(len(lengths), width))


def largest_in_rows(
    matrix: sparse.csr_array, k: int, engine: "Engine | None", owners: np.ndarray | None = None
) -> sparse.csr_array:
    """A copy with each row's k largest entries."""
    identity = as_csr(sparse.eye_array(matrix.shape[0], format="csr"))
    scales = np.ones(matrix.shape[0]), np.ones(matrix.shape[1])
    return Product(identity, as_csr(matrix), *scales, owners=owners).lists(k, engine)


def prune_columns(matrix: sparse.csr_array, k: int, engine: "Engine | None" = None) -> None:
    """Keep each column's k largest entries, in place.

    Transposing there and back to prune rows would take about three times as long.
    """
    k = min(k, matrix.shape[0])
    counts = _column_counts(matrix)
    lengths = np.where(counts > k, counts, 1)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    gathered, least = np.empty(starts[-1], np.float32), np.zeros(len(counts), np.int64)
    pruning.gather_by_column(matrix.indices, matrix.data, counts > k, starts.copy(), gathered)

    def select(first: int, last: int) -> None:
        keys = np.empty(matrix.shape[0], np.int64)
        pruning.least_kept(starts, gathered, k, first, last, keys, least)

    in_parts(select, lengths, engine)
    gathered = np.empty(0, np.float32)
    pruning.zero_the_rest(matrix.indices, matrix.data, least)
    matrix.eliminate_zeros()


def into_transpose(matrix: sparse.csr_array) -> sparse.csr_array:
    """`matrix.T.tocsr()` in half the extra memory. It takes over the memory of `matrix.data`."""
    starts = np.concatenate([[0], np.cumsum(_column_counts(matrix))])
    values, every = np.empty_like(matrix.data), np.ones(matrix.shape[1], bool)
    pruning.gather_by_column(matrix.indices, matrix.data, every, starts.copy(), values)
    rows = matrix.data.view(np.int32)
    pruning.rows_by_column(matrix.indptr, matrix.indices, starts.copy(), rows)
    return sparse.csr_array((values, rows, starts.astype(np.int32)), shape=matrix.shape[::-1])


def _column_counts(matrix: sparse.csr_array) -> np.ndarray:
    counts = np.zeros(matrix.shape[1], np.int64)
    pruning.count_by_column(matrix.indices, counts)
    return counts


def ranges_of(costs: np.ndarray, cost_of_one: float) -> list[tuple[int, int]]:
    """The first and the end of consecutive ranges whose costs add up to about so much."""
    parts = (np.cumsum(costs) - costs) // max(cost_of_one, 1)
    firsts = np.flatnonzero(np.diff(parts, prepend=-1)).tolist()
    return list(pairwise([*firsts, len(costs)]))


def in_parts(work: Callable[[int, int], None], costs: np.ndarray, engine: "Engine | None") -> None:
    """Call `work` on ranges of about equal cost, on the engine's threads."""
    if engine is None:
        work(0, len(costs))
        return
    ranges = ranges_of(costs, costs.sum() / (_TASKS_PER_WORKER * engine.workers))
    engine.map_here(lambda bounds: work(*bounds), ranges)
