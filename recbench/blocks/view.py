"""A store as a lazy Dask array."""

from functools import cache, partial
from typing import Any

import numpy as np

from recbench.blocks.chunks import Chunks
from recbench.common.hashing import digest


def dask_array(chunks: Chunks, present: np.ndarray) -> Any:
    """The whole matrix. An absent block off the diagonal is a constant: no read and no task."""
    import dask.array  # it loads pandas and more, which no fit needs

    layout = chunks.layout
    name = f"{chunks.folder.name}-{digest(chunks.folder.url)}"
    constant = cache(partial(np.broadcast_to, np.array(layout.fill, layout.dtype)))
    graph: dict[Any, Any] = {}
    for (row, column), is_present in np.ndenumerate(present):
        if is_present or layout.implies_diagonal(row, column):
            task = partial(chunks.tile, row, column, is_present=bool(is_present))
            graph[name, row, column] = (task,)
        else:
            graph[name, row, column] = constant(layout.extent(row, column))
    rows, columns = layout.grid
    heights = tuple(layout.extent(row, 0)[0] for row in range(rows))
    widths = tuple(layout.extent(0, column)[1] for column in range(columns))
    return dask.array.Array(graph, name, (heights, widths), meta=np.empty((0, 0), layout.dtype))
