"""PCTM with smooth neighbourhoods: an item borrows the transitions of the items near it."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from recbench.blocks.memory import MemoryPlan
from recbench.data.sequences import Sequences
from recbench.data.training import Training
from recbench.models.model import Context, Needs
from recbench.models.ssvd.implicit_weights import Neighbors
from recbench.models.transitions.counts import ENTRY_BYTES, event_counts
from recbench.models.transitions.pctm import PCTM, sparsity
from recbench.models.transitions.walks import walking_bytes, walks
from recbench.neighbors.csr import as_csr
from recbench.neighbors.rule import SimilarityRule, Source, item_rule, item_source, user_rule
from recbench.neighbors.search import longest_lists
from recbench.predictors.transitions import Recency, TransitionPredictor

_MOST_WALKS, _WALK_NEIGHBORS = 10_000_000, (50, 500)  # of an unset `walk_neighbors`
_DENSE = 0.1  # the `sparsity` at which an unset `smoothing` reaches 0
_POPULARITY_PER_WALK = 0.2
_NEWEST = 0.5 ** np.arange(8)  # what a user's newest events add to their items' trends
_NEIGHBOR_BYTES, _VECTOR_BYTES = 48, 32  # of a similar item, and of an item's tag or user


class SmoothTransitions(PCTM):
    """Adds to `pctm` what the neighbours of the user's items lead to.

    There are three more terms: walk_weight·Σ_j v_j·log(1 + W[h_j, a]·walk_neighbors / walk_prior),
    tag_weight·Σ_j v_j·cos(h_j, a), and trend_weight·trend[a]. W sums the walks of two steps along
    transitions and between similar items. The cosine is that of the items' IDF-weighted tags, and
    the v_j fall by `smooth_decay` and sum to 1.
    """

    smoothing: float | None = Field(None, ge=0, le=100)
    """Multiplies all three terms, so 0 gives `pctm`. Unset: 1 where an item has up to 15 events on
    average, and falling to 0 at 150, where the counts need no help."""
    popularity_weight: float | None = Field(None, ge=-100, le=100)
    """The weight of an item's popularity. Unset: that of `pctm`, plus 0.2·smoothing·walk_weight,
    since the walks leave popularity out."""
    walk_weight: float = Field(0.5, ge=0, le=100)
    """The weight of the walks."""
    walk_prior: float = Field(0.15, ge=1e-6, le=1e6)
    """The smaller it is, the more a faint walk counts against a strong one."""
    walk_neighbors: int | None = Field(None, ge=1, le=100_000)
    """How many ends of its walks each item keeps, after keeping half as many edges. Unset: 500,
    or fewer where that would make over 10 million in total, but at least 50."""
    item_similarity: Source = "auto"
    """What makes items similar: tags, links, interactions or identity. With auto it is the items'
    tags and links, and their interactions if they have neither."""
    item_neighbors: int = Field(50, ge=0)
    """To how many of its most similar items a walk may step from an item."""
    item_weight: float = Field(0.2, ge=0, le=100)
    """The weight of a step to a similar item, where a step along a transition weighs 1."""
    tag_weight: float = Field(1.0, ge=0, le=100)
    """The weight of the tags' cosine. It counts only where `item_similarity` reads tags."""
    smooth_decay: float = Field(0.75, ge=0, le=1)
    """In the walks and the cosine, an event's weight as a share of that of the next newer one."""
    trend_weight: float = Field(0.4, ge=-100, le=100)
    """The weight of an item's trend: how much more often than its popularity suggests it is among
    the users' newest training events, as a logarithm."""

    search_space: ClassVar[dict[str, Any]] = PCTM.search_space | {
        "walk_weight": {"low": 0.0, "high": 1.5},
        "tag_weight": {"low": 0.0, "high": 2.0},
        "smooth_decay": {"low": 0.5, "high": 1.0},
        "trend_weight": {"low": 0.0, "high": 1.0},
    }
    cheap_parameters: ClassVar[tuple[str, ...]] = (
        *PCTM.cheap_parameters,
        *("walk_weight", "walk_prior", "tag_weight", "smooth_decay", "trend_weight"),
    )

    def fit(self, train: Training, context: Context) -> TransitionPredictor:
        walk, tag, trend = self._term_weights(train)
        smooth = Recency(self.smooth_decay ** np.arange(self.history), normalize=True)
        terms = [(smooth, self._log_walks(train, context, walk))] if walk else []
        if tag and "tags" in (rule := self._rule(train)).source:
            tags = _unit_vectors(rule.vectors)
            terms.append((smooth._replace(features=tags), as_csr(tag * tags.T)))
        terms.append((self._recency(), self._log_counts(train, context)))
        recencies, weights = zip(*terms, strict=True)
        offsets = self._offsets(train) + trend * _trends(train.sequences)
        stacked = sparse.vstack(weights, format="csr")
        return TransitionPredictor(train.sequences, recencies, stacked, offsets)

    def _term_weights(self, train: Training) -> list[float]:
        weights = self.walk_weight, self.tag_weight, self.trend_weight
        return [self._smoothing(train) * weight for weight in weights]

    def _smoothing(self, train: Training) -> float:
        unset = max(sparsity(train) - _DENSE, 0) / (1 - _DENSE)
        return unset if self.smoothing is None else self.smoothing

    def _log_walks(self, train: Training, context: Context, weight: float) -> sparse.csr_array:
        k = self._settled(train)["walk_neighbors"]

        def walk() -> sparse.csr_array:
            similar = self._similar(train, context)
            context.progress("walks")
            return walks(train.sequences, similar, self.item_weight, k, context.engine)

        settings = k, self.item_similarity, self.item_neighbors, self.item_weight
        found = context.shared("walks", settings, walk)
        values = np.log1p(found.data * (k / self.walk_prior))
        values *= weight
        return sparse.csr_array((values, found.indices, found.indptr), found.shape)

    def _similar(self, train: Training, context: Context) -> sparse.csr_array:
        if not (self.item_weight and self.item_neighbors):
            return sparse.csr_array((len(train.items),) * 2)
        context.progress("item neighbours")
        rule, has_events = self._rule(train), train.item_counts > 0
        found = Neighbors.find(train.items, rule, has_events, self.item_neighbors, context.engine)
        return found.weights(similarity_shrinkage=0, sharpness=2, shrinkage=1)

    def _rule(self, train: Training) -> SimilarityRule:
        return item_rule(train, self.item_similarity)

    def similarity_rules(self, train: Training) -> tuple[SimilarityRule, SimilarityRule]:
        return user_rule(train, "identity"), self._rule(train)

    def _unset(self, train: Training) -> dict[str, Any]:
        unset, ends = super()._unset(train), _MOST_WALKS // len(train.items)
        unset["popularity_weight"] += _POPULARITY_PER_WALK * self._term_weights(train)[0]
        unset["walk_neighbors"] = int(np.clip(ends, *_WALK_NEIGHBORS))
        return unset | {"smoothing": self._smoothing(train)}

    def resolved(self, train: Training) -> dict[str, Any]:
        return super().resolved(train) | {
            "item_similarity": item_source(train, self.item_similarity)
        }

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        own, (walk, tag, _) = super().needs(train, plan), self._term_weights(train)
        rule, size = self._rule(train), len(train.items)
        vectors = 0 if rule.vectors is None else _VECTOR_BYTES * rule.vectors.nnz
        walked = walking = 0
        if walk:
            k = self._settled(train)["walk_neighbors"]
            walked = ENTRY_BYTES * size * min(k, size)
            similar = _NEIGHBOR_BYTES * int(longest_lists(rule, self.item_neighbors).sum())
            walking = similar + max(vectors, walking_bytes(train.sequences, k))
        # Trials keep the walks beside their logarithms, and stacking the terms copies them all.
        terms = own.held + walked + (vectors if tag and "tags" in rule.source else 0)
        building = max(walking, own.building + 2 * walked, 2 * terms + walked // 2)
        advice = "lower `neighbors`, `walk_neighbors` or `item_neighbors`"
        return Needs(building=building, held=terms + walked, advice=advice)


def _unit_vectors(tags: Any) -> sparse.csr_array:
    """Items × tags, weighted by log(items / the tag's items), with rows of length 1 or 0."""
    vectors = as_csr(tags).copy()
    vectors.data = np.log(vectors.shape[0] / np.bincount(vectors.indices)[vectors.indices])
    vectors.eliminate_zeros()
    vectors.data /= np.repeat(np.sqrt(vectors.power(2).sum(axis=1)), np.diff(vectors.indptr))
    return as_csr(vectors)


def _trends(sequences: Sequences) -> np.ndarray:
    """log((1 + an item's newest events) / (1 + as many as its share of all events would give))."""
    newest, counts = np.zeros(sequences.n_items), event_counts(sequences)
    for age, weight in enumerate(_NEWEST, 1):
        items = sequences.items[sequences.starts[1:][sequences.lengths >= age] - age]
        newest += weight * np.bincount(items, minlength=sequences.n_items)
    return np.log1p(newest) - np.log1p(counts * newest.sum() / max(counts.sum(), 1))
