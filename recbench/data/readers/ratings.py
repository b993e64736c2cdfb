"""One table of ratings. Where the roles of its columns are in doubt, the reader asks."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.common.bands import take
from recbench.common.errors import InputError
from recbench.data.file_spec import RatingsSpec
from recbench.data.ids import likely_missing
from recbench.data.readers.columns import (
    Positions,
    ask_for_columns,
    choose_columns,
    describe_columns,
    position_of,
)
from recbench.data.readers.headings import folded, means
from recbench.data.readers.source import Source
from recbench.data.readers.tables import Kind, Reader, parse
from recbench.data.readers.times import look_like_times

_KINDS: dict[str, Kind] = {"user": "id", "item": "id", "value": "number", "time": "time"}
_NUMBER_OR_GAP = re.compile(r"\s*([-+.,\deE]*|na|nan|\?)\s*", re.IGNORECASE)
_ROLES = "[user, item, value]` or, for events with no value, `columns = [user, item]"
_OR_LISTS = '; if each line is an id and then its items, say `format = "lists"`'
_OR_MATRIX = '; if it is a users × items table, say `format = "matrix"`'
_OR_VALUES = (
    "; if the words are kinds of events, give each a number under [data], as in "
    "`values = { view = 1, buy = 5 }`"
)
_TOTALS = ("total", "totals", "grandtotal", "sum", "average", "mean")
_MOST_COLUMNS_BY_ORDER = 4
_FEWEST_ROWS_TO_REPEAT_A_USER = 5


@dataclass
class RatingsTable:
    """A table's columns in its own order."""

    source: Source
    user: pa.DictionaryArray
    item: pa.DictionaryArray
    value: np.ndarray | None
    time: np.ndarray | None  # as `to_times` gives them
    notes: list[str]


def read_ratings(
    reader: Reader,
    spec: RatingsSpec,
    key: str,
    missing_ids: str | None,
    values: Mapping[str, float] | None = None,
) -> RatingsTable:
    """The last two are keys of `[data]`. An empty id is read as "", and a dropped word as NaN."""
    source = reader.open(spec, key, cells="values")
    positions = rating_columns(source, spec)
    if spec.row_order or spec.time is False:
        positions.pop("time", None)
    kinds: dict[str, Kind] = _KINDS | {"value": "text"} if values else _KINDS
    cells = reader.columns(source, positions, kinds)
    columns, notes = {}, []
    for role in list(positions):
        reader.progress(f"reading the {role}s of {source.label}")
        try:
            kind = kinds[role]
            columns[role] = parse(source, spec, role, cells.pop(role), kind, gaps=kind == "id")
        except InputError as error:
            if role == "value" and not any(_holds_a_number(source, positions[role])):
                raise InputError(f"{error}{_OR_VALUES}") from None
            asked = spec.columns is not None or spec.time is not None or spec.time_format
            if role != "time" or asked:
                raise
            # Nobody asked for this column, and a split that needs times says so itself.
            notes.append(f"times left out: {str(error).replace(source.label, key)}")
            del positions[role]
    if values and "value" in columns:
        columns["value"] = _numbers_for(source, columns["value"], values)
    for role in ("user", "item") if missing_ids != "drop" else ():
        _check_no_missing_id(source, role, columns[role], ask=missing_ids is None)
    _check_no_second_header(source, positions, columns)
    _check_no_total_row(source, columns[min("user", "item", key=positions.__getitem__)])
    note = f"{key}: {describe_columns(source, positions)}; {len(columns['user']):,} rows"
    note += ", whose order stands for time" * spec.row_order
    by_order = _taken_by_order(source, spec, positions)
    if "user" in by_order and key in ("ratings", "train"):  # a test file may have a row a user
        _check_users_repeat(source, positions, columns["user"])
    if by_order:
        first = (f"{role} {source.sample[0][at]!r:.40}" for role, at in positions.items())
        note += f"; the first is {', '.join(first)}"
    notes.insert(0, note)
    return RatingsTable(
        source, columns["user"], columns["item"], columns.get("value"), columns.get("time"), notes
    )


def _numbers_for(
    source: Source, words: pa.DictionaryArray, values: Mapping[str, float]
) -> np.ndarray:
    numbers = []
    for code, word in enumerate(words.dictionary.to_pylist()):
        if word not in values and (row := pc.index(words.indices, code).as_py()) >= 0:
            raise InputError(
                f"{source.where(row)}: {word!r:.40} is not among the words in `values` "
                f"({', '.join(values):.200}); give it a number there, or false to leave it out"
            )
        numbers.append(np.nan if values.get(word, False) is False else values[word])
    return take(np.array(numbers, np.float64), words.indices.to_numpy())


