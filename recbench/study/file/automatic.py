"""The runs that a study gets when it lists none."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from recbench.common.bands import count_where, extremes, occurrences
from recbench.data.dataset import Dataset
from recbench.study.file.source import Study
from recbench.study.file.spec import StudySpec

# Sizes up to which each part keeps a first run within minutes.
_MOST_RATINGS_FOR_SEVERAL_SPLITS = 200_000
_MOST_RATINGS_IN_MEMORY = 4_000_000  # above this, only models that leave them on disk
_MOST_CELLS_FOR_SMOOTHING = 500_000_000  # in any of the user and item matrices
_MOST_CELLS_FOR_RANKING = 5_000_000_000
_MOST_ITEM_PAIRS = 30_000_000_000
_MOST_ITEMS_FOR_EASE = 15_000


def with_data(study: Study, load: Callable[[Study], Dataset]) -> tuple[Study, Dataset]:
    """The study's data, and the study with the runs and the split that the data calls for."""
    if study.spec.runs:
        return study, load(study)
    dataset = load(study := replace(study, tables={}))
    study = with_default_runs(study, dataset)
    if is_event_log(study, dataset) and dataset.log.place is None:  # order was not kept
        del dataset
        dataset = load(study)
    return replace(study, tables=None), dataset


def with_default_runs(study: Study, dataset: Dataset) -> Study:
    users, items = len(dataset.users), len(dataset.items)
    in_memory = len(dataset.rows) <= _MOST_RATINGS_IN_MEMORY
    smooths = in_memory and max(users, items) ** 2 <= _MOST_CELLS_FOR_SMOOTHING
    is_log = is_event_log(study, dataset)
    ranks = is_log or dataset.implicit or users * items <= _MOST_CELLS_FOR_RANKING
    runs: list[dict[str, Any]] = []
    if not (dataset.implicit or is_log):
        names = ["global-mean", "user-mean", "item-mean", "baseline", "mf", "mf-residual"]
        runs += [{"model": name} for name in names + ["ssvd", "ssvd-residual"] * smooths]
    if ranks:
        runs += [{"model": "popularity"}, {"model": "mf-implicit"}]
    if ranks and (in_memory or _item_pairs(dataset) <= _MOST_ITEM_PAIRS):
        runs += [{"model": "item-knn", "params": {"feedback": "implicit"}}, {"model": "rp3beta"}]
    if is_log:
        names = ["ease"] * (in_memory and items <= _MOST_ITEMS_FOR_EASE)
        names += ["markov", "sequential-rules", "pctm", *["smooth-transitions"] * in_memory]
        runs += [{"model": name} for name in names]
    seeds = [0, 1, 2] if len(dataset.rows) <= _MOST_RATINGS_FOR_SEVERAL_SPLITS else [0]
    own = {key: getattr(study.spec, key) for key in study.spec.model_fields_set}
    defaults: dict[str, Any] = {"stop": {"tolerance": 1e-3}}
    if is_log and (ratings := study.spec.data.ratings):
        # Rows in order may stand user by user, so only real times are cut.
        defaults["split"] = {"kind": "next-item"} | ({} if ratings.row_order else {"cut": 0.9})
    elif study.is_bare_data:
        defaults["split"] = {"kind": "random", "test": 0.2, "seeds": seeds}
    evaluate = ({"k": [10]} if ranks else {}) | study.spec.evaluate.model_dump(exclude_unset=True)
    spec = StudySpec.parse(defaults | own | {"evaluate": evaluate, "runs": runs}, study.argument)
    return replace(study, spec=spec)


def _item_pairs(dataset: Dataset) -> float:
    """The pairs of items within each user's rows, all of which a search for neighbours visits."""
    return float(np.square(occurrences(dataset.rows.user, len(dataset.users)), dtype=float).sum())


def is_event_log(study: Study, dataset: Dataset) -> bool:
    """It has an order, and its values are no ratings: absent, counts, or weights of events."""
    rows, data = dataset.rows, study.spec.data
    if rows.time is None or not np.ptp(extremes(rows.time)):
        return False
    if dataset.implicit or data.values or data.duplicates == "sum":
        return True
    mostly_once = 2 * count_where(lambda raw: raw == 1, rows.raw) > len(rows)
    return looks_like_counts(dataset) or (mostly_once and extremes(rows.raw)[0] == 1)


def looks_like_counts(dataset: Dataset) -> bool:
    """Positive values so skewed that a few rows would decide the RMSE."""
    values = dataset.rows.value
    low, high = extremes(values)
    return bool(low > 0 and high > 20 * low and high > 20 * np.median(values))
