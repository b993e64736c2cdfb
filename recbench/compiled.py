"""How kernels are compiled.

Each kernel states its argument types, so it compiles when its module is imported and never while
a fit is on the clock. Kernels release the GIL and get their parallelism from Dask's threads:
Numba's own `parallel=True` aborts the process when several threads call it.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba import types

# Reordered sums vectorise. The flags that assume away NaN and infinity stay off.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def reads(dtype: str, dimensions: int = 1) -> Any:
    """The type of a C-contiguous array that a kernel only reads."""
    return types.Array(getattr(types, dtype), dimensions, "C", readonly=True)


def writes(dtype: str, dimensions: int = 1) -> Any:
    """The type of a C-contiguous array that a kernel changes."""
    return types.Array(getattr(types, dtype), dimensions, "C")


INT, FLOAT, FLOAT32, BOOL = types.int64, types.float64, types.float32, types.boolean


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels in the same file call. It is compiled and cached with them."""
    # It allocates nothing, so it can do without reference counts on the arrays that it is given.
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": _FAST_MATH, "_nrt": False}
    return numba.njit(**options)(function)


def kernel(*arguments: Any, exact: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function now for these argument types; `exact` keeps IEEE order of operations."""

    def compile_now(function: Callable[..., Any]) -> Any:
        options: dict[str, Any] = {
            "nogil": True,
            "error_model": "numpy",
            "fastmath": False if exact else _FAST_MATH,
        }
        try:
            return numba.njit([arguments], cache=True, **options)(function)
        except (RuntimeError, OSError):
            # No folder can hold the compiled code: a read-only install or a full disk.
            return numba.njit([arguments], **options)(function)

    return compile_now
