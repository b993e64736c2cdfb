"""Which folders of a cache are in use or being built, by this process or another.

Each user of a local folder holds a lock file beside it. The system releases the lock of a process
that dies, so a file that can be locked is left over.
"""

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from recbench.blocks.folder import Folder
from recbench.common.errors import RunError

AFFECTS_RESULTS = False

_LOCK_FILE = re.compile(r"(?P<folder>([a-z]+-)?[0-9a-f]{32})(\.[0-9a-f]{32}|\.build)?\.lock")
_LISTING_LOCK, _LISTING_SECONDS = "recbench.lock", 600
_BUILD_SECONDS = 3600  # the other process may be suspended, and two builders are safe


@contextmanager
def using(folder: Path) -> Iterator[None]:
    """Marks the folder as in use. Nothing is marked in a cache that this user cannot write to."""
    with _locked(folder.parent / _LISTING_LOCK, _LISTING_SECONDS):
        lock = _acquire(folder.with_name(f"{folder.name}.{uuid4().hex}.lock"), timeout=0)
    try:
        yield
    finally:
        _release(lock)


@contextmanager
def folders_in_use(parent: Path) -> Iterator[list[str]]:
    """Their names under `parent`, once per lock. None comes into use before the block ends."""
    if not parent.is_dir():
        yield []
        return
    with _locked(parent / _LISTING_LOCK, _LISTING_SECONDS):
        names = []
        for path in parent.glob("*.lock"):
            if match := _LOCK_FILE.fullmatch(path.name):
                with _locked(path, timeout=0) as is_left_over:
                    names += [] if is_left_over else [match["folder"]]
        yield names


def building(store: Folder) -> AbstractContextManager[Any]:
    """Lets one process at a time build a store. Behind a URL, only a Dask cluster has locks."""
    if store.is_local:
        return _locked(Path(f"{store.url}.build.lock"), _BUILD_SECONDS)
    if (distributed := sys.modules.get("distributed")) is not None:
        with suppress(ValueError):  # this is no worker
            distributed.get_worker()
            return distributed.Lock(f"recbench-build-{store.name}")
    return nullcontext()


@contextmanager
def _locked(path: Path, timeout: float) -> Iterator[bool]:
    lock = _acquire(path, timeout)
    try:
        yield lock is not None
    finally:
        _release(lock)


def _acquire(path: Path, timeout: float) -> FileLock | None:
    lock = FileLock(path, timeout=timeout, thread_local=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except (OSError, NotImplementedError) as error:
        if getattr(error, "errno", errno.ENOSYS) in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP):
            raise RunError(
                f"the file system of the cache at {path.parents[1]} has no file locks; choose a "
                "--cache on another one, or mount this one with locks"
            ) from None
        return None  # held by another, or not ours to write
    return lock


def _release(lock: FileLock | None) -> None:
    if lock is not None:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
