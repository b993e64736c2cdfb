"""The paper's smoothed matrix: in each cell, the weighted mean of its few heaviest ratings.

Keeping only the heaviest is no matrix product, so y is searched for. A task takes a panel of items
and sorts each one's neighbours by falling weight. For one band of users after another, it then
keeps each item's heaviest ratings, and walks the neighbours until none of theirs can enter a cell.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from recbench.blocks.building import Draft
from recbench.blocks.layout import Layout, Position
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.shared import Arrays, Shared
from recbench.blocks.workspace import Workspace
from recbench.common.simd import padded
from recbench.models.ssvd.dai_kernels import BAND, SLOT, keep_heaviest_by_item, weighted_means
from recbench.models.ssvd.dai_weights import ItemWeights, UserWeights
from recbench.neighbors.csr import arrays_of
from recbench.neighbors.rule import SimilarityRule


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that y depends on."""

    by_item: sparse.csr_array  # the training values, items × users
    users: UserWeights
    items: ItemWeights
    kept: int
    fill: np.ndarray  # each user's value for a cell that no rating reaches
    cold_cells_have_kernel: bool

    def apart(self) -> tuple[Arrays, "partial[Recipe]"]:
        """Its arrays, which a workspace can share, and the way back from them."""
        users, items = self.users, self.items
        arrays = {
            "by_item": self.by_item,
            "fill": self.fill,
            "user_covariates": users.covariates,
            "user_links": users.links,
            "user_neighbors": users.neighbors,
            "item_covariates": items.covariates,
            "item_links": items.rule.links,
            "item_vectors": items.rule.vectors,
            "item_own": items.own,
        }
        plain = users.levels, items.neighbors, self.kept, self.cold_cells_have_kernel
        return {k: v for k, v in arrays.items() if v is not None}, partial(_together, *plain)


def _together(
    levels: tuple[float, float, float], neighbors: int, kept: int, has_kernel: bool, got: Arrays
) -> Recipe:
    rule = SimilarityRule(len(got["item_own"]), "", got.get("item_links"), got.get("item_vectors"))
    users = UserWeights(
        got["user_covariates"], got["user_links"], levels, got.get("user_neighbors")
    )
    items = ItemWeights(got["item_covariates"], rule, got["item_own"], neighbors)
    return Recipe(got["by_item"], users, items, kept, got["fill"], has_kernel)


def layout_for(shape: tuple[int, int], neighbors: int, plan: MemoryPlan) -> Layout:
    width = plan.panel_width(panel_rows(shape[0], neighbors), plan.block_for(shape[1]))
    return Layout(shape, (plan.block_for(shape[0]), width))


def panel_rows(n_users: int, neighbors: int) -> int:
    """The plan counts 8 bytes a row. A user takes 4, and a neighbour 16 while lists are joined."""
    return n_users // 2 + 2 * (neighbors + 1)


def build_smoothed(recipe: Recipe, workspace: Workspace) -> BlockMatrix:
    """y, with users and items in id order."""
    n_items, n_users = recipe.by_item.shape
    layout = layout_for((n_users, n_items), recipe.items.neighbors, workspace.plan)

    def build(draft: Draft) -> None:
        (n_rows, n_columns), (arrays, together) = layout.grid, recipe.apart()
        panels = ([(row, column) for row in range(n_rows)] for column in range(n_columns))
        with workspace.share(**arrays) as shared:
            draft.write_groups(partial(_panel_blocks, layout, together, shared), panels)

    return workspace.store("smoothed", recipe, layout, build)


def _panel_blocks(
    layout: Layout, together: "partial[Recipe]", shared: Shared, positions: list[Position]
) -> Iterator[tuple[Position, np.ndarray]]:
    """These blocks of y, which lie in one block column."""
    span = layout.columns(positions[0][1])
    panel = columns_of(together(shared.load()), np.arange(span.start, span.stop))
    return ((position, panel[layout.rows(position[0])]) for position in positions)


def columns_of(recipe: Recipe, items: np.ndarray) -> np.ndarray:
    """y[:, items]."""
    user_covariates, item_covariates = recipe.users.covariates, recipe.items.covariates
    # Users with like covariates keep like ratings, so their walks end at about the same place.
    users = np.argsort(user_covariates.sum(axis=1))
    panel = np.empty((len(users), len(items)), np.float32)
    parts = [(recipe, users, np.arange(len(items)))]
    if not recipe.cold_cells_have_kernel:
        flat = replace(
            recipe,
            users=replace(recipe.users, covariates=np.zeros_like(user_covariates)),
            items=replace(recipe.items, covariates=np.zeros_like(item_covariates)),
        )
        cold_users, is_cold = np.isnan(user_covariates[users, 0]), np.isnan(item_covariates[:, 0])
        cold, warm = np.flatnonzero(is_cold[items]), np.flatnonzero(~is_cold[items])
        parts = [(recipe, users[~cold_users], warm), (flat, users[cold_users], warm)]
        parts.append((flat, users, cold))
    for its_recipe, rows, columns in parts:
        if len(rows) and len(columns):
            for band, means in _bands(its_recipe, rows, items[columns]):
                panel[band[:, None], columns] = means
    return panel


def _bands(
    recipe: Recipe, users: np.ndarray, items: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Bands of users, each with its rows of y[:, items]. Each overwrites the one before."""
    ratings = arrays_of(recipe.by_item)
    runs = np.cumsum(np.minimum(np.diff(ratings[0], prepend=0), recipe.kept), dtype=np.int32)
    starts, keys = recipe.items.of(items, runs)
    sizes = (runs[-1], SLOT), (recipe.kept, SLOT), (len(recipe.fill), BAND)
    slots, kept, weights = (padded(np.empty(size, np.float32)) for size in sizes)
    means = np.empty((len(items), BAND), np.float32)
    for start in range(0, len(users), BAND):
        band = np.resize(users[start : start + BAND], BAND)  # the last one repeats its users
        of_band = recipe.users.of(band).astype(np.float32)
        weights[:] = of_band.T
        keep_heaviest_by_item(*ratings, weights, runs, slots)
        heaviest = of_band.max(axis=1)
        of_band[np.arange(BAND), band] = 0
        bounds = np.stack([of_band.max(axis=1), heaviest])
        weighted_means(starts, keys, runs, slots, bounds, recipe.fill[band], kept, means)
        yield band, means.T
