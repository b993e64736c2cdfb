import numpy as np
import pytest

from recbench.data.dataset import Dataset, Rows, Side


def _dataset(n_users=12, n_items=15, density=0.5, seed=0, distinct_times=1000):
    rng = np.random.default_rng(seed)
    user, item = np.nonzero(rng.random((n_users, n_items)) < density)
    value = rng.normal(size=len(user))
    time = rng.integers(distinct_times, size=len(user)).astype(float) if distinct_times else None
    rows = Rows(user.astype(np.int32), item.astype(np.int32), value, value, time)
    users, items = (
        Side(np.arange(1, n + 1).astype(str).astype(object)) for n in (n_users, n_items)
    )
    return Dataset("drawn", rows, users, items)


@pytest.fixture(scope="session")
def draw_dataset():
    return _dataset
