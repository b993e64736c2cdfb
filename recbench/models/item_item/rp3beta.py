"""RP3β: Paudel, Christoffel, Newell and Bernstein, "Updatable, accurate, diverse, and scalable
recommendations for interactive applications", ACM TiiS 7 (2016)."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from recbench.blocks.memory import MemoryPlan
from recbench.common.bands import take
from recbench.data.training import Training
from recbench.models.item_item.neighbor_lists import list_needs, neighbor_lists
from recbench.models.model import Context, Model, Needs
from recbench.neighbors.product import Product, prune_columns
from recbench.neighbors.pruning import scale_rows_to_sum_1
from recbench.neighbors.rule import item_rule
from recbench.predictors.item_item import ItemItemPredictor

_STEEPEST = 3  # powers of large counts would leave the range of float32


class RP3Beta(Model):
    """A random walk from the user's items, through users, to items, with popular ones held back.

    The scores are x·W, with W[i, j] = d_j^-β Σ_u X[u, i] X[u, j] d_u^-α off the diagonal. W is
    pruned by rows, its rows are scaled to sum 1, and it is pruned by columns. This pruning
    is a variant of the paper's model, and follows the code behind the published baselines.
    """

    alpha: float = Field(0.5, ge=0, le=_STEEPEST)
    """The power of a user's number of items by which that user's steps are divided."""
    beta: float = Field(0.3, ge=0, le=_STEEPEST)
    """The power of an item's number of users by which its score is divided."""
    neighbors: int = Field(100, ge=1)
    """How many weights each row of W keeps, and then each column."""

    predicts_ratings: ClassVar[bool] = False
    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {
        "alpha": {"low": 0.0, "high": 2.0},
        "beta": {"low": 0.0, "high": 1.0},
        "neighbors": {"low": 10, "high": 1000, "log": True},
    }
    cheap_parameters: ClassVar[tuple[str, ...]] = ("neighbors",)

    def fit(self, train: Training, context: Context) -> ItemItemPredictor:
        history, by_item = context.shared(
            "matrices", None, lambda: (train.shared_matrix(), train.matrix_by_item())
        )
        walks, settings = self._walks(history, by_item), (self.alpha, self.beta)
        weights = neighbor_lists(walks, self.neighbors, context, "walks", settings)
        del walks, by_item  # before pruning takes memory
        scale_rows_to_sum_1(weights.indptr, weights.data)
        prune_columns(weights, self.neighbors, context.engine)
        return ItemItemPredictor(history, weights)

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        return list_needs(item_rule(train, "interactions"), self.neighbors, train, plan)

    def _walks(self, history: sparse.csr_array, by_item: sparse.csr_array) -> Product:
        steps = (np.maximum(np.diff(history.indptr), 1) ** -self.alpha).astype(np.float32)
        arrays = take(steps, by_item.indices), by_item.indices, by_item.indptr
        penalties = np.diff(by_item.indptr) ** self.beta
        return Product(
            sparse.csr_array(arrays, by_item.shape), history, np.ones(len(penalties)), penalties,
            zero_diagonal=True, right_is_binary=True,
        )  # fmt: skip
