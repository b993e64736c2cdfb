"""The folder of stores: where it is, what it holds, and keeping it within its limit."""

import json
import os
import re
import shutil
import weakref
from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from math import inf
from pathlib import Path
from time import time
from typing import NamedTuple
from uuid import uuid4

from recbench.blocks import locks
from recbench.blocks.folder import Folder
from recbench.blocks.memory import parse_size
from recbench.common.errors import InputError, RunError
from recbench.common.files import user_cache_folder

AFFECTS_RESULTS = False

_DEFAULT_LIMIT = 50 * 2**30
_DAY = 24 * 60 * 60
_LAST_USE = "used.json"

_KEY, _HEX = r"[a-z]+-[0-9a-f]{32}", r"[0-9a-f]{32}"
# Release 0.2.0 kept a store in five arrays, and `cache clear` still knows their files.
_ARRAY = r"((dense|masked|data|indices|indptr)/)?"
_STORE_FILE = rf"{_KEY}/(blocks\.json|used\.json|{_ARRAY}(zarr\.json|c/\d+/\d+|c\.\d+\.\d+\.0))"
# Only names of these forms are ever deleted, so a cache may share a folder with other files.
_OUR_FILE = re.compile(
    rf"(stores/{_STORE_FILE}|scratch/{_HEX}/({_STORE_FILE}|{_HEX}\.npz))(\.{_HEX}\.partial)?"
)


class CachedStore(NamedTuple):
    last_used: float  # 0 if that is not known
    bytes: int
    key: str


class Cache:
    """An address and a size limit. It pickles, and opens nothing until a method is called."""

    def __init__(self, address: str | Path | None = None, limit: str | int | None = None) -> None:
        self.root = Folder.at(address or os.environ.get("RECBENCH_CACHE") or user_cache_folder())
        self.stores = self.root / "stores"
        given = (os.environ.get("RECBENCH_CACHE_LIMIT") or None) if limit is None else limit
        try:
            self._limit = None if given is None else parse_size(given)
        except InputError as error:
            raise InputError(f"the cache's limit: {error}") from None

    def check(self) -> None:
        """Raise now if a cache behind a URL cannot be reached."""
        if not self.root.is_local:
            self.stores.folders()

    def files(self) -> dict[str, int]:
        """The size of each file that recbench wrote, by path from the root."""
        return self._files_in("stores") | self._files_in("scratch")

    def contents(self) -> list[CachedStore]:
        """Every store, finished or not, from the least recently used on."""
        found = (self._describe(key) for key in self.stores.folders() if re.fullmatch(_KEY, key))
        return sorted(store for store in found if store.bytes)

    def limit(self, stores: list[CachedStore]) -> float:
        """The bytes of stores to keep, given the cache's `contents`."""
        if self._limit is not None:
            return self._limit
        free = self.free_bytes()
        held = sum(store.bytes for store in stores)
        return inf if free is None else min(_DEFAULT_LIMIT, (free + held) // 2)

    def free_bytes(self) -> int | None:
        """Space left on the cache's disk; None for a URL, which cannot be asked."""
        if not self.root.is_local:
            return None
        path = Path(self.root.url)
        return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free

    def available_bytes(self) -> int | None:
        """The bytes that new stores could take if all unused ones went; None for a URL."""
        free = self.free_bytes()
        if free is None:
            return None
        with self._in_use("stores") as in_use:
            return free + sum(store.bytes for store in self.contents() if store.key not in in_use)

    def reserve(self, key: str) -> Folder:
        """A store's folder, which is not evicted or cleared for as long as this object exists."""
        folder = self.stores / key
        if self.root.is_local:
            stack = ExitStack()
            stack.enter_context(locks.using(Path(folder.url)))
            weakref.finalize(folder, stack.close)
        return folder

    def note_use(self, key: str, size: int | None) -> None:
        """`size` spares later runs a listing of the store; it is None while that still grows."""
        with suppress(RunError):  # a read-only cache still serves its stores
            content = json.dumps({"time": time(), "bytes": size})
            (self.stores / key).write(_LAST_USE, content.encode())

    def free_up(self, needed: int) -> None:
        """Evict stores until the disk has so many bytes free, if that is possible."""
        free = self.free_bytes()
        if free is not None and free < needed:
            self._evict(self.contents(), needed - free - self._sweep())

    def trim(self, spared: Container[str] = ()) -> None:
        """Evict stores until the cache is within its limit, if that is possible."""
        if self.root.is_local or self._limit is not None:
            stores = self.contents()
            excess = sum(store.bytes for store in stores) - self.limit(stores)
            self._evict([store for store in stores if store.key not in spared], excess)

    def clear(self) -> int:
        """Delete all that is not in use, or behind a URL everything. Returns the bytes freed."""
        if not self.root.is_local:
            self.check()
            return self._remove("stores") + self._remove("scratch")
        return self._evict(self.contents(), inf) + self._sweep()

    def discard(self, folder: Folder) -> None:
        self._remove(folder.url.removeprefix(f"{self.root.url}/"))

    def users(self, key: str) -> int:
        """How many reservations this store has, in all processes."""
        with self._in_use("stores") as in_use:
            return in_use.count(key)

    @contextmanager
    def scratch(self) -> Iterator[Folder]:
        """A private folder that goes when the block ends, or with the next run after a kill."""
        name = f"scratch/{uuid4().hex}"
        with ExitStack() as stack:
            if self.root.is_local:
                stack.enter_context(locks.using(Path(self.root.url, name)))
                self._sweep()
            stack.callback(self._remove, name)
            yield self.root / name

    def _evict(self, stores: list[CachedStore], excess: float) -> int:
        if excess <= 0:
            return 0
        freed = 0
        with self._in_use("stores") as in_use:
            for store in stores:
                # A URL has no locks, so there a recent use stands for one.
                is_recent = not self.root.is_local and store.last_used > time() - _DAY
                if freed < excess and store.key not in in_use and not is_recent:
                    freed += self._remove(f"stores/{store.key}")
        return freed

    def _sweep(self) -> int:
        """Delete the scratch folders whose runs have died."""
        with self._in_use("scratch") as in_use:
            dead = set((self.root / "scratch").folders()) - set(in_use)
            return sum(self._remove(f"scratch/{name}") for name in dead if re.fullmatch(_HEX, name))

    def _in_use(self, name: str) -> AbstractContextManager[list[str]]:
        is_local = self.root.is_local
        return locks.folders_in_use(Path(self.root.url, name)) if is_local else nullcontext([])

    def _describe(self, key: str) -> CachedStore:
        last_used, size = 0.0, None
        with suppress(FileNotFoundError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            noted = json.loads((self.stores / key).read(_LAST_USE))
            last_used, size = noted["time"], noted["bytes"]
        return CachedStore(last_used, size or sum(self._files_in(f"stores/{key}").values()), key)

    def _files_in(self, name: str) -> dict[str, int]:
        paths = {f"{name}/{file}": size for file, size in (self.root / name).files().items()}
        return {path: size for path, size in paths.items() if _OUR_FILE.fullmatch(path)}

    def _remove(self, name: str) -> int:
        files = self._files_in(name)
        # These go first: what an interruption leaves then counts as unfinished, and is measured.
        ordered = sorted(files, key=lambda path: not path.endswith(("blocks.json", _LAST_USE)))
        top = name.partition("/")[0]
        (self.root / top).remove([path.removeprefix(f"{top}/") for path in ordered])
        return sum(files.values())
