"""A study's `[report]` table. None of it changes a fit."""

from typing import Any

from pydantic import Field, field_validator

from recbench.common.parameters import Parameters

AFFECTS_RESULTS = False


class ReportSpec(Parameters):
    metrics: list[str] = Field(default=[], max_length=100)
    """The score columns of the main, differences and ablation tables."""
    decimals: int | None = Field(None, ge=0, le=7)
    highlight: str | None = None
    """The label under study."""

    @field_validator("metrics", mode="before")
    @classmethod
    def _one_or_several(cls, metrics: Any) -> Any:
        return [metrics] if isinstance(metrics, str) else metrics

    @field_validator("metrics")
    @classmethod
    def _each_once(cls, metrics: list[str]) -> list[str]:
        return list(dict.fromkeys(metrics))
