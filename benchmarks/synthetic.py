"""Implicit feedback of any size, for where a public data set is missing or too large."""

import numpy as np
from scipy import sparse

_ITEMS_PER_GENRE = 300


def interactions(users, items, rows, seed=0):
    """A binary matrix with long tails on both sides, whose users keep mostly to one genre."""
    generator = np.random.default_rng(seed)
    activity, popularity = (0.5 + generator.lognormal(-0.5, 1.3, size) for size in (users, items))
    user = generator.choice(users, 2 * rows, p=activity / activity.sum())
    # A genre is a stretch of the items' line, on which each is as long as it is popular.
    ends = np.cumsum(popularity) / popularity.sum()
    near = generator.random(users)[user] + generator.laplace(0, _ITEMS_PER_GENRE / items, len(user))
    place = np.where(generator.random(len(user)) < 0.7, near % 1, generator.random(len(user)))
    item = generator.permutation(items)[np.searchsorted(ends[:-1], place)]
    kept = np.sort(np.unique(user * items + item, return_index=True)[1])[:rows]
    cells = user[kept].astype(np.int32), item[kept].astype(np.int32)
    return sparse.csr_array((np.ones(len(kept), np.float32), cells), shape=(users, items))
