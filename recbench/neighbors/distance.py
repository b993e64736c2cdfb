"""Euclidean distances where the similarity is not zero. A store of them holds NaN elsewhere."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from recbench.blocks.arrays import block_array
from recbench.blocks.chunks import Chunks
from recbench.blocks.layout import Position
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.packing import unpack
from recbench.blocks.shared import Shared
from recbench.blocks.workspace import Workspace
from recbench.blocks.writer import StoreWriter
from recbench.common.compiled import INT, kernel, reads, writes
from recbench.neighbors.covariates import completed, completed_from_lists
from recbench.neighbors.csr import CSR, arrays_of
from recbench.neighbors.similarity import Similarity


def build_distance(
    side: str, similarity: Similarity, covariates: np.ndarray, workspace: Workspace
) -> BlockMatrix:
    """`covariates` has a row per user or item in id order, NaN where it is missing."""
    mask = similarity.store
    layout = replace(mask.layout, fill=np.nan, diagonal=0.0)

    def build(writer: StoreWriter) -> None:
        padded = np.zeros((covariates.shape[1], layout.grid[0] * layout.block_shape[0]))
        padded[:, : len(covariates)] = completed(covariates, similarity, workspace).T
        with workspace.share(coordinates=padded) as shared:
            writer.store(block_array(layout, partial(_block, mask.chunks, shared), mask.sizes))

    return workspace.store(f"{side}-distance", (mask.key, covariates), layout, build)


def listed_distances(lists: sparse.csr_array, covariates: np.ndarray) -> np.ndarray:
    """One for each entry of `lists`."""
    distances = np.empty(lists.nnz, np.float32)
    coordinates = np.ascontiguousarray(completed_from_lists(covariates, lists))
    _pair_distances(coordinates, *arrays_of(lists)[:2], distances)
    return distances


@kernel(reads("float64", 2), *CSR[:2], writes("float32"))
def _pair_distances(
    coordinates: np.ndarray, starts: np.ndarray, others: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            square = 0.0
            for axis in range(coordinates.shape[1]):
                square += (coordinates[row, axis] - coordinates[others[at], axis]) ** 2
            out[at] = np.sqrt(square)


def _block(mask: Chunks, shared: Shared, position: Position) -> np.ndarray:
    (height, width), block = mask.layout.extent(*position), mask.empty()
    unpack(mask.packed(*position, block), 0.0, block)
    top, left = (index * len(block) for index in position)
    _mask_to_distances(shared.load()["coordinates"], top, left, block)
    return block[:height, :width]


@kernel(reads("float64", 2), INT, INT, writes("float32", 2))
def _mask_to_distances(coordinates: np.ndarray, top: int, left: int, block: np.ndarray) -> None:
    """Differences are taken in float64: ‖a‖² + ‖b‖² − 2a·b would cancel for near-equal vectors."""
    width = block.shape[1]
    squares = np.empty(width)
    for i in range(len(block)):
        squares[:] = 0
        for axis in range(len(coordinates)):
            here, there = coordinates[axis, top + i], coordinates[axis, left : left + width]
            for j in range(width):
                difference = here - there[j]
                squares[j] += difference * difference
        row = block[i]
        for j in range(width):
            distance = np.sqrt(np.float32(squares[j]))
            row[j] = distance if row[j] != 0 else np.float32(np.nan)
