"""The similarity store: cosines of binary vectors, raised to 1 where there is a link."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from recbench.blocks.arrays import block_array
from recbench.blocks.layout import Layout, Position
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.shared import Shared
from recbench.blocks.workspace import Workspace
from recbench.blocks.writer import StoreWriter
from recbench.common.compiled import FLOAT, INT, kernel, reads, writes
from recbench.neighbors.order import candidate_blocks, prefix_features, store_order
from recbench.neighbors.rule import SimilarityRule, cutoff


@dataclass(frozen=True, eq=False)
class Similarity:
    store: BlockMatrix
    order: np.ndarray  # the user or item at each position of the store
    rule: SimilarityRule


def build_similarity(side: str, rule: SimilarityRule, workspace: Workspace) -> Similarity:
    prefixes = prefix_features(rule)
    order = store_order(rule, prefixes)
    block = workspace.plan.block_for(rule.size)
    symmetric = rule.links is None or (rule.links != rule.links.T).nnz == 0
    layout = Layout((rule.size, rule.size), (block, block), symmetric, fill=0.0, diagonal=1.0)

    def build(writer: StoreWriter) -> None:
        candidates = candidate_blocks(rule, prefixes, order, block)
        positions = np.argwhere(np.triu(candidates) if symmetric else candidates)
        nothing = sparse.csr_array((rule.size, 1))
        vectors = nothing if rule.vectors is None else rule.vectors[order]
        links = nothing if rule.links is None else rule.links[order][:, order]
        with workspace.share(
            starts=vectors.indptr.astype(np.int64),
            features=vectors.indices.astype(np.int32),
            link_starts=links.indptr.astype(np.int64),
            linked=links.indices.astype(np.int32),
        ) as shared:
            task = partial(_block, layout, shared, vectors.shape[1], cutoff(rule.minimum))
            writer.store(block_array(layout, task, positions))

    return Similarity(workspace.store(f"{side}-similarity", rule, layout, build), order, rule)


def _block(
    layout: Layout, shared: Shared, n_features: int, minimum: float, position: Position
) -> np.ndarray:
    arrays, block = shared.load(), np.empty(layout.extent(*position), np.float32)
    rows, columns = layout.rows(position[0]), layout.columns(position[1])
    _similarities(
        arrays["starts"], arrays["features"], n_features, arrays["link_starts"], arrays["linked"],
        rows.start, rows.stop, columns.start, columns.stop, minimum, block,
    )  # fmt: skip
    return block


@kernel(
    reads("int64"), reads("int32"), INT, reads("int64"), reads("int32"),
    INT, INT, INT, INT, FLOAT, writes("float32", 2), exact=True,
)  # fmt: skip
def _similarities(
    starts: np.ndarray,
    features: np.ndarray,
    n_features: int,
    link_starts: np.ndarray,
    linked: np.ndarray,
    top: int,
    bottom: int,
    left: int,
    right: int,
    minimum: float,
    out: np.ndarray,
) -> None:
    """Fill a block, leaving the matrix's diagonal at 0."""
    # Index the block's columns by feature, so that work is done only where a feature is shared.
    first = np.zeros(n_features + 2, np.uint32)
    for entry in range(starts[left], starts[right]):
        first[features[entry] + 2] += 1
    for feature in range(n_features):
        first[feature + 2] += first[feature + 1]
    columns_with = np.empty(starts[right] - starts[left], np.uint32)
    column_scale = np.zeros(out.shape[1])
    for b in range(left, right):
        column_scale[b - left] = 1 / np.sqrt(max(starts[b + 1] - starts[b], 1))
        for entry in range(starts[b], starts[b + 1]):
            columns_with[first[features[entry] + 1]] = b - left
            first[features[entry] + 1] += 1

    for a in range(top, bottom):
        row = out[a - top]
        row[:] = 0
        for entry in range(starts[a], starts[a + 1]):
            for column in columns_with[first[features[entry]] : first[features[entry] + 1]]:
                row[column] += np.float32(1)
        scale = 1 / np.sqrt(max(starts[a + 1] - starts[a], 1))
        for j in range(len(row)):
            cosine = row[j] * (scale * column_scale[j])
            row[j] = cosine if cosine >= minimum else 0.0
        for b in linked[link_starts[a] : link_starts[a + 1]]:
            if left <= b < right:
                row[b - left] = 1
        if left <= a < right:
            row[a - left] = 0
