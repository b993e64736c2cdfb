"""The paper's y where all users, or all items, are neighbours: a search for each cell.

A task takes a panel of items and sorts each one's neighbours by falling weight. For one band of
users after another, it then finds each item's heaviest ratings, and walks an item's neighbours
until none of their ratings can enter a cell.

The kernels hold one user in each vector lane. A slot is a row with a weight for each user of the
band, and then a value for each. A list of slots is sorted by falling weight, and weight 0 marks a
free place. A rating must be heavier to displace another, so among equals the first stays.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from recbench.blocks.arrays import panel_array
from recbench.blocks.layout import Layout
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.shared import Shared
from recbench.blocks.workspace import Workspace
from recbench.blocks.writer import StoreWriter
from recbench.common.bands import slices
from recbench.common.compiled import INT, helper, kernel, reads, writes
from recbench.common.simd import aligned_rows, any_greater, load, splat, store, where_greater
from recbench.data.training import Training
from recbench.models.model import Needs
from recbench.models.ssvd.dai_recipe import Recipe, kernel_weights
from recbench.neighbors.csr import CSR, arrays_of
from recbench.neighbors.pruning import tie_ranks
from recbench.neighbors.search import Nearest

_BAND = 16  # users
_SLOT = 2 * _BAND
_LANES = 8
_ITEMS_AT_ONCE = 64
_BYTES_PER_BAND_WEIGHT = 40  # with the float64 steps to it


def dense_needs(
    train: Training, neighbors: int, kept: int, rank: int, store: str, plan: MemoryPlan
) -> Needs:
    n_users, n_items = train.shape
    slots = int(np.minimum(train.item_counts, kept).sum())
    per_task = 2 * 4 * _SLOT * slots + _BYTES_PER_BAND_WEIGHT * _BAND * n_users
    panels = plan.building_bytes(_panel_rows(n_users, neighbors), n_items)
    return Needs(
        building=panels + plan.workers * per_task,
        working=plan.product_bytes(n_users, n_items, rank),
        disk={store: _layout(train.shape, neighbors, plan).dense_bytes},
        advice="set both user_neighbors and item_neighbors to numbers, such as 5 and 20",
    )


def build_dense(recipe: Recipe, workspace: Workspace) -> BlockMatrix:
    """y, with users and items in id order."""
    layout = _layout(recipe.by_item.shape[::-1], recipe.item_neighbors, workspace.plan)
    arrays = {k: v for k, v in vars(recipe).items() if isinstance(v, np.ndarray | sparse.sparray)}
    settings = replace(recipe, **dict.fromkeys(arrays))  # type: ignore[arg-type]

    def build(writer: StoreWriter) -> None:
        with workspace.share(**arrays) as shared:
            writer.store(panel_array(layout, partial(_panel, layout, settings, shared)))

    return workspace.store("smoothed", recipe, layout, build)


def _layout(shape: tuple[int, int], neighbors: int, plan: MemoryPlan) -> Layout:
    width = plan.panel_width(_panel_rows(shape[0], neighbors), plan.block_for(shape[1]))
    return Layout(shape, (plan.block_for(shape[0]), width))


def _panel_rows(n_users: int, neighbors: int) -> int:
    """The plan counts 8 bytes a row. A user takes 4, and a neighbour 16 while lists are joined."""
    return n_users // 2 + 2 * (neighbors + 1)


def _panel(layout: Layout, settings: Recipe, shared: Shared, column: int) -> np.ndarray:
    """A block column of y."""
    recipe, span = replace(settings, **shared.load()), layout.columns(column)
    of_users, of_items = recipe.user_covariates, recipe.item_covariates
    # Users with like covariates keep like ratings, so their walks end at about the same place.
    users, items = np.argsort(of_users.sum(axis=1)), np.arange(span.start, span.stop)
    parts = [(recipe, users, items)]
    if not recipe.cold_cells_have_kernel:
        no_kernel = replace(recipe, user_covariates=0 * of_users, item_covariates=0 * of_items)
        cold_users, cold_items = np.isnan(of_users[users, 0]), np.isnan(of_items[items, 0])
        parts = [
            (recipe, users[~cold_users], items[~cold_items]),
            (no_kernel, users[cold_users], items[~cold_items]),
            (no_kernel, users, items[cold_items]),
        ]
    panel = np.empty((len(users), len(items)), np.float32)
    for its_recipe, rows, columns in parts:
        if len(rows) and len(columns):
            for band, means in _bands(its_recipe, rows, columns):
                panel[band[:, None], columns - span.start] = means
    return panel


def _bands(
    recipe: Recipe, users: np.ndarray, items: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Bands of users, each with its rows of y[:, items]. Each overwrites the one before."""
    ratings, neighbors = arrays_of(recipe.by_item), _item_weights(recipe, items)
    firsts = np.cumsum(np.minimum(np.diff(ratings[0], prepend=0), recipe.kept), dtype=np.int32)
    slots, kept = aligned_rows(firsts[-1], _SLOT), aligned_rows(recipe.kept, _SLOT)
    by_rater, means = aligned_rows(len(recipe.fill), _BAND), aligned_rows(len(items), _BAND)
    for span in slices(len(users), _BAND):
        band = np.resize(users[span], _BAND)  # the last one repeats its users
        weights = _user_weights(recipe, band)
        by_rater[:] = weights.T
        _keep_heaviest_by_item(*ratings, by_rater, firsts, slots)
        heaviest = weights.max(axis=1)
        weights[np.arange(_BAND), band] = 0
        bounds = np.stack([weights.max(axis=1), heaviest])
        _weighted_means(*neighbors, firsts, slots, bounds, recipe.fill[band], kept, means)
        yield band, means.T


