"""sSVD of what the baseline leaves."""

from typing import Any

from pydantic import Field

from recbench.common.limits import MAX_RANK
from recbench.models.model import Model
from recbench.models.ssvd.smoothed import SmoothedResiduals
from recbench.models.ssvd.ssvd import SSVD


class ResidualSSVD(SmoothedResiduals, SSVD):
    """The baseline, plus sSVD of what it leaves."""

    rank: int = Field(100, ge=0, le=MAX_RANK)
    """Factors per user and per item; 0 predicts the baseline."""
    reg_ratio: float | None = Field(None, ge=0, allow_inf_nan=False)
    """`reg` as a share of the same scale as in `ssvd`. Searched by default."""

    def default_grid(self, given: set[str]) -> dict[str, list[Any]]:
        if self.rank == 0 or given & {"reg", "reg_ratio"}:
            return {}
        return {"reg_ratio": [0.0, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7]}

    def fallback(self) -> tuple[Model, dict[str, Any]]:
        return self.baseline, {"rank": 0}
