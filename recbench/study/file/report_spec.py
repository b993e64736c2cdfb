"""A study's `[report]` table. None of it changes a fit."""

from typing import Any

from pydantic import Field, field_validator

from recbench.common.parameters import Parameters

AFFECTS_RESULTS = False


class ReportSpec(Parameters):
    """What the paper's tables and figures show."""

    metrics: list[str] = Field(default=[], max_length=100)
    """The score columns of the main, differences and ablation tables, such as `ndcg@20`.

    By default the main table has RMSE, recall and NDCG, where the study takes them.
    """
    decimals: int | None = Field(None, ge=0, le=7)
    """The decimals of the scores. By default they suit each column's size and spread."""
    highlight: str | None = None
    """The label under study. It is tested against the others, and stands out in figures."""
    figure_models: list[str] = Field(default=[])
    """The labels that figures show. By default all, less ablations if that makes over eight."""

    @field_validator("metrics", "figure_models", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @field_validator("metrics")
    @classmethod
    def _each_once(cls, metrics: list[str]) -> list[str]:
        return list(dict.fromkeys(metrics))
