"""The one piece of code that scores both sides' lists, where a peer has metrics of its own."""

import numpy as np

K = 10


def ndcg(lists, test):
    """The mean over users with test rows. `lists` has a row for each user, with -1 for no item."""
    discounts = 1 / np.log2(np.arange(K) + 2)
    gains = np.bincount(test.user, (lists[test.user] == test.item[:, None]) @ discounts)
    counts = np.bincount(test.user)
    return float(np.mean((gains / np.cumsum(discounts)[np.minimum(counts, K) - 1])[counts > 0]))
