"""The matrices behind a smoothing model, for users to look at."""

from dataclasses import dataclass
from functools import partial

import dask.array
import numpy as np
from dask.array import Array
from scipy import sparse

from recbench.blocks.arrays import block_array
from recbench.blocks.layout import Layout, Position
from recbench.blocks.workspace import Workspace
from recbench.data.training import Training
from recbench.models.model import Context
from recbench.models.ssvd.neighborhood import Neighborhood, NeighborLists
from recbench.models.ssvd.smoothed import SmoothedModel, covariates_of, distances
from recbench.neighbors.distance import listed_distances

_TILE = 4096


@dataclass(frozen=True, eq=False)
class Matrices:
    """Lazy views of a model's stores. Rows and columns follow `users` and `items`."""

    users: np.ndarray
    items: np.ndarray
    similarity: Array  # items × items
    distance: Array  # items × items; NaN where the similarity is 0
    user_similarity: Array
    user_distance: Array
    y: Array  # users × items


def matrices_of(model: SmoothedModel, train: Training, context: Context) -> Matrices:
    """Built unless the cache holds them. The cache keeps each store while its view exists."""
    smoothed, workspace = model.smooth(train, context), context.workspace
    assert workspace is not None
    users, items, y = smoothed.users, smoothed.items, smoothed.store.to_dask()
    if smoothed.low_rank is not None:
        left, right = (
            dask.array.from_array(part.astype(np.float32), (sizes, -1))
            for part, sizes in zip(smoothed.low_rank, y.chunks, strict=True)
        )
        y = y + left @ right.T
    return Matrices(
        train.users.ids[users.order],
        train.items.ids[items.order],
        *_similarity_and_distance("item", items, train, workspace),
        *_similarity_and_distance("user", users, train, workspace),
        y,
    )


def _similarity_and_distance(
    name: str, side: Neighborhood | NeighborLists, train: Training, workspace: Workspace
) -> tuple[Array, Array]:
    if isinstance(side, Neighborhood):
        distance = distances(name, train, side.similarity, workspace)
        return side.similarity.store.to_dask(), distance.to_dask()
    lists = side.similarities
    apart = listed_distances(lists, covariates_of(name, train))
    of_pairs = sparse.csr_array((apart, lists.indices, lists.indptr), shape=lists.shape)
    return _view(lists, fill=0.0, diagonal=1.0), _view(of_pairs, fill=np.nan, diagonal=0.0)


def _view(lists: sparse.csr_array, fill: float, diagonal: float) -> Array:
    layout = Layout(lists.shape, (_TILE, _TILE), fill=fill, diagonal=diagonal)
    return block_array(layout, partial(_tile, lists, layout), layout.positions())


def _tile(lists: sparse.csr_array, layout: Layout, position: Position) -> np.ndarray:
    rows, columns = layout.rows(position[0]), layout.columns(position[1])
    entries = lists[rows, columns].tocoo()
    tile = np.full(entries.shape, layout.fill, np.float32)
    tile[entries.coords] = entries.data
    if rows == columns:
        np.fill_diagonal(tile, layout.diagonal)
    return tile
