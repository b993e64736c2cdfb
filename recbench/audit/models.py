"""A fit's lists and predictions against what its saved model gives. This needs no data."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from recbench.audit.findings import Findings
from recbench.audit.scores import batches
from recbench.blocks.engine import Engine
from recbench.blocks.memory import MemoryPlan
from recbench.common.bands import slices
from recbench.evaluation.ranking import top_k
from recbench.saved.folder import ARRAYS_FILE, TABLE_FILES, FitFolder
from recbench.serving.model import FittedModel
from recbench.serving.pairs import pair_numbers

_ROUNDING = 1e-4  # of the largest score: another processor adds float32 numbers in another order
_SCORES_AT_ONCE = 1 << 22


def model_differences(
    found: Findings, fit: FitFolder, model: FittedModel, plan: MemoryPlan
) -> Iterator[str]:
    for batch in batches(fit, "predictions"):
        own = model.predict(batch)["prediction"].to_numpy()
        other = ~np.isclose(batch["prediction"], own, 0, _ROUNDING * np.abs(own).max())
        if other.any():
            user, item = batch.loc[other.argmax(), ["user", "item"]]
            yield (
                f"{TABLE_FILES['predictions']} is not what {ARRAYS_FILE} predicts, first for "
                f"user {user!r} and item {item!r}"
            )
            break
    if (table := fit.table("lists")) is None or table.empty:
        return
    user, item = pair_numbers(table, model.users, model.items)
    users, rows = np.unique(user, return_inverse=True)
    lists = np.full((len(users), fit.record.list_length), -1, np.int32)
    lists[rows, table["rank"].to_numpy() - 1] = item
    masked = sparse.csr_array(model.seen.shape) if model.allows_seen else model.seen
    best, doubtful = None, np.arange(len(users))
    if fit.record.list_items in ("all", "all, seen allowed"):  # else only their order is known
        with Engine(plan.workers) as engine:
            items, best = top_k(
                model.ranker, masked, users, lists.shape[1],
                engine=engine, seed=model.seed, memory_bytes=plan.ranking_bytes,
            )  # fmt: skip
        doubtful = np.flatnonzero((items != lists).any(axis=1))
    for band in slices(len(doubtful), _SCORES_AT_ONCE // len(model.items) + 1):
        some = doubtful[band]
        scores = np.array(model.ranker.score_users(users[some]), np.float64)
        if best is not None:
            scores[masked[users[some]].tocoo().coords] = -np.inf
        if (wrong := _is_wrong(lists[some], scores, None if best is None else best[some])).any():
            yield (
                f"{TABLE_FILES['lists']} is not what {ARRAYS_FILE} ranks, first for user "
                f"{model.users.ids[users[some][wrong.argmax()]]!r}"
            )
            return
    if best is not None and len(doubtful):
        found.unchecked.append(
            f"runs/{fit.record.run}: in {len(doubtful):,} of its lists, the order of items whose "
            "scores are equal but for rounding. The saved model now gives another"
        )


def _is_wrong(lists: np.ndarray, scores: np.ndarray, best: np.ndarray | None) -> np.ndarray:
    """For each list, whether it repeats an item, or its scores are not the `best` ones in order."""
    own = np.where(lists >= 0, np.take_along_axis(scores, lists, axis=1), -np.inf)
    best = -np.sort(-own, axis=1) if best is None else best
    scale = np.abs(np.where(np.isfinite(best), best, 0)).max(axis=1, keepdims=True)
    in_order = np.sort(lists, axis=1)
    repeats = (in_order[:, 1:] == in_order[:, :-1]) & (in_order[:, 1:] >= 0)
    return ~np.isclose(own, best, 0, _ROUNDING * scale).all(axis=1) | repeats.any(axis=1)
