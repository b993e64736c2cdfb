"""One user's list, chosen without a kernel."""

import numpy as np

from recbench.common.errors import NonFinitePredictions
from recbench.neighbors.top_k import tie_keys, tie_ranks


def best_items(scores: np.ndarray, allowed: np.ndarray, k: int, seed: int, user: int) -> np.ndarray:
    """One user's list, in the order of `evaluation.ranking.top_k`.

    Loading that function's kernels would take a thousand times as long as this.
    """
    items = np.flatnonzero(allowed & (scores != -np.inf))
    if not np.isfinite(scores[items]).all():
        raise NonFinitePredictions("the model gave NaN or infinite ranking scores")
    if k < len(items):
        items = items[scores[items] >= np.partition(scores[items], -k)[-k]]
    ties = tie_ranks(tie_keys(seed, np.array([user])), items[None])[0]
    return items[np.lexsort((ties, scores[items]))[::-1][:k]]
