"""A folder on this machine or behind an fsspec URL, with writes that are whole or absent."""

import errno
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import fsspec
from fsspec.implementations.local import LocalFileSystem

from recbench.errors import InputError, RunError


@dataclass(frozen=True)
class Folder:
    """Holds only its address, so that it travels to a cluster's workers without credentials."""

    url: str

    @classmethod
    def at(cls, address: str | Path) -> Self:
        try:
            system, path = fsspec.url_to_fs(str(address))
        except (ValueError, ImportError) as error:
            raise InputError(f"cannot use {address} as the cache: {error}") from None
        return cls(path if isinstance(system, LocalFileSystem) else str(address).rstrip("/"))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.url}/{name}")

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    def read(self, name: str) -> bytes:
        if self.is_local:
            return Path(self.url, name).read_bytes()
        system, path = self._resolve()
        return system.cat_file(f"{path}/{name}")

    def write(self, name: str, *parts: Any) -> None:
        """Replace a file with the given buffers, joined."""
        try:
            if self.is_local:
                _write_by_rename(Path(self.url, name), parts)
            else:
                system, path = self._resolve()
                system.makedirs(f"{path}/{name}".rpartition("/")[0], exist_ok=True)
                system.pipe_file(f"{path}/{name}", b"".join(parts))
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            raise RunError(
                f"cannot write to the cache at {self.url}: {error.strerror or error}. "
                "Choose another --cache" + (", or run `recbench cache clear`" if is_full else "")
            ) from error

    def files(self) -> dict[str, int]:
        """The size of every file below the folder, by relative path. Links are left out."""
        system, path = self._resolve()
        system.invalidate_cache()
        found = system.find(path, detail=True)
        return {
            name[len(path) + 1 :]: int(info["size"])
            for name, info in found.items()
            if info["type"] == "file" and not info.get("islink")
        }

    def remove(self, names: list[str]) -> None:
        """Delete these files, and the folders that this leaves empty."""
        system, path = self._resolve()
        for name in names:
            with suppress(FileNotFoundError):
                system.rm_file(f"{path}/{name}")
        if self.is_local:
            parents = {parent for name in names for parent in Path(name).parents[:-1]}
            for parent in sorted(parents, reverse=True):
                with suppress(OSError):
                    Path(path, parent).rmdir()

    def _resolve(self) -> tuple[Any, str]:
        system, path = fsspec.url_to_fs(self.url)
        return system, path.rstrip("/")


def _write_by_rename(target: Path, parts: tuple[Any, ...]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(parts)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
