"""ChebyCF, after Kim, Sung, Han and Lee, SIGIR 2025.

The paper is "Graph Spectral Filtering with Chebyshev Interpolation for Recommendation".
"""

from typing import Any, ClassVar

import numpy as np
from numpy.polynomial import chebyshev
from pydantic import Field

from recbench.blocks.memory import MemoryPlan
from recbench.data.training import Training
from recbench.models.item_item.spectral import graph_filter, spectral_needs
from recbench.models.model import Context, Model, Needs
from recbench.predictors.spectral import GraphFilterPredictor


class ChebyCF(Model):
    """A polynomial and an ideal low-pass filter on the user-item graph. For ranking only.

    The scores are x·D_i^-β·(h(I − 2RᵀR) + α·V·Vᵀ)·D_i^β, where R = D_u^-½·X·D_i^-½, V holds its
    leading right singular vectors, and h follows f(t) = ½ − ½·sign(t)·|t|^flatness. After
    Kim, Sung, Han and Lee, SIGIR 2025.
    """

    order: int = Field(8, ge=1, le=64)
    """The degree of the polynomial h. Ranking takes time in proportion to it."""
    flatness: float = Field(4.0, gt=0, allow_inf_nan=False)
    """How wide the plateau in the middle of f is; at 1, f is a straight line."""
    rank: int = Field(256, ge=0)
    """How many singular vectors the ideal filter keeps. More than there are means all."""
    alpha: float = Field(0.2, ge=0, le=1e6)
    """The weight of the ideal filter. At 0 no SVD is computed."""
    beta: float = Field(0.2, ge=-1, le=1)
    """The power of the items' counts. The higher it is, the more popular the lists are."""

    predicts_ratings: ClassVar[bool] = False
    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {
        "flatness": {"low": 1.0, "high": 20.0, "log": True},
        "rank": {"low": 16, "high": 512, "log": True},
        "alpha": {"low": 0.0, "high": 0.5},
        "beta": {"low": 0.0, "high": 0.5},
    }
    cheap_parameters: ClassVar[tuple[str, ...]] = ("order", "flatness", "rank", "alpha", "beta")

    def fit(self, train: Training, context: Context) -> GraphFilterPredictor:
        return graph_filter(
            train, context, coefficients=self._coefficients(), series_power=self.beta,
            rank=self.rank, alpha=self.alpha, projection_power=self.beta,
        )  # fmt: skip

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        return spectral_needs(train, self.rank, plan)

    def _coefficients(self) -> np.ndarray:
        """As in the authors' code: f's values at cos(jπ/K) stand at the nodes of the first kind."""
        # The same points as a sine, which makes the middle one exactly 0.
        points = np.sin(np.pi * np.arange(-self.order, self.order + 1, 2) / (2 * self.order))
        values = 0.5 - 0.5 * np.sign(points) * np.abs(points) ** self.flatness
        series = chebyshev.chebfit(chebyshev.chebpts1(self.order + 1), values, self.order)
        return chebyshev.chebtrim(series, 1e-12)  # f − ½ is odd, so an even last term is 0
