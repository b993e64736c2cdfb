"""One side's neighbours: all of them, in stores, or a list of the nearest for each user or item."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recbench.blocks.matrix import BlockMatrix
from recbench.models.ssvd.weights import Weights, weigh
from recbench.neighbors.rule import SimilarityRule
from recbench.neighbors.similarity import Similarity


@dataclass(frozen=True, eq=False)
class SideSettings:
    """A model's settings for the users' or the items' neighbours."""

    name: str  # "user" or "item"
    rule: SimilarityRule
    count: int | None  # of neighbours that each keeps; None for all
    bandwidth: float


@dataclass(frozen=True, eq=False)
class NeighborLists:
    """The nearest neighbours of each user or item, in memory and in id order."""

    similarities: sparse.csr_array  # off the diagonal
    distances: np.ndarray | None  # one for each of their entries
    sharpness: float
    bandwidth: float

    @property
    def order(self) -> np.ndarray:
        return np.arange(self.similarities.shape[0], dtype=np.int32)

    @property
    def positions(self) -> np.ndarray:
        return self.order

    @property
    def weights(self) -> sparse.csr_array:
        weights = self.similarities.copy()
        weigh(weights.data, self.distances, self.sharpness, self.bandwidth)
        weights.eliminate_zeros()
        return weights

    @property
    def content(self) -> tuple[object, ...]:
        return self.similarities, self.distances, self.sharpness, self.bandwidth


@dataclass(frozen=True, eq=False)
class Neighborhood:
    """All neighbours of each user or item, in stores."""

    similarity: Similarity
    distance: BlockMatrix | None
    sharpness: float
    bandwidth: float

    @property
    def order(self) -> np.ndarray:
        return self.similarity.order

    @property
    def positions(self) -> np.ndarray:
        """Where each user or item is in the store."""
        return np.argsort(self.order).astype(np.int32)

    @property
    def present(self) -> np.ndarray:
        return self.similarity.store.present

    @property
    def weights(self) -> Weights:
        distance = None if self.distance is None else self.distance.chunks
        return Weights(self.similarity.store.chunks, distance, self.sharpness, self.bandwidth)

    @property
    def content(self) -> tuple[object, ...]:
        """All that the weights depend on."""
        distance = None if self.distance is None else self.distance.key
        return self.similarity.store.key, distance, self.sharpness, self.bandwidth


def sparse_strip(weights: Weights, strip: tuple[int, list[int]]) -> sparse.csr_array:
    """A block row of weights, given its non-empty blocks, as a sparse matrix."""
    (row, columns), layout = strip, weights.similarity.layout
    buffers, side = weights.buffers(), layout.block_shape[0]
    rows, targets, values = [np.empty(0, int)], [np.empty(0, int)], [np.empty(0, np.float32)]
    for column in columns:
        block = weights.read(row, column, buffers).ravel()
        cells = np.flatnonzero(block != 0)
        rows.append(cells // side)
        targets.append(cells % side + column * side)
        values.append(block[cells])
    entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(targets))
    return sparse.csr_array(entries, shape=(layout.extent(row, 0)[0], layout.shape[1]))
