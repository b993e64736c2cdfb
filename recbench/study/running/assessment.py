"""Puts a fit's scores on the test rows into its record and tables."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recbench.blocks.workspace import Workspace
from recbench.common.bands import distinct, slices
from recbench.common.on_disk import joined, page_out
from recbench.evaluation.breakdowns import Breakdowns
from recbench.evaluation.parquet_bands import ParquetBands
from recbench.evaluation.predictions import rated_rows, value_range
from recbench.evaluation.protocol import CannotFoldIn, Protocol
from recbench.evaluation.scoring import Scores, rescore, score
from recbench.predictors.predictor import Predictor
from recbench.saved.arrays import NotSavable, packed_bytes
from recbench.saved.folder import TABLE_FILES, FitFolder
from recbench.saved.records import FitRecord, FitTables
from recbench.serving import recipe
from recbench.serving.storage import read_model
from recbench.study.planning.task import Task
from recbench.study.training.trainer import predicts_ratings

_ONLY_RANKS = "it only ranks, so it has no score without k = [10] under [evaluate]"
_SPARE_LENGTH = 100
_ROWS_AT_ONCE = 1 << 18  # of a table with ids, which take more memory than numbers
_SKIPPED = f"skipped, since {CannotFoldIn()}; its predictor needs `fold_in(self, histories)`"


def protocol_of(task: Task) -> Protocol:
    return Protocol.of_split(task.dataset, task.split, task.train, task.evaluate, task.study_seed)


def assess(
    task: Task, predictor: Predictor, workspace: Workspace, record: FitRecord, tables: FitTables
) -> None:
    """Score a fit that has just been made."""
    model, protocol, keep = task.run.model, protocol_of(task), _length_to_keep(predictor)
    breakdowns, started = _breakdowns(task, protocol), perf_counter()
    try:
        scores = score(
            predictor, task.train, task.test, task.evaluate, protocol=protocol, keep=keep,
            engine=workspace.engine, seed=task.seed, memory_bytes=workspace.plan.ranking_bytes,
            rate=predicts_ratings(model, task.dataset.implicit), rank=model.can_rank(),
            each_band=breakdowns.add,
        )  # fmt: skip
    except CannotFoldIn:  # a plug-in that did not say so beforehand
        scores = rescore(None, None, task.train, task.test, task.evaluate, protocol, breakdowns.add)
        record.notes.append(_SKIPPED)
    record.score_seconds = perf_counter() - started - breakdowns.seconds
    record.ranking = predictor.ranking
    if scores.predicted is not None:
        tables.predictions = _predictions_table(task, scores.predicted)
    if scores.lists is not None:
        record.list_length, tables.lists = scores.lists.shape[1], _lists_table(task, scores.lists)
        record.list_items = _candidates(task)
    _record_scores(task, scores, breakdowns, record, tables)


def _length_to_keep(predictor: Predictor) -> int:
    """If the model is not saved, longer lists let a larger cut-off be scored with no refit."""
    try:
        return _SPARE_LENGTH if packed_bytes(predictor) > recipe.MOST_SAVED_BYTES else 0
    except NotSavable:
        return _SPARE_LENGTH if predictor.ranking == "full" else 0


def can_reassess(task: Task, record: FitRecord) -> bool:
    """Whether a saved fit holds enough to be scored under the task's settings."""
    if record.status == "diverged" or record.ranking != "full":
        return False
    return _has_the_lists(task, record) or record.model_saved == "arrays"


def reassess(task: Task, folder: FitFolder, workspace: Workspace) -> tuple[FitRecord, FitTables]:
    """The record with new scores, and the tables that have changed."""
    record, tables = folder.record, FitTables()
    if not _has_the_lists(task, record):
        predictor = read_model(folder.path, [type(task.run.model).__module__]).predictor
        assess(task, predictor, workspace, record, tables)
        return record, tables
    return rescored(task, folder)


def rescored(task: Task, folder: FitFolder) -> tuple[FitRecord, FitTables]:
    """The same from the saved predictions and lists alone."""
    record, tables, protocol = folder.record, FitTables(), protocol_of(task)
    breakdowns = _breakdowns(task, protocol)
    scores = rescore(
        _saved_predictions(folder), _saved_lists(task, folder),
        task.train, task.test, task.evaluate, protocol, breakdowns.add,
    )  # fmt: skip
    _record_scores(task, scores, breakdowns, record, tables)
    return record, tables


def _breakdowns(task: Task, protocol: Protocol) -> Breakdowns:
    return Breakdowns(task.train, task.test, task.evaluate, protocol, task.split_kind.draws_items)


