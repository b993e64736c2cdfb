"""New users' factors under the pairwise logistic loss, for which each is a convex problem."""

from functools import partial

import numpy as np
from scipy import sparse

from recbench.common.bands import slices
from recbench.neighbors.csr import arrays_of
from recbench.solvers.fold_in.lbfgs import LBFGS
from recbench.solvers.fold_in.pair_slopes import to_slopes

_TOLERANCE = 1e-5  # on each entry of the gradient
_SAMPLE, _SAMPLE_TOLERANCE = 2048, 3e-4  # the items against which the first steps are taken
_USERS_AT_ONCE, _CELLS_AT_ONCE = 128, 1 << 23


def best_users(
    item_factors: np.ndarray, offsets: np.ndarray, histories: sparse.csr_array, reg: float
) -> np.ndarray:
    """Minimises reg/2·‖p‖² + the mean of log(1 + exp(x_j − x_i)) over seen i and unseen j."""
    n_items, rank = item_factors.shape
    items = np.column_stack([item_factors, offsets]).astype(np.float32)
    stages = [(1, _TOLERANCE)]
    if n_items >= 2 * _SAMPLE:
        stages.insert(0, (n_items // _SAMPLE, _SAMPLE_TOLERANCE))
    factors = np.zeros((histories.shape[0], rank), item_factors.dtype)
    users = np.flatnonzero(np.diff(histories.indptr))
    for part in slices(len(users), int(np.clip(_CELLS_AT_ONCE // n_items, 1, _USERS_AT_ONCE))):
        seen, solver = histories[users[part]], LBFGS(len(users[part]), rank)
        for stride, tolerance in stages:
            others = np.ascontiguousarray(items[::stride])
            objective = partial(_objective, items, seen, others, seen[:, ::stride], reg)
            solver.minimize(objective, tolerance)
        factors[users[part]] = solver.points
    return factors


def _objective(
    items: np.ndarray, seen: sparse.csr_array, others: np.ndarray, masked: sparse.csr_array,
    reg: float, users: np.ndarray, factors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """For these users' `seen` items against the `others` that are not masked.

    An item's row holds its factors and then its offset.
    """
    own, points = seen[users], np.column_stack([factors, np.ones(len(users))]).astype(np.float32)
    own.data = np.einsum("ij,ij->i", points.repeat(np.diff(own.indptr), 0), items[own.indices])
    scores = points @ others.T
    losses = to_slopes(scores, *arrays_of(masked[users])[:2], arrays_of(own)[0], own.data)
    gradients = (scores @ others + own @ items)[:, :-1]
    return losses + reg / 2 * np.sum(factors**2, axis=1), gradients + reg * factors
