"""UserKNN for top-N lists: Sarwar, Karypis, Konstan and Riedl, "Analysis of recommendation
algorithms for e-commerce", ACM EC 2000."""

from typing import Any, ClassVar

from pydantic import Field

from recbench.blocks.memory import MemoryPlan
from recbench.data.training import Training
from recbench.models.item_item.neighbor_lists import list_needs, neighbor_lists
from recbench.models.model import Context, Model, Needs
from recbench.neighbors.rule import user_rule
from recbench.neighbors.search import Nearest
from recbench.predictors.user_knn import UserKNNPredictor


class UserKNN(Model):
    """An item's score is the sum of the similarities of the user's nearest users who have it.

    The similarity is x_u·x_v / (‖x_u‖‖x_v‖ + similarity_shrinkage), raised to `sharpness`.
    """

    neighbors: int = Field(100, ge=1)
    """How many other users each user keeps."""
    similarity_shrinkage: float = Field(0.0, ge=0, le=1e9)
    """Added to the cosine's denominator, which lowers similarities that rest on few items."""
    sharpness: float = Field(1.0, gt=0, allow_inf_nan=False)
    """The power to which similarities are raised."""

    predicts_ratings: ClassVar[bool] = False
    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {
        "neighbors": {"low": 20, "high": 1000, "log": True},
        "similarity_shrinkage": [0, 1, 3, 10, 30, 100, 300, 1000],
        "sharpness": {"low": 0.5, "high": 4.0, "log": True},
    }
    cheap_parameters: ClassVar[tuple[str, ...]] = ("neighbors", "sharpness")

    def fit(self, train: Training, context: Context) -> UserKNNPredictor:
        rule, shrinkage = user_rule(train, "interactions"), self.similarity_shrinkage
        nearest = Nearest(rule, shrinkage)
        weights = neighbor_lists(nearest, self.neighbors, context, "users", shrinkage)
        weights.data **= self.sharpness
        return UserKNNPredictor(weights, rule.vectors, self.neighbors, shrinkage, self.sharpness)

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        return list_needs(user_rule(train, "interactions"), self.neighbors, train, plan)
