"""The paper's y where both sides keep lists of neighbours. Work follows its non-zeros.

Each rating is offered to the cells that it reaches. The store holds y less each user's fill, which
is 0 in all other cells.
"""

from dataclasses import replace
from functools import partial
from math import inf

import numpy as np
from scipy import sparse

from recbench.blocks.arrays import panel_array
from recbench.blocks.layout import Layout, Position
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.shared import Shared
from recbench.blocks.workspace import Workspace
from recbench.blocks.writer import StoreWriter
from recbench.common.compiled import INT, helper, kernel, reads
from recbench.data.training import Training
from recbench.models.model import Needs
from recbench.models.ssvd.dai_recipe import Recipe, in_tie_order, kernel_weights
from recbench.models.ssvd.needs import mean_reach
from recbench.models.ssvd.neighborhood import SideSettings
from recbench.models.ssvd.sparse_smoothing import BYTES_PER_PANEL_ENTRY, fullest_panel, layout_for
from recbench.neighbors.csr import arrays_of
from recbench.neighbors.rule import SimilarityRule
from recbench.neighbors.search import largest_similarities, longest_lists

_BYTES_PER_LISTED_ITEM = 56  # while its two weights are made
_BYTES_PER_SPARSE_ENTRY = 8


def sparse_needs(
    train: Training,
    rule: SimilarityRule,
    users: int,
    items: int,
    kept: int,
    rank: int,
    store: str,
    plan: MemoryPlan,
) -> Needs:
    """`users` and `items` count neighbours."""
    n_users, n_items = train.shape
    reached = mean_reach(SideSettings("item", rule, items, inf), train.item_counts)
    reached *= min(users + 1, n_users)
    entries = np.full(n_items, min(len(train.rows) * reached / n_items, n_users))
    layout = layout_for(n_users, entries, plan)
    panel = fullest_panel(entries, layout.block_shape[1])
    per_task = BYTES_PER_PANEL_ENTRY * panel + 8 * kept * layout.block_shape[1]
    lists = _BYTES_PER_LISTED_ITEM * int(longest_lists(rule, items).sum() + n_items)
    disk, working = float(layout.dense_bytes), plan.product_bytes(n_users, n_items, rank)
    if layout.capacity is not None:
        disk = _BYTES_PER_SPARSE_ENTRY * entries.sum() + 4.0 * n_users * layout.grid[1]
        of_task = 2 * _BYTES_PER_SPARSE_ENTRY * panel + 3 * 8 * n_users * rank
        working = plan.workers * of_task + 2 * 4 * n_items * rank
    return Needs(
        building=lists + plan.workers * per_task,
        working=working,
        disk={store: disk},
        advice=f"lower user_neighbors and item_neighbors from {users} and {items}",
    )


def build_sparse(recipe: Recipe, workspace: Workspace) -> BlockMatrix:
    """y less `recipe.fill`, in id order."""
    assert recipe.user_lists is not None
    item_lists = largest_similarities(recipe.item_rule, recipe.item_neighbors, workspace.engine)
    item_lists = in_tie_order(item_lists + sparse.diags_array(recipe.item_own))
    layout = _layout(recipe.by_item, recipe.user_lists, item_lists, workspace.plan)
    sides = {
        "user": (recipe.user_lists, recipe.user_covariates),
        "item": (item_lists, recipe.item_covariates),
    }

    def build(writer: StoreWriter) -> None:
        arrays = {"by_item": recipe.by_item, "fill": recipe.fill}
        for side, (lists, covariates) in sides.items():
            arrays[f"{side}_starts"], arrays[f"{side}_neighbors"], _ = arrays_of(lists)
            arrays[f"{side}_weights"] = _with_and_without_kernel(lists, covariates)
            is_cold = np.isnan(covariates[:, 0])
            arrays[f"{side}_drops_kernel"] = is_cold & (not recipe.cold_cells_have_kernel)
        with workspace.share(**arrays) as shared:
            block = partial(_block, layout, shared, recipe.kept)
            writer.store(panel_array(layout, partial(_panel, layout, shared), block))

    return workspace.store("smoothed", recipe, layout, build)


def _layout(
    by_item: sparse.csr_array, users: sparse.csr_array, items: sparse.csr_array, plan: MemoryPlan
) -> Layout:
    n_users, listed = users.shape[0], items.copy().sign()  # it would sort them
    rated = sparse.csr_array((np.ones(by_item.nnz), by_item.indices, by_item.indptr), by_item.shape)

    def most_entries(rows: slice) -> np.ndarray:
        """Of each column, in these rows."""
        offers = listed @ (rated @ np.bincount(users[rows].indices, minlength=n_users))
        return np.minimum(offers, rows.stop - rows.start)

    # A task also holds every rating of its items' neighbours, which may be more than the users.
    held = np.maximum(most_entries(slice(0, n_users)), listed @ np.diff(by_item.indptr))
    layout = layout_for(n_users, held, plan)
    if layout.capacity is None:
        return layout
    bands = (most_entries(layout.rows(row)) for row in range(layout.grid[0]))
    return replace(layout, capacity=max(fullest_panel(b, layout.block_shape[1]) for b in bands))


