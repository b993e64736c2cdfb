"""irspack's ItemKNN, RP3β and EASE. They see which pairs were rated, not the values."""

from typing import Any, ClassVar, Literal

from pydantic import Field
from threadpoolctl import threadpool_limits

from recbench.blocks.memory import MemoryPlan
from recbench.data.training import Training
from recbench.models.model import Context, Model, Needs
from recbench.neighbors.rule import item_rule
from recbench.neighbors.search import longest_lists
from recbench.predictors.item_item import ItemItemPredictor

_ENTRY_BYTES = 64  # of a weight, in the lists of triplets and the matrices made from them
_ROW_BYTES = 64  # of a training row, in float64 copies of the matrix and of its transpose


class _IrspackModel(Model):
    requires: ClassVar[tuple[str, ...]] = ("irspack",)
    predicts_ratings: ClassVar[bool] = False
    seeded: ClassVar[bool] = False

    def fit(self, train: Training, context: Context) -> ItemItemPredictor:
        return ItemItemPredictor(train.matrix(), self.fit_library(train, context).W)

    def fit_library(self, train: Training, context: Context) -> Any:
        with threadpool_limits(context.workers):
            return self._unfitted(train.matrix(), context).learn()

    def _unfitted(self, matrix: Any, context: Context) -> Any:
        raise NotImplementedError


def _most_weights(train: Training, neighbors: int | None = None) -> int:
    """An item counts among its own neighbours."""
    others = longest_lists(item_rule(train, "interactions"), neighbors or train.shape[1])
    return int(others.sum()) + train.shape[1]


def _sparse_needs(train: Training, neighbors: int | None) -> Needs:
    entries = _most_weights(train, neighbors)
    building = _ENTRY_BYTES * entries + _ROW_BYTES * len(train.rows)
    return Needs(building, held=8 * entries, advice="lower `neighbors`")


class IrspackItemKNN(_IrspackModel):
    """irspack's `CosineKNNRecommender`, by default with the plain dot product."""

    neighbors: int = Field(100, ge=1)
    """irspack's `top_k`, kept for each item in the history. An item counts among its own."""
    similarity_shrinkage: float = Field(0.0, ge=0, allow_inf_nan=False)
    """irspack's `shrinkage`, which acts only with `normalize`."""
    normalize: bool = False
    """Take the cosine instead of the dot product."""
    feature_weighting: Literal["NONE", "TF_IDF", "BM_25"] = "NONE"
    """How interactions are weighted before items are compared."""

    search_space: ClassVar[dict[str, Any]] = {
        "neighbors": {"low": 4, "high": 1000},
        "similarity_shrinkage": {"low": 0.0, "high": 1000.0},
        "normalize": [False, True],
        "feature_weighting": ["NONE", "TF_IDF", "BM_25"],
    }

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        return _sparse_needs(train, self.neighbors)

    def _unfitted(self, matrix: Any, context: Context) -> Any:
        from irspack import CosineKNNRecommender

        return CosineKNNRecommender(
            matrix,
            shrinkage=self.similarity_shrinkage,
            normalize=self.normalize,
            top_k=min(self.neighbors, matrix.shape[1]),
            feature_weighting=self.feature_weighting,
            n_threads=context.workers,
        )


class IrspackRP3Beta(_IrspackModel):
    """irspack's `RP3betaRecommender`. It prunes columns only, so it differs from `rp3beta`.

    irspack's own search stops at 1,000 neighbours, and its default keeps all, which does much
    better on Last.fm. If all do not fit in memory, give `neighbors` a range under `tune`.
    """

    alpha: float = Field(1.0, gt=0, allow_inf_nan=False)
    """irspack's `alpha`, a power of the values. On 0/1 data it changes nothing."""
    beta: float = Field(0.6, ge=0, allow_inf_nan=False)
    """irspack's `beta`."""
    neighbors: int | None = Field(None, ge=1)
    """irspack's `top_k`; unset keeps all."""
    normalize: bool = False
    """irspack's `normalize_weight`: scale the rows of the weights to sum 1."""

    # irspack's own ranges leave out its defaults: they end at a `beta` of 0.5 and 1,000 neighbours.
    search_space: ClassVar[dict[str, Any]] = {
        "beta": {"low": 1e-5, "high": 0.6, "log": True},
        "neighbors": [2, 250, 500, 1000, None],
        "normalize": [False, True],
    }

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        return _sparse_needs(train, self.neighbors)

    def _unfitted(self, matrix: Any, context: Context) -> Any:
        from irspack import RP3betaRecommender

        return RP3betaRecommender(
            matrix,
            alpha=self.alpha,
            beta=self.beta,
            top_k=self.neighbors and min(self.neighbors, matrix.shape[1]),
            normalize_weight=self.normalize,
            n_threads=context.workers,
        )


class IrspackEASE(_IrspackModel):
    """irspack's `DenseSLIMRecommender`, which inverts the items × items matrix in memory."""

    reg: float = Field(1.0, gt=0, allow_inf_nan=False)
    """irspack's `reg`."""

    search_space: ClassVar[dict[str, Any]] = {"reg": {"low": 1.0, "high": 10000.0, "log": True}}

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        weights, gram = 4 * train.shape[1] ** 2, 8 * _most_weights(train)
        # Beside the dense matrix stands first the sparse one, and later a copy in row order.
        building = weights + max(weights, gram) + _ROW_BYTES * len(train.rows)
        return Needs(building, held=weights, advice="use `ease`, which works out of core")

    def _unfitted(self, matrix: Any, context: Context) -> Any:
        from irspack import DenseSLIMRecommender

        return DenseSLIMRecommender(matrix, reg=self.reg)
