"""Writes a long table, block by block, to a new file that the user names."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recbench.common.errors import InputError, RunError
from recbench.common.files import atomic_write
from recbench.common.text import long_csv_bytes


def export_table(blocks: Iterable[pd.DataFrame], path: Path) -> int:
    """Write Parquet if `path` ends in .parquet, else CSV, and return the number of rows.

    The file appears only when it is whole, and nothing that exists is replaced.
    """
    taken = InputError(f"{path} already exists; remove it or choose another --out")
    write = _write_parquet if path.suffix.lower() == ".parquet" else _write_csv
    try:
        if path.is_symlink() or path.exists():
            raise taken
        if not path.parent.is_dir():
            raise InputError(f"there is no folder {path.parent}; create it or choose another --out")
        with atomic_write(path) as file:
            rows = write(blocks, file)
            file.flush()
            path.touch(exist_ok=False)  # fails if the name has been taken meanwhile
    except FileExistsError:
        raise taken from None
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from None
    return rows


def _write_csv(blocks: Iterable[pd.DataFrame], file: BinaryIO) -> int:
    rows = 0
    for number, block in enumerate(blocks):
        file.write(long_csv_bytes(block, header=number == 0))
        rows += len(block)
    return rows


def _write_parquet(blocks: Iterable[pd.DataFrame], file: BinaryIO) -> int:
    rest = iter(blocks)
    first = next(rest)
    # Stated, because an empty block does not show that a column holds text.
    schema = pa.schema(
        (name, pa.from_numpy_dtype(dtype) if dtype.kind in "iuf" else pa.string())
        for name, dtype in first.dtypes.items()
    )
    rows = 0
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for block in itertools.chain([first], rest):
            writer.write_table(pa.Table.from_pandas(block, schema, preserve_index=False))
            rows += len(block)
    return rows
