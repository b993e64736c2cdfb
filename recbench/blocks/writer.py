"""Stores Dask arrays to zarr. Resuming a build and repairing a store are the same thing."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
import zarr
from dask.array import Array
from dask.optimization import cull

import recbench.blocks.packing  # noqa: F401  (its kernels load now, and not as a block is written)
from recbench.blocks.chunks import Block, Chunks
from recbench.blocks.codec import BlockCodec
from recbench.blocks.encoding import BlockRecord
from recbench.blocks.engine import Engine, Progress, no_progress, task_key
from recbench.blocks.layout import Position
from recbench.blocks.matrix import BlockMatrix


class StoreWriter:
    """A store under construction. A block that is never written is absent from it."""

    def __init__(self, chunks: Chunks, engine: Engine, finished: dict[Position, BlockRecord]):
        self.chunks = chunks
        self.finished = finished
        self._engine = engine

    def store(
        self,
        array: Array,
        waits_for: Callable[[Position], Iterable[Position]] = lambda position: (),
        progress: Progress = no_progress,
    ) -> None:
        """Compute and write the blocks of the array that have a task and are not finished yet.

        This does the job of `dask.array.store`, which would write every block, and each as dense.

        Parameters
        ----------
        array
            It has the store's blocks. Of a symmetric store, only the upper half is used.
        waits_for
            For a block whose task reads this store through `chunks`, the blocks to write first.
        progress
            Called with the number of tasks that have ended, and the number of all.
        """
        graph, name = dict(array.__dask_graph__()), f"store-{uuid4().hex}"
        keys = {p: task_key(name, n) for n, p in enumerate(self.chunks.layout.positions())}
        wanted = {}
        for position, key in keys.items():
            task, earlier = graph[array.name, *position], [keys[p] for p in waits_for(position)]
            if position in self.finished or _is_empty(task, self.chunks.layout.fill):
                graph[key] = (len, earlier)  # it only passes the wait on, and is usually culled
            else:
                # One task computes and writes, so no block waits in memory or changes workers.
                graph[key] = (partial(_write, self.chunks, position), task, *earlier)
                wanted[position] = key
        outputs = list(wanted.values())
        records = self._engine.compute(cull(graph, outputs)[0], outputs, progress)
        self.finished.update(zip(wanted, records, strict=True))

    def finish(self, build_seconds: float, built_on: str | None) -> BlockMatrix:
        """Write the zarr metadata and then the block list, which marks the store as finished."""
        matrix = BlockMatrix.of(self.chunks, self.finished, build_seconds, built_on)
        layout, files = matrix.layout, dict[str, Any]()
        stored = tuple("".join(row) for row in np.where(matrix.present, "1", "0").tolist())
        shape = int(layout.shape[0]), int(layout.shape[1])
        diagonal = None if layout.diagonal is None else float(layout.diagonal)
        # It is made in memory so that the cache's own writes, and their messages, apply to it.
        zarr.create_array(
            zarr.storage.MemoryStore(files),
            shape=shape,
            chunks=layout.block_shape,
            dtype=layout.dtype,
            fill_value=layout.fill,
            serializer=BlockCodec(matrix.key, shape, bool(layout.symmetric), diagonal, stored),
            compressors=None,
        )
        matrix.save(files["zarr.json"].to_bytes())
        return matrix


def _is_empty(task: Any, fill: float) -> bool:
    """Whether a graph's value is the fill value, broadcast to a block's shape."""
    is_constant = isinstance(task, np.ndarray) and not any(task.strides)
    return is_constant and np.array_equal(task[0, 0], fill, equal_nan=True)


def _write(chunks: Chunks, position: Position, block: Block | None, *earlier: Any) -> BlockRecord:
    return chunks.write(position, block)
