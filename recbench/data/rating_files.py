"""All the files that hold a study's ratings, as one table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.common import limits
from recbench.common.bands import (
    cast,
    count_where,
    is_in_sorted,
    map_bands,
    positions_of,
    run_starts,
    take,
)
from recbench.common.errors import InputError
from recbench.data.event_table import EventTable, Numbering
from recbench.data.file_spec import RatingsSpec
from recbench.data.ids import is_missing, notes_on_odd_ids, sorted_ids
from recbench.data.readers.ratings import RatingsTable, read_ratings
from recbench.data.readers.tables import Reader
from recbench.data.spec import DataSpec, FoldSpec, Overlap
from recbench.data.splits.folds import check_ids_match, fold_names, rows_of, separate_parts
from recbench.data.values import ValueRules, check_no_unrated_code, check_zeros_are_values

Place = tuple[int, str]  # a fold's number and part, or (-1, "ratings")

_CHOOSE_A_RULE = 'remove one, or set `duplicates` under [data] to "first", "last", "mean" or "sum"'


class Keep(NamedTuple):
    """What a study needs of the files besides their pairs."""

    events: bool  # for a split by time to divide
    order: bool
    seen: bool  # held-out rows that repeat a training pair
    overlap: Overlap  # with "drop", those are left out in any case


class FoldFile(NamedTuple):
    keys: np.ndarray  # of its pairs
    origins: range  # of its rows


@dataclass(frozen=True)
class RatingFiles:
    pairs: EventTable
    events: EventTable | None  # if they were asked for, have times, and some pair repeats
    ordered: EventTable | None  # the same, if only their order was asked for
    folds: dict[str, dict[str, FoldFile]]  # by name, then by part
    numbering: Numbering
    in_row_order: bool  # the times are the rows' positions
    notes: list[str]

    def positions(self, file: FoldFile) -> np.ndarray:
        """Where a file's rows are among the events if those are kept, and else among the pairs."""
        if (events := self.events) is None:
            return rows_of(file.keys, self.pairs.key)
        first, end = file.origins.start, file.origins.stop
        own = positions_of(map_bands(lambda row: (first <= row) & (row < end), events.origin))
        return take(own, positions_of(is_in_sorted(take(events.key, own), file.keys)))


def read_rating_files(
    spec: DataSpec, folds: Sequence[FoldSpec], reader: Reader, keep: Keep
) -> RatingFiles:
    files = {(-1, "ratings"): spec.ratings} if spec.ratings is not None else {}
    files |= {(n, part): file for n, fold in enumerate(folds) for part, file in fold.files.items()}
    tables = {place: _table(reader, file, place, spec) for place, file in files.items()}
    _check_tables(tables, spec)
    numbering, rules = _numbering(list(tables.values()), spec), spec.value_rules
    pa.default_memory_pool().release_unused()

    parts, origins, logs, notes, repeats = {}, {}, [], [], False
    for (place, table), offset in zip(tables.items(), numbering.offsets, strict=True):
        reader.progress(f"sorting {table.source.label}")
        parts[place] = log = EventTable.of(table, numbering, offset)
        origins[place] = range(offset, offset + len(table.user))
        if not len(log):
            raise InputError(f"every row of {table.source.label} lacks its user or its item")
        if dropped := len(table.user) - len(log):
            table.notes.append(f"missing_ids: {dropped:,} rows left out, with no user or no item")
        if spec.values and (dropped := count_where(np.isnan, log.value)):
            if dropped == len(log):
                raise InputError(f"`values` drops every row of {table.source.label}; keep a word")
            log.keep(positions_of(~map_bands(np.isnan, log.value)))
            table.notes.append(f"values: {dropped:,} rows left out, whose words are false")
        if files[place].row_order:
            log.time = cast(log.origin, np.float64)
        if (code := rules.unrated) and spec.zeros == "unrated":  # two codes become one
            log.value = map_bands(partial(_with_zeros_as, code), log.value)
        if log.has_repeats():
            if spec.duplicates == "error":
                log.check_repeats_agree(numbering, rules, _CHOOSE_A_RULE)
            parts[place] = log.merged(rules)
            how = "the same value" if spec.duplicates == "error" else f"kept: {spec.duplicates}"
            merged = len(log) - len(parts[place])
            table.notes.append(f"{merged:,} rows merged into another of their pair ({how})")
        if place[0] < 0 or spec.ratings is None:  # official folds only repeat the ratings
            logs += [replace(log)] * (keep.events or keep.order or keep.seen)
            repeats |= len(log) > len(parts[place])
            notes += table.notes
    if folds and spec.ratings is not None:
        notes.append(f"official folds: {', '.join(fold_names(folds))}")
    notes += notes_on_odd_ids(numbering.users, "user") + notes_on_odd_ids(numbering.items, "item")
    pa.default_memory_pool().release_unused()

    fold_keys, shared = {}, False
    for number, name in enumerate(fold_names(folds)):
        own = {part: pairs for (fold, part), pairs in parts.items() if fold == number}
        if keep.seen and keep.overlap == "error" and spec.ratings is None:
            shared |= any(
                is_in_sorted(a.key, b.key).any() for a, b in combinations(own.values(), 2)
            )
        else:
            notes += [f"fold {name!r}: {n}" for n in separate_parts(own, keep.overlap, numbering)]
        fold_keys[name] = {p: FoldFile(own[p].key, origins[number, p]) for p in own}
    pairs = EventTable.union(list(parts.values()))
    if len(parts) > 1:
        if not shared:
            fix = "all folds must agree on a pair's value"
            pairs.check_repeats_agree(numbering, ValueRules(), fix)
        pairs.keep(run_starts(pairs.key))
    events = ordered = None
    if shared or (pairs.time is not None and repeats and keep.events):
        events = EventTable.union(logs)
        if events.time is not None:
            events.sort_repeats(rules)
        fold_keys = fold_keys if spec.ratings is None else {}
    elif pairs.time is not None and repeats and keep.order:
        for earlier, log in combinations(logs, 2):  # several folds hold the same events
            log.keep(positions_of(~is_in_sorted(log.key, earlier.key)))
        ordered = EventTable.union(logs)
    in_row_order = any(file.row_order for file in files.values())
    return RatingFiles(pairs, events, ordered, fold_keys, numbering, in_row_order, notes)


