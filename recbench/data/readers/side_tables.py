"""Reading links, features and names, before their ids are matched to the ratings'."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from recbench.common.errors import InputError
from recbench.data.file_spec import FileSpec, LinksSpec
from recbench.data.ids import positions_in, sorted_ids
from recbench.data.readers.columns import (
    Positions,
    ask_for_columns,
    choose_columns,
    describe_columns,
    pair_columns,
    position_of,
)
from recbench.data.readers.headings import means
from recbench.data.readers.source import Source
from recbench.data.readers.tables import Kind, Reader, parse


@dataclass(frozen=True)
class SideTable:
    key: str  # of [data]
    source: Source
    note: str
    owner: pa.DictionaryArray  # whom or what each row is about
    columns: dict[str, Any]
    time_doubt: str = ""  # of tags: why their times, if they have any, were not read

    @property
    def mentions(self) -> list[pa.Array]:
        """The users or items that the table speaks of."""
        ends = [self.owner, *([self.columns["target"]] if "target" in self.columns else [])]
        return [end.dictionary for end in ends]


def read_links(reader: Reader, spec: LinksSpec, role: str) -> SideTable:
    key = f"{role}_links"
    source = reader.open(spec, key, cells="pairs")
    other = "item" if role == "user" else "user"
    names = source.header if source.header and source.width == 2 else []
    if spec.columns is None and any(means(name, other) and len(name) > 1 for name in names):
        raise ask_for_columns(source, f"{key} joins two {role}s", "[source, target]")
    positions = pair_columns(source, spec.columns, ["source", "target"], {})
    columns = reader.read(source, spec, positions, {"source": "id", "target": "id"})
    if spec.directed is None:
        _check_symmetric(source, columns["source"], columns["target"])
    return side_table(key, source, positions, columns, "source")


def read_features(reader: Reader, spec: FileSpec, role: str) -> SideTable:
    """Its "features" are a matrix, in which a row with no number at all is NaN."""
    key = f"{role}_features"
    source = reader.open(spec, key)
    owner, *others = _feature_columns(source, spec, role)
    if not others:
        raise InputError(f"{source.label}: {key} needs a column of ids and one or more of numbers")
    positions = {role: owner} | {f"feature in {source.heading(at)}": at for at in others}
    if len(positions) <= len(others) or owner in others:
        raise InputError(f"{source.label}: two columns have one name; keep or name each once")
    kinds: dict[str, Kind] = dict.fromkeys(positions, "number")
    cells = reader.columns(source, positions, kinds | {role: "id"})
    ids = parse(source, spec, role, cells.pop(role), "id")
    names = list(cells)
    features = np.empty((len(ids), len(names)))
    for at, name in enumerate(names):
        try:
            features[:, at] = parse(source, spec, name, cells.pop(name), "number", gaps=True)
        except InputError as error:
            words = not any(re.search(r"\d", row[others[at]]) for row in source.sample[:20])
            hint = f"; categories belong in {role}_tags" if words else ""
            raise InputError(f"{error}{hint}") from None
    gaps = np.isnan(features)
    if gaps.all():
        raise InputError(f"{source.label} holds no numbers; fill it in or leave {key} out")
    partial = np.argwhere(gaps & ~gaps.all(axis=1, keepdims=True))
    if len(partial):
        row, at = partial[0]
        raise InputError(
            f"{source.where(row)}: the {names[at]} is missing; fill it in, remove the row, or "
            "leave the column out with `columns`"
        )
    _check_one_each(source, ids, np.nan_to_num(features, nan=np.inf), role, "other features")
    listed = ", ".join(source.heading(at) for at in others[:6]) + (", ..." * (len(others) > 6))
    note = f"{key}: {source.form}; {role} = {source.heading(owner)}, features = {listed}"
    return SideTable(key, source, note, ids, {"features": features})


def read_names(reader: Reader, spec: FileSpec, role: str) -> SideTable:
    key = f"{role}_names"
    source = reader.open(spec, key)
    positions = choose_columns(source, spec.columns, [role, "name"])
    columns = reader.read(source, spec, positions, {role: "id", "name": "text"})
    _check_one_each(
        source, columns[role], columns["name"].indices.to_numpy()[:, None], role, "another name"
    )
    return side_table(key, source, positions, columns, role)


def side_table(
    key: str, source: Source, positions: Positions, columns: dict, owner: str
) -> SideTable:
    note = f"{key}: {describe_columns(source, positions)}"
    return SideTable(key, source, note, columns.pop(owner), columns)


def _feature_columns(source: Source, spec: FileSpec, role: str) -> list[int]:
    """The id column, then the features."""
    if spec.columns:
        return [position_of(source, column) for column in spec.columns]
    header = source.header
    if header is None:
        return list(range(source.width))
    named = [at for at, name in enumerate(header) if means(name, role) and len(name) > 1]
    numbering = [at for at, name in enumerate(header) if not name or means(name, "index")]
    candidates = named or numbering or [0]
    other = "item" if role == "user" else "user"
    if (len(candidates) > 1 and (not named or named[0])) or (not named and means(header[0], other)):
        raise ask_for_columns(source, f"the {role} column is in doubt", f"[{role}, feature, ...]")
    owner = candidates[0]
    return [owner] + [at for at in range(source.width) if at != owner and at not in numbering]


def _check_symmetric(source: Source, start: pa.DictionaryArray, end: pa.DictionaryArray) -> None:
    ids = sorted_ids([start.dictionary, end.dictionary])
    a, b = positions_in(ids, start).astype(np.int64), positions_in(ids, end).astype(np.int64)
    one_way = ~np.isin(b * len(ids) + a, a * len(ids) + b)
    if one_way.any():
        row = int(one_way.argmax())
        raise InputError(
            f"{source.where(row)}: {start[row].as_py()!r} links to {end[row].as_py()!r}, but not "
            "the other way; say `directed = true` to keep links one-way, or `directed = false` "
            "to add each reverse link"
        )


def _check_one_each(
    source: Source, ids: pa.DictionaryArray, values: np.ndarray, role: str, what: str
) -> None:
    _, firsts, inverse = np.unique(ids.indices.to_numpy(), return_index=True, return_inverse=True)
    differs = (values != values[firsts[inverse]]).any(axis=1)
    if differs.any():
        row = int(differs.argmax())
        raise InputError(
            f"{source.where(row)}: {role} {ids[row].as_py()!r} is also in "
            f"{source.where(firsts[inverse[row]])}, with {what}; keep one row"
        )
