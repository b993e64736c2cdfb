"""Sparse matrices as tables of their cells: from memory, Matrix Market and SciPy's .npz."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from recbench.common.errors import InputError
from recbench.data.readers.parsing import first_true, matches
from recbench.data.readers.source import FrameSource
from recbench.data.readers.streams import TextFile, scratch_copy, seekable

Cells = Literal["values", "pairs"]
_REAL = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_ENTRY_ENDS = {"pattern": "", "integer": r"\s+[-+]?\d+", "real": rf"\s+{_REAL}"}


class MatrixSource(FrameSource):
    """The stored cells as (row, column, value), or the non-zero ones as (row, column)."""

    has_fixed_roles = True

    def __init__(
        self, matrix: sparse.sparray, cells: Cells | None, label: str, form: str, first_id: int = 0
    ) -> None:
        if cells is None:
            raise InputError(f"{label}: features and names cannot be a sparse matrix; give a table")
        stored = sparse.coo_array(matrix)
        if stored.ndim != 2:
            raise InputError(f"{label} must have two dimensions, not {stored.ndim}")
        columns = {0: stored.row + first_id, 1: stored.col + first_id, 2: stored.data}
        frame = pd.DataFrame(columns, copy=False)
        super().__init__(frame if cells == "values" else frame.loc[stored.data != 0, [0, 1]], label)
        self.label, self.form = label, form

    def where(self, row: int) -> str:
        return f"{self.label}, cell ({self._frame.iat[row, 0]}, {self._frame.iat[row, 1]})"


def npz_source(path: Path, label: str, cells: Cells | None) -> MatrixSource:
    try:
        matrix = sparse.load_npz(seekable(path, label))
        if hasattr(matrix, "check_format"):
            matrix.check_format()
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{label} holds no whole sparse matrix; write it with scipy.sparse.save_npz"
        ) from None
    return MatrixSource(matrix, cells, label, f"{path.name} (a SciPy matrix)")


def matrix_market_source(text: TextFile, cells: Cells | None) -> MatrixSource:
    """The ids are the file's own row and column numbers, which count from 1."""
    from scipy.io import mmread  # slow to import, and few runs need it

    with scratch_copy(_checked_entries(text), text.label) as copy:
        try:
            matrix = mmread(copy)
        except (ValueError, OverflowError, MemoryError) as error:
            raise InputError(f"{text.label} is not valid Matrix Market: {error}") from None
    return MatrixSource(matrix, cells, text.label, f"{text.path.name} (Matrix Market)", first_id=1)


def _checked_entries(text: TextFile) -> Iterator[str]:
    """The text, checked on its way: SciPy reads `4,5` as 4, and skips whatever follows a value."""
    banner = text.head()[0].lower().split()
    if banner[:3] != ["%%matrixmarket", "matrix", "coordinate"] or len(banner) != 5:
        raise InputError(
            f"{text.label}, line 1: a sparse Matrix Market file starts with a line such as "
            "`%%MatrixMarket matrix coordinate real general`"
        )
    if banner[3] not in _ENTRY_ENDS:
        raise InputError(f"{text.label}, line 1: values must be real, integer or pattern")
    above_size = (not line.strip() or line.lstrip().startswith("%") for line in text.lines())
    size_line = next((number for number, above in enumerate(above_size, 1) if not above), 0)
    for first_line, chunk in text.chunks():
        skipped = max(size_line - first_line + 1, 0)
        lines = pc.split_pattern(pa.array([chunk]), "\n").flatten()[skipped:]
        valid = matches(lines, rf"^\s*(\d+\s+\d+{_ENTRY_ENDS[banner[3]]}\s*)?$")
        if size_line and (at := first_true(pc.invert(valid))) is not None:
            raise InputError(
                f"{text.label}, line {first_line + skipped + at}: {lines[at].as_py()!r:.60} is "
                f"not an entry of a matrix of {banner[3]} values; mend or remove the line"
            )
        yield chunk if chunk.endswith("\n") else f"{chunk}\n"
