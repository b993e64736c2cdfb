"""From a `[data]` table to a `Dataset`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from recbench import registry
from recbench.common import limits
from recbench.common.bands import (
    bands,
    count_where,
    is_ascending,
    is_in_sorted,
    occurrences,
    positions_of,
    take,
)
from recbench.common.errors import InputError
from recbench.data.dataset import Dataset, Events, Rows, Split
from recbench.data.event_table import EventTable, Numbering
from recbench.data.file_spec import FileSpec
from recbench.data.filters import apply_filters, filter_events
from recbench.data.ids import positions_in, sorted_ids
from recbench.data.negative_files import read_negatives
from recbench.data.rating_files import Keep, read_rating_files
from recbench.data.readers.tables import Reader
from recbench.data.readers.times import in_seconds
from recbench.data.sequences import number_events
from recbench.data.side import SideData
from recbench.data.spec import DataSpec, FoldSpec, Overlap
from recbench.data.splits.negatives import with_negatives
from recbench.data.summary import summarise
from recbench.data.values import ValueRules

_PREPARATION = (
    *("values", "duplicates", "zeros", "unrated", "missing_ids", "binarize"),
    *("k_core", "subsample", "include_unrated"),
)


def load_dataset(
    spec: DataSpec,
    *,
    base: Path,
    data_dir: Path | None,
    folds: Sequence[FoldSpec] = (),
    overlap: Overlap = "error",
    events: bool = False,
    order: bool = False,
    repeats_count: bool = False,
    negatives: FileSpec | None = None,
    memory: int | None = None,
    workers: int = 1,
    progress: Callable[[str], None] = lambda text: None,
    tables: dict | None = None,
) -> Dataset:
    """Read, check and number the data.

    The steps are: merge repeated pairs, binarise, k-core, subsample, transform, add side data.
    With `folds`, the rows are the union of their files. Paths are relative to `base`; named data
    sets are looked for in `data_dir`, and downloaded if it is None. With `events`, a log in which
    pairs repeat is kept beside its pairs, for a split by time to divide. With `order`, each event
    that has a time gets its place among its user's, which changes no hash. With
    `repeats_count`, a held-out file may repeat a training pair, and so may a negative.
    `tables` keeps the parsed ratings for the next call with the same files.
    """
    if folds and spec.ratings is not None:
        raise InputError("[data]: given folds hold all the ratings, so leave `ratings` out")
    if len(folds) > limits.MAX_SPLITS:
        raise InputError(f"{len(folds):,} folds are above the limit of {limits.MAX_SPLITS:,}")
    if len({fold.negatives is None for fold in folds}) > 1:
        raise InputError("[split]: give `negatives` for every fold or for none, so scores compare")
    spec, official = _resolve_name(spec, data_dir)
    if folds:
        spec = spec.model_copy(update={"ratings": None})
    elif spec.ratings is None and not official:
        raise InputError('[data] needs `ratings = "FILE"`, or a `name` such as "lastfm"')
    reader = Reader(Path(base), memory, workers, progress, tables)
    keep = Keep(events, order, repeats_count, overlap)
    dataset = _load(spec, list(folds or official), reader, keep, negatives)
    pa.default_memory_pool().release_unused()
    for split in dataset.folds if folds else ():
        if empty := _empty_part(split):
            raise InputError(
                f"fold {split.name!r} has no {empty} rows left after `binarize`, `k_core` or "
                "`subsample`; loosen them"
            )
    return replace(dataset, folds=tuple(fold for fold in dataset.folds if not _empty_part(fold)))


def _resolve_name(spec: DataSpec, data_dir: Path | None) -> tuple[DataSpec, Sequence[FoldSpec]]:
    folds: Sequence[FoldSpec] = ()
    if spec.name is not None:
        resolved = registry.datasets.get(spec.name)(spec, data_dir)
        filled, folds = resolved if isinstance(resolved, tuple) else (resolved, ())
        spec = filled.model_copy(update={"name": spec.name})
    # A copy made with `model_copy` was not validated, so it may hold bare paths and frames.
    return spec.with_defaults(), folds


def _load(
    spec: DataSpec, folds: list[FoldSpec], reader: Reader, keep: Keep, negatives: FileSpec | None
) -> Dataset:
    files = read_rating_files(spec, folds, reader, keep)
    table, numbering, in_row_order = files.pairs, files.numbering, files.in_row_order
    reader.progress("filtering and numbering the ratings")
    notes = files.notes + apply_filters(table, spec, (len(numbering.users), len(numbering.items)))
    if files.ordered is not None:
        files.ordered.keep(positions_of(is_in_sorted(files.ordered.key, table.key)))
    if files.events is not None:
        filter_events(files.events, table, spec, len(numbering.items))
    rules = _settled_rules(spec.value_rules, table, files.events, numbering)
    splits = [
        Split(name, **{part: files.positions(file) for part, file in fold.items()})  # type: ignore[arg-type]
        for name, fold in files.folds.items()
    ]
    if has_events := files.events is not None:
        table = files.events or table

    side_data = SideData(spec, {"user": numbering.users, "item": numbering.items})
    side_data.read(reader)
    ordered = None
    if files.ordered is not None:
        ordered, _ = _in_id_order(_rows(files.ordered, side_data, places=True)[0], [])
    rows, user_ids, item_ids = _rows(table, side_data, keep.order and ordered is None)
    del files, table
    if not has_events:
        rows = replace(rows, value=rules.transformed(rows.raw))
    rows, splits = _in_id_order(rows, splits)
    if events := Events(rows, rules) if has_events else None:
        ordered, rows = None if rows.place is None else rows, events.pairs()
    settings = spec.model_dump(mode="json", include=set(_PREPARATION), exclude_defaults=True)
    first = spec.ratings or folds[0].train
    dataset = Dataset(
        name=spec.name or (Path(first.path).name if isinstance(first.path, str) else "data"),
        rows=rows,
        users=side_data.side("user", user_ids, item_ids),
        items=side_data.side("item", item_ids, user_ids),
        transform=rules.transform,
        implicit=rules.implicit,
        keep_all_tags=spec.tag_rows == "all",
        folds=tuple(splits),
        zeros_unrated=rules.unrated == 0,
        unrated=rules.unrated or None,
        events=events,
        ordered=ordered,
        tag_sources=(len(spec.tag_files("user")), len(spec.tag_files("item"))),
        tag_time_doubt=side_data.time_doubt(rows.time, in_row_order),
        preparation={key: settings[key] for key in _PREPARATION if key in settings},
    )
    for number, (fold, split) in enumerate(zip(folds, dataset.folds, strict=False)):
        if fold.negatives is not None and negatives is None and not _empty_part(split):
            listed = read_negatives(fold.negatives, dataset, numbering, reader, keep.seen)
            splits[number], said = with_negatives(split, listed, dataset)
            notes += [f"fold {split.name!r}: {note}" for note in said]
    if negatives is not None:
        listed = read_negatives(negatives, dataset, numbering, reader, keep.seen)
        dataset = replace(dataset, negatives=listed)
    notes += [summarise(dataset, spec), *side_data.notes]
    return replace(dataset, folds=tuple(splits), notes=tuple(notes))


def _settled_rules(
    rules: ValueRules, pairs: EventTable, events: EventTable | None, numbering: Numbering
) -> ValueRules:
    """The rules once the values are known. Data whose ratings are all equal is implicit."""
    values = (events or pairs).value
    if events is None and not count_where(rules.is_unrated, values):
        rules = replace(rules, unrated=None)
    rated = (band[~rules.is_unrated(band)] for band in bands(values))
    varies = len({end for band in rated if len(band) for end in (band.min(), band.max())}) > 1
    # Totals that are equal over the whole log still differ between the sides of a split.
    if rules.implicit or not (varies or (events and rules.duplicates == "sum")):
        return replace(rules, implicit=True, transform="none")
    if len(outside := rules.outside_transform(pairs.value)):
        row = outside[pairs.origin[outside].argmin()]
        fix = '"log1p"' if pairs.value[outside].min() > -1 else '"none"'
        raise InputError(
            f"{numbering.where(pairs.origin[row])}: {rules.transform} needs values above "
            f"{rules.floor}, not {pairs.value[row]:g}; remove such rows ({len(outside):,}) or use "
            f"`transform = {fix}`"
        )
    return rules


def _rows(table: EventTable, side_data: SideData, places: bool) -> tuple[Rows, pa.Array, pa.Array]:
    """The table with its final numbers and raw values, and the ids of its users and items."""
    user, item = table.users_and_items(len(side_data.rated["item"]))
    time = nanoseconds = place = None
    if table.time is not None:
        time = in_seconds(table.time)
        nanoseconds = None if time is table.time else table.time
        place = number_events(user, table.time, table.origin) if places else None
    user, user_ids = _renumber(user, "user", side_data)
    item, item_ids = _renumber(item, "item", side_data)
    return Rows(user, item, table.value, table.value, time, nanoseconds, place), user_ids, item_ids


def _renumber(numbers: np.ndarray, role: str, side_data: SideData) -> tuple[np.ndarray, pa.Array]:
    """Numbers among the ids that the filters left and that `include_unrated` adds."""
    rated = side_data.rated[role]
    is_left = occurrences(numbers, len(rated)) > 0
    added = side_data.unrated(role) if side_data.spec.include_unrated else []
    if is_left.all() and not added:
        return numbers, rated
    ids = sorted_ids([rated.filter(is_left), *added])
    return take(positions_in(ids, rated), numbers), ids


def _in_id_order(rows: Rows, splits: list[Split]) -> tuple[Rows, list[Split]]:
    """Sorted again, since gaining or losing one id that is no integer reorders all the others."""
    if is_ascending(key := rows.keys()):
        return rows, splits
    order = np.argsort(key, kind="stable").astype(np.int32)
    moved = np.argsort(order).astype(np.int32)
    splits = [split.mapped(lambda part: np.sort(moved[part])) for split in splits]
    return rows.take(order), splits


def _empty_part(split: Split) -> str | None:
    parts = {"train": split.train, "test": split.test, "validation": split.validation}
    return next((name for name, rows in parts.items() if rows is not None and not len(rows)), None)
