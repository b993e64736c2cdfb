"""The items nearest to one, by the model's item similarity or by its factors."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from recbench.common.errors import InputError, unknown_name
from recbench.neighbors.rule import SimilarityRule
from recbench.predictors.predictor import Predictor
from recbench.serving.catalog import Catalog, Id
from recbench.serving.fold_in import new_item
from recbench.serving.recommendations import as_frame, item_columns

if TYPE_CHECKING:
    import pandas as pd

# Cosines that are equal on paper, such as 1/√2 and 3/√18, must tie.
_TIE_DECIMALS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Neighbors:
    item: Id | None  # None for a new item
    name: Id | None
    tags: list[str]
    by: str  # what ranked them: "factors", "weights", or the similarity's source, such as "tags"
    item_columns: dict[str, Any]

    @cached_property
    def items(self) -> "pd.DataFrame":
        """item, name, score, shared_tags and other_tags; the nearest first."""
        return as_frame(self.item_columns)

    @property
    def what(self) -> str:
        what = "a new item" if self.item is None else f"item {self.item}"
        return what if self.name == self.item else f"{self.name} ({what})"

    def __repr__(self) -> str:
        return f"Nearest to {self.what} by {self.by}\n{self.items}"


@dataclass(frozen=True, eq=False)
class ItemSearch:
    """What a fitted model knows of its items."""

    model_name: str
    predictor: Predictor
    catalog: Catalog
    rule: SimilarityRule
    ratings: np.ndarray  # of each item

    def nearest(self, item: int | None, tags: np.ndarray, k: int, by: str) -> Neighbors:
        """The neighbours of a known item, or of a new one (None) that has `tags`."""
        if by not in ("similarity", "factors"):
            raise unknown_name("ranking", by, ["similarity", "factors"])
        source, scores = self._scores(item, tags, by == "factors")
        if item is not None:
            scores[item] = -np.inf

        catalog = self.catalog
        shared = np.zeros(len(catalog))
        if catalog.tag_matrix is not None:
            shared = catalog.tag_matrix[:, tags].sum(axis=1)
        order = np.lexsort((-self.ratings, -shared, -scores.round(_TIE_DECIMALS)))[:k]
        order = order[np.isfinite(scores[order])]

        theirs = [catalog.tags_of(neighbor) for neighbor in order]
        columns = item_columns(catalog, order, scores[order]) | {
            "shared_tags": [catalog.tag_names(np.intersect1d(own, tags)) for own in theirs],
            "other_tags": [catalog.tag_names(np.setdiff1d(own, tags)) for own in theirs],
        }
        id_, name = (
            None if item is None else texts.item(item)
            for texts in (catalog.given_ids, catalog.shown)
        )
        return Neighbors(id_, name, catalog.tag_names(tags), source, columns)

    def tag_similarities(self, tags: np.ndarray) -> np.ndarray:
        """Each item's cosine with a set of tag numbers."""
        matrix = self.catalog.tag_matrix
        assert matrix is not None
        ones = np.ones(len(tags), np.float32)
        query = sparse.csr_array((ones, tags, [0, len(tags)]), shape=(1, matrix.shape[1]))
        rule = SimilarityRule(len(self.catalog), "tags", None, matrix, self.rule.minimum)
        return rule.cosines(query)[0]

    def _scores(
        self, item: int | None, tags: np.ndarray, by_factors: bool
    ) -> tuple[str, np.ndarray]:
        """What ranks the items, and their scores; -inf for one that is no neighbour."""
        predictor, rule, vector = self.predictor.for_ranking(), self.rule, None
        if item is None:
            source, similarities = "tags", self.tag_similarities(tags)
            vector = _factors(new_item(predictor, similarities), 0) if by_factors else None
        elif not by_factors and (weights := self._learnt_weights(item)) is not None:
            source, similarities = "weights", weights
        else:
            source, similarities = rule.source, rule.rows(np.array([item]))[0]
            similarities[item] = 0
            has_side_data = len(tags) > 0 or (rule.links is not None and similarities.any())
            if by_factors or not has_side_data or rule.source == "identity":
                vector = _factors(predictor, item)
        if vector is not None:
            return "factors", _cosines(predictor.embeddings()["item"], vector)
        if by_factors:
            raise InputError(
                f"{self.model_name} has no factors for this item; rank by similarity instead"
            )
        return source, np.where(similarities > 0, similarities, -np.inf)

    def _learnt_weights(self, item: int) -> np.ndarray | None:
        """None also for an item of which the model has learnt nothing."""
        weights = self.predictor.for_ranking().item_similarities(item)
        if weights is None:
            return None
        weights = np.array(weights, np.float64)
        weights[item] = 0
        return weights if (weights > 0).any() else None


def _factors(predictor: Predictor, item: int) -> np.ndarray | None:
    factors = predictor.embeddings().get("item")
    return factors[item].astype(np.float64) if factors is not None and factors[item].any() else None


def _cosines(factors: np.ndarray, vector: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", factors, factors, dtype=np.float64))
    products = np.einsum("ij,j->i", factors, vector / np.linalg.norm(vector))
    return np.divide(products, lengths, out=np.full(len(factors), -np.inf), where=lengths > 0)
