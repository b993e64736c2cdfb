"""The memory and the disk that smoothing takes, estimated from a sample of rows."""

from collections.abc import Sequence
from math import isfinite, prod

import numpy as np

from recbench.blocks.memory import MemoryPlan
from recbench.common.hashing import digest
from recbench.data.training import Training
from recbench.models.model import Model, Needs
from recbench.models.ssvd.neighborhood import SideSettings
from recbench.models.ssvd.sparse_smoothing import BYTES_PER_PANEL_ENTRY, fullest_panel, layout_for
from recbench.neighbors.rule import SimilarityRule
from recbench.neighbors.search import Nearest, longest_lists

_BYTES_PER_STORED_ENTRY = 6  # of a similarity or distance store, compressed
_BYTES_PER_SPARSE_ENTRY = 6
_BYTES_PER_MULTIPLIED_ENTRY = 14
_BYTES_PER_LISTED = 12  # an id, a similarity and a distance; as much again while y is built
_BYTES_PER_FEATURE = 30  # in the search, for each entry of the vectors
_BYTES_PER_SEARCHED = 36  # in each of its tasks, for each user or item
_SAMPLED_ROWS, _SAMPLED_LISTS = 64, 256


def smoothing_needs(
    model: Model, sides: Sequence[SideSettings], has_prior: bool, train: Training, plan: MemoryPlan
) -> Needs:
    disk, filled_share, held, searching = {}, 1.0, 0, 0
    for side in sides:
        rule = side.rule
        if side.count is None:
            neighbours = _sampled_neighbours(rule)
            stored = _BYTES_PER_STORED_ENTRY * float(neighbours.mean()) * rule.size / 2
            for kind in ["similarity"] + ["distance"] * isfinite(side.bandwidth):
                disk[digest(side.name, kind, rule.source, rule.minimum)] = stored
            filled_share *= float(np.mean(neighbours > 0)) if rule.source != "identity" else 1.0
        else:
            held += _BYTES_PER_LISTED * int(longest_lists(rule, side.count).sum())
            vectors = 0 if rule.vectors is None else _BYTES_PER_FEATURE * rule.vectors.nnz
            searching = max(searching, vectors + _BYTES_PER_SEARCHED * rule.size * plan.workers)
    rank, (n_users, n_items) = getattr(model, "rank", 0), train.shape
    building, working = plan.building_bytes(*train.shape), plan.product_bytes(*train.shape, rank)
    stored = 4.0 * n_users * n_items * (1.0 if has_prior else filled_share)
    if all(side.count is not None for side in sides):
        counts = train.user_counts, train.item_counts
        terms = len(train.rows) * prod(map(mean_reach, sides, counts))
        entries = np.full(n_items, min(terms / n_items, n_users))
        layout = layout_for(n_users, entries, plan)
        panel = fullest_panel(entries, layout.block_shape[1])
        building = plan.workers * BYTES_PER_PANEL_ENTRY * panel
        stored = 4.0 * n_users * n_items
        if layout.capacity is not None:
            stored = _BYTES_PER_SPARSE_ENTRY * terms + 4.0 * n_users * layout.grid[1]
            of_task = _BYTES_PER_MULTIPLIED_ENTRY * panel + 3 * 8 * n_users * rank
            working = plan.workers * of_task + 2 * 4 * n_items * rank
    smoothing = {name: value for name, value in model if name not in model.cheap_parameters}
    disk[digest("smoothed", smoothing)] = stored
    return Needs(2 * held + max(searching, building), held, working, disk, _advice(sides))


def _advice(sides: Sequence[SideSettings]) -> str:
    if any(side.count is None for side in sides):
        return "set both user_neighbors and item_neighbors to numbers, such as 5 and 20"
    return f"lower user_neighbors and item_neighbors from {sides[0].count} and {sides[1].count}"


def _sample(rule: SimilarityRule, size: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(rule.size)[:size]


def _sampled_neighbours(rule: SimilarityRule) -> np.ndarray:
    rows = _sample(rule, _SAMPLED_ROWS)
    batches = np.array_split(rows, max(1, len(rows) // 8))
    return np.concatenate([np.count_nonzero(rule.rows(batch), axis=1) - 1 for batch in batches])


def mean_reach(side: SideSettings, ratings: np.ndarray) -> float:
    """How many users, or items, the average rating reaches. Popular ones are in more lists."""
    if not side.count:
        return 1.0
    rows = _sample(side.rule, _SAMPLED_LISTS)
    lists = Nearest(side.rule).lists(side.count, rows=rows)
    return 1 + float(ratings[lists.indices].sum() / len(rows) / ratings.mean())
