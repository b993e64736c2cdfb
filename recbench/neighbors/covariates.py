"""The covariates of users and items, between which sSVD takes distances."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from recbench.blocks.workspace import Workspace
from recbench.data.design import standardised, unit_rows
from recbench.neighbors.similarity import Similarity

_QUANTILES = np.linspace(0, 1, 5)


def own_covariates(
    features: np.ndarray | None, owners: np.ndarray, values: np.ndarray, size: int
) -> np.ndarray:
    """A row per user or item, NaN for one that has nothing to derive it from."""
    if features is None:
        return _quantiles(owners, values, size)
    return standardised(features) / np.sqrt(features.shape[1])


def _quantiles(owners: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    by_value, n = np.argsort(values), len(values)
    keys = owners[by_value].astype(np.int64) * n + np.arange(n)  # sorts far faster than lexsort
    ordered = values[by_value[np.sort(keys) % n]]
    counts = np.bincount(owners, minlength=size)
    rated = counts > 0
    starts = (np.cumsum(counts) - counts)[rated, None]
    place = (counts[rated, None] - 1) * _QUANTILES
    below, above = np.floor(place).astype(np.int64), np.ceil(place).astype(np.int64)
    low, high = ordered[starts + below], ordered[starts + above]
    covariates = np.full((size, len(_QUANTILES)), np.nan)
    spread = values.std() if np.ptp(values) > 0 else np.inf
    covariates[rated] = (low + (high - low) * (place - below)) / spread
    return covariates


def completed(own: np.ndarray, similarity: Similarity, workspace: Workspace) -> np.ndarray:
    """Covariates in store order, where a missing row is the weighted mean of its neighbours'."""
    return _filled(own[similarity.order], partial(_neighbor_sums, similarity, workspace))


def completed_from_lists(own: np.ndarray, lists: sparse.csr_array) -> np.ndarray:
    """The same in id order, over the neighbours in `lists`."""
    return _filled(own.copy(), lambda known, missing: lists[missing] @ known)


def _filled(
    covariates: np.ndarray, neighbor_sums: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    missing = np.isnan(covariates).any(axis=1)
    if missing.all():
        return np.zeros_like(covariates)
    if missing.any():
        known = np.column_stack([covariates, np.ones(len(covariates))])
        known[missing] = 0
        sums = neighbor_sums(known, missing)
        sums[sums[:, -1] == 0] = known.sum(axis=0)
        covariates[missing] = sums[:, :-1] / sums[:, -1:]
    return covariates


def _neighbor_sums(
    similarity: Similarity, workspace: Workspace, known: np.ndarray, missing: np.ndarray
) -> np.ndarray:
    """The `missing` rows of S·known."""
    rule = similarity.rule
    if rule.vectors is None or rule.links is not None or rule.minimum > 0:
        return similarity.store.dot(known, workspace, rows=missing)
    # Plain cosines are a product of unit vectors, which spares a pass over the store.
    unit = unit_rows(rule.vectors[similarity.order])
    return unit[missing] @ (unit.T @ known)
