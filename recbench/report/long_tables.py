"""Reads a fit's long tables in pieces, since they may not fit in memory beside the report."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recbench.saved.folder import TABLE_FILES, FitFolder
from recbench.saved.results import Results


class LongTable:
    """A Parquet file that has passed its checksum. It is open only while it is read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.columns = set(pq.read_schema(path).names)

    def read(self, columns: Sequence[str]) -> pa.Table:
        """Those of `columns` that it has."""
        with pq.ParquetFile(self._path) as file:
            return file.read([name for name in columns if name in self.columns], use_threads=False)

    def batches(self, columns: Sequence[str]) -> Iterator[list[np.ndarray]]:
        with pq.ParquetFile(self._path) as file:
            for batch in file.iter_batches(columns=columns, use_threads=False):
                yield [batch[name].to_numpy() for name in columns]


def open_table(results: Results, run: str, table: str) -> LongTable | None:
    pa.default_memory_pool().release_unused()  # Arrow would hold on to what the last fit took
    folder, name = FitFolder(results.path / "runs" / run), TABLE_FILES[table]
    return LongTable(folder.intact(name)) if name in folder.checksums else None
