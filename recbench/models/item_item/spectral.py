"""What the models that filter the spectrum of the interactions have in common."""

import numpy as np
from scipy import sparse

from recbench.blocks.memory import MemoryPlan
from recbench.common.bands import map_bands
from recbench.data.training import Training
from recbench.models.model import Context, Needs
from recbench.predictors.spectral import GraphFilterPredictor, ProjectionPredictor
from recbench.solvers.strips import STRIP_BYTES
from recbench.solvers.truncated_svd import right_singular_vectors, svd_bytes


def leading_vectors(matrix: sparse.csr_array, rank: int, context: Context) -> np.ndarray:
    """The first right singular vectors. Tuning trials share one SVD, at their largest rank."""
    if not rank:
        return np.empty((matrix.shape[1], 0), np.float32)
    largest = max(rank, int(context.largest("rank", rank)))
    return context.shared(
        "singular vectors",
        (matrix, largest),
        lambda: right_singular_vectors(matrix, largest, context.engine, context.progress),
    )[:, :rank]


def graph_filter(
    train: Training,
    context: Context,
    *,
    coefficients: np.ndarray,
    series_power: float,
    rank: int,
    alpha: float,
    projection_power: float,
) -> GraphFilterPredictor:
    """x·(D^-p·h(I − 2RᵀR)·D^p + α·D^-q·V·Vᵀ·D^q), for the series' power p and the projection's q.

    D holds the items' counts, R is the normalised graph, and V its leading right singular vectors.
    """
    of_users, of_items = _power(train.user_counts, -0.5), _power(train.item_counts, -0.5)
    cells = train.rows.user, train.rows.item
    graph = train.shared_matrix(map_bands(lambda u, i: of_users[u] * of_items[i], *cells))
    vectors = leading_vectors(graph, rank if alpha else 0, context)
    projection = ProjectionPredictor(
        train.shared_matrix(),
        alpha * _power(train.item_counts, -2 * projection_power),
        vectors * _power(train.item_counts, projection_power)[:, None],
    )
    before, after = (_power(train.item_counts, sign * series_power) for sign in (-1, 1))
    return GraphFilterPredictor(projection, graph, coefficients.astype(np.float32), before, after)


def spectral_needs(train: Training, rank: int, plan: MemoryPlan) -> Needs:
    (users, items), entries = train.shape, len(train.rows)
    matrices = 8 * entries  # the graph's transpose; the graph and the history may be on disk
    vectors = 4 * items * min(rank, users, items)
    strips = STRIP_BYTES * (3 * items + 2 * users)  # the filter's, and the fewest scores
    return Needs(
        building=matrices + svd_bytes(train.shape, entries, rank, plan.workers),
        held=matrices + 2 * vectors,  # a trial's own beside the shared ones
        working=plan.ranking_bytes + plan.workers * strips,
        advice="lower `rank`",
    )


def _power(counts: np.ndarray, exponent: float) -> np.ndarray:
    """0 for a user or an item that has no rows."""
    return np.where(counts > 0, np.maximum(counts, 1.0) ** exponent, 0).astype(np.float32)
