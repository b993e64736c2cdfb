"""Walks of two steps between items, along transitions and between similar items."""

import numpy as np
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.data.sequences import Sequences
from recbench.models.transitions.counts import ENTRY_BYTES, EVENT_BYTES, Transitions
from recbench.neighbors.csr import as_csr
from recbench.neighbors.product import Product, largest_in_rows

# Other windows and weights scored the same, and with fixed ones all trials share the walks.
_GAPS = np.arange(1, 11) ** -0.5
_COUNTED_PER_KEPT = 4  # of an item's transitions, for each end of a walk that it keeps


def walks(
    sequences: Sequences, similar: sparse.csr_array, weight: float, k: int, engine: Engine
) -> sparse.csr_array:
    """The k largest entries of each row of G·G, off the diagonal.

    G is the transitions plus `weight` times the similarities, both taken in either direction and
    normalised. Each of its rows keeps k / 2 edges, so that no popular item makes G·G dear.
    """
    graph = _normalized(_edges(sequences).lists(_COUNTED_PER_KEPT * k, engine))
    if similar.nnz:
        graph = graph + weight * _normalized(as_csr(similar + similar.T))
    graph, ones = largest_in_rows(graph, (k + 1) // 2, engine), np.ones(sequences.n_items)
    return Product(graph, graph, ones, ones, zero_diagonal=True).lists(k, engine)


def walking_bytes(sequences: Sequences, k: int) -> int:
    """At the peak of `walks`: while it counts, or while it adds the similarities."""
    graph = ENTRY_BYTES * int(_edges(sequences).lengths(_COUNTED_PER_KEPT * k).sum())
    return graph + max(EVENT_BYTES * len(sequences.items), 3 * graph // 2)


def _edges(sequences: Sequences) -> Transitions:
    return Transitions(sequences, _GAPS, backward=1.0)


def _normalized(graph: sparse.csr_array) -> sparse.csr_array:
    """Divide each edge, in place, by the roots of the row sums of its two ends."""
    sums = graph @ np.ones(graph.shape[1], np.float32)
    roots = np.sqrt(np.where(sums > 0, sums, 1))
    graph.data /= roots[graph.indices]
    graph.data /= np.repeat(roots, np.diff(graph.indptr))
    return graph
