"""Which reader a file goes to."""

from collections.abc import Callable
from pathlib import Path

from recbench.common.errors import InputError
from recbench.data.file_spec import FileSpec
from recbench.data.readers.delimited import DelimitedSource
from recbench.data.readers.excel import Sheet
from recbench.data.readers.json_files import json_source
from recbench.data.readers.lists import (
    ListsSource,
    MatrixTextSource,
    NetflixSource,
    starts_with_test_pairs,
)
from recbench.data.readers.matrices import Cells, matrix_market_source, npz_source
from recbench.data.readers.parquet import PARQUET_SUFFIXES, ParquetSource, is_parquet_folder
from recbench.data.readers.source import Source
from recbench.data.readers.streams import TextFile, check_size, format_suffix

_NOT_READ = (".xls", ".ods", ".npy", ".pkl", ".pickle", ".mat", ".h5", ".tar", ".tgz", ".feather")
_PACKED = {
    b"\x1f\x8b": ((".gz",), "compressed"),
    b"PK\x03\x04": ((".zip", ".xlsx", ".xlsm", ".npz"), "a zip archive"),
}


def open_path(path: Path, spec: FileSpec, key: str, cells: Cells | None, workers: int) -> Source:
    label = spec.path
    suffix = _suffix(path, label, key)
    is_workbook = suffix in (".xlsx", ".xlsm")
    if spec.sheet is not None and not is_workbook:
        raise InputError(f"{label} is not an .xlsx workbook, so leave `sheet` out")
    if suffix in _NOT_READ:
        raise InputError(f"{label}: {suffix} files are not read; save it as CSV or Parquet")
    text = TextFile(path, spec.encoding, label)
    by_extension: dict[tuple[str, ...], Callable[[], Source]] = {
        PARQUET_SUFFIXES: lambda: ParquetSource(path, label),
        (".json", ".jsonl", ".ndjson"): lambda: json_source(text, workers),
        (".mtx", ".mm"): lambda: matrix_market_source(text, cells),
        (".npz",): lambda: npz_source(path, label, cells),
    }
    for suffixes, source in by_extension.items():
        if suffix in suffixes:
            if spec.format is not None:
                raise InputError(f"{label} is read as a {suffix} file, so leave `format` out")
            return source()
    if is_workbook:
        text, spec = Sheet(path, spec, label), spec.model_copy(update={"separator": ","})
    if key == "negatives" and spec.format is None and starts_with_test_pairs(text.head()):
        spec = spec.model_copy(update={"format": "lists"})
    if spec.format is None:
        return DelimitedSource(text, spec, workers)
    sources = {"netflix": NetflixSource, "matrix": MatrixTextSource}
    return sources.get(spec.format, ListsSource)(text, spec)


def _suffix(path: Path, label: str, key: str) -> str:
    """The extension by which to read the file, unless its first bytes contradict it."""
    start = _first_bytes(path, label, key)
    if start in (None, b"PAR1"):
        return ".parquet"
    if not start:
        raise InputError(f"{label} is empty")
    for magic, (suffixes, what) in _PACKED.items():
        if start.startswith(magic) and path.suffix.lower() not in (*suffixes, *_NOT_READ):
            raise InputError(f"{label} is {what}; end its name with {' or '.join(suffixes)}")
    return format_suffix(path, label)


def _first_bytes(path: Path, label: str, key: str) -> bytes | None:
    """None for a folder of Parquet parts."""
    try:
        if is_parquet_folder(path):
            return None
        if not path.is_file():
            problem = "is not a file, or a folder of .parquet files alone"
            raise InputError(f"{key}: {path} {problem if path.exists() else 'does not exist'}")
        check_size(path.stat().st_size, label)
        with path.open("rb") as file:
            return file.read(4)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"{key}: {path} cannot be read ({cause})") from None
