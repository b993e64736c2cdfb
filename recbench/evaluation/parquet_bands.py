"""A Parquet file that is written a band of rows at a time, so that only its bytes are held."""

import io
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


class ParquetBands:
    def __init__(self) -> None:
        self._file = io.BytesIO()
        self._writer: pq.ParquetWriter | None = None

    def add(self, columns: Mapping[str, Any]) -> None:
        table = pa.Table.from_pandas(
            pd.DataFrame(columns, copy=False), preserve_index=False, nthreads=1
        )
        if self._writer is None:
            # pandas numbers a band's categories with the narrowest type that holds them.
            ids = pa.dictionary(pa.int32(), pa.string())
            fields = [
                f.with_type(ids) if pa.types.is_dictionary(f.type) else f for f in table.schema
            ]
            schema = pa.schema(fields, table.schema.metadata)
            self._writer = pq.ParquetWriter(self._file, schema, compression="zstd")
        self._writer.write_table(table.cast(self._writer.schema))

    def finish(self) -> bytes | None:
        """The file, or None if no band was added."""
        if self._writer is None:
            return None
        self._writer.close()
        return self._file.getvalue()
