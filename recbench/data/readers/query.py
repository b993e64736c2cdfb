"""Running DuckDB over a scratch copy of a file.

DuckDB itself reads few encodings and compressions without extensions, refuses mixed line ends,
and takes `*`, `?` and `[` in a file's name for a pattern. The copy has none of those.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from recbench.common.errors import InputError
from recbench.data.readers.source import Source


class Malformed(Exception):
    """DuckDB could not read some row. It does not say on which line, so the caller looks."""


def query_file(
    sql: str, values: dict[str, Any], copy: Path, source: Source, workers: int
) -> Iterator[pa.RecordBatch]:
    """The rows of a query in which `$path` stands for `copy`."""
    import duckdb  # slow to import, and a data frame does without it

    values = values | {"path": re.sub(r"[*?\[]", r"[\g<0>]", str(copy))}
    settings: dict = {
        "threads": workers,
        "memory_limit": f"{128 + 32 * workers}MiB",
        "temp_directory": str(copy.parent),
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    try:
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            yield from database.sql(sql, params=values).to_arrow_reader(source.batch_rows)
    except duckdb.OutOfMemoryException:
        raise InputError(f"{source.label} has too many columns to read; remove some") from None
    except (duckdb.Error, pa.ArrowException, OSError):  # Arrow passes DuckDB's errors on
        raise Malformed from None
