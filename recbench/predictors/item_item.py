"""Scores that are a user's history times a matrix of weights between items."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from recbench.common.errors import InputError
from recbench.neighbors.csr import as_csr
from recbench.neighbors.sparse_product import SparseProduct
from recbench.predictors.predictor import DataclassPredictor, Predictor

_CELLS_AT_ONCE = 1 << 22


def predict_by_rows(predictor: Predictor, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """`predict`, for a predictor whose cheapest way to one score is the user's whole row."""
    distinct, rows = np.unique(users, return_inverse=True)
    scores, order = np.empty(len(users)), np.argsort(rows, kind="stable")
    size = _CELLS_AT_ONCE // predictor.n_items + 1
    firsts = np.arange(0, len(distinct), size)
    batches = np.split(order, np.searchsorted(rows[order], firsts[1:]))
    for first, pairs in zip(firsts, batches, strict=False):
        block = predictor.score_users(distinct[first : first + size])
        scores[pairs] = block[rows[pairs] - first, items[pairs]]
    return scores


class HistoryPredictor(DataclassPredictor):
    """Scores all items at once from a history.

    A subclass gives `score_users`. Unless it keeps the users' rows in a field called `history`,
    it also gives `fold_in`.
    """

    def fold_in(self, histories: sparse.csr_array) -> Self:
        return replace(self, history=histories)  # type: ignore[type-var]

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return predict_by_rows(self, users, items)

    def item_similarities(self, item: int) -> np.ndarray:
        """The scores of a user who has this item alone."""
        alone = self.fold_in(sparse.csr_array(([1.0], ([0], [item])), shape=(1, self.n_items)))
        return alone.score_users(np.zeros(1, np.int32))[0].astype(np.float64)


@dataclass(eq=False)
class ItemItemPredictor(HistoryPredictor):
    """Scores that are `history @ weights`. It also scores a new user from a history.

    Parameters
    ----------
    history : sparse matrix or array
        Users × items, usually `train.matrix()`.
    weights : sparse matrix, array or block matrix
        Items × items. `weights[i, j]` is what having item i adds to the score of item j. A
        sparse matrix is held in float32.
    notes : tuple of str, optional
        What a reader of the table should know about this fit.
    """

    history: sparse.csr_array
    weights: Any
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.history = as_csr(_checked("history", self.history))
        self.n_items = self.history.shape[1]
        if not self._reads_blocks:
            self.weights = _checked("weights", self.weights)
        if tuple(self.weights.shape) != (self.n_items, self.n_items):
            raise InputError(
                f"the history is {_shown(self.history)} (users × items), so the weights must be "
                f"{self.n_items:,} × {self.n_items:,} (items × items), not {_shown(self.weights)}"
            )

    @property
    def _reads_blocks(self) -> bool:
        # Told by its method, since importing the class would load Dask with every saved model.
        return hasattr(self.weights, "to_dask")

    def _as_product(self, users: np.ndarray) -> SparseProduct | None:
        is_sparse = sparse.issparse(self.weights)
        return SparseProduct(self.history[users], self.weights) if is_sparse else None

    def score_users(self, users: np.ndarray) -> np.ndarray:
        product = self._as_product(users)
        return product.dense() if product else self.history[users] @ self.weights

    def users_at_once(self, memory_bytes: int) -> int:
        if self._reads_blocks:  # each call reads nearly all its blocks
            return max(1, memory_bytes // (16 * self.n_items))
        return super().users_at_once(memory_bytes)

    def for_workers(self) -> Self | None:
        return self if self._reads_blocks else None


def _checked(name: str, given: Any) -> Any:
    """A matrix of real numbers, as CSR or as a float array whose rows are contiguous."""
    matrix = given if sparse.issparse(given) else np.asarray(given)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"the {name} of an ItemItemPredictor must be a matrix of real numbers, not a "
            f"{type(given).__name__} of {matrix.dtype} with shape {matrix.shape}"
        )
    if not sparse.issparse(matrix):
        return np.ascontiguousarray(matrix, np.result_type(matrix.dtype, np.float32))
    matrix = as_csr(matrix)
    matrix.check_format()  # the kernels trust its indices
    return matrix


def _shown(matrix: Any) -> str:
    return " × ".join(f"{side:,}" for side in matrix.shape)