def _table(reader: Reader, file: RatingsSpec, place: Place, spec: DataSpec) -> RatingsTable:
    """One that the caller may change."""
    kept = {} if reader.tables is None else reader.tables
    if place not in kept:
        kept[place] = read_ratings(reader, file, place[1], spec.missing_ids, spec.values)
    return replace(kept[place], notes=[*kept[place].notes])


def _with_zeros_as(code: float, values: np.ndarray) -> np.ndarray:
    return np.where(values == 0, code, values)


def _check_tables(tables: dict[Place, RatingsTable], spec: DataSpec) -> None:
    first = next(iter(tables.values()))
    has_values = first.value is not None
    for (fold, part), table in tables.items():
        if (table.value is not None) != has_values:
            having, lacking = (first, table) if has_values else (table, first)
            raise InputError(
                f"{having.source.label} has a value column and {lacking.source.label} has none; "
                "add it, or read only user and item from both with `columns`"
            )
        if part in ("test", "validation"):
            table.notes += check_ids_match(tables[fold, "train"], table)
    if spec.values and not has_values:
        raise InputError(
            f"{first.source.label} has no value column for `values` to read; name the column of "
            "words third in its `columns`"
        )
    if spec.transform != "none" and not (has_values or spec.duplicates == "sum"):
        raise InputError(
            f"{first.source.label} has no value column for `transform` to work on; "
            'leave it out, or count repeated pairs with `duplicates = "sum"`'
        )
    if spec.values:  # the study has chosen these numbers itself
        return
    columns = [table.value for table in tables.values() if table.value is not None]
    label = first.source.label if len(tables) == 1 else "the folds"
    if columns and spec.zeros is None:
        check_zeros_are_values(columns, label)
    if columns and spec.unrated is None:
        check_no_unrated_code(columns, label)


def _numbering(tables: list[RatingsTable], spec: DataSpec) -> Numbering:
    sizes = [len(table.user) for table in tables]
    if sum(sizes) > limits.MAX_RATINGS:
        raise InputError(f"the folds' files are above the limit of {limits.MAX_RATINGS:,} rows")
    ids = [sorted_ids(getattr(t, role).dictionary for t in tables) for role in ("user", "item")]
    if spec.missing_ids == "drop":
        ids = [sorted_ids([each.filter(pc.invert(is_missing(each)))]) for each in ids]
    return Numbering(ids[0], ids[1], [t.source for t in tables], np.cumsum([0, *sizes[:-1]]))
