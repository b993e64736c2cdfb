"""similaripy's cosine and RP3β. They see which pairs were rated, not the values."""

from typing import Any, ClassVar

from pydantic import Field
from scipy import sparse

from recbench.blocks.memory import MemoryPlan
from recbench.data.training import Training
from recbench.models.model import Context, Model, Needs
from recbench.predictors.item_item import ItemItemPredictor

_ENTRY_BYTES = 24  # of a place in a list: a row, a column and a value, and then a CSR entry
_ROW_BYTES = 48  # of a training row, in copies of the matrix and of its transpose


class _SimilaripyModel(Model):
    requires: ClassVar[tuple[str, ...]] = ("similaripy",)
    predicts_ratings: ClassVar[bool] = False
    seeded: ClassVar[bool] = False

    neighbors: int = Field(100, ge=1)
    """similaripy's `k`. An item counts among its own neighbours."""
    similarity_shrinkage: float = Field(0.0, ge=0, allow_inf_nan=False)
    """similaripy's `shrink`."""

    def fit(self, train: Training, context: Context) -> ItemItemPredictor:
        return ItemItemPredictor(train.matrix(), self.fit_library(train, context))

    def fit_library(self, train: Training, context: Context) -> Any:
        """The items × items weights."""
        # similaripy fails if the last items have no rows, so it is not given those.
        n_items = int(train.rows.item.max()) + 1
        weights = self._weights(
            train.matrix().T.tocsr()[:n_items],
            k=min(self.neighbors, n_items),
            shrink=self.similarity_shrinkage,
            num_threads=context.workers,
            verbose=False,
        ).tocsr()
        weights.resize(train.shape[1], train.shape[1])
        weights.eliminate_zeros()  # short lists are padded
        return weights

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        entries = train.shape[1] * min(self.neighbors, train.shape[1])
        building = _ENTRY_BYTES * entries + _ROW_BYTES * len(train.rows)
        return Needs(building, held=8 * entries, advice="lower `neighbors`")

    def _weights(self, items: sparse.csr_array, **options: Any) -> Any:
        raise NotImplementedError


class SimilaripyItemKNN(_SimilaripyModel):
    """similaripy's `cosine`, kept for each target item's nearest neighbours."""

    search_space: ClassVar[dict[str, Any]] = {
        "neighbors": {"low": 20, "high": 1000, "log": True},
        "similarity_shrinkage": [0, 1, 3, 10, 30, 100, 300, 1000, 3000, 10000],
    }

    def _weights(self, items: sparse.csr_array, **options: Any) -> Any:
        from similaripy import cosine

        return cosine(items, **options).T


class SimilaripyRP3Beta(_SimilaripyModel):
    """similaripy's `rp3beta`. It prunes rows only, so it differs from `rp3beta`."""

    alpha: float = Field(1.0, ge=0, allow_inf_nan=False)
    """similaripy's `alpha`."""
    beta: float = Field(1.0, ge=0, allow_inf_nan=False)
    """similaripy's `beta`."""

    search_space: ClassVar[dict[str, Any]] = {
        "alpha": {"low": 0.0, "high": 2.0},
        "beta": {"low": 0.0, "high": 1.0},
        "neighbors": {"low": 10, "high": 1000, "log": True},
    }

    def _weights(self, items: sparse.csr_array, **options: Any) -> Any:
        from similaripy import rp3beta

        return rp3beta(items, alpha=self.alpha, beta=self.beta, **options)
