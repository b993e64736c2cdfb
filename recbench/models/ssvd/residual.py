"""sSVD of what the baseline leaves."""

from math import inf
from typing import Any, ClassVar

from pydantic import Field

from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.model import Model
from recbench.models.ssvd.neighbor_counts import NeighborCount
from recbench.models.ssvd.ssvd import SSVD
from recbench.neighbors.rule import item_rule

_FEWEST_ITEMS = 500  # among fewer, 50 neighbours are no short list, and little shrinkage fits noise


class ResidualSSVD(SSVD):
    """The baseline, plus sSVD of what it leaves.

    Its defaults follow what the items are compared by. Cosines of interactions are small, and
    nearly every pair has one, so from 500 items up they get short lists of neighbours and little
    shrinkage. Links and tags get all neighbours, unless the data is large.
    """

    rank: int = Field(100, ge=0, le=MAX_RANK)
    """Factors per user and per item; 0 predicts the baseline."""
    reg_ratio: float | None = Field(None, ge=0, allow_inf_nan=False)
    """`reg` as a share of the same scale as in `ssvd`. Searched by default."""
    user_bandwidth: float = Field(2.6, gt=0)
    """Width of the kernel on distances between users; inf drops the kernel."""
    item_bandwidth: float = Field(inf, gt=0)
    """The same for items."""
    sharpness: float | None = Field(None, ge=0, allow_inf_nan=False)  # type: ignore[assignment]
    """The power to which similarities are raised. By default it is 3 with those short
    lists, and otherwise 4."""
    shrinkage: float | None = Field(None, ge=0, allow_inf_nan=False)  # type: ignore[assignment]
    """The weight of the baseline in every cell. By default it is 0.03 with such lists, and
    otherwise 1."""
    user_neighbors: NeighborCount = "auto"
    """How many of the most similar users each keeps: a number, "all", or "auto", which is 5 on
    large data or with such lists, and otherwise all."""
    item_neighbors: NeighborCount = "auto"
    """The same for items. "auto" is 20 on large data. On other data it is 50 with such lists,
    and otherwise all."""

    smooths_residuals: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {
        "sharpness": [2, 3, 4, 6],
        "shrinkage": {"low": 0.01, "high": 3.0, "log": True},  # short lists need the low end
        "user_neighbors": [5, "auto"],
        "item_neighbors": [20, 50, "auto"],
    }

    def default_grid(self, given: set[str]) -> dict[str, list[Any]]:
        if self.rank == 0 or given & {"reg", "reg_ratio"}:
            return {}
        return {"reg_ratio": [0.0, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7]}

    def fallback(self) -> tuple[Model, dict[str, Any]]:
        return self.baseline, {"rank": 0}

    def resolved(self, train: Training) -> dict[str, Any]:
        values = zip(("sharpness", "shrinkage"), self._sharpness_and_shrinkage(train), strict=True)
        return super().resolved(train) | {n: v for n, v in values if getattr(self, n) is None}

    def _lists_by_interactions(self, train: Training) -> bool:
        if self.item_neighbors == "all" or train.shape[1] < _FEWEST_ITEMS:
            return False
        return item_rule(train, self.item_similarity).source == "interactions"

    def _neighbors_on_small_data(self, train: Training) -> tuple[int | None, int | None]:
        return (5, 50) if self._lists_by_interactions(train) else (None, None)

    def _sharpness_and_shrinkage(self, train: Training) -> tuple[float, float]:
        sharpness, shrinkage = (3.0, 0.03) if self._lists_by_interactions(train) else (4.0, 1.0)
        return (
            sharpness if self.sharpness is None else self.sharpness,
            shrinkage if self.shrinkage is None else self.shrinkage,
        )
