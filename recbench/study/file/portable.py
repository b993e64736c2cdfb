"""A study as a table that can leave this machine: with other paths, as TOML."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w
from pydantic import BaseModel
from scipy import sparse

from recbench import registry
from recbench.common.credentials import REMOVED
from recbench.data.file_spec import as_frame
from recbench.data.spec import SIDE_KEYS

AFFECTS_RESULTS = False

HEADER = """\
# The study that made this folder. Its paths are relative to this file.
# To run it again: recbench run study.toml --out NEW_FOLDER
"""

Table = dict[str, Any]

_DATA_KEYS = {"ratings", *SIDE_KEYS}
_LIST_ON_LINES = re.compile(r"\[\n((?:    [^\n\[{]*,\n){1,12})\]")


def as_table(value: Any) -> Any:
    """Settings as new dictionaries and lists, with text for paths. Data in memory stays itself."""
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_unset=True)
    if isinstance(value, Mapping) and not sparse.issparse(value):
        return {str(key): as_table(part) for key, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_table(part) for part in value]
    if isinstance(value, PathLike):
        return fspath(value)
    return value.tolist() if getattr(value, "ndim", 2) <= 1 and hasattr(value, "tolist") else value


def with_paths(table: Table, change: Callable[[str], str], name_frames: bool = False) -> Table:
    """The study, with `change` applied to the path of each data file.

    With `name_frames`, data in memory gives way to the name of a file in which it could be saved.
    """
    table = as_table(table)
    for owner, key, name in _places(table, _models(table), ""):
        source = owner[key]["path"] if _has_path(owner[key]) else owner[key]
        if isinstance(source, str):
            path = change(source)
        elif name_frames and sparse.issparse(source):
            path = f"{name}.npz"
        elif name_frames and isinstance(as_frame(source), pd.DataFrame):
            path = f"{name}.parquet"
        else:  # such as the `false` that turns off side data
            continue
        is_table = _has_path(owner[key]) and (len(owner[key]) > 1 or key not in _DATA_KEYS)
        owner[key] = owner[key] | {"path": path} if is_table else path
    return table


def is_copy_in_output(file: Path) -> bool:
    with file.open("rb") as text:
        return text.read(40) == HEADER.encode()[:40]


def with_moved_files(table: Table, folder: Path, data: str | Path | None) -> Table:
    """An output folder's study. A file that has left its place is sought there, and in `data`."""

    def found(path: str) -> str:
        parts = Path(path).parts
        ends = [Path(*parts[n:]) for n in range(len(parts)) if ".." not in parts[n:]]
        homes = [folder, *([Path(data).expanduser().absolute()] if data else [])]
        for place in (folder / path, *(home / end for end in ends for home in homes)):
            if place.exists():
                return path if place == folder / path else str(place)
        return path

    return with_paths(table, found)


def toml_text(table: Table) -> tuple[str, list[str]]:
    """The study file, and the keys whose values it cannot hold."""
    lost: list[str] = []

    def written(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            parts = {k: written(v, f"{key}.{k}".lstrip(".")) for k, v in value.items()}
            return {k: part for k, part in parts.items() if part is not None}
        if isinstance(value, list):
            return [part for part in (written(v, key) for v in value) if part is not None]
        is_plain = isinstance(value, str | int | float | date)
        if REMOVED in value if isinstance(value, str) else not is_plain and "params" in key:
            lost.append(key)
        return value if is_plain else None

    table = written(table, "")
    # As [[runs]], to which a user can append. The library would put short ones in brackets.
    listed = [(key, entry) for key in ("datasets", "runs") for entry in table.pop(key, [])]
    parts = [tomli_w.dumps({k: entry}).replace(f"[{k}]\n", f"[[{k}]]\n", 1) for k, entry in listed]
    text = "\n".join([tomli_w.dumps(table), *parts])
    text = _LIST_ON_LINES.sub(lambda m: "[" + m[1][4:-2].replace("\n    ", " ") + "]", text)
    return text, list(dict.fromkeys(lost))


def _places(table: Table, models: Table, prefix: str) -> Iterator[tuple[Any, Any, str]]:
    """The table or list that names each data file, the file's key there, and a name for it."""
    data, evaluate = _table(table, "data"), _table(table, "evaluate")
    for key in data.keys() & _DATA_KEYS:
        if isinstance(data[key], list):
            yield from ((data[key], n, f"{prefix}{key}{n + 1}") for n in range(len(data[key])))
        else:
            yield data, key, prefix + key
    for number, fold in enumerate(_tables(_table(table, "split"), "folds"), 1):
        yield from ((fold, key, f"{prefix}fold{number}-{key}") for key in fold.keys() - {"name"})
    if _has_path(evaluate.get("negatives")):
        yield evaluate, "negatives", f"{prefix}negatives"
    of_runs = {_label(run): run.get("params") for run in _tables(table, "runs")}
    for label, params in (of_runs | _table(table, "params")).items():
        if isinstance(params, dict) and registry.models.is_at_hand(model := str(models.get(label))):
            files = params.keys() & getattr(registry.models.get(model), "file_fields", ())
            yield from ((params, key, prefix + key) for key in files)
    for dataset in _tables(table, "datasets"):
        yield from _places(dataset, models, f"{dataset.get('name')}/")


def _models(table: Table) -> Table:
    return {_label(run): run.get("model") for run in _tables(table, "runs")}


def _label(run: Table) -> str:
    return str(run.get("label") or run.get("model"))


def _has_path(source: Any) -> bool:
    return type(source) is dict and "path" in source


def _table(owner: Table, key: str) -> Table:
    """A study that a user has edited may have anything there. Parsing it says what is wrong."""
    return owner[key] if isinstance(owner.get(key), dict) else {}


def _tables(owner: Table, key: str) -> list[Table]:
    entries = owner[key] if isinstance(owner.get(key), list) else []
    return [entry for entry in entries if isinstance(entry, dict)]
