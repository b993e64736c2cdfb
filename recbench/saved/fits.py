"""Names, saves and finds fits."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from recbench.common.credentials import without_secrets
from recbench.common.errors import InputError
from recbench.common.text import csv_bytes
from recbench.saved.arrays import pack
from recbench.saved.folder import (
    ARRAYS_FILE,
    FIT_FILES,
    MODEL_FILE,
    RECORD_FILE,
    TABLE_FILES,
    WINDOWS_DEVICE,
    FitFolder,
)
from recbench.saved.json_files import checksum, json_text, seal
from recbench.saved.output import Output, Streamed
from recbench.saved.records import FitRecord, FitTables

_PART_LENGTH = 48


@dataclass(frozen=True)
class PackedModel:
    """A model that another process has put through `pack`."""

    description: Any
    copy_arrays: Callable[[BinaryIO], None]


def run_names(triples: Sequence[tuple[str, str, str]]) -> list[str]:
    """A folder name for each (label, solver, split), which depends on that triple alone."""
    owners: dict[str, tuple[str, str, str]] = {}
    for triple in triples:
        name = _run_name(triple)
        if name in owners:
            raise InputError(
                f"the runs labelled {owners[name][0]!r} and {triple[0]!r} would share the folder"
                f" runs/{name}; change one label by more than its letter case"
            )
        owners[name] = triple
    return list(owners)


def _run_name(triple: tuple[str, str, str]) -> str:
    parts = [part.lower() for part in triple]
    name = "-".join(filter(None, map(_slug, parts)))
    if WINDOWS_DEVICE.fullmatch(name):
        name = f"run-{name}"
    if name and name == "-".join(filter(None, parts)):
        return name
    return f"{name or 'run'}-{checksum(json_text(parts).encode())[:6]}"


def _slug(text: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    words = re.findall(r"[a-z0-9_]+(?:\.[a-z0-9_]+)*", "".join(letters).lower())
    return "-".join(words)[:_PART_LENGTH].strip("-.")


def fit_files(run: str) -> list[str]:
    """Every path that saving a fit may need, for `Output.check_free`."""
    return [f"runs/{run}/{name}" for name in FIT_FILES]


def save_fit(
    output: Output, record: FitRecord, tables: FitTables, model: Any, folder: str | None = None
) -> None:
    """Save a fit whole or not at all, in place of any earlier one. `model` may be None.

    The record itself loses its secrets, since the index is written from it too.
    """
    record.params, record.solver_params, record.notes = without_secrets(
        [record.params, record.solver_params, record.notes]
    )
    _save(output, record, tables, model, FIT_FILES, {}, {}, folder)


def update_fit(
    output: Output,
    record: FitRecord,
    tables: FitTables,
    dropped: Collection[str] = (),
    model: Any = None,
) -> None:
    """Replace a saved fit's record, and the tables and model that are given.

    Its other files stay, but for the tables named in `dropped`.
    """
    folder = FitFolder(output.path / "runs" / record.run)
    gone = [TABLE_FILES[table] for table in dropped]
    kept = {name: value for name, value in folder.checksums.items() if name not in gone}
    _save(output, record, tables, model, [RECORD_FILE, *gone], kept, folder.column_types)


def _save(
    output: Output,
    record: FitRecord,
    tables: FitTables,
    model: Any,
    replaced: Sequence[str],
    kept_checksums: Mapping[str, str],
    kept_types: Mapping[str, dict[str, str]],
    folder: str | None = None,
) -> None:
    """`replaced` are the files that go unless they are written anew. It starts with the record."""
    files: dict[str, bytes | Streamed | None] = dict.fromkeys(replaced)
    checksums, column_types = dict(kept_checksums), dict(kept_types)
    for table, name in TABLE_FILES.items():
        frame = getattr(tables, table)
        if isinstance(frame, bytes):  # Parquet that was written in bands
            files[name] = frame
        elif frame is None or frame.columns.empty:
            continue
        elif name.endswith(".parquet"):
            files[name] = frame.to_parquet(index=False, compression="zstd")
        else:
            files[name] = csv_bytes(frame)
            column_types[name] = {
                column: str(dtype) if dtype.kind in "biuf" else "object"
                for column, dtype in frame.infer_objects().dtypes.items()
            }

    def write_arrays(file: BinaryIO) -> None:
        if isinstance(model, PackedModel):
            model.copy_arrays(file)
        description = model.description if isinstance(model, PackedModel) else pack(model, file)
        files[MODEL_FILE] = seal({"model": description})

    with nullcontext() if model is None else output.streamed(write_arrays) as arrays:
        if arrays is not None:
            files[ARRAYS_FILE] = arrays
        for name, data in files.items():
            if data is not None:
                checksums[name] = data.checksum if isinstance(data, Streamed) else checksum(data)
        content = {"fit": record.model_dump(), "files": checksums, "column_types": column_types}
        files[RECORD_FILE] = seal(content)
        folder = folder or f"runs/{record.run}"
        output.change({f"{folder}/{name}": data for name, data in files.items()})


def find_fit(output_path: str | Path, run: str, key: str | None) -> FitRecord | None:
    """The saved fit, if all of it is intact and it has this key (None stands for any key)."""
    try:
        folder = FitFolder(Path(output_path) / "runs" / run)
        if folder.record.run != run or key not in (None, folder.record.key):
            return None
        folder.verify()
    except InputError:
        return None
    return folder.record
