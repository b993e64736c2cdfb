"""The score columns that a study's `[evaluate]` table asks for."""

import re
from collections.abc import Iterator
from typing import Any

from recbench import registry
from recbench.common.errors import InputError
from recbench.evaluation.metrics import (
    NDCG,
    CatalogueMetric,
    ErrorMetric,
    GradedNDCG,
    RankingMetric,
)
from recbench.evaluation.spec import EvaluateSpec

ALWAYS_TAKEN = (
    *("rmse", "mae"),
    *("precision", "recall", "ndcg", "map", "mrr", "hit_rate", "coverage", "popularity"),
)
_ROW_GROUPS = {
    "warm": "rows whose user and item both have training ratings",
    "cold_item": "rows whose item has no training rating",
    "cold_user": "rows whose user has no training rating",
}
_USER_GROUPS = {"warm": "users who have a training row", "cold_user": "users who have none"}


def describe_metrics(spec: EvaluateSpec) -> dict[str, dict[str, Any]]:
    """The direction, variant and pooling of every score column but the counts, in order."""
    errors = error_metrics(spec)
    clipping = "predictions clipped to the training range" if spec.clip else "predictions unclipped"
    relevant = "every positive test item relevant"
    if spec.min_relevant is not None:
        relevant = f"test items of raw value {spec.min_relevant:g} or more relevant"
    columns = {name: _record(m, m.pooling, clipping) for name, m in errors.items()}
    for name, error in errors.items():
        for group, rows in _ROW_GROUPS.items():
            columns[f"{name}_{group}"] = _record(error, error.pooling, rows, clipping)
    conditions = _candidates(spec), relevant, "warm users only" * (spec.users == "warm")
    ranking = {f"{name}@{k}": m for k in spec.k for name, m in list_metrics(spec).items()}
    for column, metric in ranking.items():
        pooling = "mean" if isinstance(metric, RankingMetric) else None
        columns[column] = _record(metric, pooling, *conditions)
    for column, metric in ranking.items():
        for group, users in _USER_GROUPS.items() if isinstance(metric, RankingMetric) else ():
            columns[f"{column}_{group}"] = _record(metric, "mean", users, *conditions)
    return columns


def settings_for(column: str, spec: EvaluateSpec) -> dict[str, Any]:
    """Keys of `[evaluate]` that compute this column as `spec` would, and little else."""
    name, cutoff = re.fullmatch(r"(.*?)(?:@(\d+))?(?:_warm|_cold_\w+)?", column, re.DOTALL).groups()  # type: ignore[union-attr]
    settings = {
        "metrics": [own for own in spec.metrics if own in (name, column)],
        "clip": spec.clip,
    }
    of_lists = spec.model_dump(include={"min_relevant", "users", "items", "seen", "gain"})
    of_lists["negatives"] = spec.n_negatives or None
    return settings | ({"k": [int(cutoff)], **of_lists} if cutoff else {})


def error_metrics(spec: EvaluateSpec) -> dict[str, ErrorMetric]:
    return {name: m for name, m in _metrics(spec) if isinstance(m, ErrorMetric)}


def list_metrics(spec: EvaluateSpec) -> dict[str, RankingMetric | CatalogueMetric]:
    return {name: m for name, m in _metrics(spec) if not isinstance(m, ErrorMetric)}


def ranking_metrics(spec: EvaluateSpec) -> dict[str, tuple[int, RankingMetric]]:
    """Those with a value per user, each with its cut-off, by column."""
    metrics = {name: m for name, m in _metrics(spec) if isinstance(m, RankingMetric)}
    return {f"{name}@{k}": (k, metric) for k in spec.k for name, metric in metrics.items()}


def _metrics(spec: EvaluateSpec) -> Iterator[tuple[str, Any]]:
    kinds = (ErrorMetric, RankingMetric, CatalogueMetric)
    for name in dict.fromkeys([*ALWAYS_TAKEN, *spec.metrics]):
        entry = registry.metrics.get(name)
        if not (isinstance(entry, type) and issubclass(entry, kinds)):
            raise InputError(f"metric {name!r} must subclass ErrorMetric or RankingMetric")
        if name in spec.metrics and not spec.k and not issubclass(entry, ErrorMetric):
            raise InputError(f"metric {name!r} scores ranked lists; add k = [10] under [evaluate]")
        yield name, GradedNDCG() if entry is NDCG and spec.gain == "value" else entry()


def _candidates(spec: EvaluateSpec) -> str:
    if spec.n_negatives:
        cold = ", of items with no training row only" * (spec.items == "cold")
        return f"test items ranked among {spec.negatives_text}{cold}"
    among = "all unseen items" if spec.seen == "masked" else "all items, seen or not,"
    among = among if spec.items == "all" else "only items with no training row"
    return f"{among} ranked"


def _record(metric: Any, pooling: str | None, *conditions: str) -> dict[str, Any]:
    variant = "; ".join(filter(None, [metric.variant, *conditions]))
    return {"higher_is_better": metric.higher_is_better, "variant": variant, "pooling": pooling}
