"""PureSVD, after Cremonesi, Koren and Turrin, RecSys 2010."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.blocks.memory import MemoryPlan
from recbench.data.training import Training
from recbench.models.item_item.spectral import leading_vectors, spectral_needs
from recbench.models.model import Context, Model, Needs
from recbench.predictors.spectral import ProjectionPredictor


class PureSVD(Model):
    """Projects a user's history on the leading singular vectors of who has what. For ranking only.

    The scores are x·V·Vᵀ, where V holds right singular vectors of the binary matrix X. After
    Cremonesi, Koren and Turrin, RecSys 2010.
    """

    rank: int = Field(50, ge=1)
    """How many singular vectors are kept. More than there are means all. Near that limit the
    scores only give the history back."""

    predicts_ratings: ClassVar[bool] = False
    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {"rank": {"low": 4, "high": 512, "log": True}}
    cheap_parameters: ClassVar[tuple[str, ...]] = ("rank",)

    def fit(self, train: Training, context: Context) -> ProjectionPredictor:
        history = train.shared_matrix()
        vectors = np.ascontiguousarray(leading_vectors(history, self.rank, context))
        return ProjectionPredictor(history, np.ones(len(vectors), np.float32), vectors)

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        return spectral_needs(train, self.rank, plan)
