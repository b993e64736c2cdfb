"""The smoothed matrix y = (A·X·Bᵀ + τ·prior) / (A·M·Bᵀ + τ), built a panel of columns at a time.

X holds the training values and M a 1 for each. A task multiplies X and M by one block column of
Bᵀ, then by A. That order keeps the first product sparse; A·X would be far denser than X.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from recbench.blocks.arrays import panel_array
from recbench.blocks.layout import Layout, Position
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.shared import Arrays, Shared
from recbench.blocks.workspace import Workspace
from recbench.blocks.writer import StoreWriter
from recbench.common.simd import aligned
from recbench.models.ssvd.neighborhood import Neighborhood, NeighborLists, sparse_strip
from recbench.models.ssvd.smoothing_kernels import add_neighbours, add_ratings, divide
from recbench.models.ssvd.weights import Weights

_SPARSE_DENSITY = 0.1  # above this share of non-zeros, BLAS beats a sparse product
_BYTES_PER_SPARSE_ENTRY = 48  # while the sparse matrix is put together

Cells = tuple[np.ndarray, np.ndarray, np.ndarray]  # users, items and values


@dataclass(frozen=True, eq=False)
class Prior:
    """user_part[u]·item_part[i]: where a cell with little evidence is pulled."""

    user_part: np.ndarray
    item_part: np.ndarray

    @classmethod
    def zero(cls, shape: tuple[int, int]) -> Self:
        return cls(np.empty((shape[0], 0)), np.empty((shape[1], 0)))


@dataclass(frozen=True)
class _Smoothing:
    """What the tasks that build y need."""

    layout: Layout
    users: Weights | None  # None for a side whose weights are among the inputs
    items: Weights | None
    inputs: Shared
    shrinkage: float
    scale: float  # the values were divided by this, to keep their products within float32


def build_smoothed(
    cells: Cells,
    prior: Prior | None,
    users: Neighborhood | NeighborLists,
    items: Neighborhood | NeighborLists,
    shrinkage: float,
    workspace: Workspace,
) -> BlockMatrix:
    """y in store order, from the training `cells`. No prior means 0."""
    shape, plan = (len(users.order), len(items.order)), workspace.plan
    width = plan.panel_width(shape[0], plan.block_for(shape[1]))
    layout = Layout(shape, (plan.block_for(shape[0]), width))

    def build(writer: StoreWriter) -> None:
        scale = float(np.abs(cells[2]).max()) or 1.0
        placed = users.positions[cells[0]], items.positions[cells[1]], cells[2]
        inputs = _user_weights(users, workspace)
        if isinstance(items, NeighborLists):
            inputs |= {"by_item": by_item(placed, scale, shape), "item_weights": items.weights}
        else:
            inputs |= _by_item_block(placed, scale, items)
        parts = prior or Prior.zero(shape)
        inputs["user_prior"] = np.ascontiguousarray(parts.user_part[users.order])
        inputs["item_prior"] = parts.item_part[items.order]
        with workspace.share(**inputs) as shared:
            smoothing = _Smoothing(layout, _stored(users), _stored(items), shared, shrinkage, scale)
            writer.store(
                panel_array(layout, partial(_over_items, smoothing), partial(_block, smoothing))
            )

    content = cells, prior, users.content, items.content, shrinkage
    return workspace.store("smoothed", content, layout, build)


def _stored(side: Neighborhood | NeighborLists) -> Weights | None:
    return side.weights if isinstance(side, Neighborhood) else None


def by_item(cells: Cells, scale: float, shape: tuple[int, int]) -> sparse.csr_array:
    """(X + i·M)ᵀ. As complex numbers, numerators and denominators take one sparse product."""
    values = np.full(len(cells[2]), 1j, np.complex64)
    values.real = cells[2] / scale
    return sparse.csr_array((values, (cells[1], cells[0])), shape=shape[::-1])


def over_listed_items(inputs: Arrays, columns: slice) -> sparse.csc_array:
    """These columns of (X + i·M)·Bᵀ."""
    weights = inputs["item_weights"][columns]
    own = sparse.eye_array(*weights.shape, k=columns.start, dtype=np.float32)
    return ((weights + own) @ inputs["by_item"]).T


def _by_item_block(cells: Cells, scale: float, items: Neighborhood) -> Arrays:
    """The cells, which are in store positions, sorted by the item's block and then by user."""
    layout, (user, item, _) = items.similarity.store.layout, cells
    block, within = np.divmod(item, np.int32(layout.block_shape[0]))
    order = np.lexsort((user, block))
    return {
        "user": user[order],
        "item": within[order],
        "value": (cells[2] / scale).astype(np.float32)[order],
        "starts": np.searchsorted(block[order], np.arange(layout.grid[0] + 1)),
        "item_blocks": items.present,
    }


