"""GF-CF, after Shen et al., "How Powerful is Graph Convolution for Recommendation?", CIKM 2021."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.blocks.memory import MemoryPlan
from recbench.data.training import Training
from recbench.models.item_item.spectral import graph_filter, spectral_needs
from recbench.models.model import Context, Model, Needs
from recbench.predictors.spectral import GraphFilterPredictor

_LINEAR = np.array([0.5, -0.5])  # RᵀR as a Chebyshev series in I − 2RᵀR


class GFCF(Model):
    """A linear and an ideal low-pass filter on the user-item graph. For ranking only.

    The scores are x·(RᵀR + α·D_i^-½·V·Vᵀ·D_i^½), where R = D_u^-½·X·D_i^-½ and V holds its
    leading right singular vectors. After Shen et al., CIKM 2021.
    """

    rank: int = Field(256, ge=0)
    """How many singular vectors the ideal filter keeps. More than there are means all."""
    alpha: float = Field(0.3, ge=0, le=1e6)
    """The weight of the ideal filter. At 0 no SVD is computed."""

    predicts_ratings: ClassVar[bool] = False
    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {
        "rank": {"low": 16, "high": 512, "log": True},
        "alpha": {"low": 0.0, "high": 1.0},
    }
    cheap_parameters: ClassVar[tuple[str, ...]] = ("rank", "alpha")

    def fit(self, train: Training, context: Context) -> GraphFilterPredictor:
        return graph_filter(
            train, context, coefficients=_LINEAR, series_power=0,
            rank=self.rank, alpha=self.alpha, projection_power=0.5,
        )  # fmt: skip

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        return spectral_needs(train, self.rank, plan)
