"""Keeps Python's garbage collector from slowing imports."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

AFFECTS_RESULTS = False


@contextmanager
def without_full_collections() -> Iterator[None]:
    """Libraries leave no garbage as they load, yet Python would search them again and again.

    Nearly all garbage is young, and that is collected as always.
    """
    before = gc.get_threshold()
    gc.set_threshold(*before[:2], 2**30)
    try:
        yield
    finally:
        gc.set_threshold(*before)
