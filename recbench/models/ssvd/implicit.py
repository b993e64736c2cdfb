"""Smooth-neighbourhood SVD for ranking: it smooths who has what, where `ssvd` smooths ratings."""

from dataclasses import dataclass
from math import sqrt
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, StrictFloat
from scipy import sparse

from recbench.blocks.memory import MemoryPlan
from recbench.common.limits import MAX_RANK
from recbench.data.training import Training
from recbench.models.factor.model import FactorModel, Prepared
from recbench.models.model import Context, Needs
from recbench.models.ssvd.implicit_weights import Neighbors, value_ranks
from recbench.models.ssvd.neighbor_counts import NeighborCount
from recbench.neighbors.rule import SimilarityRule, Source, item_rule, user_rule
from recbench.neighbors.search import longest_lists
from recbench.predictors.predictor import Predictor
from recbench.predictors.smoothed import SmoothedPredictor
from recbench.solvers.problem import Kind
from recbench.solvers.sparse_product import BAND_CELLS, ProductProblem, SparseProduct
from recbench.solvers.spectrum import leading_spectrum
from recbench.solvers.strips import STRIP_BYTES

_NEIGHBORS = 100  # what "auto" means
_TOLERANCE = 1e-3  # the last singular values settle slowly, but the penalty leaves little of them
_TRIAL_TOLERANCE = 0.01  # a trial's subspace may still gain this share of its energy
_AFTER_SMOOTHING = ("start_scale", "rank", "reg", "reg_ratio", "residual_share", "popularity_power")
# What "auto" means. Neighbours by interactions rank well unaided; links and tags need the low rank.
_SHARE_BY_INTERACTIONS, _SHARE_BY_SIDE_DATA = 0.75, 0.1
_SHRINKAGE_OF_INTERACTIONS, _SHRINKAGE_OF_TAGS = 15.0, 50.0
# Bytes for a neighbour and for a training row, at the peak of building and afterwards.
_NEIGHBOR_BYTES, _ROW_BYTES = (48, 24), (100, 16)


@dataclass(frozen=True, eq=False)
class _Smoothed:
    y: SparseProduct
    item_counts: np.ndarray  # with what each item has borrowed, and at least 1


