"""The Last.fm recipe of Dai, Wang, Shen and Qu, JMLR 20 (2019), section 5.2."""

from dataclasses import replace
from math import sqrt
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from recbench.blocks.memory import MemoryPlan
from recbench.common.hashing import digest
from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.factor.model import FactorModel, Prepared
from recbench.models.model import Context, Needs
from recbench.models.ssvd.dai_dense import build_dense, dense_needs
from recbench.models.ssvd.dai_recipe import (
    Recipe,
    in_tie_order,
    median_distance,
    nearest_users,
    quantile_covariates,
)
from recbench.models.ssvd.dai_sparse import build_sparse, sparse_needs
from recbench.models.ssvd.neighbor_counts import NeighborCount, neighbor_count
from recbench.models.ssvd.trial import optimum_for_trial
from recbench.neighbors.rule import SimilarityRule, Source, item_rule, user_rule
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.predictor import Predictor
from recbench.solvers.dense import DenseProblem
from recbench.solvers.problem import Kind

_PAPERS_PENALTIES = [float(reg) for reg in range(1, 26)]
_USER_NEIGHBORS, _ITEM_NEIGHBORS = 5, 20  # what "auto" keeps on large data
_STEEPEST = 1e100  # a scale of the covariates whose squares are still finite
_BYTES_PER_USER_CANDIDATE = 140  # while the nearest are picked


