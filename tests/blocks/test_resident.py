"""Blocks that stay in memory."""

import pickle
import shutil
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given

from recbench.blocks import chunks
from recbench.blocks.chunks import DamagedStore
from tests.blocks.test_matrix import cases
from tests.support import store_of, whole, workspace

MATRIX = np.arange(1, 1 + 64 * 256, dtype=np.float32).reshape(64, 256)
BLOCK, BLOCK_BYTES = (64, 64), 4 * 64 * 64 + 1024


def overwrite(block):
    block[:] = -5
    return block


@pytest.mark.slow
@given(cases())
def test_kept_blocks_need_no_file_and_no_reader_can_change_them(case):
    matrix, block, options = case
    with workspace(1) as space:
        space.block_memory.limit = 2**20
        built, reused = (store_of(matrix, block, space, **options) for _ in range(2))
        reused.load(space.engine)
        shutil.rmtree(built.chunks.folder.url)
        for store in (built, reused):
            for position in store.sizes:
                store.to_dask().blocks[position].map_blocks(overwrite).compute(scheduler="sync")
                with suppress(ValueError):  # read-only
                    store.chunks.tile(*position)[:] = -5
            np.testing.assert_array_equal(whole(store), matrix)


def test_only_what_finds_no_room_is_read_again_and_a_store_gives_its_room_back():
    with workspace(1) as space, patch.object(chunks, "decode", wraps=chunks.decode) as load:
        space.block_memory.limit = 5 * BLOCK_BYTES
        first, second = store_of(MATRIX, BLOCK, space, "a"), store_of(-MATRIX, BLOCK, space, "b")
        assert space.block_memory.used == space.block_memory.limit
        assert (whole(second) == -MATRIX).all() and load.call_count == 3
        del first
        second.load(space.engine)
        assert (whole(second) == -MATRIX).all() and load.call_count == 6
        assert space.cache.users(second.key) == 1
        del second
        assert space.block_memory.used == 0


def test_nothing_is_kept_unasked_or_in_a_pickle():
    with workspace(1) as space:
        unkept = store_of(MATRIX, BLOCK, space)
        space.block_memory.limit = 2**20
        pickled = pickle.loads(pickle.dumps(store_of(-MATRIX, BLOCK, space)))
        for store in (unkept, pickled):
            whole(store)
            shutil.rmtree(store.chunks.folder.url)
            with pytest.raises(DamagedStore):
                whole(store)