class ImplicitSSVD(FactorModel):
    """Add to each user's and item's interactions those of their neighbours, then factorise.

    For ranking only. With Â and B̂ the neighbours' weights, D_u and D_i the users' and the items'
    counts, and C the items' smoothed counts:

        y = (I + user_weight·Â)·D_u^-user_power·X·(I + item_weight·B̂·D_i^-½)ᵀ·C^-item_power
        scores = (P·Qᵀ + residual_share·(y − P·Qᵀ))·C^popularity_power

    P and Q are the factors of y.
    """

    rank: int = Field(256, ge=1, le=MAX_RANK)
    """The most factors per user and per item; the penalty may leave fewer."""
    reg_ratio: float = Field(0.65, ge=0, le=1e6)
    """`reg` as a share of the top singular value that noise of the same energy would have."""
    residual_share: Annotated[StrictFloat, Field(ge=0, le=1)] | Literal["auto"] = "auto"
    """How much of what the factors leave of y is added back. "auto" is 0.75 where users and items
    are both compared by their interactions, and 0.1 otherwise."""
    user_weight: float = Field(0.4, ge=0, le=1000)
    """How much a user borrows from similar users."""
    item_weight: float = Field(6.0, ge=0, le=1000)
    """How much an item borrows from similar items."""
    user_neighbors: NeighborCount = "auto"
    """How many of the most similar users each user borrows from; "auto" is 100. Or "all"."""
    item_neighbors: NeighborCount = "auto"
    """The same for items."""
    user_similarity: Source = "auto"
    """What users are compared by. "auto" takes their links and tags, or else their interactions."""
    item_similarity: Source = "auto"
    """The same for items."""
    min_similarity: float = Field(0.0, ge=0, le=1)
    """A neighbour's plain cosine must reach this."""
    similarity_shrinkage: Annotated[StrictFloat, Field(ge=0, le=1e9)] | Literal["auto"] = "auto"
    """Added to the cosine's denominator, so that a few shared tags or interactions count for
    little. "auto" is 15 for interactions and 50 for tags."""
    sharpness: float = Field(2.0, gt=0, le=100)
    """The power to which similarities are raised."""
    user_shrinkage: float = Field(5.0, ge=0, le=1e9)
    """Added to the sum by which a user's weights are divided."""
    item_shrinkage: float = Field(1.0, ge=0, le=1e9)
    """The same for items."""
    value_weight: float = Field(0.35, ge=0, le=1)
    """A user's rows weigh from 1 less this to 1 plus this, in the order of their values."""
    user_power: float = Field(0.45, ge=0, le=1)
    """Each user's rows are divided by this power of their number."""
    item_power: float = Field(0.3, ge=0, le=1)
    """Each item's column is divided by this power of its smoothed count."""
    popularity_power: float = Field(0.25, ge=-1, le=1)
    """Scores are multiplied by this power of that count."""

    predicts_ratings: ClassVar[bool] = False
    problem_kind: ClassVar[Kind] = "dense"
    default_solver: ClassVar[str] = "svd"
    default_stop: ClassVar[dict[str, Any]] = {"tolerance": _TOLERANCE}
    search_space: ClassVar[dict[str, Any]] = {
        "rank": [128, 256, 512],
        "reg_ratio": {"low": 0.4, "high": 1.0},
        "residual_share": ["auto", 0.0, 0.3, 0.6, 0.9],
        "item_weight": {"low": 2.0, "high": 25.0, "log": True},
        "user_weight": {"low": 0.1, "high": 1.5, "log": True},
        "similarity_shrinkage": ["auto", 7, 30, 100],
        "user_similarity": ["auto", "interactions"],
        "item_similarity": ["auto", "interactions"],
        "user_power": {"low": 0.2, "high": 0.6},
        "item_power": {"low": 0.15, "high": 0.55},
        "popularity_power": {"low": 0.0, "high": 0.6},
    }
    cheap_parameters: ClassVar[tuple[str, ...]] = _AFTER_SMOOTHING
    earlier_values: ClassVar[dict[str, Any]] = {"residual_share": 0.0}
    """For saved settings that lack these parameters."""

    def prepare(self, train: Training, context: Context) -> Prepared:
        smoothed = context.shared("smoothed", self._smoothing, lambda: self._smooth(train, context))
        y = smoothed.y
        reg = self.reg_ratio * _noise_level(y) if self.reg is None else self.reg
        boosts = (smoothed.item_counts**self.popularity_power).astype(np.float32)
        share = self._share(train)
        kept = {"user_smoothing": y.left, "interactions": y.middle} if share else {}

        def predictor(user_factors: np.ndarray, item_factors: np.ndarray) -> SmoothedPredictor:
            # Where y holds nothing, scores must tie and not follow the solver's rounding.
            users = np.multiply(user_factors, y.filled_rows[:, None], dtype=np.float32)
            items = np.multiply(
                item_factors, (boosts * y.filled_columns)[:, None], dtype=np.float32
            )
            return SmoothedPredictor.of_factors(
                users, items, item_smoothing=y.right, boosts=boosts,
                user_power=self.user_power, reg=reg, share=share, **kept,
            )  # fmt: skip

        return Prepared(ProductProblem(y, reg, context.engine), predictor, {"reg": reg})

    def fit_trial(self, train: Training, context: Context) -> Predictor:
        """One truncated SVD serves all the trials of a search that leaves y alone."""
        prepared, largest = self.prepare(train, context), self.rank
        if context.search and context.search.largest.keys() <= set(_AFTER_SMOOTHING):
            largest = max(self.rank, int(context.largest("rank", self.rank)))
        spectrum = context.shared(
            "spectrum",
            (self._smoothing, largest),
            lambda: leading_spectrum(prepared.problem, largest, _TRIAL_TOLERANCE),
        )
        return prepared.predictor(*spectrum.optimum(prepared.problem, self.rank)[0])

    @property
    def _smoothing(self) -> dict[str, Any]:
        """The parameters on which y depends."""
        return self.model_dump(exclude=set(_AFTER_SMOOTHING))

    def _share(self, train: Training) -> float:
        if self.residual_share != "auto":
            return self.residual_share
        sources = {rule.source for rule in self.similarity_rules(train)}
        return _SHARE_BY_INTERACTIONS if sources == {"interactions"} else _SHARE_BY_SIDE_DATA

    def _smooth(self, train: Training, context: Context) -> _Smoothed:
        users, items = (self._neighbor_weights(side, train, context) for side in ("user", "item"))
        users = sparse.eye_array(train.shape[0], dtype=np.float32) + users
        # A popular neighbour lends more than a rare one, but not in proportion.
        items.data /= np.sqrt(train.item_counts[items.indices])
        items = sparse.eye_array(train.shape[1], dtype=np.float32) + items
        counts = np.maximum(items @ train.item_counts, 1)
        items.data *= np.repeat(counts**-self.item_power, np.diff(items.indptr))
        values = 1 + self.value_weight * value_ranks(train)
        values *= train.user_counts[train.rows.user] ** -self.user_power
        context.progress("smoothing")
        y = SparseProduct((users, train.matrix(values), items.T), context.engine)
        return _Smoothed(y, counts)

    def _neighbor_weights(self, side: str, train: Training, context: Context) -> sparse.csr_array:
        """user_weight·Â, or item_weight·B̂."""
        index = ("user", "item").index(side)
        known, counts = ((train.users, train.user_counts), (train.items, train.item_counts))[index]
        rule, k = self.similarity_rules(train)[index], self._lengths(train)[index]
        context.progress(f"{side} neighbours")
        neighbors = context.shared(
            f"{side} neighbours",
            (rule.source, rule.minimum, k),
            lambda: Neighbors.find(known, rule, counts > 0, k, context.engine),
        )
        weight, shrinkage = (getattr(self, f"{side}_{name}") for name in ("weight", "shrinkage"))
        of_cosines = self.similarity_shrinkage
        if of_cosines == "auto":
            by_tags = rule.source != "interactions"
            of_cosines = _SHRINKAGE_OF_TAGS if by_tags else _SHRINKAGE_OF_INTERACTIONS
        return weight * neighbors.weights(of_cosines, self.sharpness, shrinkage)

    def _lengths(self, train: Training) -> list[int]:
        """How many neighbours a user, and an item, may have. Without weight, none is looked for."""
        sides = (self.user_neighbors, self.user_weight), (self.item_neighbors, self.item_weight)
        return [
            (size if k == "all" else _NEIGHBORS if k == "auto" else k) if weight else 0
            for (k, weight), size in zip(sides, train.shape, strict=True)
        ]

    def similarity_rules(self, train: Training) -> tuple[SimilarityRule, SimilarityRule]:
        return (
            user_rule(train, self.user_similarity, self.min_similarity),
            item_rule(train, self.item_similarity, self.min_similarity),
        )

    def resolved(self, train: Training) -> dict[str, Any]:
        users, items = self.similarity_rules(train)
        meanings = {
            "user_similarity": users.source, "item_similarity": items.source,
            "user_neighbors": _NEIGHBORS, "item_neighbors": _NEIGHBORS,
            "residual_share": self._share(train),
        }  # fmt: skip
        return {name: to for name, to in meanings.items() if getattr(self, name) == "auto"}

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        sides = zip(self.similarity_rules(train), self._lengths(train), strict=True)
        neighbors = sum(int(longest_lists(rule, k).sum()) + rule.size for rule, k in sides)
        building, held = (
            of_neighbor * neighbors + of_row * len(train.rows)
            for of_neighbor, of_row in zip(_NEIGHBOR_BYTES, _ROW_BYTES, strict=True)
        )
        band = 20 * max(BAND_CELLS, train.shape[1])
        tasks = plan.workers * max(band, 2 * STRIP_BYTES * max(train.shape))
        return Needs(
            building=building + tasks,
            held=held,
            working=tasks,
            advice="lower `rank`, `user_neighbors` or `item_neighbors`",
        )


def _noise_level(y: SparseProduct) -> float:
    """The top singular value of an m × n matrix of independent noise, σ·(√m + √n)."""
    return sum(sqrt(y.energy / filled.sum()) for filled in (y.filled_rows, y.filled_columns))
