"""Dask arrays in the blocks of a layout. An empty block is a constant, and has no task."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from recbench.blocks.chunks import Block
from recbench.blocks.engine import task_key
from recbench.blocks.layout import Layout, Position

if TYPE_CHECKING:
    from dask.array import Array


def block_array(
    layout: Layout, block: Callable[[Position], Block | None], positions: Iterable[Position]
) -> "Array":
    """The array that has `block(position)` at these positions, and the fill value elsewhere."""
    plain = ((int(row), int(column)) for row, column in positions)
    return _array(layout, {position: (partial(block, position),) for position in plain}, {})


def panel_array(
    layout: Layout,
    panel: Callable[[int], Any],
    block: Callable[[Position, Any], Block] | None = None,
) -> "Array":
    """An array in which the blocks of a column share work.

    `panel(column)` does that work once, and `block(position, its_result)` gives each block. Without
    `block`, a panel is the block column itself. A thread holds one panel at a time.
    """
    block = block or partial(_rows_of_panel, layout)
    name, (n_rows, n_columns) = f"panel-{uuid4().hex}", layout.grid
    panels = {task_key(name, column): (partial(panel, column),) for column in range(n_columns)}
    tasks = {
        (row, column): (partial(block, (row, column)), key)
        for column, key in enumerate(panels)
        for row in range(n_rows)
    }
    return _array(layout, tasks, panels)


def _rows_of_panel(layout: Layout, position: Position, panel: Block) -> Block:
    return panel[layout.rows(position[0])]


def _array(layout: Layout, tasks: dict[Position, Any], graph: dict[Any, Any]) -> "Array":
    from dask.array import Array  # slow to import, and most models keep no store

    name = f"blocks-{uuid4().hex}"
    heights, widths = (tuple(s.stop - s.start for s in layout.spans(axis)) for axis in (0, 1))
    constant = cache(partial(np.broadcast_to, np.array(layout.fill, layout.dtype)))
    for row, column in np.ndindex(layout.grid):
        task = tasks.get((row, column))
        graph[name, row, column] = task or constant((heights[row], widths[column]))
    return Array(graph, name, (heights, widths), meta=np.empty((0, 0), layout.dtype))
