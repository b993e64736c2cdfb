"""ItemKNN, after Deshpande and Karypis, "Item-based top-N recommendation algorithms", ACM TOIS 22
(2004), and for ratings Sarwar, Karypis, Konstan and Riedl, WWW 2001."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from recbench.blocks.memory import MemoryPlan
from recbench.common.bands import map_bands
from recbench.data.training import Training
from recbench.models.baselines.baseline import BaselineParameters
from recbench.models.item_item.neighbor_lists import list_needs, neighbor_lists
from recbench.models.model import Context, Needs
from recbench.neighbors.product import into_transpose
from recbench.neighbors.pruning import scale_rows_to_sum_1
from recbench.neighbors.rule import SimilarityRule, Source, item_rule, item_source, user_rule
from recbench.neighbors.search import Nearest
from recbench.predictors.knn import RATINGS_AT_ONCE, KNNPredictor, NeighborSumPredictor
from recbench.predictors.predictor import Predictor

# What unset parameters mean. A mean of ratings gains from all of the user's items.
_FOR_LISTS: dict[str, Any] = {"neighbors": 100, "similarity_shrinkage": 10.0, "sharpness": 1.0}
_FOR_RATINGS: dict[str, Any] = {"neighbors": None, "similarity_shrinkage": 0.0, "sharpness": 2.0}
_RATING_BYTES = 24  # of a residual, by user and by item, while ratings are predicted
_NOTE = "its lists follow sums of similarities, not its predicted ratings"


class ItemKNN(BaselineParameters):
    """Ranks by Σ w, and rates by base + Σ w·(r − base) / (Σ w + shrinkage), over the user's items.

    w is x_i·x_j / (‖x_i‖‖x_j‖ + similarity_shrinkage), raised to `sharpness`, where the user's
    item is among the target's `neighbors` nearest. This pruning is a variant: Deshpande and
    Karypis keep the nearest of each of the user's items instead.
    """

    feedback: Literal["auto", "implicit", "explicit"] = "auto"
    """What the model does with ratings. "auto" predicts them, and ranks by Σ w. "implicit" only
    ranks, as on implicit data. "explicit" ranks by predicted rating, which makes poor lists, and
    cannot score a new user.

    Only "implicit" learns from unrated rows. Unless `neighbors` is set, each call that predicts
    ratings computes its similarities again, so ask for many pairs at once.
    """
    neighbors: int | None = Field(None, ge=1)
    """How many nearest items each target keeps. Unset: 100 for lists, all for ratings."""
    similarity_shrinkage: float | None = Field(None, ge=0, le=1e9)
    """Added to the cosine's denominator. Unset: 10 for lists, 0 for ratings."""
    sharpness: float | None = Field(None, gt=0, allow_inf_nan=False)
    """The power to which similarities are raised. Unset: 1 for lists, 2 for ratings."""
    normalize: bool = False
    """Rank by m + Σ w·(x − m) / Σ w over all of the target's neighbours; m is an item's mean."""
    shrinkage: float = Field(1.0, gt=0, allow_inf_nan=False)
    """The weight of the baseline in every predicted rating."""
    item_similarity: Source = "interactions"
    """What items are compared by. "tags" can score an item with no training row. "links" gives 1
    where the target links to an item. "auto" takes the larger of the two where the data has them,
    and else "interactions". With "identity", no item has a neighbour.
    """
    min_similarity: float = Field(0.0, ge=0, le=1)
    """Smaller similarities count as 0."""

    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {
        "neighbors": {"low": 20, "high": 1000, "log": True},
        "similarity_shrinkage": {"low": 1.0, "high": 10000.0, "log": True},
        "sharpness": {"low": 0.33, "high": 3.0, "log": True},
    }
    cheap_parameters: ClassVar[tuple[str, ...]] = (
        "neighbors",
        "sharpness",
        "normalize",
        "shrinkage",
    )

    def can_rate(self) -> bool:
        return self.feedback != "implicit"

    def can_fold_in(self) -> bool:
        return self.feedback != "explicit"

    def fit(self, train: Training, context: Context) -> Predictor:
        if train.implicit or self.feedback == "implicit":
            return self._ranker(train, context)
        rows, (neighbors, shrinkage, sharpness) = train.rows, self._settings(_FOR_RATINGS).values()
        baseline = self.baseline
        base = context.shared("base", baseline, lambda: baseline.fit_base(train)).predictor
        residuals = train.shared_matrix(
            map_bands(lambda y, u, i: y - base.predict(u, i), rows.value, rows.user, rows.item)
        )
        pruned = neighbors and into_transpose(
            self._lists(train, context, "for ratings", _FOR_RATINGS)
        )
        ranker = self._ranker(train, context) if self.feedback == "auto" else None
        return KNNPredictor(
            base, residuals, self._rule(train), sharpness, self.shrinkage,
            shrinkage, pruned, ranker, (_NOTE,) if ranker else (),
        )  # fmt: skip

    def _ranker(self, train: Training, context: Context) -> Predictor:
        liked = train.for_model(rates=False)
        lists, offsets = self._lists(liked, context, "for lists", _FOR_LISTS), None
        lists.data **= self._settings(_FOR_LISTS)["sharpness"]
        if self.normalize:
            lists.eliminate_zeros()  # a high power can round all of a list to 0
            scale_rows_to_sum_1(lists.indptr, lists.data)
            means = (liked.item_counts / liked.shape[0]).astype(np.float32)
            offsets = means - lists @ means
        return NeighborSumPredictor(liked.shared_matrix(), into_transpose(lists), offsets=offsets)

    def _lists(
        self, train: Training, context: Context, purpose: str, unset: dict[str, Any]
    ) -> sparse.csr_array:
        """Items × items, with each target's nearest neighbours in its row."""
        neighbors, shrinkage, _ = self._settings(unset).values()
        by_user = train.shared_matrix() if self.item_similarity == "interactions" else None
        nearest = Nearest(self._rule(train), shrinkage, by_feature=by_user)
        settings = shrinkage, self.item_similarity, self.min_similarity
        return neighbor_lists(nearest, neighbors, context, purpose, settings)

    def _settings(self, unset: dict[str, Any]) -> dict[str, Any]:
        return unset | self.model_dump(include=set(unset), exclude_none=True)

    def _rule(self, train: Training) -> SimilarityRule:
        return item_rule(train, self.item_similarity, self.min_similarity)

    def similarity_rules(self, train: Training) -> tuple[SimilarityRule, SimilarityRule]:
        return user_rule(train, "identity"), self._rule(train)

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        neighbors = self._settings(_FOR_LISTS)["neighbors"]
        rates = self.can_rate() and not train.implicit
        for_both = rates and self.neighbors and self.feedback == "auto"
        lists = list_needs(self._rule(train), neighbors, train, plan, kept=2 if for_both else 1)
        return replace(lists, working=rates * _RATING_BYTES * min(len(train.rows), RATINGS_AT_ONCE))

    def resolved(self, train: Training) -> dict[str, Any]:
        record: dict[str, Any] = {"item_similarity": item_source(train, self.item_similarity)}
        if train.implicit or self.feedback == "implicit":
            return record | {"feedback": "implicit"} | self._settings(_FOR_LISTS)
        record |= self._settings(_FOR_RATINGS | {"neighbors": "all"})
        if self.feedback == "explicit":
            return record
        for_lists = {f"{name} for lists": to for name, to in self._settings(_FOR_LISTS).items()}
        return record | {"feedback": "explicit for ratings, implicit for lists"} | for_lists
