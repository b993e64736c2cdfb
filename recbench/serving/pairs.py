"""The (user, item) pairs that someone asks about, as numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from recbench.common.errors import InputError
from recbench.data.file_spec import as_frame
from recbench.serving.catalog import Catalog, is_several


def pair_numbers(pairs: Any, users: Catalog, items: Catalog) -> tuple[np.ndarray, np.ndarray]:
    """`pairs` holds (user id, item id) tuples, or is a table with those columns."""
    if isinstance(pairs := as_frame(pairs), pd.DataFrame):
        if [list(pairs.columns).count(name) for name in ("user", "item")] != [1, 1]:
            raise InputError("the pairs need the columns 'user' and 'item', once each")
        return _numbers(pairs["user"], users), _numbers(pairs["item"], items)
    listed = list(pairs) if isinstance(pairs, Iterable) else [pairs]
    if not all(is_several(pair) and len(pair) == 2 for pair in listed):
        raise InputError("give the pairs as [(user, item), ...]")
    return users.numbers(user for user, _ in listed), items.numbers(item for _, item in listed)


def _numbers(column: pd.Series, catalog: Catalog) -> np.ndarray:
    codes, distinct = column.factorize(use_na_sentinel=False)
    return catalog.numbers(distinct.tolist())[codes]
