"""A study's saved scores by user activity and by item popularity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean
from typing import Any

from recbench.report.datasets import DatasetResults
from recbench.report.metric_names import parse_name
from recbench.report.model_rows import ModelRow
from recbench.saved.records import Manifest

TRAITS = {"user": "user activity", "item": "item popularity"}
_Found = dict[str, Any]  # by run: its row of groups.csv


@dataclass(frozen=True, eq=False)
class Group:
    number: int  # 0 for those with no training row, then 1 to 4
    span: str  # its members' training rows, such as "5–12"
    size: float  # the users or rows that a split's score is taken over
    rows: dict[
        ModelRow, ModelRow
    ]  # for each of the study's rows, a copy that holds this group's score

    @property
    def name(self) -> str:
        return f"Q{self.number}" if self.number else "Cold"


@lru_cache(1)  # tables and figures both show them
def score_groups(data: DatasetResults) -> dict[str, dict[str, list[Group]]]:
    """The groups by "user" or "item", and by score column. A score with one group is left out."""
    found: dict[tuple[str, str], dict[int, _Found]] = {}
    for fit in data.results.fits:
        table = data.results.table(fit.run, "groups")
        for entry in () if table is None else table.itertuples():
            groups = found.setdefault((entry.by, entry.metric), {})
            groups.setdefault(entry.group, {})[fit.run] = entry
    shown = {}
    for by in ("user", "item"):
        asked_for, usual = (
            [m for m in map(_without_subset, metrics) if (by, m) in found]
            for metrics in (data.headline_metrics(), data.usual_metrics())
        )
        shown[by] = {
            metric: [
                _group(metric, *group, data.rows) for group in sorted(found[by, metric].items())
            ]
            for metric in asked_for or usual
            if len(found[by, metric]) > 1
        }
    return {by: metrics for by, metrics in shown.items() if metrics}


def _without_subset(column: str) -> str:
    return column.removesuffix(parse_name(column).subset)


def _group(metric: str, number: int, found: _Found, rows: Sequence[ModelRow]) -> Group:
    def within(row: ModelRow) -> ModelRow:
        scores = ({metric: found[f.run].value} if f.run in found else {} for f in row.fits)
        pairs = zip(row.fits, scores, strict=True)
        return replace(row, fits=[fit.model_copy(update={"scores": own}) for fit, own in pairs])

    low, high = min(e.low for e in found.values()), max(e.high for e in found.values())
    span = f"{low:,}" if low == high else f"{low:,}–{high:,}"
    return Group(
        number, span, fmean(e.n for e in found.values()), {row: within(row) for row in rows}
    )


def definition(by: str) -> str:
    """How the groups are formed."""
    whole = "training users" if by == "user" else "training rows"
    return f"by {TRAITS[by]} in groups Q1 to Q4 with about a quarter of the {whole} each"


def spans_note(manifest: Manifest, by: str) -> str:
    is_folded_in = manifest.study.get("split", {}).get("kind") == "held-out-users"
    rows = "history" if is_folded_in and by == "user" else "training"
    return f"Under each group: its {rows} rows per {by}."
