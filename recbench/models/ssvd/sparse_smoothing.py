"""The smoothed matrix where both sides keep lists of neighbours. Work follows its non-zeros.

With N = A·X·Bᵀ and D = A·M·Bᵀ, y = prior + (N − D·prior) / (D + τ). The second term is 0 in every
cell that no rating reaches, and it alone is stored.
"""

from dataclasses import replace
from functools import partial
from math import isqrt, prod

import numpy as np
from scipy import sparse

from recbench.blocks.arrays import panel_array
from recbench.blocks.layout import Layout, Position
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.shared import Shared
from recbench.blocks.workspace import Workspace
from recbench.blocks.writer import StoreWriter
from recbench.models.ssvd.neighborhood import NeighborLists
from recbench.models.ssvd.smoothing import Cells, Prior, by_item, over_listed_items
from recbench.models.ssvd.smoothing_kernels import smooth_rows
from recbench.neighbors.csr import arrays_of

BYTES_PER_PANEL_ENTRY = 40  # while a column of blocks is built
_DENSE_SHARE = 0.25  # of the cells; past it, dense blocks multiply faster
_FEW_BLOCKS = 256
_LARGEST_BLOCK = 8192  # a row's sums stay in the processor's cache, and a dense tile takes 256 MiB
_NARROWEST_PANEL = 16


def build_sparse_smoothed(
    cells: Cells,
    prior: Prior | None,
    users: NeighborLists,
    items: NeighborLists,
    shrinkage: float,
    workspace: Workspace,
) -> BlockMatrix:
    """y less the prior, in id order, from the training `cells`."""
    shape = users.similarities.shape[0], items.similarities.shape[0]
    layout = _layout(cells, users, items, workspace.plan)

    def build(writer: StoreWriter) -> None:
        scale = float(np.abs(cells[2]).max()) or 1.0
        parts = prior or Prior.zero(shape)
        own = sparse.eye_array(shape[0], dtype=np.float32)
        starts, neighbours, weights = arrays_of(users.weights + own)
        with workspace.share(
            by_item=by_item(cells, scale, shape),
            starts=starts,
            neighbours=neighbours,
            weights=weights,
            item_weights=items.weights,
            user_prior=np.ascontiguousarray(parts.user_part),
            item_prior=np.ascontiguousarray(parts.item_part),
        ) as shared:
            block = partial(_block, layout, shared, scale, shrinkage)
            writer.store(panel_array(layout, partial(_panel, layout, shared), block))

    content = cells, prior, users.content, items.content, shrinkage
    return workspace.store("smoothed", content, layout, build)


def _layout(cells: Cells, users: NeighborLists, items: NeighborLists, plan: MemoryPlan) -> Layout:
    most_entries = partial(_most_entries, cells, users.similarities, items.similarities.sign())
    n_users = users.similarities.shape[0]
    layout = layout_for(n_users, most_entries(slice(0, n_users)), plan)
    if layout.capacity is None:
        return layout
    # A tight bound matters, since the cache makes most for blocks that are all this full.
    bands = (most_entries(layout.rows(row)) for row in range(layout.grid[0]))
    return replace(layout, capacity=max(fullest_panel(b, layout.block_shape[1]) for b in bands))


def layout_for(n_users: int, entries: np.ndarray, plan: MemoryPlan) -> Layout:
    """For a y with at most so many `entries` in each column. The sparser, the larger its blocks."""
    shape = n_users, len(entries)
    is_sparse, side = bool(entries.sum() < _DENSE_SHARE * prod(shape)), plan.block
    if is_sparse and plan.fixed_block is None:
        wanted = 1 << isqrt(prod(shape) // _FEW_BLOCKS).bit_length()
        side = min(max(side, wanted), _LARGEST_BLOCK)
    width, most = min(side, shape[1]), plan.spare // (2 * plan.workers * BYTES_PER_PANEL_ENTRY)
    while width >= 2 * _NARROWEST_PANEL and fullest_panel(entries, width) > most:
        width //= 2
    capacity = fullest_panel(entries, width) if is_sparse else None
    return Layout(shape, (min(side, n_users), width), capacity=capacity)


def fullest_panel(entries: np.ndarray, width: int) -> int:
    return int(np.add.reduceat(entries, np.arange(0, len(entries), width)).max())


def _most_entries(
    cells: Cells, user_lists: sparse.csr_array, item_marks: sparse.csr_array, rows: slice
) -> np.ndarray:
    """Of each column of y, within these rows: how often a rating reaches it."""
    reach = np.bincount(user_lists[rows].indices, minlength=user_lists.shape[0])
    reach[rows] += 1
    own = np.bincount(cells[1], reach[cells[0]], item_marks.shape[0]).astype(np.float32)
    return np.minimum(own + item_marks @ own, rows.stop - rows.start).astype(np.int64)


def _panel(layout: Layout, shared: Shared, column: int) -> tuple[np.ndarray, ...]:
    """A block column of X·Bᵀ and M·Bᵀ, as CSR arrays with both values for each entry."""
    panel = over_listed_items(shared.load(), layout.columns(column)).tocsr()
    sums = panel.data.view(np.float32).reshape(-1, 2)
    return panel.indptr.astype(np.int64), panel.indices.astype(np.int32, copy=False), sums


def _block(
    layout: Layout,
    shared: Shared,
    scale: float,
    shrinkage: float,
    position: Position,
    panel: tuple[np.ndarray, ...],
) -> sparse.csr_array:
    inputs, rows, columns = shared.load(), layout.rows(position[0]), layout.columns(position[1])
    arrays = smooth_rows(
        inputs["starts"][rows.start : rows.stop + 1], inputs["neighbours"], inputs["weights"],
        *panel, scale, inputs["user_prior"][rows], inputs["item_prior"][columns], shrinkage,
    )  # fmt: skip
    return sparse.csr_array(arrays, shape=layout.extent(*position))
