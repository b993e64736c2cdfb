"""From a `[data]` table to a `Dataset`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from recbench import registry
from recbench.common import limits
from recbench.common.bands import is_ascending, map_bands, occurrences, take
from recbench.common.errors import InputError
from recbench.data.dataset import Dataset, Rows, Split
from recbench.data.filters import apply_filters
from recbench.data.ids import positions_in, sorted_ids
from recbench.data.negative_files import with_negatives
from recbench.data.rating_files import read_rating_files
from recbench.data.readers.tables import Reader
from recbench.data.readers.times import in_seconds
from recbench.data.side import SideData
from recbench.data.spec import DataSpec, FoldSpec, Overlap
from recbench.data.splits.folds import rows_of
from recbench.data.summary import summarise
from recbench.data.values import values_of

_PREPARATION = ("duplicates", "zeros", "binarize", "k_core", "subsample", "include_unrated")


def load_dataset(
    spec: DataSpec,
    *,
    base: Path,
    data_dir: Path | None,
    folds: Sequence[FoldSpec] = (),
    overlap: Overlap = "error",
    memory: int | None = None,
    workers: int = 1,
    progress: Callable[[str], None] = lambda text: None,
) -> Dataset:
    """Read, check and number the data.

    The steps are: merge repeated pairs, binarise, k-core, subsample, transform, add side data.
    With `folds`, the rows are the union of their files. Paths are relative to `base`; named data
    sets are looked for in `data_dir`, and downloaded if it is None.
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
    reader = Reader(Path(base), memory, workers, progress)
    dataset = _load(spec, list(folds or official), overlap, reader)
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


def _load(spec: DataSpec, folds: list[FoldSpec], overlap: Overlap, reader: Reader) -> Dataset:
    files = read_rating_files(spec, folds, overlap, reader)
    pairs, numbering, in_row_order = files.pairs, files.numbering, files.in_row_order
    reader.progress("filtering and numbering the ratings")
    notes = files.notes + apply_filters(pairs, spec, (len(numbering.users), len(numbering.items)))
    values = values_of(pairs, spec, files.has_values, numbering)

    side_data = SideData(spec, {"user": numbering.users, "item": numbering.items})
    side_data.read(reader)
    user, item = pairs.users_and_items(len(numbering.items))
    user, user_ids = _renumber(user, "user", side_data)
    item, item_ids = _renumber(item, "item", side_data)
    time = None if pairs.time is None else in_seconds(pairs.time)
    nanoseconds = None if time is pairs.time else pairs.time
    rows = Rows(user, item, values.value, pairs.value, time, nanoseconds)
    splits = [
        Split(name, **{part: rows_of(keys, pairs.key) for part, keys in fold.items()})  # type: ignore[arg-type]
        for name, fold in files.folds.items()
    ]
    del files, pairs
    rows, splits = _in_id_order(rows, splits)
    settings = spec.model_dump(mode="json", include=set(_PREPARATION), exclude_defaults=True)
    first = spec.ratings or folds[0].train
    dataset = Dataset(
        name=spec.name or (Path(first.path).name if isinstance(first.path, str) else "data"),
        rows=rows,
        users=side_data.side("user", user_ids, item_ids),
        items=side_data.side("item", item_ids, user_ids),
        transform=values.transform,
        implicit=values.implicit,
        keep_all_tags=spec.tag_rows == "all",
        folds=tuple(splits),
        zeros_unrated=values.zeros_unrated,
        tag_time_doubt=side_data.time_doubt(rows.time, in_row_order),
        preparation={key: settings[key] for key in _PREPARATION if key in settings},
    )
    for number, (fold, split) in enumerate(zip(folds, dataset.folds, strict=True)):
        if fold.negatives is not None and not _empty_part(split):
            splits[number], said = with_negatives(split, fold.negatives, dataset, numbering, reader)
            notes += said
    notes += [summarise(dataset, spec), *side_data.notes]
    return replace(dataset, folds=tuple(splits), notes=tuple(notes))


def _renumber(numbers: np.ndarray, role: str, side_data: SideData) -> tuple[np.ndarray, pa.Array]:
    """Numbers among the ids that the filters left and that `include_unrated` adds."""
    rated = side_data.rated[role]
    left = rated.filter(occurrences(numbers, len(rated)) > 0)
    ids = sorted_ids([left, *(side_data.unrated(role) if side_data.spec.include_unrated else [])])
    return take(positions_in(ids, rated), numbers), ids


def _in_id_order(rows: Rows, splits: list[Split]) -> tuple[Rows, list[Split]]:
    """Gaining or losing one id that is no integer changes the order of all the others."""
    key = map_bands(lambda user, item: (user.astype(np.int64) << 32) + item, rows.user, rows.item)
    if is_ascending(key):
        return rows, splits
    order = np.argsort(key).astype(np.int32)
    moved = np.empty_like(order)
    moved[order] = np.arange(len(order), dtype=np.int32)
    return rows.take(order), [
        Split(
            split.name,
            np.sort(moved[split.train]),
            np.sort(moved[split.test]),
            None if split.validation is None else np.sort(moved[split.validation]),
        )
        for split in splits
    ]


def _empty_part(split: Split) -> str | None:
    parts = {"train": split.train, "test": split.test, "validation": split.validation}
    return next((name for name, rows in parts.items() if rows is not None and not len(rows)), None)
