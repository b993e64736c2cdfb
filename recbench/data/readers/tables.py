"""Reading typed columns from any kind of source."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
from scipy import sparse

from recbench.common import limits
from recbench.common.errors import InputError
from recbench.common.on_disk import Spool, page_out
from recbench.data.file_spec import FileSpec
from recbench.data.readers import parsing
from recbench.data.readers.columns import Positions, choose_columns
from recbench.data.readers.formats import open_path
from recbench.data.readers.matrices import Cells, MatrixSource
from recbench.data.readers.source import FrameSource, Source
from recbench.data.readers.times import to_times

Kind = Literal["id", "text", "number", "time"]
_BYTES_PER_ROW = 25  # measured: the most that parsing one column takes
_LIBRARY_BYTES = 350 * 2**20


@dataclass(frozen=True)
class Reader:
    """Opens and reads tables, with paths relative to `base`."""

    base: Path
    memory: int | None = None
    workers: int = 1
    progress: Callable[[str], None] = lambda text: None
    tables: dict | None = None  # of ratings that were read before, if they are kept

    def open(self, spec: FileSpec, key: str, *, cells: Cells | None = None) -> Source:
        """`cells` says what a sparse matrix stands for here, if anything."""
        source: Source
        if isinstance(spec.path, pd.DataFrame):
            source = FrameSource(spec.path, key)
        elif sparse.issparse(spec.path):
            source = MatrixSource(spec.path, cells, f"the {key} matrix", "a sparse matrix")
        else:
            path = self.base / Path(spec.path).expanduser()
            source = open_path(path, spec, key, cells, self.workers)
        if not source.sample:
            raise InputError(f"{source.label} has no data rows")
        return source

    def columns(
        self, source: Source, positions: Positions, kinds: Mapping[str, Kind]
    ) -> dict[str, pa.ChunkedArray]:
        """The cells of each role, not yet parsed; ids and text are dictionary-encoded."""
        kept, rows = {role: _Batches() for role in positions}, 0
        for batch in source.batches(list(positions.values())):
            if batch is None:
                kept, rows = {role: _Batches() for role in positions}, 0
                continue
            rows += len(batch[0])
            self._check_size(source, rows)
            self.progress(f"reading {source.label}, row {rows:,}")
            for role, column in zip(positions, batch, strict=True):
                column = parsing.plain(column)
                if pa.types.is_nested(column.type):
                    raise source.holds_lists(positions[role])
                if isinstance(column.type, pa.BaseExtensionType):
                    raise _wrong_type(source, role, column.type)
                if kinds[role] in ("id", "text"):
                    column = column.dictionary_encode(null_encoding="encode")
                kept[role].add(column)
        return {role: batches.column() for role, batches in kept.items()}

    def read(
        self, source: Source, spec: FileSpec, positions: Positions, kinds: Mapping[str, Kind]
    ) -> dict[str, Any]:
        """Per role, a `pyarrow.DictionaryArray` of ids or text, or a NumPy array."""
        columns = self.columns(source, positions, kinds)
        return {
            role: parse(source, spec, role, columns.pop(role), kinds[role]) for role in positions
        }

    def _check_size(self, source: Source, rows: int) -> None:
        if rows > limits.MAX_RATINGS:
            raise InputError(f"{source.label} is above the limit of {limits.MAX_RATINGS:,} rows")
        if self.memory is not None and _LIBRARY_BYTES + rows * _BYTES_PER_ROW > self.memory:
            raise InputError(
                f"{source.label} has too many rows to load in {self.memory / 2**20:,.0f} MiB; "
                f"raise --memory to {_LIBRARY_BYTES >> 20} MiB and {_BYTES_PER_ROW} MiB more per "
                "million rows"
            )


class _Batches:
    """One column's batches, in Arrow's stream format, so that many of them stay on disk."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None

    def add(self, column: pa.Array) -> None:
        batch = pa.record_batch([column], ["cells"])
        self._writer = self._writer or pa.ipc.new_stream(self._spool, batch.schema)
        self._writer.write_batch(batch)

    def column(self) -> pa.ChunkedArray:
        assert self._writer is not None
        self._writer.close()
        batches = []
        for batch in pa.ipc.open_stream(pa.py_buffer(self._spool.content())):
            batches.append(batch[0])
            page_out()
        return pa.chunked_array(batches)


def parse(
    source: Source,
    spec: FileSpec,
    role: str,
    column: pa.ChunkedArray,
    kind: Kind,
    *,
    gaps: bool = False,
) -> Any:
    """One column as its kind, or an error that names the file, the line and the cause."""
    page_out()
    pa.default_memory_pool().release_unused()  # of the column before
    try:
        if kind == "number":
            return parsing.to_numbers(column, spec.decimal, source.separator, gaps=gaps)
        if kind == "time":
            return to_times(column, spec.time_format, spec.decimal, source.separator)
        if kind == "text":
            return parsing.to_text(column)
        ids = parsing.to_ids(column, gaps=gaps)
    except parsing.BadCell as bad:
        raise InputError(f"{source.where(bad.row)}: the {role} {bad.problem}") from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise _wrong_type(source, role, column.type) from None
    if len(ids.dictionary) > limits.MAX_IDS:
        raise InputError(f"{source.label} is above the limit of {limits.MAX_IDS:,} {role} ids")
    return ids


def _wrong_type(source: Source, role: str, kind: pa.DataType) -> InputError:
    return InputError(f"{source.label}: the {role} cannot be of type {kind}; convert the column")


def read_columns(
    source: Any, base: Path, roles: Mapping[str, Kind], optional: Sequence[str] = ()
) -> pd.DataFrame:
    """A small table, with a column for each role that it has and ids as text.

    `source` is a path, a DataFrame or a `FileSpec`. Columns are matched to `roles` by header
    name, or else in order.
    """
    spec = FileSpec.parse(source, "file")
    reader = Reader(base)
    table = reader.open(spec, "table", cells="values")
    columns = reader.read(
        table, spec, choose_columns(table, spec.columns, list(roles), optional), roles
    )
    for role, column in columns.items():
        if isinstance(column, pa.DictionaryArray):
            text = column.dictionary.to_numpy(zero_copy_only=False)
            columns[role] = pd.Series(text[column.indices.to_numpy()], dtype=object)
    return pd.DataFrame(columns)
