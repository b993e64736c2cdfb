"""Files that appear whole or not at all."""
# ruff: noqa: PTH105, PTH118, PTH123

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

import platformdirs

AFFECTS_RESULTS = False

_BUFFER_BYTES = 1 << 16  # a small file of several parts then takes one system call


@contextmanager
def atomic_write(target: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `target` when the block ends without an error."""
    # With pathlib, these steps would take longer than writing a small block does.
    folder, name = os.path.split(target)
    partial = os.path.join(folder, f"{name[:100]}.{token_hex(16)}.partial")
    try:
        with open(partial, "xb", buffering=_BUFFER_BYTES) as file:
            yield file
        os.replace(partial, target)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise


def user_cache_folder() -> str:
    """Where stores and downloads go unless the user names a place."""
    return platformdirs.user_cache_dir("recbench", appauthor=False)


def download_folder() -> Path:
    cache = os.environ.get("RECBENCH_CACHE")
    # A cache given as a URL holds blocks; archives are unpacked on this machine.
    local = cache if cache and "://" not in cache else user_cache_folder()
    return Path(local).expanduser() / "downloads"
