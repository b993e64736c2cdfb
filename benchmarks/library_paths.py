"""What zarr's and Dask's own reads and writes would cost, beside recbench's direct ones.

Both sides use the same codec, files and threads. Run `python -m benchmarks.library_paths`.
"""

from functools import partial
from tempfile import TemporaryDirectory
from time import process_time

import dask.array
import numpy as np
import zarr

from recbench.blocks.arrays import block_array
from recbench.blocks.codec import BlockCodec
from recbench.blocks.products import both_products
from recbench.models.ssvd.ssvd import SSVD
from recbench.neighbors.rule import item_rule
from recbench.neighbors.similarity import build_similarity

from .cases import LASTFM, WORKERS, fresh_context, in_turns, split

_RANK = 10


def cpu_timed(work):
    started = process_time()
    result = work()
    return process_time() - started, result


def _tile(store, position):
    return store.chunks.tile(*position)


def write_directly(array, layout):
    with fresh_context() as context:
        store = partial(context.workspace.store, "copy", None, layout)
        return cpu_timed(lambda: store(lambda writer: writer.store(array)))


def write_through_zarr(array, layout, positions):
    """With every saving that the libraries offer: only these blocks, no lock, no test for zeros."""
    with TemporaryDirectory() as folder:
        target = zarr.create_array(
            folder, shape=layout.shape, chunks=layout.block_shape, dtype=layout.dtype,
            serializer=BlockCodec("copy", layout.shape, layout.symmetric, layout.diagonal),
            compressors=None, config={"write_empty_chunks": True},
        )  # fmt: skip

        def write():
            sources = [array.blocks[position] for position in positions]
            regions = [(layout.rows(row), layout.columns(column)) for row, column in positions]
            targets = [target] * len(sources)
            dask.array.store(sources, targets, lock=False, regions=regions, num_workers=WORKERS)

        return cpu_timed(write)


def multiply_through_zarr(store, right):
    array = dask.array.from_zarr(store.chunks.folder.url)
    return (array @ right).compute(num_workers=WORKERS)


def seconds():
    """CPU seconds by task and path. The writes copy a store, so both include a direct read."""
    train, figures = split(LASTFM)[0], {}
    with fresh_context() as context:
        workspace = context.workspace
        similarity = build_similarity("item", item_rule(train), workspace).store
        y = SSVD().smooth(train, context).store
        lists = SSVD(user_neighbors=5, item_neighbors=20).smooth(train, context).store
        right = np.ones((train.shape[1], _RANK), np.float32)
        contests = {}
        for name, store in (("similarity", similarity), ("smoothed matrix", y)):
            layout = store.layout
            array = block_array(layout, partial(_tile, store), store.sizes)
            contests[f"write the {name}"] = (
                partial(write_directly, array, layout),
                partial(write_through_zarr, array, layout, list(store.sizes)),
            )
        for name, store in (("smoothed matrix", y), ("sparse smoothed matrix", lists)):
            contests[f"multiply the {name}"] = (
                partial(cpu_timed, partial(both_products, store, workspace, right=right)),
                partial(cpu_timed, partial(multiply_through_zarr, store, right)),
            )
        for task, (direct, library) in contests.items():
            best = in_turns({"direct": direct, "library": library}, rounds=3)
            figures[task] = best["direct"][0], best["library"][0]
    return figures


if __name__ == "__main__":
    for task, (direct, library) in seconds().items():
        print(f"{task}: {direct:.2f} s directly, {library:.2f} s through the libraries")