class DaiSSVD(FactorModel):
    """sSVD as its paper runs it: each cell is the weighted mean of its five heaviest ratings.

    The rating of (u′, i′) has this weight in the cell (u, i), where z holds the 5, 25, 50, 75 and
    95% quantiles of a user's or an item's training values:

        S[u,u′] · S[i,i′] · exp(−kernel_constant · (‖z_u − z_u′‖² + ‖z_i − z_i′‖²) / bandwidth²)

    The defaults are the paper's, where it gives them. Ratings of equal weight fall in a fixed
    random order. The median distance is that among 2,000 seeded training ratings, leaving out
    distances of 0. Time and disk follow users × items, unless both counts of neighbours are set.
    """

    rank: int = Field(5, ge=1, le=MAX_RANK)
    """Factors per user and per item."""
    reg: float = Field(1.0, ge=0, allow_inf_nan=False)
    """Strength of the flat penalty. Searched from 1 to 25 by default."""
    ratings_per_cell: int = Field(5, ge=1, le=1000)
    """How many of the heaviest ratings a cell keeps."""
    friend_weight: float = Field(0.8, ge=0, allow_inf_nan=False)
    """A user's similarity to a friend."""
    stranger_weight: float = Field(0.5, ge=0, allow_inf_nan=False)
    """A user's similarity to any other user."""
    self_weight: float = Field(1.0, gt=0, allow_inf_nan=False)
    """A user's similarity to itself."""
    item_similarity: Source = "auto"
    """What items are compared by. "auto" takes their links and tags, or else their interactions."""
    untagged: Literal["alone", "together", "empty"] = "alone"
    """What an item with no tags is similar to: itself, all such items, or nothing."""
    empty_cells: Literal["user-mean", "global-mean", "zero"] = "user-mean"
    """The value of a cell that no rating reaches."""
    kernel_constant: float = Field(0.5, ge=0, allow_inf_nan=False)
    """c in the kernel exp(−c · distance² / bandwidth²)."""
    bandwidth: float | None = Field(None, gt=0)
    """In the values' units. By default the median distance between training ratings."""
    cold_kernel: Literal["other-side", "none"] = "other-side"
    """Whether a cold item's cells keep the kernel among users, and the reverse, or have none."""
    user_neighbors: NeighborCount = "auto"
    """How many others a user keeps, friends first: a number, all, or auto for 5 on large data."""
    item_neighbors: NeighborCount = "auto"
    """The same for items, the most similar first, of which auto keeps 20."""

    problem_kind: ClassVar[Kind] = "dense"
    needs_values: ClassVar[bool] = True
    cheap_parameters: ClassVar[tuple[str, ...]] = ("start_scale", "rank", "reg")
    search_space: ClassVar[dict[str, Any]] = {
        "self_weight": [1, 10],
        "untagged": ["alone", "empty"],
        "kernel_constant": [0.5, 4.5],
    }

    def default_grid(self, given: set[str]) -> dict[str, list[Any]]:
        return {} if "reg" in given else {"reg": _PAPERS_PENALTIES}

    def similarity_rules(self, train: Training) -> tuple[SimilarityRule, SimilarityRule]:
        friends = user_rule(train, "identity" if train.users.links is None else "links")
        return friends, item_rule(train, self.item_similarity)

    def resolved(self, train: Training) -> dict[str, Any]:
        users, items = ("all" if count is None else count for count in self._counts(train))
        source = self.similarity_rules(train)[1].source
        values = {"item_similarity": source, "user_neighbors": users, "item_neighbors": items}
        chosen: dict[str, Any] = {k: v for k, v in values.items() if getattr(self, k) == "auto"}
        if self.bandwidth is None:
            chosen["bandwidth"] = median_distance(train, *quantile_covariates(train))
        return chosen

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        (n_users, n_items), (users, items) = train.shape, self._counts(train)
        rest = self.ratings_per_cell, self.rank, digest(self._smoothing()), plan
        if users is None or items is None:
            needs = dense_needs(train, n_items if items is None else min(items, n_items), *rest)
        else:
            needs = sparse_needs(train, self._item_similarity(train)[0], users, items, *rest)
        if users is None:
            return needs
        friends = 0 if train.users.links is None else train.users.links.nnz
        searching = _BYTES_PER_USER_CANDIDATE * (n_users * min(users + 1, n_users) + friends)
        return replace(needs, building=max(needs.building, searching))

    def recipe(self, train: Training) -> Recipe:
        (n_users, n_items), (users, items) = train.shape, self._counts(train)
        of_users, of_items = quantile_covariates(train)
        bandwidth = self.bandwidth or median_distance(train, of_users, of_items)
        scale = min(sqrt(self.kernel_constant) / bandwidth, _STEEPEST)
        weights = self.stranger_weight, self.friend_weight, self.self_weight
        levels = tuple(weight / max(weights) for weight in weights)  # only their ratios count
        links, (rule, own) = train.users.links, self._item_similarity(train)
        friends = sparse.csr_array((n_users, n_users)) if links is None else links
        return Recipe(
            by_item=in_tie_order(train.matrix(train.rows.value.astype(np.float32)).T.tocsr()),
            kept=self.ratings_per_cell,
            fill=self._fill(train),
            cold_cells_have_kernel=self.cold_kernel == "other-side",
            user_covariates=of_users * scale,
            user_levels=levels,
            friends=friends,
            user_lists=None if users is None else nearest_users(of_users, friends, users, levels),
            item_covariates=of_items * scale,
            item_links=rule.links,
            item_vectors=rule.vectors,
            item_own=own,
            item_neighbors=n_items if items is None else min(items, n_items),
        )

    def prepare(self, train: Training, context: Context) -> Prepared:
        workspace = context.workspace
        assert workspace is not None, "this model needs a context with a workspace"
        recipe = context.shared("recipe", self._smoothing(), lambda: self.recipe(train))
        if None in self._counts(train):
            store, low_rank = build_dense(recipe, workspace), None
        else:
            store = build_sparse(recipe, workspace)
            low_rank = recipe.fill[:, None], np.ones((train.shape[1], 1))
        if context.search is None:
            store.load(workspace.engine)
        return Prepared(DenseProblem(store, self.reg, workspace, low_rank), _predictor)

    def fit_trial(self, train: Training, context: Context) -> Predictor | None:
        return optimum_for_trial(self.prepare(train, context), self.rank, context)

    def _smoothing(self) -> dict[str, Any]:
        return {name: value for name, value in self if name not in self.cheap_parameters}

    def _counts(self, train: Training) -> tuple[int | None, int | None]:
        return (
            neighbor_count(self.user_neighbors, train.shape, _USER_NEIGHBORS),
            neighbor_count(self.item_neighbors, train.shape, _ITEM_NEIGHBORS),
        )

    def _item_similarity(self, train: Training) -> tuple[SimilarityRule, np.ndarray]:
        """The rule among items, and each one's similarity to itself."""
        rule, own = self.similarity_rules(train)[1], np.ones(train.shape[1], np.float32)
        if rule.vectors is not None:
            untagged = np.diff(rule.vectors.indptr) == 0
            if self.untagged == "empty":
                own[untagged] = 0
            if self.untagged == "together":
                shared_tag = sparse.csr_array(untagged[:, None].astype(np.float32))
                rule = replace(rule, vectors=sparse.hstack([rule.vectors, shared_tag], "csr"))
        return rule, own

    def _fill(self, train: Training) -> np.ndarray:
        rows, counts = train.rows, train.user_counts
        fill = np.full(len(counts), 0.0 if self.empty_cells == "zero" else rows.value.mean())
        if self.empty_cells == "user-mean":
            sums = np.bincount(rows.user, rows.value, len(counts))
            np.divide(sums, counts, out=fill, where=counts > 0)
        return fill


def _predictor(user_factors: np.ndarray, item_factors: np.ndarray) -> Predictor:
    return FactorPredictor.of_factors(
        user_factors.astype(np.float32), item_factors.astype(np.float32)
    )
