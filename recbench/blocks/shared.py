"""Arrays that many tasks read."""

import io
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from recbench.blocks.folder import Folder
from recbench.errors import RunError

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Shared:
    """The arrays themselves for threads; for a cluster, the file in the cache that holds them.

    Data scattered to workers would be lost with them, and data in the graph would pass through
    the scheduler once per task.
    """

    source: Arrays | tuple[Folder, str]

    @classmethod
    def through(cls, folder: Folder, name: str, arrays: Arrays) -> "Shared":
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **arrays)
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
    with np.load(io.BytesIO(content)) as arrays:
        return dict(arrays)
