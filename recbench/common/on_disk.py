"""Long columns, kept in temporary files and read through memory maps.

They are ordinary arrays to their users. The system loads the pages that are read, and `page_out`
hands them back, so a pass over a column holds one band of it at a time.
"""

import mmap
import tempfile
from collections.abc import Iterable, Sequence
from threading import Lock
from typing import Any
from weakref import WeakSet

import numpy as np

from recbench.common.errors import RunError

MOST_BYTES_IN_MEMORY = 16 * 2**20  # of one column

_maps: WeakSet[mmap.mmap] = WeakSet()
_lock = Lock()


class Spool:
    """Bytes that move to a nameless temporary file once they are many."""

    closed = False  # Arrow asks this of a file

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115

    def write(self, data: Any) -> None:
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"cannot write the ratings to a temporary file ({error.strerror}); "
                "free some space, or set TMPDIR to a folder that has it"
            ) from None

    def content(self) -> mmap.mmap | bytearray:
        """All that was written. The file lasts as long as something refers to this."""
        with self._file as file:
            if file.tell() <= MOST_BYTES_IN_MEMORY:
                file.seek(0)
                return bytearray(file.read())
            mapped = mmap.mmap(file.fileno(), 0)
        with _lock:
            _maps.add(mapped)
        return mapped

    def __del__(self) -> None:
        self._file.close()


def joined_columns(parts: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Each column of the parts, end to end. There must be a part, and it sets the types."""
    spools: list[tuple[Spool, np.dtype]] = []
    for part in parts:
        spools = spools or [(Spool(), column.dtype) for column in part]
        for (spool, dtype), column in zip(spools, part, strict=True):
            spool.write(np.ascontiguousarray(column, dtype).data)
        page_out()
    return [np.frombuffer(spool.content(), dtype) for spool, dtype in spools]


def joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    return joined_columns([part] for part in parts)[0]


def page_out() -> None:
    """Give back the memory that the columns take. What is read again is loaded again."""
    if _maps and hasattr(mmap, "MADV_DONTNEED"):  # Windows does it by itself
        with _lock:
            maps = list(_maps)
        for mapped in maps:
            mapped.madvise(mmap.MADV_DONTNEED)
