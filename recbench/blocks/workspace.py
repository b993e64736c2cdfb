"""Where a run builds its stores, finds those built before, and accounts for their cost."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any, Self, TypeVar
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np
from scipy import sparse

from recbench.blocks.building import Draft, intact_blocks, read_block_list, write_block_list
from recbench.blocks.cache import Cache
from recbench.blocks.chunks import Block, Chunks
from recbench.blocks.engine import Engine
from recbench.blocks.folder import Folder
from recbench.blocks.kept import Kept, Room
from recbench.blocks.keys import store_key
from recbench.blocks.kinds import BlockRecord
from recbench.blocks.layout import Layout, Position
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.shared import Shared
from recbench.common.hashing import digest

T = TypeVar("T")


@dataclass
class Usage:
    """The stores that one piece of work used, and what reuse spared it."""

    # By role: the store, and whether it was reused.
    stores: dict[str, tuple[BlockMatrix, bool]] = field(default_factory=dict)
    spared_seconds: float | None = 0.0  # None if that work was not timed on this hardware
    reuses: int = 0

    @property
    def reused(self) -> bool:
        return self.reuses > 0

    def spare(self, seconds: float | None) -> None:
        self.reuses += 1
        if seconds is None or self.spared_seconds is None:
            self.spared_seconds = None
        else:
            self.spared_seconds += seconds


class Workspace:
    """A store counts as in use while any object that reads it exists.

    Its blocks also stay in memory for that long, as far as `room.limit` allows.
    """

    def __init__(self, engine: Engine, cache: Cache, plan: MemoryPlan, hardware: str = "") -> None:
        self.engine = engine
        self.cache = cache
        self.plan = plan
        self.hardware = hardware
        self.on_build: Callable[[str], None] = lambda role: None
        self.usage = Usage()
        self.room = Room()
        self._in_use: WeakValueDictionary[str, Chunks] = WeakValueDictionary()
        self._checked: set[Folder] = set()
        self._remembered: dict[str, tuple[Any, float]] = {}
        self._scratch: Folder | None = None
        self._temporary: dict[str, str] = {}  # role by key, least recently used first
        self._temporary_limit: int | None = None
        self._open = ExitStack()

    def __reduce__(self) -> tuple[Any, ...]:
        """It comes back with its settings alone."""
        return Workspace, (self.engine, self.cache, self.plan, self.hardware)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()
        self._scratch = None
        self.usage = Usage()

    def matrix(
        self,
        role: str,
        shape: tuple[int, int],
        block: Callable[..., Block | None],
        *,
        symmetric: bool = False,
        **inputs: Any,
    ) -> BlockMatrix:
        """The matrix whose part M[rows, columns] is `block(rows, columns, **inputs)`.

        `rows` and `columns` are slices. The inputs are arrays, sparse matrices, block matrices and
        plain values. They and the file that defines `block` are the store's key.
        """
        if not inspect.isfunction(block) or block.__closure__:
            raise TypeError(
                "`block` must be a plain function that takes all it needs as inputs; the cache "
                "could not tell when a value changes that it gets in another way"
            )
        arrays = {
            k: v for k, v in inputs.items() if isinstance(v, np.ndarray) or sparse.issparse(v)
        }
        others = {name: value for name, value in inputs.items() if name not in arrays}
        content = {k: v.key if isinstance(v, BlockMatrix) else v for k, v in inputs.items()}
        block_shape = self.plan.block_for(shape[0]), self.plan.block_for(shape[1])
        layout = Layout((int(shape[0]), int(shape[1])), block_shape, symmetric)

        def build(draft: Draft) -> None:
            with self.share(**arrays) as shared:
                task = partial(_on_slices, partial(block, **others), layout, shared)
                draft.write(task, layout.positions())

        return self._store(role, store_key(role, content, layout, block), layout, build)

    def store(
        self, role: str, content: Any, layout: Layout, build: Callable[[Draft], None]
    ) -> BlockMatrix:
        """The store that `content` determines. `build` adds the blocks that the cache lacks.

        Runs that share a cache may build one store at once: they write equal chunks, each whole.
        """
        return self._store(role, store_key(role, content, layout, build), layout, build)

    def discard(self, store: BlockMatrix) -> None:
        """Delete a store that was only a step to another, unless another run is using it."""
        if self.cache.users(store.key) <= 1:
            self._temporary.pop(store.key, None)
            self.cache.discard(store.chunks.folder)

    def remember(self, content: Any, compute: Callable[[], T]) -> T:
        """A small result, computed once in a run and charged to everything that uses it."""
        key = digest(content)
        if key in self._remembered:
            self.usage.spare(self._remembered[key][1])
        else:
            started = perf_counter()
            self._remembered[key] = compute(), perf_counter() - started
        return self._remembered[key][0]

    def distrust(self) -> None:
        """Check every store again before its next use, after one was found damaged."""
        self._checked.clear()

    @contextmanager
    def temporary(self, per_kind: int) -> Iterator[None]:
        """Within this block new stores stay out of the cache; each role keeps its latest few."""
        self._temporary_limit = per_kind
        try:
            yield
        finally:
            self._temporary_limit = None
            for key in list(self._temporary):
                self._drop_temporary(key)

    @contextmanager
    def share(self, **arrays: Any) -> Iterator[Shared]:
        """Arrays and sparse matrices for tasks, which get them with `load()`."""
        if not self.engine.is_remote:
            yield Shared(arrays)
            return
        folder, name = self._scratch_folder(), f"{uuid4().hex}.npz"
        try:
            yield Shared.through(folder, name, arrays)
        finally:
            folder.remove([name])

    def _store(
        self, role: str, key: str, layout: Layout, build: Callable[[Draft], None]
    ) -> BlockMatrix:
        started = perf_counter()
        self.usage.stores.pop(role, None)
        chunks = on_disk = self._locate(role, key, layout)
        if self.room.limit and not self.engine.is_remote:
            chunks = replace(on_disk, kept=Kept(self.room, holder=on_disk))
        store = listed = read_block_list(chunks)
        if store is None or chunks.folder not in self._checked:
            positions = chunks.positions_on_disk() if store is None else store.blocks
            finished = intact_blocks(chunks, positions, self.engine)
            if store is None or len(finished) < len(store.blocks):
                store = self._build(role, chunks, finished, build, listed)
        if listed is not None or store.built_on is None:
            spared = max(store.build_seconds - (perf_counter() - started), 0.0)
            self.usage.spare(spared if store.built_on == self.hardware else None)
        if key not in self._temporary:
            self.cache.note_use(key, sum(block.bytes for block in store.blocks.values()))
            if chunks.folder not in self._checked or listed is None:
                self.cache.trim(spared=self._in_use)
        self._checked.add(chunks.folder)
        # The record outlives the fit, so it must not hold the blocks.
        self.usage.stores[role] = replace(store, chunks=on_disk), listed is not None
        return store

    def _build(
        self,
        role: str,
        chunks: Chunks,
        finished: dict[Position, BlockRecord],
        build: Callable[[Draft], None],
        damaged: BlockMatrix | None,
    ) -> BlockMatrix:
        self.on_build(role)
        if chunks.folder.name not in self._temporary:
            self.cache.note_use(chunks.folder.name, None)
        self.cache.make_room(chunks.layout.dense_bytes - sum(b.bytes for b in finished.values()))
        started, reuses, is_resumed = perf_counter(), self.usage.reuses, bool(finished)
        draft = Draft(chunks, self.engine, finished)
        build(draft)
        # The time is the store's cost only if no block, and no store on the way, was there before.
        is_whole = not is_resumed and self.usage.reuses == reuses
        cost = perf_counter() - started, self.hardware if is_whole else None
        if damaged is not None:  # a repair does not change what the store costs to build
            cost = damaged.build_seconds, damaged.built_on
        store = BlockMatrix(chunks, dict(sorted(draft.finished.items())), *cost)
        write_block_list(store)
        return store

    def _locate(self, role: str, key: str, layout: Layout) -> Chunks:
        """In the cache, and held there; or, for a new temporary store, in the scratch folder."""
        if key not in self._temporary:
            chunks = self._in_use.get(key)
            if chunks is None:
                chunks = self._in_use[key] = Chunks(self.cache.stores / key, layout)
                self.cache.hold(key, chunks)
            if self._temporary_limit is None or read_block_list(chunks) is not None:
                return chunks
            del self._in_use[key]
            same_role = [other for other, its_role in self._temporary.items() if its_role == role]
            unused = [other for other in same_role if other not in self._in_use]
            for other in unused[: max(0, len(same_role) + 1 - self._temporary_limit)]:
                self._drop_temporary(other)
        self._temporary[key] = self._temporary.pop(key, role)
        return self._in_use.setdefault(key, Chunks(self._scratch_folder() / key, layout))

    def _drop_temporary(self, key: str) -> None:
        del self._temporary[key]
        self._in_use.pop(key, None)
        self.cache.discard(self._scratch_folder() / key)

    def _scratch_folder(self) -> Folder:
        if self._scratch is None:
            self._scratch = self._open.enter_context(self.cache.scratch())
        return self._scratch


def _on_slices(
    block: Callable[..., Block | None], layout: Layout, shared: Shared, position: Position
) -> Block | None:
    return block(layout.rows(position[0]), layout.columns(position[1]), **shared.load())
