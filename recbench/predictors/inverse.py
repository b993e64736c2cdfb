"""The scores x·(I − P / diag P), where P = (XᵀX + reg·I)⁻¹, from either side's inverse.

An inverse is an array or a block matrix, and a saved block matrix may come back as a sparse one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from recbench.common.bands import slices
from recbench.neighbors.csr import as_csr
from recbench.neighbors.top_k import RunningTopK, dense_product
from recbench.predictors.item_item import HistoryPredictor
from recbench.solvers.strips import STRIP_BYTES, add_transposed, multiply, new_strip

Pieces = Iterator[tuple[slice, slice, np.ndarray]]  # some of the users, some items, their scores

USERS_PER_PIECE = 2048  # scored at once against a panel of a stored P
_USERS_PER_PASS = 16384  # scored in one pass over P; more would leave workers idle


@dataclass(eq=False)
class InversePredictor(HistoryPredictor):
    """Makes scores in the pieces that read the inverse least, and holds one piece at a time."""

    history: sparse.csr_array
    inverse: Any
    diagonal: np.ndarray  # of P
    panel: int  # how many rows of the inverse a thread may hold

    def __post_init__(self) -> None:
        self.history = as_csr(self.history)
        self.n_items = self.history.shape[1]
        self._is_stored = hasattr(self.inverse, "layout")  # importing its class would load zarr
        self._dtype = np.dtype((self.inverse.layout if self._is_stored else self.inverse).dtype)
        self._scales = (-1 / self.diagonal).astype(self._dtype)

    def _pieces(self, users: np.ndarray) -> Pieces:
        raise NotImplementedError

    def score_users(self, users: np.ndarray) -> np.ndarray:
        scores = np.empty((len(users), self.n_items), self._dtype)
        for rows, columns, piece in self._pieces(users):
            scores[rows, columns] = piece
        return scores

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        distinct, row_of = np.unique(users, return_inverse=True)
        scores, order = np.empty(len(users)), np.argsort(row_of)
        firsts = np.searchsorted(row_of[order], np.arange(len(distinct) + 1))
        for rows, columns, piece in self._pieces(distinct):
            pairs = order[firsts[rows.start] : firsts[rows.stop]]
            pairs = pairs[(columns.start <= items[pairs]) & (items[pairs] < columns.stop)]
            scores[pairs] = piece[row_of[pairs] - rows.start, items[pairs] - columns.start]
        return scores

    def top_k(
        self, users: np.ndarray, masked: sparse.csr_array, k: int, tie_keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        items, scores = np.empty((len(users), k), np.int32), np.empty((len(users), k))
        running: dict[int, RunningTopK] = {}
        for rows, columns, piece in self._pieces(users):
            if columns.start == 0:
                running[rows.start] = RunningTopK(masked[rows], k, tie_keys[rows])
            running[rows.start].offer(piece, columns.start)
            if columns.stop == self.n_items:
                items[rows], scores[rows] = running.pop(rows.start).lists()
        return items, scores

    def score_candidates(
        self, users: np.ndarray, candidates: sparse.csr_array, memory_bytes: int
    ) -> np.ndarray:
        return self.predict(np.repeat(users, np.diff(candidates.indptr)), candidates.indices)

    def for_workers(self) -> Self | None:
        return replace(self) if self._is_stored else None

    def _strips(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """These rows as the columns of strips."""
        for part in slices(len(rows), STRIP_BYTES // self._dtype.itemsize):
            strip = new_strip(rows.shape[1], self._dtype)
            strip[:, : part.stop - part.start] = rows[part].T
            yield part, strip


@dataclass(eq=False)
class ItemInversePredictor(InversePredictor):
    """The inverse is P itself."""

    def _pieces(self, users: np.ndarray) -> Pieces:
        history = self.history[users]
        if self._is_stored and len(users) > self.panel // 2:
            for columns in slices(self.n_items, self.panel):
                yield from self._against_panel(history, columns)
            return
        for rows in slices(len(users), self.panel):
            scores = _dense(history[rows] @ self.inverse)
            scores *= self._scales
            yield rows, slice(0, self.n_items), _plus(scores, history[rows])

    def _against_panel(self, history: sparse.csr_array, columns: slice) -> Pieces:
        strips = list(self._strips(self.inverse.rows(np.arange(columns.start, columns.stop))))
        for rows in slices(history.shape[0], USERS_PER_PIECE):
            some = history[rows]
            scores = np.empty((some.shape[0], columns.stop - columns.start), self._dtype)
            product = new_strip(some.shape[0], self._dtype)
            for part, strip in strips:
                multiply(some, strip, product)
                scores[:, part] = product[:, : part.stop - part.start]
            scores *= self._scales[columns]
            yield rows, columns, _plus(scores, some[:, columns])

    def users_at_once(self, memory_bytes: int) -> int:
        return _USERS_PER_PASS if self._is_stored else super().users_at_once(memory_bytes)

    def fold_in(self, histories: sparse.csr_array) -> Self:
        return replace(self, history=histories)


@dataclass(eq=False)
class UserInversePredictor(InversePredictor):
    """The inverse is K = (X·Xᵀ + reg·I)⁻¹, where X is `history`.

    Then X·P = K·X, and for a new user x·P = (x − x·Xᵀ·K·X) / reg.
    """

    reg: float
    new_users: sparse.csr_array | None = None  # their histories, after `fold_in`

    @cached_property
    def _by_item(self) -> sparse.csr_array:
        return self.history.T.tocsr()

    def _pieces(self, users: np.ndarray) -> Pieces:
        is_new = self.new_users is not None
        histories = (self.history if self.new_users is None else self.new_users)[users]
        scales = self._scales / -self.reg if is_new else self._scales
        own = 1 - scales if is_new else None
        product = new_strip(self.n_items, self._dtype)
        for batch in slices(len(users), -(-self.panel // 2) if is_new else self.panel):
            for part, strip in self._strips(self._weights(users[batch], histories[batch])):
                rows = slice(batch.start + part.start, batch.start + part.stop)
                scores = np.zeros((rows.stop - rows.start, self.n_items), self._dtype)
                multiply(self._by_item, strip, product)
                add_transposed(product, scales, scores)
                yield rows, slice(0, self.n_items), _plus(scores, histories[rows], own)

    def _weights(self, users: np.ndarray, histories: sparse.csr_array) -> np.ndarray:
        """What multiplies X: these users' rows of K, or x·Xᵀ·K for new ones."""
        if self.new_users is not None:
            return dense_product(histories, self._by_item) @ self.inverse
        return self.inverse.rows(users) if self._is_stored else _dense(self.inverse[users])

    def users_at_once(self, memory_bytes: int) -> int:
        return self.panel

    def fold_in(self, histories: sparse.csr_array) -> Self:
        return replace(self, new_users=as_csr(histories))


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _plus(
    scores: np.ndarray, history: sparse.csr_array, weights: np.ndarray | None = None
) -> np.ndarray:
    """scores += history·diag(weights)."""
    cells = history.tocoo()
    scores[cells.coords] += cells.data if weights is None else cells.data * weights[cells.col]
    return scores
