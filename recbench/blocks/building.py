"""Building a store block by block. Resuming a build and repairing a store are the same thing."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby

from recbench.blocks.chunks import Block, Chunks
from recbench.blocks.engine import Engine
from recbench.blocks.kinds import BlockRecord
from recbench.blocks.layout import Position
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.metadata import metadata_files
from recbench.common.hashing import digest

BLOCK_LIST = "blocks.json"

GroupTask = Callable[[list[Position]], Iterable[tuple[Position, Block | None]]]


class Draft:
    """A store under construction. Blocks that are finished already are not computed again.

    A task may read the blocks of earlier calls through `chunks`. A block that is never written is
    absent from the finished matrix.
    """

    def __init__(self, chunks: Chunks, engine: Engine, finished: dict[Position, BlockRecord]):
        self.chunks = chunks
        self.layout = chunks.layout
        self.finished = finished
        self._engine = engine
        for name, content in metadata_files(chunks.layout).items():
            chunks.folder.write(name, content)

    def unfinished(self, positions: Iterable[Position]) -> list[Position]:
        plain = ((int(row), int(column)) for row, column in positions)
        return [position for position in plain if position not in self.finished]

    def write(
        self, task: Callable[[Position], Block | None], positions: Iterable[Position]
    ) -> None:
        """One Dask task for each unfinished position. `task` returns its block, or None."""
        self.write_groups(partial(_each, task), ([position] for position in positions))

    def write_groups(self, task: GroupTask, groups: Iterable[Iterable[Position]]) -> None:
        """One Dask task for each group of blocks that share work.

        `task` gets the group's unfinished positions, and yields each with its block. A block is
        on disk before the next is asked for, so `task` may read it back, or reuse its buffer.
        """
        waiting = filter(None, map(self.unfinished, groups))
        for records in self._engine.map(partial(_write, self.chunks, task), waiting):
            self.finished.update(records)


def _each(
    task: Callable[[Position], Block | None], positions: list[Position]
) -> Iterable[tuple[Position, Block | None]]:
    return ((position, task(position)) for position in positions)


def _write(
    chunks: Chunks, task: GroupTask, positions: list[Position]
) -> dict[Position, BlockRecord]:
    return {position: chunks.write(*position, block) for position, block in task(positions)}


def intact_blocks(
    chunks: Chunks, positions: Iterable[Position], engine: Engine
) -> dict[Position, BlockRecord]:
    """Those of the blocks that pass their checksums."""
    rows = [list(row) for _, row in groupby(sorted(positions), key=lambda position: position[0])]
    found = engine.map(partial(_records, chunks), rows)
    return {position: record for row in found for position, record in row if record}


def _records(chunks: Chunks, row: list[Position]) -> list[tuple[Position, BlockRecord | None]]:
    return [(position, chunks.record(*position)) for position in row]


def write_block_list(matrix: BlockMatrix) -> None:
    """It is written last, so a store without one is unfinished."""
    listing = {
        "blocks": [[*position, *record] for position, record in matrix.blocks.items()],
        "build_seconds": matrix.build_seconds,
        "built_on": matrix.built_on,
    }
    content = {"listing": listing, "checksum": digest(matrix.key, json.dumps(listing))}
    matrix.chunks.folder.write(BLOCK_LIST, json.dumps(content).encode())


def read_block_list(chunks: Chunks) -> BlockMatrix | None:
    """The matrix as its block list describes it, or None if it has no sound list of its own."""
    try:
        content = json.loads(chunks.folder.read(BLOCK_LIST))
        listing, checksum = content["listing"], content["checksum"]
    except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        return None
    if checksum != digest(chunks.folder.name, json.dumps(listing)):
        return None
    blocks = {(row, column): BlockRecord(*record) for row, column, *record in listing["blocks"]}
    return BlockMatrix(chunks, blocks, listing["build_seconds"], listing["built_on"])
