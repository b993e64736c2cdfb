"""Factors from the pairwise logistic loss, under which a new user is a convex problem."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from recbench.predictors.factor import FactorPredictor

_PAIRS_AT_ONCE = 1 << 18
_GRID_STEP = 1 / 16  # of scores; the logistic loss and its slope are then within 2e-6 of exact


@dataclass(eq=False, kw_only=True)
class PairwisePredictor(FactorPredictor):
    reg: float
    trained_items: np.ndarray  # a mask of those with a training row; the loss has no others

    def fold_in(self, histories: sparse.csr_array) -> Self:
        """Each user's best factors over all of its triples, with the items' held fixed."""
        trained = np.flatnonzero(self.trained_items)
        items = self.item_factors[trained].astype(np.float64), self.item_offset[trained]
        histories = histories[:, trained]
        factors = np.zeros(
            (histories.shape[0], self.item_factors.shape[1]), self.item_factors.dtype
        )
        for user, (start, stop) in enumerate(pairwise(histories.indptr)):
            if 0 < stop - start < len(trained):
                factors[user] = _best_user(*items, histories.indices[start:stop], self.reg)
        known = np.diff(histories.indptr) > 0
        offsets = np.zeros(len(factors), factors.dtype)
        return replace(self, user_factors=factors, user_offset=offsets, known_users=known)


def _best_user(
    item_factors: np.ndarray, offsets: np.ndarray, seen: np.ndarray, reg: float
) -> np.ndarray:
    """Minimises reg/2·‖p‖² + the mean of log(1 + exp(x_j − x_i)) over seen i and unseen j."""
    from scipy.optimize import minimize  # slow to import

    unseen = np.delete(np.arange(len(offsets)), seen)
    pairs = len(seen) * len(unseen)

    def objective_and_gradient(p: np.ndarray) -> tuple[float, np.ndarray]:
        scores = item_factors @ p + offsets
        by_score, loss = np.zeros(len(offsets)), 0.0
        nodes, weights, spread_back = _on_grid(scores[unseen])
        at_nodes = np.zeros(len(nodes))
        for batch in np.array_split(seen, len(seen) * len(nodes) // _PAIRS_AT_ONCE + 1):
            logs = log_expit(scores[batch, None] - nodes)
            slopes = np.expm1(logs)
            loss -= logs.sum(axis=0) @ weights
            by_score[batch] = slopes @ weights
            at_nodes -= slopes.sum(axis=0)
        by_score[unseen] = spread_back(at_nodes)
        return loss / pairs + reg / 2 * (p @ p), by_score @ item_factors / pairs + reg * p

    start = np.zeros(item_factors.shape[1])
    return minimize(objective_and_gradient, start, jac=True, method="L-BFGS-B").x


def _on_grid(
    scores: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Nodes and weights that stand for many scores in a sum of a smooth function of them.

    The third result takes the function's values at the nodes to those at the scores. Each score
    is shared among three nodes of a grid, by quadratic interpolation.
    """
    nearest = np.rint(scores / _GRID_STEP)
    first, size = nearest.min() - 1, np.ptp(nearest) + 3
    if not size < len(scores):
        return scores, np.ones(len(scores)), lambda values: values
    t, at = scores / _GRID_STEP - nearest, (nearest - first).astype(np.intp)
    shares = {-1: t * (t - 1) / 2, 0: 1 - t * t, 1: t * (t + 1) / 2}
    weights = sum(np.bincount(at + step, share, int(size)) for step, share in shares.items())

    def spread_back(values: np.ndarray) -> np.ndarray:
        return np.sum([values[at + step] * share for step, share in shares.items()], axis=0)

    return (first + np.arange(size)) * _GRID_STEP, np.asarray(weights), spread_back
