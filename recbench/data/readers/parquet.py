"""A Parquet file, or a folder of parts as Spark and Dask write them."""

import os
import re
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from recbench.common.errors import InputError
from recbench.data.readers.source import SAMPLE_ROWS, Source, as_text
from recbench.data.readers.streams import seekable

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_parquet_folder(path: Path) -> bool:
    files = _visible_files(path)
    first = next(files, None)
    return first is not None and _is_part(first) and all(map(_is_part, files))


class ParquetSource(Source):
    def __init__(self, path: Path, label: str) -> None:
        self._path, self.label = path, label
        self._parts = sorted(_visible_files(path), key=_by_number) if path.is_dir() else [path]
        parts = f", {len(self._parts):,} parts" if path.is_dir() else ""
        self.form = f"{path.name} (Parquet{parts})"
        top = next(self._read(None, SAMPLE_ROWS), None)
        if top is None:
            raise InputError(f"{label} has no data rows")
        self._names = [name for name in top.schema.names if not re.match(r"__\w+__$", name)]
        self.header = [name.strip() for name in self._names]
        self.width = len(self._names)
        self.sample = as_text(top.select(self._names).to_pandas(ignore_metadata=True))

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self._names[position] for position in positions]
        types = None
        for batch in self._read(names, self.batch_rows):
            columns = [batch.column(name) for name in names]
            types = types or [column.type for column in columns]
            yield [self._as_type(*each) for each in zip(columns, types, names, strict=True)]

    def _as_type(self, column: pa.Array, kind: pa.DataType, name: str) -> pa.Array:
        try:
            return column.cast(kind)
        except pa.ArrowException:
            raise InputError(
                f"{self.label}: {name!r} is {kind} in one part and {column.type} in another; "
                "write all parts with one schema"
            ) from None

    def _read(self, names: list[str] | None, rows: int) -> Iterator[pa.RecordBatch]:
        for part in self._parts:
            inside = part.relative_to(self._path)
            label = f"{self.label}/{inside.as_posix()}" if inside.name else self.label
            try:
                for batch in _part_batches(seekable(part, label), names, rows):
                    batch = _with_partition(batch, inside)
                    if lacking := set(names or ()) - set(batch.schema.names):
                        raise InputError(f"{label} lacks the column {min(lacking)!r}; add it")
                    yield batch
            except (pa.ArrowException, OSError) as error:
                raise InputError(
                    f"{label} is a damaged Parquet file ({str(error).strip()}); write it again"
                ) from None


def _part_batches(
    part: Path | BytesIO, names: list[str] | None, rows: int
) -> Iterator[pa.RecordBatch]:
    with part.open("rb") if isinstance(part, Path) else part as file:
        yield from pq.ParquetFile(file).iter_batches(rows, columns=names, use_threads=False)


def _with_partition(batch: pa.RecordBatch, inside: Path) -> pa.RecordBatch:
    """A folder such as `year=2024` stands for a column. It stays text, so that 007 is not 7."""
    for folder in inside.parts[:-1]:
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in batch.schema.names:
            cell = pa.scalar(None if value == _NULL_PARTITION else value, pa.string())
            batch = batch.append_column(name, pa.repeat(cell, len(batch)))
    return batch


def _visible_files(folder: Path) -> Iterator[Path]:
    """All but the likes of `_SUCCESS` and `.part-0.crc`."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(("_", "."))]
        yield from (Path(parent, name) for name in files if not name.startswith(("_", ".")))


def _is_part(file: Path) -> bool:
    return file.suffix.lower() in PARQUET_SUFFIXES


def _by_number(part: Path) -> list[str]:
    """So that `part.10` follows `part.9`."""
    return [piece.zfill(20) for piece in re.split(r"(\d+)", part.as_posix())]