def _with_and_without_kernel(lists: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
    """Two weights for each entry."""
    lengths, squares = np.diff(lists.indptr), np.zeros(lists.nnz)
    for axis in covariates.T:
        squares += (np.repeat(axis, lengths) - axis[lists.indices]) ** 2
    return np.column_stack([kernel_weights(lists.data, x) for x in (squares, np.zeros(1))])


def _panel(layout: Layout, shared: Shared, column: int) -> tuple[np.ndarray, ...]:
    """The ratings that reach a block column, by rater, as `_means_less_fill` takes them.

    A pair is a target item and one of its neighbours. A rating is offered once for each pair whose
    neighbour it rates, and the offers are numbered in the order in which they win ties.
    """
    inputs, columns = shared.load(), layout.columns(column)
    starts = inputs["item_starts"][columns.start : columns.stop + 1]
    pairs = slice(starts[0], starts[-1])
    targets = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
    offers = inputs["by_item"][inputs["item_neighbors"][pairs]]
    values, offers.data = offers.data, np.arange(offers.nnz, dtype=np.int32)
    by_rater = offers.tocsc()
    return (
        by_rater.indptr.astype(np.int64), by_rater.indices.astype(np.int32), by_rater.data, values,
        targets, inputs["item_weights"][pairs], inputs["item_drops_kernel"][columns],
    )  # fmt: skip


def _block(
    layout: Layout, shared: Shared, kept: int, position: Position, panel: tuple[np.ndarray, ...]
) -> sparse.csr_array:
    inputs, rows = shared.load(), layout.rows(position[0])
    arrays = _means_less_fill(
        inputs["user_starts"][rows.start : rows.stop + 1], inputs["user_neighbors"],
        inputs["user_weights"], inputs["user_drops_kernel"][rows], inputs["fill"][rows],
        *panel, kept,
    )  # fmt: skip
    return sparse.csr_array(arrays, shape=layout.extent(*position))


@helper
def _offer(weight: float, rating: int, weights: np.ndarray, ratings: np.ndarray) -> None:
    """Into lists by falling weight, and among equals by the ratings' order."""
    for place in range(len(weights)):
        if weight > weights[place] or (weight == weights[place] and rating < ratings[place]):
            weight, weights[place] = weights[place], weight
            rating, ratings[place] = ratings[place], rating
            if weight == 0:
                return


@kernel(
    reads("int32"), reads("int32"), reads("float32", 2), reads("boolean"), reads("float64"),
    reads("int64"), reads("int32"), reads("int32"), reads("float32"),
    reads("int32"), reads("float32", 2), reads("boolean"), INT,
)  # fmt: skip
def _means_less_fill(
    starts: np.ndarray, raters: np.ndarray, user_weights: np.ndarray,
    user_drops_kernel: np.ndarray, fill: np.ndarray,
    offer_starts: np.ndarray, pairs: np.ndarray, ratings: np.ndarray, values: np.ndarray,
    targets: np.ndarray, item_weights: np.ndarray, item_drops_kernel: np.ndarray, kept: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """One block in CSR form. A cell has no kernel if its user or its item drops it."""
    width, room = len(item_drops_kernel), 0
    for user in range(len(fill)):
        offers = 0
        for rater in raters[starts[user] : starts[user + 1]]:
            offers += offer_starts[rater + 1] - offer_starts[rater]
        room += min(offers, width)
    means, columns = np.empty(room, np.float32), np.empty(room, np.int32)
    ends, end = np.zeros(len(starts), np.int32), 0
    weights, numbers = np.zeros((width, kept), np.float32), np.zeros((width, kept), np.int32)
    for user in range(len(fill)):
        for entry in range(starts[user], starts[user + 1]):
            for offer in range(offer_starts[raters[entry]], offer_starts[raters[entry] + 1]):
                pair = pairs[offer]
                target = targets[pair]
                which = np.int64(user_drops_kernel[user] | item_drops_kernel[target])
                weight = user_weights[entry, which] * item_weights[pair, which]
                if weight > 0 and weight >= weights[target, -1]:
                    if weights[target, 0] == 0:
                        columns[end] = target
                        end += 1
                    _offer(weight, ratings[offer], weights[target], numbers[target])
        columns[ends[user] : end].sort()
        for cell in range(ends[user], end):
            target, total, mass = columns[cell], 0.0, 0.0
            for place in range(kept):
                total += np.float64(weights[target, place]) * values[numbers[target, place]]
                mass += weights[target, place]
                weights[target, place] = 0
            means[cell] = total / mass - fill[user]
        ends[user + 1] = end
    return means[:end], columns[:end], ends
