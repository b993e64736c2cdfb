"""The paper's y where both sides keep lists of neighbours. Work follows its non-zeros.

Each rating is offered to the cells that it reaches. The store holds y less each user's fill, which
is 0 in all other cells.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from recbench.blocks.building import Draft
from recbench.blocks.layout import Layout, Position
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.shared import Shared
from recbench.blocks.workspace import Workspace
from recbench.common.compiled import INT, helper, kernel, reads
from recbench.models.ssvd.dai_kernels import LEAST_WEIGHT
from recbench.models.ssvd.dai_smoothing import Recipe
from recbench.models.ssvd.sparse_smoothing import fullest_panel, layout_for
from recbench.neighbors.csr import arrays_of, as_csr
from recbench.neighbors.search import largest_similarities


def build_sparse_smoothed(recipe: Recipe, workspace: Workspace) -> BlockMatrix:
    """y less `recipe.fill`, in id order."""
    users, items, by_item = recipe.users, recipe.items, recipe.by_item
    user_lists = users.lists()
    item_lists = largest_similarities(items.rule, items.neighbors, workspace.engine)
    item_lists = as_csr(item_lists + sparse.diags_array(items.own))
    layout = _layout(by_item, user_lists, item_lists, workspace.plan)

    def build(draft: Draft) -> None:
        n_rows, n_columns = layout.grid
        panels = ([(row, column) for row in range(n_rows)] for column in range(n_columns))
        arrays = {"by_item": by_item, "fill": recipe.fill}
        for side, lists, z in ("user", user_lists, users), ("item", item_lists, items):
            arrays[f"{side}_lists"] = lists
            arrays[f"{side}_weights"] = _with_and_without_kernel(lists, z.covariates)
            arrays[f"flat_{side}s"] = np.isnan(z.covariates[:, 0]) & (
                not recipe.cold_cells_have_kernel
            )
        with workspace.share(**arrays) as shared:
            draft.write_groups(partial(_panel_blocks, layout, recipe.kept, shared), panels)

    return workspace.store("smoothed", recipe, layout, build)


def _layout(
    by_item: sparse.csr_array, users: sparse.csr_array, items: sparse.csr_array, plan: MemoryPlan
) -> Layout:
    n_users, listed = users.shape[0], items.sign()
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
    lengths = np.diff(lists.indptr)
    squares = sum((np.repeat(axis, lengths) - axis[lists.indices]) ** 2 for axis in covariates.T)
    weights = np.column_stack([lists.data * np.exp(-np.fmax(squares, 0)), lists.data])
    return np.where(weights < LEAST_WEIGHT, 0, weights).astype(np.float32)


def _panel_blocks(
    layout: Layout, kept: int, shared: Shared, positions: list[Position]
) -> Iterator[tuple[Position, sparse.csr_array]]:
    """These blocks, which lie in one block column."""
    got, columns = shared.load(), layout.columns(positions[0][1])
    starts, neighbors, _ = arrays_of(got["item_lists"])
    pairs = slice(starts[columns.start], starts[columns.stop])  # of a target item and a neighbour
    lengths = np.diff(starts[columns.start : columns.stop + 1])
    targets = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    by_item = got["by_item"]
    numbers = np.arange(by_item.nnz, dtype=np.int32)
    numbered = sparse.csr_array((numbers, by_item.indices, by_item.indptr), by_item.shape)
    by_rater = numbered[neighbors[pairs]].tocsc()
    offers = by_rater.indptr.astype(np.int64), by_rater.indices.astype(np.int32), by_rater.data
    user_starts, raters, _ = arrays_of(got["user_lists"])
    for row, column in positions:
        rows = layout.rows(row)
        arrays = _means_less_fill(
            user_starts[rows.start : rows.stop + 1], raters, got["user_weights"],
            got["flat_users"][rows], got["fill"][rows], *offers, by_item.data,
            targets, got["item_weights"][pairs], got["flat_items"][columns], kept,
        )  # fmt: skip
        yield (row, column), sparse.csr_array(arrays, shape=layout.extent(row, column))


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
    flat_users: np.ndarray, fill: np.ndarray,
    offer_starts: np.ndarray, pairs: np.ndarray, ratings: np.ndarray, values: np.ndarray,
    targets: np.ndarray, item_weights: np.ndarray, flat_items: np.ndarray, kept: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """One block in CSR form. A cell of a flat user or item takes the weights without the kernel."""
    width, room = len(flat_items), 0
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
                which = np.int64(flat_users[user] | flat_items[target])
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
