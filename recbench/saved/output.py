"""Writes to an output folder, all or nothing, and never over a file that is the user's."""

import errno
import itertools
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Self

from filelock import FileLock, Timeout

from recbench.common.errors import InputError, RunError
from recbench.saved.journal import Change, Journal, write_through
from recbench.saved.json_files import checksum, file_checksum

_PRIVATE = ".recbench"
_LOCK = f"{_PRIVATE}/lock"
JOURNAL = f"{_PRIVATE}/ledger.jsonl"
TRIAL_LOG = f"{_PRIVATE}/trials.log"
STAGING = f"{_PRIVATE}/staging"
_STREAMED = f"{_PRIVATE}/streamed"
SET_ASIDE = "set-aside"

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
_REMEDIES = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT], "free some space, or "),
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], "allow writing there, or "),
}


@dataclass(frozen=True)
class Streamed:
    """Content that is already on the folder's disk, being too large to pass as bytes."""

    path: Path
    checksum: str


Content = bytes | str | Streamed | None


class Output:
    """Locks the folder inside `with`. Paths are relative to it, with forward slashes.

    New files are written under `STAGING`, entered in the journal and then renamed into place.
    Whoever opens the folder next finishes a change that was entered and cut short.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.set_aside: list[str] = []  # where files that had been edited or damaged were moved
        self._staging = self.path / STAGING
        self._lock = FileLock(self.path / _LOCK, timeout=0, thread_local=False)

    def __enter__(self) -> Self:
        with self._writing(), ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
            except (FileExistsError, NotADirectoryError):
                raise InputError(f"{self.path} is not a folder; choose another --out") from None
            for private in (_LOCK, JOURNAL, TRIAL_LOG, _STREAMED, f"{STAGING}/file"):
                if obstacle := self._obstacle(private):
                    raise _in_the_way(obstacle)
            (self.path / _PRIVATE).mkdir(exist_ok=True)
            try:
                stack.enter_context(self._lock)
            except Timeout:
                raise InputError(
                    f"another run is writing to {self.path}; wait for it or choose another --out"
                ) from None
            except (OSError, NotImplementedError) as error:  # older filelocks raise the second
                if getattr(error, "errno", errno.ENOSYS) not in _NO_LOCKS:
                    raise
                raise RunError(
                    f"the file system of {self.path} has no file locks, which keep two runs from "
                    "writing at once; choose an --out on a local disk, or mount it with locks"
                ) from None
            (self.path / _STREAMED).unlink(missing_ok=True)
            self._recover()
            stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def write(self, relative: str, data: bytes | str) -> None:
        self.change({relative: data})

    def read(self, relative: str) -> bytes | None:
        """The file, if it is as recbench wrote it."""
        name = _checked(relative)
        recorded = self._recorded(name)
        return (
            (self.path / name).read_bytes()
            if recorded and self._on_disk(name) == recorded
            else None
        )

    def log_trial(self, line: bytes) -> None:
        """Append to `TRIAL_LOG`. Its lines can all be made again, so they are not synced."""
        with self._writing(), (self.path / TRIAL_LOG).open("ab") as file:
            file.write(line)

    def remove(self, relative: str) -> None:
        """Delete the file if recbench wrote it, and any folders that this leaves empty."""
        self.change({relative: None})

    def write_unless_edited(self, relative: str, data: bytes | str) -> bool:
        """Write, unless the user has put or changed something there. True if it was written."""
        with self._writing():
            name = _checked(relative)
            if self._obstacle(name) or self._on_disk(name) not in (None, self._recorded(name)):
                return False
        self.write(name, data)
        return True

    def written(self, *prefixes: str) -> list[str]:
        """The files that recbench wrote: all, or those whose paths start in one of these ways."""
        return sorted(name for name in self._journal.checksums if name.startswith(prefixes or ""))

    def check_free(self, relatives: Iterable[str]) -> None:
        """Raise `InputError` if something that recbench did not write blocks one of the paths."""
        with self._writing():
            for name in map(_checked, relatives):
                if obstacle := self._obstacle(name):
                    raise _in_the_way(obstacle)
                if not self._recorded(name) and (self.path / name).exists():
                    raise _in_the_way(self.path / name)

    @contextmanager
    def streamed(self, write: Callable[[BinaryIO], None]) -> Iterator[Streamed]:
        """What `write` puts in a file, as content for one `change` within this block."""
        path = self.path / _STREAMED
        try:
            with self._writing(), path.open("x+b") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
            yield Streamed(path, file_checksum(path) or "")
        finally:
            with suppress(OSError):
                path.unlink()

    def put_aside(self, names: Iterable[str], copied: Collection[str] = ()) -> Path:
        """Move recbench's files to a new folder under `SET_ASIDE`. Those in `copied` stay too."""
        with self._writing():
            place = self.path / self._free_place("")
            for name in names:
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                if name in copied:
                    shutil.copy2(self.path / name, place / name)
                else:
                    (self.path / name).rename(place / name)
                    self._put_in_place(name, None)
            self._recover()  # forgets the files that have gone
        return place

    def change(self, files: Mapping[str, Content]) -> None:
        """Write the files, and remove those given as None: all of them or none, in this order."""
        if not self._lock.is_locked:
            raise RuntimeError("an Output can only be changed inside `with`")
        contents = {
            _checked(name): data.encode() if isinstance(data, str) else data
            for name, data in files.items()
        }
        with self._writing():
            if self._staging.exists():
                self._recover()
            self.check_free(name for name, data in contents.items() if data is not None)
            try:
                self._commit(contents)
            except BaseException:
                with suppress(OSError):  # gives the space back, or finishes what was entered
                    self._recover()
                raise

    def _commit(self, contents: Mapping[str, bytes | Streamed | None]) -> None:
        change: Change = {}
        for name, data in contents.items():
            if data is not None:
                (self._staging / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(data, Streamed):
                data.path.rename(self._staging / name)
                change[name] = self._recorded(name), data.checksum
            elif data is not None:
                write_through(self._staging / name, data, "xb")
                change[name] = self._recorded(name), checksum(data)
            elif self._recorded(name):
                change[name] = self._recorded(name), None
        if not change:
            return
        self._staging.mkdir(exist_ok=True)
        for name, (old, new) in change.items():
            if self._on_disk(name) not in (None, old, new):
                self._move_aside(name)
        self._journal.append(change)
        for name, (_, new) in change.items():
            self._put_in_place(name, new)
        shutil.rmtree(self._staging)

    def _put_in_place(self, name: str, new: str | None) -> None:
        target = self.path / name
        if new is not None:
            target.parent.mkdir(parents=True, exist_ok=True)
            (self._staging / name).replace(target)
        elif not self._obstacle(name):
            target.unlink(missing_ok=True)
            with suppress(OSError):  # the first folder that is not empty ends this
                for folder in PurePosixPath(name).parents[:-1]:
                    (self.path / folder).rmdir()

    def _recover(self) -> None:
        """Finish a change that was entered and cut short, and forget files that are gone."""
        journal = self._journal = Journal(self.path / JOURNAL)
        for name, (old, new) in journal.last.items() if self._staging.exists() else ():
            if new != file_checksum(self._staging / _checked(name)):
                continue  # already in place
            if not self._obstacle(name) and self._on_disk(name) in (None, old, new):
                self._put_in_place(name, new)
            elif old is None:  # someone else's file has taken the place since
                journal.checksums.pop(name, None)
        for name in list(journal.checksums):
            if self._obstacle(name) or not (self.path / name).exists():
                del journal.checksums[name]
        if self._staging.exists():
            shutil.rmtree(self._staging)
        journal.compact()

    def _move_aside(self, name: str) -> None:
        # An edit cannot be told from damage, so the file is kept and its place is freed.
        place = self._free_place(name)
        (self.path / place).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).rename(self.path / place)
        self.set_aside.append(place)

    def _free_place(self, name: str) -> str:
        """The first `SET_ASIDE/<number>/name` at which nothing stands."""
        for number in itertools.count(1):
            place = f"{SET_ASIDE}/{number}/{name}".rstrip("/")
            obstacle = self._obstacle(place)
            if obstacle == self.path / SET_ASIDE:
                raise _in_the_way(obstacle)
            if not obstacle and not (self.path / place).exists():
                break
        return place

    def _recorded(self, name: str) -> str | None:
        """The checksum of what recbench wrote there."""
        return self._journal.checksums.get(name)

    def _on_disk(self, name: str) -> str | None:
        """The checksum of what is there now."""
        return None if self._obstacle(name) else file_checksum(self.path / name)

    def _obstacle(self, name: str) -> Path | None:
        """A link on the way to `name`, or what stands where a folder or plain file must be."""
        path, target = self.path, self.path / name
        for part in name.split("/"):
            path = path / part
            fits = path.is_file() if path == target else path.is_dir()
            if path.is_symlink() or (not fits and path.exists()):
                return path
        return None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = _REMEDIES.get(error.errno or 0, "")
            raise RunError(
                f"cannot write to {self.path}: {error.strerror or error}. Earlier results are"
                f" intact; {remedy}choose another --out"
            ) from None


def _checked(relative: str) -> str:
    path = PurePosixPath(relative)
    inside = path.parts and not path.is_absolute() and ".." not in path.parts
    if not inside or path.parts[0].lower() == _PRIVATE or re.search(r"[\\:\0]", str(path)):
        raise InputError(f"{relative!r} is not a file's path inside the output folder")
    return str(path)


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path} is in the way, and recbench did not write it; move it or choose another --out"
    )
