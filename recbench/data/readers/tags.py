"""Reading a tags file, with who gave each tag and when, which splits need to prevent leaks."""

import re
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recbench.common.errors import InputError
from recbench.data.file_spec import TagsSpec
from recbench.data.ids import loosely
from recbench.data.readers.columns import Positions, pair_columns, position_of
from recbench.data.readers.headings import folded, means
from recbench.data.readers.side_tables import SideTable, side_table
from recbench.data.readers.source import Source
from recbench.data.readers.tables import Kind, Reader, parse
from recbench.data.readers.times import in_seconds, look_like_times

# A row of item tags may say which user gave the tag, and one of user tags on which item.
OTHER_END = {"item": ("by", "user"), "user": ("on", "item")}
_NEITHER_IDS_NOR_TIMES = ("value", "score", "rank", "name", "tag")


def read_tags(reader: Reader, spec: TagsSpec, role: str, other_ids: pa.Array) -> SideTable:
    """`other_ids` are the users of the ratings for item tags, and their items for user tags."""
    key, (end, other) = f"{role}_tags", OTHER_END[role]
    source = reader.open(spec, key, cells="pairs")
    asked = {name: getattr(spec, name) for name in (end, "time")}
    given = {name: at for name, at in asked.items() if at is not None and at is not False}
    taken = {name: position_of(source, at) for name, at in given.items()}
    positions = pair_columns(source, spec.columns, [role, "tag"], taken)
    time_doubt = ""
    if asked[end] is None:
        positions |= _find_other_end(reader, source, spec, role, positions, other_ids)
    if asked["time"] is None:
        time_doubt = _find_time(source, positions)

    separator = spec.tag_separator
    if separator is None and source.name(positions["tag"]).endswith(":token_seq"):
        separator = " "  # RecBole's type for a list
    kinds: dict[str, Kind] = {role: "id", "tag": "text" if separator else "id"}
    kinds |= {end: "id", "time": "time"}
    cells, columns = reader.columns(source, positions, kinds), {}
    for name in list(positions):
        try:
            shown = other if name == end else name
            gaps = name == "tag"
            columns[name] = parse(source, spec, shown, cells.pop(name), kinds[name], gaps=gaps)
        except InputError as error:
            if name != "time" or "time" in given:
                raise
            time_doubt = str(error)
            del positions[name]
    if "time" in columns:
        columns["time"] = in_seconds(columns["time"], round_up=True)
    if separator is None:
        _check_single_tags(source, columns["tag"])
    if separator or "" in columns["tag"].dictionary.to_pylist():
        columns = _one_tag_a_row(columns, separator or "\0")
    return replace(side_table(key, source, positions, columns, role), time_doubt=time_doubt)


def _unread(source: Source, positions: Positions, *settled: str) -> list[int]:
    """The columns that have no role, and whose heading is no usual name for one in `settled`."""
    free = [at for at in range(source.width) if at not in positions.values()]
    return [at for at in free if not any(means(source.name(at), role) for role in settled)]


def _find_other_end(
    reader: Reader, source: Source, spec: TagsSpec, role: str, positions: Positions, ids: pa.Array
) -> Positions:
    end, other = OTHER_END[role]
    unread = _unread(source, positions, role, "time", "calendar", *_NEITHER_IDS_NOR_TIMES)
    named = [at for at in unread if means(source.name(at), other)]
    counts = [at for at in named if _may_be_a_count(source, at, positions[role])]
    named = [at for at in named if at not in counts]
    if len(named) == 1:
        return {end: named[0]}
    if suspects := named or _holding_ids(reader, source, spec, unread, counts, ids):
        raise InputError(
            f"{source.label}: {source.heading(suspects[0])} may hold the {other} of each tag row, "
            f"and held-out pairs' tags must not be trained on; say `{end} = {suspects[0]}` if it "
            f"does, or `{end} = false` if no column does"
        )
    return {}


def _may_be_a_count(source: Source, at: int, owner: int) -> bool:
    """Whether a column has a plural heading, such as `members`, and one cell for each owner."""
    cells = {(row[owner], row[at]) for row in source.sample}
    return folded(source.name(at)).endswith("s") and len(cells) == len(dict(cells))


def _holding_ids(
    reader: Reader,
    source: Source,
    spec: TagsSpec,
    columns: list[int],
    counts: list[int],
    ids: pa.Array,
) -> list[int]:
    """Those of the columns in which some of `ids` stand, and not by chance as "300" in titles.

    Small `counts` equal ids by chance too, so those must hold nothing else.
    """
    flat = [at for at in columns if not any(row[at][:1] in ("[", "{") for row in source.sample)]
    positions = {source.heading(at) + f" ({at})": at for at in flat}
    if not positions:
        return []
    found = []
    for name, cells in reader.columns(source, positions, dict.fromkeys(positions, "text")).items():
        distinct = parse(source, spec, name, cells, "text").dictionary
        known = pc.is_in(loosely(distinct), loosely(ids)).filter(pc.not_equal(distinct, ""))
        is_flag = len(cells) > 1 and loosely(distinct).to_pylist() == ["1"]  # a weight, always 1
        if is_flag or (positions[name] in counts and known.false_count):
            continue
        phrases = pc.match_substring(distinct, " ").true_count
        if known.true_count and (2 * phrases < len(distinct) or 10 * known.true_count > len(known)):
            found.append(positions[name])
    return found


def _find_time(source: Source, positions: Positions) -> str:
    """Add the time to `positions` if one heading names it. Else say which column may hold it."""
    unread = _unread(source, positions, "user", "item", "index", *_NEITHER_IDS_NOR_TIMES)
    named = [at for at in unread if means(source.name(at), "time")]
    if len(named) == 1:
        positions["time"] = named[0]
        return ""
    for at in named or unread:
        cells = [row[at] for row in source.sample if row[at]]
        numbers = set(cells) - {"1", "1.0"} and all(
            re.fullmatch(r"[-+.,\deE]+", cell) for cell in cells
        )
        if named or numbers or look_like_times(cells):
            return (
                f"{source.label}: {source.heading(at)} may hold the time of each tag row; name "
                "the one column that does with `time`"
            )
    return ""


def _check_single_tags(source: Source, tags: pa.DictionaryArray) -> None:
    for mark in "|,;":
        listed = pc.match_substring(tags.dictionary, mark).take(tags.indices)
        if 10 * listed.true_count >= len(tags):
            row = pc.index(listed, True).as_py()
            raise InputError(
                f"{source.where(row)}: {tags[row].as_py()!r:.60} may be several tags; say "
                f'`tag_separator = "{mark}"` to split such cells, or `tag_separator = ""` to keep '
                "them whole"
            )


def _one_tag_a_row(columns: dict[str, Any], separator: str) -> dict[str, Any]:
    """An empty cell gives no row."""
    lists = pc.split_pattern(columns.pop("tag").dictionary_decode(), separator)
    tags = pc.utf8_trim_whitespace(lists.flatten())
    filled = pc.not_equal(tags, "")
    rows = lists.value_parent_indices().filter(filled).to_numpy()
    repeated = {name: column.take(rows) for name, column in columns.items()}
    return repeated | {"tag": tags.filter(filled).dictionary_encode()}
