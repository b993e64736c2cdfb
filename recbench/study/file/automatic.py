"""The runs that a study gets when it lists none."""

from dataclasses import replace
from typing import Any

import numpy as np

from recbench.common.bands import extremes
from recbench.data.dataset import Dataset
from recbench.study.file.source import Study
from recbench.study.file.spec import StudySpec

# Sizes up to which each part keeps a first run within minutes.
_MOST_RATINGS_FOR_SEVERAL_SPLITS = 200_000
_MOST_RATINGS_IN_MEMORY = 4_000_000  # above this, only models that leave them on disk
_MOST_CELLS_FOR_SMOOTHING = 500_000_000  # in any of the user and item matrices
_MOST_CELLS_FOR_RANKING = 5_000_000_000


def with_default_runs(study: Study, dataset: Dataset) -> Study:
    users, items = len(dataset.users), len(dataset.items)
    in_memory = len(dataset.rows) <= _MOST_RATINGS_IN_MEMORY
    smooths = in_memory and max(users, items) ** 2 <= _MOST_CELLS_FOR_SMOOTHING
    ranks = dataset.implicit or users * items <= _MOST_CELLS_FOR_RANKING
    runs: list[dict[str, Any]] = []
    if not dataset.implicit:
        names = ["global-mean", "user-mean", "item-mean", "baseline", "mf", "mf-residual"]
        runs += [{"model": name} for name in names + ["ssvd", "ssvd-residual"] * smooths]
    if ranks:
        runs += [{"model": "popularity"}, {"model": "mf-implicit"}]
    if ranks and in_memory:
        runs += [{"model": "item-knn", "params": {"feedback": "implicit"}}, {"model": "rp3beta"}]
    seeds = [0, 1, 2] if len(dataset.rows) <= _MOST_RATINGS_FOR_SEVERAL_SPLITS else [0]
    own = {key: getattr(study.spec, key) for key in study.spec.model_fields_set}
    defaults: dict[str, Any] = {"stop": {"tolerance": 1e-3}}
    if study.is_bare_data:
        defaults["split"] = {"kind": "random", "test": 0.2, "seeds": seeds}
    evaluate = ({"k": [10]} if ranks else {}) | study.spec.evaluate.model_dump(exclude_unset=True)
    spec = StudySpec.parse(defaults | own | {"evaluate": evaluate, "runs": runs}, study.argument)
    return replace(study, spec=spec)


def looks_like_counts(dataset: Dataset) -> bool:
    """Positive values so skewed that a few rows would decide the RMSE."""
    values = dataset.rows.value
    low, high = extremes(values)
    return bool(low > 0 and high > 20 * low and high > 20 * np.median(values))