def _record_scores(
    task: Task, scores: Scores, breakdowns: Breakdowns, record: FitRecord, tables: FitTables
) -> None:
    record.scores, record.scoring_hash = scores.summary, task.scoring_key
    if len(task.test):
        tables.users, tables.groups = breakdowns.users.finish(), breakdowns.groups.frame()
        tables.items = breakdowns.items.frame() if breakdowns.items else None
    record.users_without_list = scores.users_without_list if record.ranking != "full" else 0
    notes = [note for note in record.notes if note != _ONLY_RANKS]
    record.notes = list(dict.fromkeys([*notes, *_remarks(task, scores)]))


def _remarks(task: Task, scores: Scores) -> Iterator[str]:
    if (predicted := scores.predicted) is None:
        if len(rated_rows(task.train, task.test)) and not task.evaluate.k:
            yield _ONLY_RANKS
        return
    if scores.summary["rmse"] == 0 and np.ptp(predicted) > 0:
        yield "every prediction equals its test value; it may have seen the test rows"
    elif task.evaluate.clip and (share := np.isin(predicted, value_range(task.train)).mean()) > 0.9:
        yield f"{share:.0%} of the predictions were clipped to an end of the training range"


def _has_the_lists(task: Task, record: FitRecord) -> bool:
    if not (task.evaluate.k and task.run.model.can_rank() and len(task.split.test)):
        return True
    length = min(max(task.evaluate.k), len(task.dataset.items))
    return record.list_length >= length and record.list_items == _candidates(task)


def _candidates(task: Task) -> str:
    """Lists that were chosen among other candidates are never scored again."""
    spec = task.evaluate
    seen = "seen allowed" * (spec.seen == "allowed")
    return ", ".join(filter(None, [spec.items, spec.negatives_text, seen]))


def _predictions_table(task: Task, predicted: np.ndarray) -> bytes | None:
    train, rated = task.train.for_model(rates=True), rated_rows(task.train, task.test)
    table = ParquetBands()
    for band in slices(len(rated), _ROWS_AT_ONCE):
        user, item = rated.user[band], rated.item[band]
        table.add(
            {
                "user": _ids(train.users.ids, user),
                "item": _ids(train.items.ids, item),
                "value": rated.value[band],
                "prediction": predicted[band],
                "user_ratings": train.user_counts[user].astype(np.int32),
                "item_ratings": train.item_counts[item].astype(np.int32),
            }
        )
        page_out()
    return table.finish()


def _lists_table(task: Task, lists: np.ndarray) -> bytes | None:
    users, table = distinct(task.test.user), ParquetBands()
    for band in slices(len(users), _ROWS_AT_ONCE // lists.shape[1] + 1):
        rows, places = np.nonzero(lists[band] >= 0)
        table.add(
            {
                "user": _ids(task.train.users.ids, users[band][rows]),
                "rank": (places + 1).astype(np.int32),
                "item": _ids(task.train.items.ids, lists[band][rows, places]),
            }
        )
        page_out()
    return table.finish()


def _ids(ids: np.ndarray, numbers: np.ndarray) -> pd.Categorical:
    occurs = np.bincount(numbers, minlength=len(ids)) > 0
    position = np.cumsum(occurs, dtype=np.int32) - 1
    return pd.Categorical.from_codes(position[numbers], pd.Index(ids[occurs], dtype="string"))


def _saved_predictions(folder: FitFolder) -> np.ndarray | None:
    if (name := TABLE_FILES["predictions"]) not in folder.checksums:
        return None
    with pq.ParquetFile(folder.intact(name)) as file:
        batches = file.iter_batches(columns=["prediction"], use_threads=False)
        return joined(batch["prediction"].to_numpy() for batch in batches)


def _saved_lists(task: Task, folder: FitFolder) -> np.ndarray | None:
    if (name := TABLE_FILES["lists"]) not in folder.checksums:
        return None
    users = pa.array(task.train.users.ids[distinct(task.test.user)], pa.large_string())
    items = pa.array(task.train.items.ids, pa.large_string())
    lists = np.full((len(users), folder.record.list_length), -1, np.int32)
    with pq.ParquetFile(folder.intact(name)) as file:
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            places = _positions(batch["user"], users), batch["rank"].to_numpy() - 1
            lists[places] = _positions(batch["item"], items)
    return lists


def _positions(some: pa.DictionaryArray, ids: pa.Array) -> np.ndarray:
    """Where these ids are among all `ids`. Only the few are put in a hash table."""
    codes = pc.index_in(ids, some.dictionary.cast(ids.type)).fill_null(-1).to_numpy()
    position = np.empty(len(some.dictionary), np.int32)
    position[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
    return position[some.indices.to_numpy()]
