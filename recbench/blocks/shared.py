"""Arrays and sparse matrices that many tasks read."""

import io
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from recbench.blocks.folder import Folder
from recbench.common.errors import RunError

Arrays = dict[str, Any]

_SPARSE = ".sparse"  # ends the name of an array that holds the bytes of a sparse matrix's file


@dataclass(frozen=True)
class Shared:
    """The arrays themselves for threads; for a cluster, the file in the cache that holds them.

    Data scattered to workers would be lost with them, and data in the graph would pass through
    the scheduler once per task.
    """

    source: Arrays | tuple[Folder, str]

    @classmethod
    def saved(cls, folder: Folder, name: str, arrays: Arrays) -> "Shared":
        plain = {key: value for key, value in arrays.items() if not sparse.issparse(value)}
        for key in arrays.keys() - plain.keys():
            content = io.BytesIO()
            sparse.save_npz(content, arrays[key], compressed=False)
            plain[key + _SPARSE] = np.frombuffer(content.getbuffer(), np.uint8)
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **plain)
        folder.write(name, content.getbuffer())
        return cls((folder, name))

    def load(self) -> Arrays:
        return self.source if isinstance(self.source, dict) else _fetch(*self.source)


@lru_cache(maxsize=2)
def _fetch(folder: Folder, name: str) -> Arrays:
    try:
        content = folder.read(name)
    except FileNotFoundError:
        raise RunError(
            f"a worker cannot see {folder.url}: with --scheduler, --cache must be a folder or URL "
            "that the client and all workers share"
        ) from None
    with np.load(io.BytesIO(content)) as file:
        arrays = dict(file)
    for key in [key for key in arrays if key.endswith(_SPARSE)]:
        arrays[key.removesuffix(_SPARSE)] = sparse.load_npz(io.BytesIO(arrays.pop(key)))
    return arrays
