"""Splits as files, so that another tool can train on exactly what recbench's models see."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from recbench.common.text import defuse, long_csv_bytes
from recbench.data.dataset import Dataset, Rows, Side, Split
from recbench.data.training import Training, training_of


def split_files(
    dataset: Dataset,
    splits: Iterable[Split],
    candidates_of: Callable[[Split], sparse.csr_array | None] = lambda split: None,
) -> Iterator[tuple[str, bytes]]:
    """(relative path, content) of each file: a folder per split, each table as CSV and Parquet.

    Parquet holds every id exactly. So does CSV, except that an id which a spreadsheet would run
    as a formula gets a leading apostrophe. Where a study reads order, the rows are events, with
    each user's oldest first.
    """
    for split in splits:
        for name, table in _tables(dataset, split, candidates_of(split)):
            yield f"{split.name}/{name}.csv", long_csv_bytes(table, safe=defuse)
            yield f"{split.name}/{name}.parquet", _parquet(table)


def _tables(
    dataset: Dataset, split: Split, candidates: sparse.csr_array | None
) -> Iterator[tuple[str, pd.DataFrame]]:
    train = training_of(dataset, split)
    parts = {name: getattr(split, name) for name in ("train", "test", "validation", "history")}
    if own := split.tuning:
        parts |= {"tuning/train": own.train, "tuning/validation": own.test}
        parts["tuning/history"] = own.history
    for name, part in parts.items():
        if (part is not None and len(part)) or name == "test":
            rows, events = dataset.take(part), dataset.in_order(part)
            yield name, _ratings(train, rows if events is None else events.of_pairs(rows))
    if candidates is not None:
        user, item = candidates.sorted_indices().nonzero()  # so the order gives no test item away
        pairs = {"user": _ids(train.users.ids, user), "item": _ids(train.items.ids, item)}
        yield "candidates", pd.DataFrame(pairs)
    yield from _side_tables("user", train.users)
    yield from _side_tables("item", train.items)


def _ratings(train: Training, rows: Rows) -> pd.DataFrame:
    if train.implicit:
        value = train.is_positive(rows).astype(np.float64)
    else:
        value = np.where(train.is_rated(rows), rows.value, np.nan)
    columns = {
        "user": _ids(train.users.ids, rows.user),
        "item": _ids(train.items.ids, rows.item),
        "value": value,
    }
    table = pd.DataFrame(
        columns if rows.time is None else columns | {"time": rows.time}, copy=False
    )
    if rows.place is None:
        return table
    return table.assign(position=rows.place).iloc[np.lexsort((rows.place, rows.user))]


def _side_tables(entity: str, side: Side) -> Iterator[tuple[str, pd.DataFrame]]:
    yield f"{entity}s", pd.DataFrame({entity: _ids(side.ids, np.arange(len(side)))})
    if side.links is not None:
        source, target = side.links.nonzero()
        links = {entity: _ids(side.ids, source), "linked": _ids(side.ids, target)}
        yield f"{entity}_links", pd.DataFrame(links)
    if side.tags is not None and side.tag_matrix is not None:
        owner, tag = side.tag_matrix.nonzero()
        tags = {entity: _ids(side.ids, owner), "tag": _ids(side.tags.ids, tag)}
        yield f"{entity}_tags", pd.DataFrame(tags)
    if side.features is not None:
        described = np.flatnonzero(~np.isnan(side.features).all(axis=1))
        features = {f"feature{n}": column for n, column in enumerate(side.features[described].T, 1)}
        yield f"{entity}_features", pd.DataFrame({entity: _ids(side.ids, described), **features})


def _ids(ids: np.ndarray, numbers: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(numbers, ids)


def _parquet(table: pd.DataFrame) -> bytes:
    as_text = dict.fromkeys(table.select_dtypes("category"), "string[pyarrow]")
    return table.astype(as_text).to_parquet(index=False)