def _user_weights(recipe: Recipe, users: np.ndarray) -> np.ndarray:
    """A row for each of these few users, and a column for every user."""
    if recipe.user_lists is None:
        stranger, friend, own = recipe.user_levels
        similarities = np.where(recipe.friends[users].toarray(), friend, stranger)
        similarities[np.arange(len(users)), users] = own
    else:
        similarities = recipe.user_lists[users].toarray()
    covariates = recipe.user_covariates
    return kernel_weights(similarities, cdist(covariates[users], covariates, "sqeuclidean"))


def _item_weights(recipe: Recipe, items: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As CSR arrays, each item's rated neighbours by falling weight, itself among them."""
    nearest, covariates = Nearest(recipe.item_rule), np.ascontiguousarray(recipe.item_covariates)
    is_rated, neighbors, weights = np.diff(recipe.by_item.indptr) > 0, [], []
    for span in slices(len(items), _ITEMS_AT_ONCE):
        starts, ids, similarities = arrays_of(
            nearest.lists(recipe.item_neighbors, rows=items[span])
        )
        for item, start, end in zip(items[span], starts, starts[1:], strict=False):
            others = np.append(ids[start:end], item)
            listed = np.append(similarities[start:end], recipe.item_own[item]) * is_rated[others]
            found, keys = np.empty(len(others), np.float32), np.empty(len(others), np.int64)
            _weigh(item, others, listed.astype(float), covariates, found, keys)
            order = np.argsort(keys)[: np.count_nonzero(found)]
            neighbors.append(others[order].astype(np.int32))
            weights.append(found[order])
    starts = np.cumsum([0, *map(len, weights)])
    return starts, np.concatenate(neighbors), np.concatenate(weights)


@kernel(
    INT, reads("int64"), reads("float64"), reads("float64", 2), writes("float32"), writes("int64"),
    exact=True,
)  # fmt: skip
def _weigh(
    item: int,
    others: np.ndarray,
    similarities: np.ndarray,
    covariates: np.ndarray,
    weights: np.ndarray,
    keys: np.ndarray,
) -> None:
    """The weights of an item's neighbours, and keys that sort them with the heaviest first."""
    for n, other in enumerate(others):
        square = 0.0
        for axis in range(covariates.shape[1]):
            square += (covariates[item, axis] - covariates[other, axis]) ** 2
        weights[n] = weight = np.float32(kernel_weights(similarities[n], square))
        # The bits of positive floats sort as the floats do.
        keys[n] = -(np.int64(np.float32(weight).view(np.int32)) << 32 | tie_ranks(item, other))


@helper
def _is_heavier(source: np.ndarray, at: int, factor: float, slots: np.ndarray, slot: int) -> bool:
    """Whether, for any user, the weight from element `at` on times `factor` exceeds a slot's."""
    found, scale = False, splat(slots, factor)
    for lane in range(0, _BAND, _LANES):
        found |= any_greater(load(source, at + lane) * scale, load(slots, slot * _SLOT + lane))
    return found


@helper
def _insert(weight: np.ndarray, value: np.ndarray, slots: np.ndarray, top: int, end: int) -> None:
    """Sort a vector of ratings into the slots between these elements. The lightest drops out."""
    offered = weight
    for place in range(top, end, _SLOT):
        held, its_value = load(slots, place), load(slots, place + _BAND)
        # All that the offered rating beats move down by one, so that equals keep their order.
        store(slots, place, where_greater(offered, held, weight, held))
        store(slots, place + _BAND, where_greater(offered, held, value, its_value))
        weight = where_greater(offered, held, held, weight)
        value = where_greater(offered, held, its_value, value)


@kernel(*CSR, reads("float32", 2), reads("int32"), writes("float32", 2))
def _keep_heaviest_by_item(
    starts: np.ndarray,
    raters: np.ndarray,
    values: np.ndarray,
    by_rater: np.ndarray,
    firsts: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Fill each item's slots, from firsts[item] on, with its ratings by the heaviest raters.

    `by_rater` has a row of weights for each rater, and a column for each user of the band.
    """
    one = np.float32(1)
    slots[:] = 0
    for item in range(len(firsts) - 1):
        top, end = firsts[item], firsts[item + 1]
        for rating in range(starts[item], starts[item + 1]):
            at, used = raters[rating] * _BAND, min(top + rating - starts[item] + 1, end)
            if _is_heavier(by_rater, at, one, slots, used - 1):
                value = splat(slots, values[rating])
                for lane in range(0, _BAND, _LANES):
                    weight = load(by_rater, at + lane)
                    _insert(weight, value, slots, top * _SLOT + lane, used * _SLOT)


@kernel(
    reads("int64"), *CSR[1:], reads("int32"), reads("float32", 2), reads("float32", 2),
    reads("float64"), writes("float32", 2), writes("float32", 2),
)  # fmt: skip
def _weighted_means(
    starts: np.ndarray,
    neighbors: np.ndarray,
    item_weights: np.ndarray,
    firsts: np.ndarray,
    slots: np.ndarray,
    bounds: np.ndarray,
    fill: np.ndarray,
    kept: np.ndarray,
    out: np.ndarray,
) -> None:
    """A row of `out` for each target item: the band's means of the ratings that its cells keep.

    `bounds` has a row of each user's greatest weight for others, and a row of the greatest of all.
    `kept` has a slot for each rating that a cell keeps.
    """
    last = len(kept) - 1
    sums, totals = np.empty(_BAND), np.empty(_BAND)
    has_own = np.zeros(len(firsts) - 1, np.bool_)  # a rating that outweighs all by others
    for n in range(len(has_own)):
        if firsts[n + 1] > firsts[n]:
            has_own[n] = _is_heavier(slots, firsts[n] * _SLOT, np.float32(1), bounds, 0)
    for target in range(len(out)):
        kept[:] = 0
        others_can_enter = True
        for entry in range(np.uint64(starts[target]), np.uint64(starts[target + 1])):
            item, factor = np.uint32(neighbors[entry]), item_weights[entry]
            if not (others_can_enter or has_own[item]):
                continue
            others_can_enter = _is_heavier(bounds, 0, factor, kept, last)
            if not (others_can_enter or _is_heavier(bounds, _BAND, factor, kept, last)):
                break  # the neighbours to come are lighter still
            for slot in range(firsts[item], firsts[item + np.uint32(1)]):
                if not _is_heavier(slots, slot * _SLOT, factor, kept, last):
                    break
                for lane in range(0, _BAND, _LANES):
                    weight = load(slots, slot * _SLOT + lane) * splat(slots, factor)
                    value = load(slots, slot * _SLOT + _BAND + lane)
                    _insert(weight, value, kept, lane, kept.size)
        for user in range(_BAND):
            sums[user] = totals[user] = 0
        for slot in range(len(kept)):
            for user in range(_BAND):
                sums[user] += np.float64(kept[slot, user]) * kept[slot, _BAND + user]
                totals[user] += kept[slot, user]
        for user in range(_BAND):
            out[target, user] = sums[user] / totals[user] if totals[user] > 0 else fill[user]
