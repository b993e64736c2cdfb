"""A folder on this machine or behind an fsspec URL, with writes that are whole or absent."""

import errno
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import fsspec
from fsspec.implementations.local import LocalFileSystem

from recbench.common.errors import InputError, RunError
from recbench.common.files import atomic_write

_S3 = re.compile(r"\bs3a?://", re.IGNORECASE)
# A password may hold slashes, as AWS's secret keys do, and a query may hold a token.
_SECRET = re.compile(r"(?<=://)(?:[^/]*:.*|[^/]*)@|\?.*", re.DOTALL)


@dataclass(frozen=True, repr=False)
class Folder:
    """Holds only its address, so that it pickles and travels to a cluster's workers.

    A missing file raises FileNotFoundError. Every other failure is an InputError or a RunError.
    """

    address: str

    @classmethod
    def at(cls, address: str | Path) -> Self:
        folder = cls(str(address))
        if _S3.search(folder.address) and _SECRET.search(folder.address):
            raise InputError(
                f"the cache's URL must be plain, as {folder.url}: S3 takes credentials from "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a host from AWS_ENDPOINT_URL"
            )
        try:
            system, path = fsspec.url_to_fs(folder.address)
        except Exception as error:  # some file systems connect at once, with errors of their own
            if isinstance(error, ImportError) and _S3.search(folder.address):
                raise InputError('a cache on S3 needs the s3 extra: pip install ".[s3]"') from None
            cause = folder._without_secrets(error)
            raise InputError(f"cannot use {folder.url} as the cache: {cause}") from None
        return cls(path if isinstance(system, LocalFileSystem) else folder.address.rstrip("/"))

    def __truediv__(self, name: str) -> "Folder":
        base, mark, query = (self.address, "", "") if self.is_local else self.address.partition("?")
        return Folder(f"{base}/{name}{mark}{query}")

    def __repr__(self) -> str:
        return f"Folder({self.url!r})"

    @cached_property
    def url(self) -> str:
        """The address without any credentials, for messages."""
        return self.address if self.is_local else _SECRET.sub("", self.address)

    @cached_property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return "://" not in self.address

    def read(self, name: str) -> bytes:
        with self._reporting("read"):
            if self.is_local:
                # pathlib and a buffer would double the time of reading a small chunk.
                with io.FileIO(f"{self.address}/{name}") as file:
                    return file.readall()
            system, path = self._resolve()
            return system.cat_file(f"{path}/{name}")

    def write(self, name: str, *parts: Any) -> None:
        """Replace a file with the given buffers, joined."""
        with self._reporting("write to", may_be_missing=False):
            if self.is_local:
                target = f"{self.address}/{name}"
                try:
                    _write_local(target, parts)
                except FileNotFoundError:  # rare, so not worth a call before every file
                    Path(target).parent.mkdir(parents=True, exist_ok=True)
                    _write_local(target, parts)
                return
            system, path = self._resolve()
            if not _S3.search(self.address):  # S3 has no folders, and s3fs would create the bucket
                system.makedirs(f"{path}/{name}".rpartition("/")[0], exist_ok=True)
            system.pipe_file(f"{path}/{name}", b"".join(parts))

    def folders(self) -> list[str]:
        """The names of the folders directly inside. Links are left out."""
        with suppress(FileNotFoundError), self._reporting("read"):
            system, path = self._resolve()
            return [
                info["name"].rstrip("/").rpartition("/")[2]
                for info in system.ls(path, detail=True)
                if info["type"] == "directory" and not info.get("islink")
            ]
        return []

    def files(self) -> dict[str, int]:
        """The size of every file below the folder, by relative path. Links are left out."""
        if self.is_local:
            return dict(_local_files(self.address))
        with suppress(FileNotFoundError), self._reporting("read"):
            system, path = self._resolve()
            return {
                name[len(path) + 1 :]: int(info["size"])
                for name, info in system.find(path, detail=True).items()
                if info["type"] == "file" and not info.get("islink")
            }
        return {}

    def remove(self, names: list[str]) -> None:
        """Delete these files, and the folders that this leaves empty."""
        system, path = self._resolve()
        for name in names:
            with suppress(FileNotFoundError), self._reporting("delete from"):
                system.rm_file(f"{path}/{name}")
        if self.is_local:
            parents = {parent for name in names for parent in Path(name).parents[:-1]}
            for parent in sorted(parents, reverse=True):
                with suppress(OSError):
                    Path(path, parent).rmdir()

    def _resolve(self) -> tuple[Any, str]:
        # Other processes change the cache, so a remembered listing would go stale.
        system, path = fsspec.url_to_fs(self.address, use_listings_cache=False)
        return system, path.rstrip("/")

    @contextmanager
    def _reporting(self, action: str, *, may_be_missing: bool = True) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # botocore's errors are no OSError
            answer = getattr(error.__cause__, "response", None)
            if isinstance(answer, dict) and answer.get("Error", {}).get("Code") == "NoSuchBucket":
                bucket = _S3.split(self.url)[-1].partition("/")[0]
                raise InputError(
                    f"the cache's bucket {bucket!r} does not exist; correct --cache, or create it"
                ) from None
            if may_be_missing and isinstance(error, FileNotFoundError | NotADirectoryError):
                raise FileNotFoundError(self.url) from None
            advice = "Choose another --cache"
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                advice += ", or run `recbench cache clear`"
            elif not self.is_local:
                advice = "Check the URL, the endpoint and the credentials"
            cause = self._without_secrets(getattr(error, "strerror", None) or error)
            raise RunError(f"cannot {action} the cache at {self.url}: {cause}. {advice}") from None

    def _without_secrets(self, error: object) -> str:
        """A library's message may quote any part of the address."""
        text = str(error) or type(error).__name__
        for found in [] if self.is_local else _SECRET.findall(self.address):
            is_query = found.startswith("?")
            secrets = re.findall(r"=([^&]+)", found) if is_query else [found[:-1].split(":", 1)[-1]]
            for secret in filter(None, secrets):
                # A URL parser takes the part of a password before a slash for the port.
                for form in filter(None, (secret, unquote(secret), secret.partition("/")[0])):
                    text = text.replace(form, "***")
        return text


def _write_local(target: str, parts: tuple[Any, ...]) -> None:
    with atomic_write(target) as file:
        file.writelines(parts)


def _local_files(folder: str, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Unlike fsspec's listing, it goes on when another run removes a file meanwhile."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _local_files(entry.path, f"{prefix}{entry.name}/")
            elif entry.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    yield prefix + entry.name, entry.stat().st_size
