"""A fit's scores against its saved tables, and against its lists and predictions on the data."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from math import isclose, sqrt
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recbench.saved.folder import RECORD_FILE, TABLE_FILES, FitFolder
from recbench.saved.records import MetricRecord
from recbench.study.planning.task import Task
from recbench.study.running.assessment import rescored

_ROUNDING = 1e-9  # sums may be taken in another order


def batches(fit: FitFolder, table: str) -> Iterator[pd.DataFrame]:
    """A Parquet table, which may be too long to hold at once."""
    if (name := TABLE_FILES[table]) in fit.checksums:
        with pq.ParquetFile(fit.path / name) as file:
            yield from (batch.to_pandas() for batch in file.iter_batches(use_threads=False))


def pooling_differences(fit: FitFolder, metrics: Mapping[str, MetricRecord]) -> Iterator[str]:
    """Between the scores and what the saved users and predictions add up to, with no data."""
    totals: dict[str, float] = defaultdict(float)
    for batch in batches(fit, "users"):
        for column in batch.columns.drop("user"):
            totals[column] += batch[column].sum()
    pooled = {}
    for column, metric in metrics.items():
        if count := totals[f"{column}:count"]:
            mean = totals[f"{column}:sum"] / count
            pooled[column] = sqrt(mean) if metric.pooling == "root-mean" else mean
    yield from _differences(fit, pooled, f"{TABLE_FILES['users']} gives")
    sums = np.zeros(3)
    for batch in batches(fit, "predictions"):
        errors = (batch["value"] - batch["prediction"]).abs().to_numpy()
        sums += len(errors), errors.sum(), errors @ errors
    errors = {"mae": sums[1] / sums[0], "rmse": sqrt(sums[2] / sums[0])} if sums[0] else {}
    yield from _differences(fit, errors, f"{TABLE_FILES['predictions']} gives")


def rescoring_differences(
    fit: FitFolder, task: Task, is_left_out: Callable[[str], bool]
) -> Iterator[str]:
    """Between the scores and those that the saved lists and predictions get on the test rows."""
    record, tables = rescored(task, FitFolder(fit.path))  # it changes that folder's record
    scores = dict.fromkeys(fit.record.scores) | record.scores
    files = [TABLE_FILES[t] for t in ("lists", "predictions") if TABLE_FILES[t] in fit.checksums]
    source = f"{' and '.join(files) or 'its files'} on the test rows give"
    wanted = {column: value for column, value in scores.items() if not is_left_out(column)}
    if differences := list(_differences(fit, wanted, source)):
        yield from differences
        return
    for name in ("users", "items", "groups"):
        if (table := getattr(tables, name)) is not None and len(table):
            saved = TABLE_FILES[name] in fit.checksums
            if not (saved and _is_same(fit, name, table, is_left_out)):
                yield f"{TABLE_FILES[name]} is not what {source}"


def _differences(fit: FitFolder, wanted: Mapping[str, Any], source: str) -> Iterator[str]:
    """One line, for the first score that differs."""
    scores = fit.record.scores
    other = [
        column
        for column, value in wanted.items()
        if None in (value, own := scores.get(column))
        or not isclose(own, value, rel_tol=_ROUNDING, abs_tol=_ROUNDING)  # type: ignore[arg-type]
    ]
    for column in other[:1]:
        more = f" (and {len(other) - 1} more scores)" * (len(other) > 1)
        yield (
            f"{RECORD_FILE} has {column} {_shown(scores.get(column))}, but {source} "
            f"{_shown(wanted[column])}{more}"
        )


def _shown(score: float | None) -> str:
    return "none" if score is None else f"{score:.10g}"


def _is_same(fit: FitFolder, name: str, table: Any, is_left_out: Callable[[str], bool]) -> bool:
    if isinstance(table, bytes):  # a column at a time, since it has two for each score
        files = pq.ParquetFile(fit.path / TABLE_FILES[name]), pq.ParquetFile(pa.BufferReader(table))
        columns = [c for c in files[1].schema_arrow.names if not is_left_out(c)]
        pairs: Any = ([file.read([c]).to_pandas().get(c) for file in files] for c in columns)
    else:
        saved = fit.table(name)
        assert saved is not None
        if "metric" in saved:
            saved, table = (t[~t["metric"].map(is_left_out)] for t in (saved, table))
        pairs = ((saved.get(c), table[c]) for c in table if not is_left_out(c))
    return all(
        old is not None and len(old) == len(new) and _are_equal(old, new) for old, new in pairs
    )


def _are_equal(old: pd.Series, new: pd.Series) -> bool:
    if old.dtype.kind in "iuf":
        return np.allclose(old, new.astype(float), _ROUNDING, _ROUNDING, equal_nan=True)
    return old.tolist() == new.tolist()
