"""Where a run builds its stores, finds those built before, and accounts for their cost."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self, TypeVar
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np
from scipy import sparse

from recbench.blocks import locks
from recbench.blocks.arrays import block_array
from recbench.blocks.cache import Cache
from recbench.blocks.chunks import Block, BlockMemory, Chunks, ResidentBlocks
from recbench.blocks.encoding import BlockRecord
from recbench.blocks.engine import Engine
from recbench.blocks.folder import Folder
from recbench.blocks.keys import store_key
from recbench.blocks.layout import Layout, Position
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.shared import Shared
from recbench.common.compiled import load_kernels
from recbench.common.hashing import digest
from recbench.common.user_code import for_other_process

if TYPE_CHECKING:
    from recbench.blocks.writer import StoreWriter

T = TypeVar("T")
Build = Callable[["StoreWriter"], None]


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
    """Builds stores in a cache, and finds those that are there already.

    A store stays in the cache while any object that reads it exists. Its blocks also stay in
    memory for that long, as far as `block_memory.limit` allows.
    """

    def __init__(self, engine: Engine, cache: Cache, plan: MemoryPlan, hardware: str = "") -> None:
        self.engine = engine
        self.cache = cache
        self.plan = plan
        self.hardware = hardware
        self.on_build: Callable[[str], None] = lambda role: None
        self.usage = Usage()
        self.block_memory = BlockMemory()
        self._in_use: WeakValueDictionary[str, Folder] = WeakValueDictionary()
        self._checked: set[str] = set()  # URLs of the stores whose checksums have passed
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

        Parameters
        ----------
        role : str
            The store's name in progress lines and in the report.
        shape : tuple of int
        block : function
            Takes two slices and the inputs. Returns a dense or a sparse array, or None for zeros.
        symmetric : bool
            If true, only the blocks on and above the diagonal are computed and stored.
        **inputs
            Arrays, sparse matrices, block matrices and plain values. They and the file that defines
            `block` are the store's key.

        Returns
        -------
        BlockMatrix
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

        def build(writer: "StoreWriter") -> None:
            with self.share(**arrays) as shared:
                function = for_other_process(block) if self.engine.is_remote else block
                task = partial(_on_slices, partial(function, **others), layout, shared)
                writer.store(block_array(layout, task, layout.positions()))

        return self._store(role, store_key(role, content, layout, block), layout, build)

    def store(self, role: str, content: Any, layout: Layout, build: Build) -> BlockMatrix:
        """The store that `content` determines. `build` is called if the cache lacks any block.

        Of the processes that need a store at once, the first builds it and the others wait.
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

    def recheck_stores(self) -> None:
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
            yield Shared.saved(folder, name, arrays)
        finally:
            folder.remove([name])

    def _store(self, role: str, key: str, layout: Layout, build: Build) -> BlockMatrix:
        # Dask's arrays, zarr and the stores' kernels load now, which is no cost of the fit's.
        loading, is_first = perf_counter(), "recbench.blocks.writer" not in sys.modules
        from recbench.blocks.writer import StoreWriter

        if is_first and self.usage.spared_seconds is not None:
            self.usage.spared_seconds -= perf_counter() - loading
        load_kernels()  # a store's time to build is kept, and counts in later studies
        self.usage.stores.pop(role, None)
        folder, is_remote = self._locate(role, key, layout), self.engine.is_remote
        memory = self.block_memory
        resident = ResidentBlocks(memory) if memory.limit and not is_remote else None
        chunks, is_cached = Chunks(folder, layout, None, resident), key not in self._temporary
        asked = perf_counter()
        # A cluster's client takes no lock: workers that wait for it could not run its tasks.
        with locks.building(folder) if is_cached and not is_remote else nullcontext():
            started = perf_counter()
            store = found = BlockMatrix.open(chunks)
            if store is None or folder.url not in self._checked:
                intact = self._intact(chunks, store.blocks if store else chunks.positions_on_disk())
                if store is None or len(intact) < len(store.blocks):
                    writer = StoreWriter(chunks, self.engine, intact)
                    store = self._build(role, writer, build, found)
        if found is not None or store.built_on is None:
            # The fit is charged the time of the build, and not the time that it waited for it.
            spared = max(store.build_seconds - (perf_counter() - started), 0.0) - (started - asked)
            self.usage.spare(spared if store.built_on == self.hardware else None)
        if is_cached:
            self.cache.note_use(key, sum(block.bytes for block in store.blocks.values()))
            if folder.url not in self._checked or found is None:
                self.cache.trim(spared=self._in_use)
        self._checked.add(folder.url)
        # The record outlives the fit, so it must not keep the blocks in memory.
        on_disk = replace(store, chunks=replace(store.chunks, resident=None))
        self.usage.stores[role] = on_disk, found is not None
        return store

    def _intact(self, chunks: Chunks, positions: Iterable[Position]) -> dict[Position, BlockRecord]:
        """Those of the blocks that pass their checksums, with a task for each row of them."""
        rows = [list(row) for _, row in groupby(positions, key=lambda position: position[0])]
        found = self.engine.map(partial(_records, chunks), rows)
        return {position: record for row in found for position, record in row.items() if record}

    def _build(
        self, role: str, writer: "StoreWriter", build: Build, damaged: BlockMatrix | None
    ) -> BlockMatrix:
        self.on_build(role)
        key, written = writer.chunks.folder.name, sum(b.bytes for b in writer.finished.values())
        if key not in self._temporary:
            self.cache.note_use(key, None)
        self.cache.free_up(writer.chunks.layout.dense_bytes - written)
        started, reuses = perf_counter(), self.usage.reuses
        build(writer)
        if damaged is not None:  # a repair does not change what the store costs to build
            return writer.finish(damaged.build_seconds, damaged.built_on)
        # The time is the store's cost only if no block, and no store on the way, was there before.
        is_whole = not written and self.usage.reuses == reuses
        return writer.finish(perf_counter() - started, self.hardware if is_whole else None)

    def _locate(self, role: str, key: str, layout: Layout) -> Folder:
        """The store's folder in the cache; or, for a new temporary store, in the scratch folder."""
        if key not in self._temporary:
            folder = self._in_use[key] = self._in_use.get(key) or self.cache.reserve(key)
            if self._temporary_limit is None or BlockMatrix.open(Chunks(folder, layout)):
                return folder
            del self._in_use[key]
            same_role = [other for other, its_role in self._temporary.items() if its_role == role]
            unused = [other for other in same_role if other not in self._in_use]
            for other in unused[: max(0, len(same_role) + 1 - self._temporary_limit)]:
                self._drop_temporary(other)
        self._temporary[key] = self._temporary.pop(key, role)
        return self._in_use.setdefault(key, self._scratch_folder() / key)

    def _drop_temporary(self, key: str) -> None:
        del self._temporary[key]
        self._in_use.pop(key, None)
        self.cache.discard(self._scratch_folder() / key)

    def _scratch_folder(self) -> Folder:
        if self._scratch is None:
            self._scratch = self._open.enter_context(self.cache.scratch())
        return self._scratch


def _records(chunks: Chunks, positions: list[Position]) -> dict[Position, BlockRecord | None]:
    return {position: chunks.record(*position) for position in positions}


def _on_slices(
    block: Callable[..., Block | None], layout: Layout, shared: Shared, position: Position
) -> Block | None:
    return block(layout.rows(position[0]), layout.columns(position[1]), **shared.load())
