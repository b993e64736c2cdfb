"""`Source`, the interface to a table of unparsed cells in any format, and that of DataFrames."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from recbench.common.errors import InputError

BATCH_ROWS = 250_000
_BATCH_BYTES = 16 * 2**20
SAMPLE_ROWS = 200


class Source(ABC):
    """A table with a sample of its first rows, whose columns can be read in batches."""

    label: str  # for messages
    form: str  # the file's name and format, for notes
    header: list[str] | None
    width: int
    sample: list[list[str]]
    separator: str | None = None
    has_fixed_roles = False  # the format itself says which column is which

    @abstractmethod
    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array] | None]:
        """The columns at `positions`. None tells the caller to discard the batches so far."""

    @property
    def batch_rows(self) -> int:
        """Fewer where rows are long."""
        letters = sum(len(cell) for row in self.sample for cell in row) // len(self.sample)
        return min(BATCH_ROWS, 1 + _BATCH_BYTES // max(letters, 1))

    def where(self, row: int) -> str:
        """The table's name and the place of a data row, counted from 0, for a message."""
        return f"{self.label}, row {row + 1}"

    def name(self, position: int) -> str:
        """What the header calls a column; "" if there is no header."""
        return "" if self.header is None else self.header[position]

    def heading(self, position: int) -> str:
        """A column as messages call it."""
        return repr(self.name(position)) if self.name(position) else f"column {position}"

    def holds_lists(self, position: int) -> InputError:
        return InputError(
            f"{self.label}: {self.heading(position)} holds lists or records; give each element "
            "a row of its own"
        )


class FrameSource(Source):
    def __init__(self, frame: pd.DataFrame, key: str) -> None:
        levels = [name for name in frame.index.names if name is not None]
        if levels and not any(name in frame.columns for name in levels):
            frame = frame.reset_index(levels)
        self._frame = frame
        self.label, self.form = f"the {key} DataFrame", frame.attrs.get("origin", "a DataFrame")
        named = any(isinstance(name, str) for name in frame.columns)
        self.header = [str(name).strip() for name in frame.columns] if named else None
        self.width = frame.shape[1]
        self.sample = as_text(frame.head(SAMPLE_ROWS))

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        yield [_to_arrow(self._frame.iloc[:, position]) for position in positions]

    def where(self, row: int) -> str:
        return f"{self.label}, position {row}"


def as_text(frame: pd.DataFrame) -> list[list[str]]:
    cells = np.where(frame.isna().to_numpy(), "", frame.to_numpy(object))
    return [[str(cell) for cell in row] for row in cells]


def _to_arrow(column: pd.Series) -> pa.Array:
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, such as 7 beside "x7"
        array = pa.array(column.astype("string"), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