def _user_weights(users: Neighborhood | NeighborLists, workspace: Workspace) -> Arrays:
    """A as a sparse matrix where that is small, as for friends; else its map of stored blocks."""
    if isinstance(users, NeighborLists):
        return _listed(users.weights)
    store = users.similarity.store
    entries = store.nnz - store.shape[0]  # off the diagonal
    cells = users.present.sum() * np.prod(store.layout.block_shape)
    is_small = entries * _BYTES_PER_SPARSE_ENTRY <= workspace.plan.spare / 4
    if entries > _SPARSE_DENSITY * cells or not is_small:
        return {"user_blocks": users.present}
    strips = [(row, np.flatnonzero(present).tolist()) for row, present in enumerate(users.present)]
    parts = workspace.engine.map(partial(sparse_strip, users.weights), strips)
    return _listed(sparse.vstack(parts))


def _listed(weights: sparse.csr_array) -> Arrays:
    return {
        "neighbour_starts": weights.indptr.astype(np.int64),
        "neighbours": weights.indices.astype(np.int32),
        "neighbour_weights": weights.data,
    }


def _block(smoothing: _Smoothing, position: Position, panel: np.ndarray) -> np.ndarray:
    """A block of y, from its column's panel."""
    (row, column), inputs, layout = position, smoothing.inputs.load(), smoothing.layout
    user_prior = inputs["user_prior"][layout.rows(row)]
    item_prior = np.ascontiguousarray(inputs["item_prior"][layout.columns(column)].T)
    block = np.empty(layout.extent(row, column), np.float32)
    divide(
        _over_users(smoothing, row, panel),
        smoothing.scale,
        user_prior,
        item_prior,
        smoothing.shrinkage,
        block,
    )
    return block


def _over_items(smoothing: _Smoothing, column: int) -> np.ndarray:
    """One panel of X·Bᵀ and of M·Bᵀ, shaped users × 2 × width."""
    inputs = smoothing.inputs.load()
    n_users, width = smoothing.layout.shape[0], smoothing.layout.block_shape[1]
    sums = aligned(np.zeros, (n_users, 2, width))
    if smoothing.items is None:
        panel = over_listed_items(inputs, smoothing.layout.columns(column)).tocoo()
        sums[panel.row, :, panel.col] = panel.data.view(np.float32).reshape(-1, 2)
        return sums
    target, offset = divmod(column * width, smoothing.items.similarity.layout.block_shape[0])
    buffers = smoothing.items.buffers()

    def cells_of(block: int) -> list[np.ndarray]:
        span = slice(inputs["starts"][block], inputs["starts"][block + 1])
        return [inputs[name][span] for name in ("user", "item", "value")]

    user, item, value = cells_of(target)
    own = (item >= offset) & (item < offset + width)
    sums[user[own], 0, item[own] - offset] = value[own]
    sums[user[own], 1, item[own] - offset] = 1
    for source in np.flatnonzero(inputs["item_blocks"][target]).tolist():
        cells = cells_of(source)
        if len(cells[0]):
            add_ratings(
                *cells, smoothing.items.read(target, source, buffers, transposed=True), offset, sums
            )
    return sums


def _over_users(smoothing: _Smoothing, row: int, panel: np.ndarray) -> np.ndarray:
    """One block row of A·panel."""
    inputs, rows, flat = (
        smoothing.inputs.load(),
        smoothing.layout.rows(row),
        panel.reshape(len(panel), -1),
    )
    sums = aligned(np.empty, (rows.stop - rows.start, flat.shape[1]))
    sums[:] = flat[rows]
    if "neighbours" in inputs:
        starts = inputs["neighbour_starts"][rows.start : rows.stop + 1]
        add_neighbours(starts, inputs["neighbours"], inputs["neighbour_weights"], flat, sums)
    else:
        assert smoothing.users is not None
        layout, buffers = smoothing.users.similarity.layout, smoothing.users.buffers()
        for source in np.flatnonzero(inputs["user_blocks"][row]).tolist():
            height, width = layout.extent(row, source)
            weights = smoothing.users.read(row, source, buffers)[:height, :width]
            sums += weights @ flat[layout.columns(source)]
    return sums.reshape(len(sums), *panel.shape[1:])
