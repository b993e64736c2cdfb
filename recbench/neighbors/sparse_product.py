"""Scores that are a product of sparse matrices, which is never stored in order to rank by it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recbench.common.compiled import kernel, writes
from recbench.neighbors.csr import CSR
from recbench.neighbors.offset_top_k import Offsets
from recbench.neighbors.top_k import add_row, dense_product, product_operands, product_top_k


@dataclass(eq=False)
class SparseProduct:
    """left @ right + offsets in float32, with a row for each user and a column for each item."""

    left: sparse.csr_array
    right: sparse.csr_array
    offsets: Offsets | None = None

    def users_at_once(self, memory_bytes: int) -> int:
        return 512  # it holds one row of scores, however many users there are

    def dense(self) -> np.ndarray:
        scores = dense_product(self.left, self.right)
        return scores if self.offsets is None else np.add(scores, self.offsets.values, out=scores)

    def top_k(
        self, masked: sparse.csr_array, k: int, keys: np.ndarray, allowed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`select_top_k` of the scores, among the items that are `allowed`."""
        offsets = self.offsets
        if allowed is not None:
            offsets = Offsets(np.where(allowed, 0 if offsets is None else offsets.values, -np.inf))
        select = product_top_k if offsets is None else offsets.top_k
        return select(self.left, self.right, masked, k, keys)

    def cells(self, wanted: sparse.csr_array) -> np.ndarray:
        """The score of each stored cell."""
        sums, scores = np.zeros(self.right.shape[1], np.float32), np.empty(wanted.nnz, np.float32)
        _cells(*product_operands(self.left, self.right, wanted, len(sums)), sums, scores)
        return scores if self.offsets is None else scores + self.offsets.values[wanted.indices]


@kernel(*CSR, *CSR, *CSR[:2], writes("float32"), writes("float32"), exact=True)
def _cells(
    left_starts: np.ndarray, left_columns: np.ndarray, left_values: np.ndarray,
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray,
    wanted_starts: np.ndarray, wanted: np.ndarray, sums: np.ndarray, scores: np.ndarray,
) -> None:  # fmt: skip
    left, right = (left_starts, left_columns, left_values), (starts, columns, values)
    for row in range(len(wanted_starts) - 1):
        for at in range(wanted_starts[row], wanted_starts[row + 1]):
            sums[wanted[at]] = 0  # the other sums are never read
        add_row(left, right, row, sums)
        for at in range(wanted_starts[row], wanted_starts[row + 1]):
            scores[at] = sums[wanted[at]]
