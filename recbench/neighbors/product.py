"""Sparse products of which only each row's k largest entries are ever stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from recbench.common.on_disk import page_out
from recbench.neighbors import pruning
from recbench.neighbors.csr import arrays_of, as_csr, check_entries

if TYPE_CHECKING:  # a saved model must open without Dask
    from recbench.blocks.engine import Engine

_TASKS_PER_WORKER = 8


@dataclass(frozen=True, eq=False)
class Product:
    """(left @ right)[i, j] / (row_scales[i] · column_scales[j] + shrinkage).

    Both matrices come from `as_csr`, and all that they store is positive. Ties in a row fall by
    `pruning.tie_ranks` of its number, or of its entry in `owners` if that is given. They may be on
    disk. The columns of `right` are then read at random, and all else in parts.
    """

    left: sparse.csr_array
    right: sparse.csr_array
    row_scales: np.ndarray
    column_scales: np.ndarray
    shrinkage: float = 0.0
    zero_diagonal: bool = False
    owners: np.ndarray | None = None
    right_is_binary: bool = False  # its values are then never read

    @cached_property
    def _terms(self) -> np.ndarray:
        """How many multiplications each row takes."""
        return row_sums(self.left, np.diff(self.right.indptr))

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
        (starts, columns, values), terms = arrays_of(self.right), self._terms[rows]
        operands = (
            *arrays_of(self.left),
            starts,
            columns,
            values[: 0 if self.right_is_binary else None],
        )
        scales = self.row_scales, self.column_scales, self.shrinkage

        def fill(first: int, last: int) -> None:
            pruning.prune_product_rows(
                *operands, *scales, self.zero_diagonal, owners[first:last], rows[first:last],
                terms[first:last], lists.indptr[first : last + 1], lists.indices, lists.data,
            )  # fmt: skip

        in_parts(fill, terms, engine)
        lists.eliminate_zeros()
        return lists


def row_sums(matrix: sparse.csr_array, of_column: np.ndarray) -> np.ndarray:
    """For each row, the sum of these whole numbers over its stored columns."""
    sums, pattern = np.zeros(matrix.shape[0], np.int64), arrays_of(matrix)[:2]
    pruning.sum_by_row(*pattern, of_column.astype(np.int64), sums)
    page_out()
    return sums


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
    counts = column_counts(matrix)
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
    starts = np.concatenate([[0], np.cumsum(column_counts(matrix))])
    values, every = np.empty_like(matrix.data), np.ones(matrix.shape[1], bool)
    pruning.gather_by_column(matrix.indices, matrix.data, every, starts.copy(), values)
    rows = matrix.data.view(np.int32)
    pruning.rows_by_column(matrix.indptr, matrix.indices, starts.copy(), rows)
    return sparse.csr_array((values, rows, starts.astype(np.int32)), shape=matrix.shape[::-1])


def column_counts(matrix: sparse.csr_array) -> np.ndarray:
    counts = np.zeros(matrix.shape[1], np.int64)
    pruning.count_by_column(arrays_of(matrix)[1], counts)
    page_out()
    return counts


def ranges_of(costs: np.ndarray, cost_of_one: float) -> list[tuple[int, int]]:
    """The first and the end of consecutive ranges whose costs add up to about so much."""
    parts = (np.cumsum(costs) - costs) // max(cost_of_one, 1)
    firsts = np.flatnonzero(np.diff(parts, prepend=-1)).tolist()
    return list(pairwise([*firsts, len(costs)]))


def in_parts(work: Callable[[int, int], None], costs: np.ndarray, engine: "Engine | None") -> None:
    """Call `work` on ranges of about equal cost, on the engine's threads."""

    def of_range(bounds: tuple[int, int]) -> None:
        work(*bounds)
        page_out()

    if engine is None:
        of_range((0, len(costs)))
        return
    engine.map_here(of_range, ranges_of(costs, costs.sum() / (_TASKS_PER_WORKER * engine.workers)))
