"""A file's bytes and text, unpacked and decoded."""

import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import IO

import pyarrow as pa
from fsspec.compression import compr

from recbench.common import limits
from recbench.common.errors import InputError, RunError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip", ".zst": "zstd"}
HEAD_LINES = 200
_CHUNK_LETTERS = 2**20
_LONGEST_LINE = 2**25
_UNDECODED = re.compile("[\udc80-\udcff]")


def unpacked_name(path: Path) -> Path:
    """The name without the ending of its compression."""
    return Path(path.stem if path.suffix.lower() in COMPRESSIONS else path.name)


def format_suffix(path: Path, label: str) -> str:
    """The ending that tells the file's format: for a zip archive, that of the file in it."""
    if path.suffix.lower() != ".zip":
        return unpacked_name(path).suffix.lower()
    with open_bytes(path, label) as member:
        return Path(member.name).suffix.lower()


@contextmanager
def open_bytes(path: Path, label: str) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield _unpacked(file, COMPRESSIONS.get(path.suffix.lower()), label)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{label} cannot be read ({cause}); copy it again") from None


def seekable(path: Path, label: str) -> Path | BytesIO:
    """The path, or a compressed file's content, for a library that jumps about in a file."""
    if path.suffix.lower() not in COMPRESSIONS:
        return path
    content = BytesIO()
    with open_bytes(path, label) as stream:
        while block := stream.read(2**22):
            content.write(block)
            check_size(content.tell(), label)
    content.seek(0)
    return content


def check_size(size: int, label: str) -> None:
    if size > limits.MAX_FILE_BYTES:
        limit = limits.MAX_FILE_BYTES / 2**30
        raise InputError(f"{label} is above the limit of {limit:g} GiB a file")


def _unpacked(file: IO[bytes], compression: str | None, label: str) -> IO[bytes]:
    if compression == "zstd":
        return pa.CompressedInputStream(file, "zstd")
    if compression != "zip":
        return compr[compression](file, mode="rb")
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
    if len(names) != 1:
        raise InputError(f"{label} holds {len(names)} files; unpack it and name one")
    return archive.open(names[0])


class TextFile:
    """Text with plain line ends and no byte-order mark, which can be read again and again."""

    kind = ""  # the file's own format, if the text was made from another

    def __init__(self, path: Path, encoding: str | None, label: str) -> None:
        self.path, self.label, self._encoding = path, label, encoding or "utf-8"

    def head(self) -> list[str]:
        """The first lines."""
        lines = list(islice(self.lines(), HEAD_LINES))
        if not "".join(lines).strip():
            raise InputError(f"{self.label} is empty")
        return lines

    def lines(self, first_line: int = 1) -> Iterator[str]:
        return (line for _, line in self.chunks(first_line, 0))

    def chunks(self, first_line: int = 1, size: int | None = None) -> Iterator[tuple[int, str]]:
        """Whole lines, about `size` letters at a time, with the number of the first."""
        size = _CHUNK_LETTERS if size is None else size
        line, letters = first_line, 0
        with self._open() as text:
            for _ in range(first_line - 1):
                text.readline()
            while chunk := text.read(size) + (end := text.readline(_LONGEST_LINE)):
                if len(end) == _LONGEST_LINE:
                    raise InputError(f"{self.label} has a line above {_LONGEST_LINE >> 20} MiB")
                if not chunk.isascii() and (bad := _UNDECODED.search(chunk)):
                    line += chunk.count("\n", 0, bad.start())
                    raise self._not_text(f"{self.label}, line {line}")
                check_size(letters := letters + len(chunk), self.label)
                yield line, chunk.removeprefix("\ufeff") if line == 1 else chunk
                line += chunk.count("\n")

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        try:
            with (
                open_bytes(self.path, self.label) as stream,
                TextIOWrapper(stream, self._encoding, errors="surrogateescape") as text,
            ):
                yield text
        except UnicodeError:
            raise self._not_text(self.label) from None

    def _not_text(self, place: str) -> InputError:
        return InputError(
            f"{place}: this is not {self._encoding} text; save it as UTF-8, or name its "
            '`encoding`, such as "cp1252" or "utf-16"'
        )


@contextmanager
def scratch_copy(chunks: Iterable[str], label: str) -> Iterator[Path]:
    """A plain UTF-8 file of this text, for a library that wants one."""
    with tempfile.TemporaryDirectory(prefix="recbench-") as scratch:
        copy = Path(scratch, "rows.txt")
        try:
            with copy.open("wb") as file:
                file.writelines(chunk.encode() for chunk in chunks)
        except OSError as error:
            raise RunError(
                f"cannot write a scratch copy of {label} ({error.strerror}); "
                "free some space, or set TMPDIR to a folder that has it"
            ) from None
        yield copy
