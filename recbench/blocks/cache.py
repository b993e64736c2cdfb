"""The folder of stores: where it is, what it holds, and clearing it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

import platformdirs
from filelock import FileLock, Timeout

from recbench.blocks.folder import Folder
from recbench.errors import RunError

_STORE_FILE = r"[a-z]+-[0-9a-f]{32}/(zarr\.json|blocks\.json|c/\d+/\d+)"
_PARTIAL = r"(\.[0-9a-f]{32}\.partial)?"
# Only names of these forms are ever deleted, so a cache may share a folder with other files.
_OUR_FILE = re.compile(
    rf"(stores/{_STORE_FILE}|scratch/[0-9a-f]{{32}}/({_STORE_FILE}|[0-9a-f]{{32}}\.npz)){_PARTIAL}"
)


class Cache:
    def __init__(self, address: str | Path | None = None) -> None:
        usual = platformdirs.user_cache_dir("recbench", appauthor=False)
        self.root = Folder.at(address or os.environ.get("RECBENCH_CACHE") or usual)
        self.stores = self.root / "stores"

    def files(self) -> dict[str, int]:
        """The size of each file that recbench wrote, by path from the root."""
        return self._files_in("stores") | self._files_in("scratch")

    def clear(self) -> int:
        """Delete all stores but the scratch of runs under way. Returns the bytes freed."""
        freed = self._remove("stores")
        return freed + (self._sweep() if self.root.is_local else self._remove("scratch"))

    def discard(self, folder: Folder) -> None:
        self._remove(folder.url.removeprefix(f"{self.root.url}/"))

    def free_bytes(self) -> int | None:
        """Room left on the cache's disk; None for a URL, whose room cannot be asked."""
        if not self.root.is_local:
            return None
        path = Path(self.root.url)
        return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free

    @contextmanager
    def scratch(self) -> Iterator[Folder]:
        """A private folder that goes when the block ends, or with the next run after a kill."""
        name = f"scratch/{uuid4().hex}"
        with ExitStack() as stack:
            if self.root.is_local:
                stack.enter_context(self._claim(name))
                self._sweep()
            stack.callback(self._remove, name)
            yield self.root / name

    @contextmanager
    def _claim(self, name: str) -> Iterator[None]:
        path = Path(self.root.url, f"{name}.lock")
        lock = FileLock(path, timeout=0)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise
        except OSError as error:
            raise RunError(
                f"cannot write to the cache at {self.root.url}: {error.strerror}. "
                "Choose another --cache"
            ) from error
        try:
            yield
        finally:
            lock.release()
            path.unlink(missing_ok=True)

    def _sweep(self) -> int:
        """Delete the scratch folders whose runs have died."""
        freed = 0
        for name in {"/".join(file.split("/")[:2]) for file in self._files_in("scratch")}:
            try:
                with self._claim(name):
                    freed += self._remove(name)
            except Timeout:
                continue
        return freed

    def _files_in(self, name: str) -> dict[str, int]:
        try:
            found = (self.root / name).files()
        except FileNotFoundError:  # another run removed a file during the listing
            return self._files_in(name)
        paths = {f"{name}/{file}": size for file, size in found.items()}
        return {path: size for path, size in paths.items() if _OUR_FILE.fullmatch(path)}

    def _remove(self, name: str) -> int:
        files = self._files_in(name)
        # Block lists go first: what is left after an interruption then counts as unfinished.
        ordered = sorted(files, key=lambda path: not path.endswith("blocks.json"))
        top = name.partition("/")[0]
        (self.root / top).remove([path.removeprefix(f"{top}/") for path in ordered])
        return sum(files.values())
