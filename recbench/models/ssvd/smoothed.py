"""From training data to the smoothed matrix: the parameters and stores that sSVD's models share."""

from dataclasses import dataclass
from math import isfinite
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.workspace import Workspace
from recbench.data.training import Training
from recbench.models.baselines.baseline import Base, BaselineParameters
from recbench.models.model import Context, Needs
from recbench.models.ssvd.needs import smoothing_needs
from recbench.models.ssvd.neighbor_counts import NeighborCount, neighbor_count
from recbench.models.ssvd.neighborhood import Neighborhood, NeighborLists, SideSettings
from recbench.models.ssvd.smoothing import Prior, build_smoothed
from recbench.models.ssvd.sparse_smoothing import build_sparse_smoothed
from recbench.neighbors.covariates import own_covariates
from recbench.neighbors.distance import build_distance, listed_distances
from recbench.neighbors.order import candidate_blocks, prefix_features
from recbench.neighbors.rule import SimilarityRule, Source, item_rule, user_rule
from recbench.neighbors.search import largest_similarities
from recbench.neighbors.similarity import Similarity, build_similarity
from recbench.predictors.factor import FactorPredictor

_USER_NEIGHBORS, _ITEM_NEIGHBORS = 5, 20  # what "auto" keeps on large data


@dataclass(frozen=True, eq=False)
class Smoothed:
    """The smoothed matrix y, with the neighbours and the baseline from which it was made."""

    store: BlockMatrix
    users: Neighborhood | NeighborLists
    items: Neighborhood | NeighborLists
    base: Base
    low_rank: tuple[np.ndarray, np.ndarray] | None = None  # L and R, if y is the store plus L·Rᵀ


def neighborhood(
    side: str,
    train: Training,
    rule: SimilarityRule,
    sharpness: float,
    bandwidth: float,
    workspace: Workspace,
) -> Neighborhood:
    """The stores of the "user" or the "item" side. An infinite bandwidth needs no distances."""
    similarity = build_similarity(side, rule, workspace)
    distance = distances(side, train, similarity, workspace) if isfinite(bandwidth) else None
    return Neighborhood(similarity, distance, sharpness, bandwidth)


def distances(
    side: str, train: Training, similarity: Similarity, workspace: Workspace
) -> BlockMatrix:
    return build_distance(side, similarity, covariates_of(side, train), workspace)


def covariates_of(side: str, train: Training) -> np.ndarray:
    rows = train.rows
    known, owners = (train.users, rows.user) if side == "user" else (train.items, rows.item)
    return own_covariates(known.features, owners, rows.value, len(known))


def _neighbors(
    side: SideSettings, sharpness: float, train: Training, context: Context
) -> Neighborhood | NeighborLists:
    name, rule, count, bandwidth = side.name, side.rule, side.count, side.bandwidth
    if count is None:
        assert context.workspace is not None
        return neighborhood(name, train, rule, sharpness, bandwidth, context.workspace)
    lists = context.shared(
        f"{name} neighbours",
        (rule, count),
        lambda: largest_similarities(rule, count, context.engine),
    )
    apart = listed_distances(lists, covariates_of(name, train)) if isfinite(bandwidth) else None
    return NeighborLists(lists, apart, sharpness, bandwidth)


class SmoothedModel(BaselineParameters):
    user_bandwidth: float = Field(0.33, gt=0)
    """Width of the kernel on distances between users; inf drops the kernel."""
    item_bandwidth: float = Field(2.6, gt=0)
    """The same for items."""
    sharpness: float = Field(1.0, ge=0, allow_inf_nan=False)
    """The power to which similarities are raised."""
    shrinkage: float = Field(1e-6, ge=0, allow_inf_nan=False)
    """The weight of the baseline in every cell."""
    user_similarity: Source = "auto"
    """What users are compared by. "auto" takes their links and tags, or else their interactions."""
    item_similarity: Source = "auto"
    """The same for items."""
    min_similarity: float = Field(0.0, ge=0, le=1)
    """Smaller similarities count as 0."""
    user_neighbors: NeighborCount = "auto"
    """How many of the most similar users each keeps: a number, all, or auto for 5 on large data."""
    item_neighbors: NeighborCount = "auto"
    """The same for items, of which auto keeps 20."""

    needs_values: ClassVar[bool] = True
    smooths_residuals: ClassVar[bool] = False
    search_space: ClassVar[dict[str, Any]] = {
        "user_bandwidth": [0.1, 0.33, 1.0, 2.6],
        "sharpness": [1, 2, 4],
    }

    def similarity_rules(self, train: Training) -> tuple[SimilarityRule, SimilarityRule]:
        return (
            user_rule(train, self.user_similarity, self.min_similarity),
            item_rule(train, self.item_similarity, self.min_similarity),
        )

    def _neighbors_on_small_data(self, train: Training) -> tuple[int | None, int | None]:
        """What "auto" keeps there, of users and of items. None stands for all."""
        return None, None

    def _sharpness_and_shrinkage(self, train: Training) -> tuple[float, float]:
        return self.sharpness, self.shrinkage

    def _sides(self, train: Training) -> tuple[SideSettings, SideSettings]:
        for_users, for_items = self.similarity_rules(train)
        small = self._neighbors_on_small_data(train)
        users = neighbor_count(self.user_neighbors, train.shape, _USER_NEIGHBORS, small[0])
        items = neighbor_count(self.item_neighbors, train.shape, _ITEM_NEIGHBORS, small[1])
        return (
            SideSettings("user", for_users, users, self.user_bandwidth),
            SideSettings("item", for_items, items, self.item_bandwidth),
        )

    def resolved(self, train: Training) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for side in self._sides(train):
            values[f"{side.name}_similarity"] = side.rule.source
            values[f"{side.name}_neighbors"] = "all" if side.count is None else side.count
        return {name: value for name, value in values.items() if getattr(self, name) == "auto"}

    def blocks_in_id_order(self, train: Training, role: str, block: int) -> np.ndarray | None:
        """The blocks of the item similarity that would have to be computed without reordering."""
        if role != "item-similarity":
            return None
        rule = self.similarity_rules(train)[1]
        return candidate_blocks(rule, prefix_features(rule), np.arange(rule.size), block)

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        return smoothing_needs(self, self._sides(train), not self.smooths_residuals, train, plan)

    def smooth(self, train: Training, context: Context) -> Smoothed:
        workspace, rows = context.workspace, train.rows
        assert workspace is not None, "this model needs a context with a workspace"
        sharpness, shrinkage = self._sharpness_and_shrinkage(train)
        users, items = (_neighbors(side, sharpness, train, context) for side in self._sides(train))
        base = self.baseline.fit_base(train)
        if self.smooths_residuals:
            values, prior = rows.value - base.predictor.predict(rows.user, rows.item), None
        else:
            values, prior = rows.value, _as_prior(base.predictor)
        cells = rows.user, rows.item, values
        if isinstance(users, NeighborLists) and isinstance(items, NeighborLists):
            store = build_sparse_smoothed(cells, prior, users, items, shrinkage, workspace)
            low_rank = None if prior is None else (prior.user_part, prior.item_part)
            return Smoothed(store, users, items, base, low_rank)
        store = build_smoothed(cells, prior, users, items, shrinkage, workspace)
        return Smoothed(store, users, items, base)


def _as_prior(base: FactorPredictor) -> Prior:
    ones = np.ones_like(base.user_offset), np.ones_like(base.item_offset)
    return Prior(
        np.column_stack([base.mean + base.user_offset, ones[0], base.user_factors]),
        np.column_stack([ones[1], base.item_offset, base.item_factors]),
    )
