"""The versions of the software with which fits ran."""

import platform
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version

from threadpoolctl import threadpool_info

from recbench import __version__
from recbench.study.file.plugins import library_version

LIBRARIES = (
    *("numpy", "scipy", "numba", "llvmlite", "dask", "zarr", "numcodecs"),
    *("pandas", "pyarrow", "duckdb", "optuna"),
)


def versions_in_use(required: Iterable[str]) -> dict[str, str]:
    """`required` are the modules that a model needs besides recbench's own libraries."""
    return _own_versions() | {name: library_version(name) for name in required}


def merged_versions(of_fits: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Where fits ran with different versions of a library, each is listed."""
    found: dict[str, dict[str, None]] = {}
    for versions in of_fits:
        for name, text in versions.items():
            found.setdefault(name, {})[text] = None
    return {name: "; ".join(texts) for name, texts in found.items()}


@cache
def _own_versions() -> dict[str, str]:
    blas = {
        " ".join(
            str(pool[key]) for key in ("internal_api", "version", "architecture") if key in pool
        )
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return {
        "recbench": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in LIBRARIES},
        "blas": ", ".join(sorted(blas)) or "unknown",
    }
