"""All the files that hold a study's ratings, as one set of pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recbench.common import limits
from recbench.common.bands import cast
from recbench.common.errors import InputError
from recbench.data.ids import oddities, sorted_ids
from recbench.data.pairs import Numbering, Pairs, sorted_pairs, without_repeats
from recbench.data.readers.ratings import RatingsTable, read_ratings
from recbench.data.readers.tables import Reader
from recbench.data.spec import DataSpec, FoldSpec, Overlap
from recbench.data.splits.folds import check_ids_match, fold_names, keep_apart, union
from recbench.data.values import check_zeros_are_values

Place = tuple[int, str]  # a fold's number and part, or (-1, "ratings")


@dataclass(frozen=True)
class RatingFiles:
    pairs: Pairs
    folds: dict[str, dict[str, np.ndarray]]  # by name, then by part: the keys of its pairs
    numbering: Numbering
    has_values: bool
    in_row_order: bool  # the times are the rows' positions
    notes: list[str]


def read_rating_files(
    spec: DataSpec, folds: Sequence[FoldSpec], overlap: Overlap, reader: Reader
) -> RatingFiles:
    files = {(-1, "ratings"): spec.ratings} if spec.ratings is not None else {}
    files |= {(n, part): file for n, fold in enumerate(folds) for part, file in fold.files.items()}
    tables = {place: read_ratings(reader, file, place[1]) for place, file in files.items()}
    has_values = _check_tables(tables, spec)
    numbering = _numbering(list(tables.values()))
    pa.default_memory_pool().release_unused()

    parts, notes = {}, []
    for (place, table), offset in zip(tables.items(), numbering.offsets, strict=True):
        reader.progress(f"sorting {table.source.label}")
        pairs = sorted_pairs(table, numbering, offset)
        if files[place].row_order:
            pairs.time = cast(pairs.origin, np.float64)
        pairs = without_repeats(pairs, spec.duplicates, spec.zeros == "unrated", numbering)
        parts[place] = pairs
        if repeats := len(table.user) - len(pairs):
            how = "the same value" if spec.duplicates == "error" else f"kept: {spec.duplicates}"
            table.notes.append(f"{repeats:,} rows merged into another of their pair ({how})")
        if place[0] < 0 or spec.ratings is None:
            notes += table.notes
    if folds and spec.ratings is not None:
        notes.append(f"official folds: {', '.join(fold_names(folds))}")
    notes += oddities(numbering.users, "user") + oddities(numbering.items, "item")

    fold_keys = {}
    for number, name in enumerate(fold_names(folds)):
        own = {part: pairs for (fold, part), pairs in parts.items() if fold == number}
        notes += [f"fold {name!r}: {note}" for note in keep_apart(own, overlap, numbering)]
        fold_keys[name] = {part: pairs.key for part, pairs in own.items()}
    pairs = union(list(parts.values()), numbering)
    in_row_order = any(file.row_order for file in files.values())
    return RatingFiles(pairs, fold_keys, numbering, has_values, in_row_order, notes)


def _check_tables(tables: dict[Place, RatingsTable], spec: DataSpec) -> bool:
    """Whether the tables have values. They must all agree on that."""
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
    if has_values and spec.zeros is None:
        columns = [table.value for table in tables.values() if table.value is not None]
        check_zeros_are_values(columns, first.source.label if len(tables) == 1 else "the folds")
    return has_values


def _numbering(tables: list[RatingsTable]) -> Numbering:
    sizes = [len(table.user) for table in tables]
    if sum(sizes) > limits.MAX_RATINGS:
        raise InputError(f"the folds' files are above the limit of {limits.MAX_RATINGS:,} rows")
    return Numbering(
        sorted_ids(table.user.dictionary for table in tables),
        sorted_ids(table.item.dictionary for table in tables),
        [table.source for table in tables],
        np.cumsum([0, *sizes[:-1]]),
    )
