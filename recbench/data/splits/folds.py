"""Splits that come as files: their names, and the checks that keep their parts apart."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from recbench.common.bands import bands, positions_of
from recbench.common.errors import InputError
from recbench.common.on_disk import joined
from recbench.data.event_table import EventTable, Numbering
from recbench.data.ids import examples, loosely
from recbench.data.readers.ratings import RatingsTable
from recbench.data.readers.streams import unpacked_name
from recbench.data.spec import FoldSpec, Overlap


def fold_names(folds: Sequence[FoldSpec]) -> list[str]:
    """The given names or the train files' stems, numbered if any two are alike."""
    stems = [fold.name or _stem(fold.train.path) for fold in folds]
    if max(Counter(stem.casefold() for stem in stems).values(), default=1) == 1:
        return stems
    return [
        f"{stem}{number}" if stem == "fold" else f"{stem}-{number}"
        for number, stem in enumerate(stems, 1)
    ]


def _stem(path: object) -> str:
    return unpacked_name(Path(path)).stem if isinstance(path, str) else "fold"


def check_ids_match(train: RatingsTable, held_out: RatingsTable) -> list[str]:
    """Refuse a held-out table that shares no id with training; note one that is wholly cold."""
    unmatched = {}
    for role in ("user", "item"):
        known, asked = getattr(train, role).dictionary, getattr(held_out, role).dictionary
        if not pc.is_in(asked, known).true_count:
            unmatched[role] = known, asked
    for role, (known, asked) in unmatched.items():
        if len(unmatched) == 2 or pc.is_in(loosely(asked), loosely(known)).true_count:
            raise InputError(
                f"no {role} in {held_out.source.label} ({examples(asked)}) is in "
                f"{train.source.label} ({examples(known)}); ids are text, so check their "
                "spelling and the order of the columns"
            )
    return [f"every {role} in {held_out.source.form} is new to training" for role in unmatched]


def separate_parts(
    parts: dict[str, EventTable], overlap: Overlap, numbering: Numbering
) -> list[str]:
    """Refuse pairs that two parts of a fold share, or drop them from the later part and say so."""
    notes = []
    for (earlier, one), (later, other) in combinations(parts.items(), 2):
        shared = rows_of(other.key, one.key)
        if not len(shared):
            continue
        if overlap == "error" or len(shared) == len(other):
            key = one.key[shared[0]]
            fix = f'say `overlap = "drop"` under [split] to leave them out of the {later} rows'
            fix += ', or `seen = "allowed"` under [evaluate] if they are repeats that count'
            raise InputError(
                f"{numbering.where(other.origin[np.searchsorted(other.key, key)])}: "
                f"{numbering.pair(key)} are also in {numbering.where(one.origin[shared[0]])}; "
                f"a pair belongs to one file of a fold, and these share {len(shared):,}; "
                + (fix if len(shared) < len(other) else f"that is all of the {later} rows")
            )
        is_own = np.ones(len(other), bool)
        is_own[rows_of(one.key, other.key)] = False
        other.keep(positions_of(is_own))
        notes.append(f"{len(shared):,} {later} rows left out, whose pairs are also in {earlier}")
    return notes


def rows_of(part: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The positions in `keys` of those of the keys `part` that the filters kept."""

    def of_band(wanted: np.ndarray) -> np.ndarray:
        positions = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return positions[keys[positions] == wanted].astype(np.int32)

    return joined(map(of_band, bands(part)))
