"""Metrics of what the lists hold, whether or not the user wanted it."""

import numpy as np

from recbench.evaluation.lists import Lists
from recbench.evaluation.metrics import CatalogueMetric, RankingMetric

_HEAD_SHARE = 0.2


class Novelty(RankingMetric):
    """The mean of −log2(the item's training users / all training users). Cold items count one."""

    variant = "mean of -log2 of the share of training users who have a listed item"
    uses_hits = False

    def per_user(self, lists: Lists) -> np.ndarray:
        users = np.count_nonzero(lists.train.user_counts)
        return lists.mean_of(np.log2(users / np.maximum(lists.item_counts[lists.items], 1)))


class TailShare(RankingMetric):
    """Listed items in the tail / listed items. Items that tie at the head's end are in the tail.

    The head is the most popular 20% of the training items. Cold items are in the tail.
    """

    variant = "share of a list outside the most popular 20% of the training items"
    uses_hits = False

    def per_user(self, lists: Lists) -> np.ndarray:
        counts = lists.item_counts[lists.item_counts > 0]
        place = len(counts) - 1 - int(_HEAD_SHARE * len(counts))
        return lists.mean_of(lists.item_counts[lists.items] <= np.partition(counts, place)[place])


class Gini(CatalogueMetric):
    """Σ (2i − n − 1)·x_i / (n·Σ x), where x_1 ≤ ... ≤ x_n count the lists that hold each item.

    It is 0 if all candidates are listed equally often, and lower is better.
    """

    variant = "Gini index of how often each candidate item is listed, 0 if all equally often"
    higher_is_better = False

    def overall(self, times_listed: np.ndarray) -> float:
        n, counts = len(times_listed), np.sort(times_listed).astype(np.float64)
        if not counts.any():
            return np.nan
        return float((2 * np.arange(1, n + 1) - n - 1) @ counts / (n * counts.sum()))