def rating_columns(source: Source, spec: RatingsSpec) -> Positions:
    """User, item, and value and time where the table has them."""
    columns, time = spec.columns, None if spec.time is False else spec.time
    taken = {} if time is None else {"time": position_of(source, time)}
    roles = ["user", "item", "value", "time"]
    if source.header is None and columns is None and time is None:
        roles.remove("time")
    if columns is None:
        _check_width(source)
    chosen = choose_columns(source, columns, roles, ("value", "time"), taken)
    for role in _taken_by_order(source, spec, chosen):
        _check_by_order(source, role, chosen)
    if "value" in chosen and columns is None and _holds_times(source, chosen["value"]):
        raise ask_for_columns(
            source,
            f"{source.heading(chosen['value'])} looks like a time, not a rating",
            "[0, 1], time = 2` for times, or `columns = [0, 1, 2]",
        )
    if source.header is not None and ("value" in chosen) != ("time" in chosen) and not taken:
        position = chosen.get("value", chosen.get("time", 0))
        heading = source.header[position]
        # A bare "time" may also be the time spent on an item, which is a value.
        unsure = folded(heading) in ("time", "t") and not _holds_times(source, position)
        if unsure and columns is None:
            raise ask_for_columns(
                source,
                f"{heading!r} may hold times or values",
                f"[0, 1], time = {position}` for times, or `columns = [0, 1, {position}]",
            )
        if means(heading, "time"):
            chosen = {role: chosen[role] for role in roles[:2]}
            chosen["value" if unsure else "time"] = position
    return chosen


def _taken_by_order(source: Source, spec: RatingsSpec, positions: Positions) -> list[str]:
    """The roles that neither the user, the format nor a heading gave to their columns."""
    if spec.columns is not None or source.has_fixed_roles:
        return []
    unnamed = [role for role, at in positions.items() if not means(source.name(at), role)]
    return [role for role in unnamed if role != "time"]


def _check_width(source: Source) -> None:
    if source.width <= _MOST_COLUMNS_BY_ORDER:
        return
    numbers = all(_holds_numbers(source, at) for at in range(1, source.width))
    if source.header is None:
        doubt = f"it has {source.width} columns and no header"
        raise ask_for_columns(source, doubt, _ROLES, then=(_OR_MATRIX + _OR_LISTS) * numbers)
    counts = [sum(means(heading, role) for heading in source.header) for role in ("item", "value")]
    if numbers and 1 not in counts:
        raise ask_for_columns(source, "the header names no item or value", _ROLES, then=_OR_MATRIX)


def _check_by_order(source: Source, role: str, chosen: Positions) -> None:
    heading = source.heading(chosen[role])
    if role != "value":
        # One by one, since a few ids of ten digits are no reason to ask.
        cells = [row[chosen[role]] for row in source.sample]
        if all(look_like_times([cell]) and not re.fullmatch(r"0\d+", cell) for cell in cells):
            doubt = f"{heading} looks like a time, not like the {role}"
            raise ask_for_columns(source, doubt, "[user, item], time = ...")
    elif source.header is not None:
        unread = [at for at in range(chosen[role], source.width) if at not in chosen.values()]
        for at in unread:
            if _holds_numbers(source, at) and not _holds_times(source, at):
                doubt = f"{heading} or {source.heading(at)} could be the value"
                raise ask_for_columns(source, doubt, _ROLES)


def _check_users_repeat(source: Source, positions: Positions, user: pa.DictionaryArray) -> None:
    if source.width > 2 and len(user.dictionary) == len(user) >= _FEWEST_ROWS_TO_REPEAT_A_USER:
        doubt = f"{source.heading(positions['user'])} never repeats, so it may number the rows"
        raise ask_for_columns(source, doubt, _ROLES, then=_OR_LISTS * (source.header is None))


def _holds_numbers(source: Source, position: int) -> bool:
    return all(_holds_a_number(source, position))


def _holds_a_number(source: Source, position: int) -> Iterator[bool]:
    return (bool(_NUMBER_OR_GAP.fullmatch(row[position])) for row in source.sample)


def _holds_times(source: Source, position: int) -> bool:
    return look_like_times([row[position] for row in source.sample])


def _check_no_missing_id(source: Source, role: str, ids: pa.DictionaryArray, ask: bool) -> None:
    drop = '`missing_ids = "drop"` under [data] to leave such rows out'
    if (empty := pc.index(ids.dictionary, "").as_py()) >= 0:
        row = pc.index(ids.indices, empty).as_py()
        raise InputError(f"{source.where(row)}: the {role} is missing; fill it in, or say {drop}")
    if ask and (row := likely_missing(ids)) is not None:
        count = pc.equal(ids.indices, ids.indices[row]).true_count
        raise InputError(
            f"{source.where(row)}: {ids[row].as_py()!r}, on {count:,} of {len(ids):,} rows, may be "
            f'one {role} or stand for none; say {drop}, or `missing_ids = "keep"` if it is an id'
        )


def _check_no_total_row(source: Source, ids: pa.DictionaryArray) -> None:
    """A spreadsheet's last row would pass for one enormous rating."""
    last = ids[-1].as_py()
    if folded(last) in _TOTALS and pc.equal(ids.indices, ids.indices[-1]).true_count == 1:
        raise InputError(
            f"{source.where(len(ids) - 1)}: {last!r} looks like a row of totals; remove it, or "
            "move it up if it is a rating"
        )


def _check_no_second_header(source: Source, positions: Positions, columns: dict) -> None:
    """With no values to fail on, a second header would pass for a user and an item."""
    if source.header is None or source.separator is None:
        return
    user, item = columns["user"], columns["item"]
    codes = [
        pc.index(column.dictionary, source.header[positions[role]]).as_py()
        for role, column in (("user", user), ("item", item))
    ]
    row = pc.index(
        pc.and_(pc.equal(user.indices, codes[0]), pc.equal(item.indices, codes[1])), True
    )
    if row.as_py() >= 0:
        raise InputError(f"{source.where(row.as_py())}: the header is repeated; remove this line")
