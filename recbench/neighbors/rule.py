"""What makes two users, or two items, similar."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from recbench.common.errors import InputError
from recbench.data.dataset import Side
from recbench.data.training import Training

Source = Literal["auto", "links", "tags", "interactions", "identity"]


@dataclass(frozen=True, eq=False)
class SimilarityRule:
    """S[a,b] is the larger of links[a,b] and the cosine of the binary vectors a and b.

    The diagonal is 1, and values under `minimum` count as 0.
    """

    size: int
    source: str  # "links", "tags", "links+tags", "interactions" or "identity"
    links: sparse.csr_array | None = None
    vectors: sparse.csr_array | None = None
    minimum: float = 0.0

    def reversed(self) -> "SimilarityRule":
        """The rule for Sᵀ, which differs only where a link goes one way."""
        return self if self.links is None else replace(self, links=self.links.T.tocsr())

    def cosines(self, queries: sparse.csr_array) -> np.ndarray:
        """Dense similarity of a few binary vectors to everything, by the vectors alone."""
        if self.vectors is None:
            return np.zeros((queries.shape[0], self.size))
        shared = (self.vectors @ queries.T).T.toarray().astype(np.float64)
        sizes = np.outer(np.diff(queries.indptr).astype(float), np.diff(self.vectors.indptr))
        cosines = shared / np.sqrt(np.maximum(sizes, 1))
        cosines[cosines < cutoff(self.minimum)] = 0
        return cosines

    def rows(self, index: np.ndarray) -> np.ndarray:
        """A few dense rows of S, computed with no store."""
        if self.vectors is None:
            rows = np.zeros((len(index), self.size))
        else:
            rows = self.cosines(self.vectors[index])
        if self.links is not None:
            rows = np.maximum(rows, self.links[index].toarray())
        rows[np.arange(len(index)), index] = 1
        return rows


def cutoff(minimum: float) -> float:
    """Slightly under `minimum`, so that a cosine equal to it still passes in float32."""
    return minimum * (1 - 1e-6)


def user_rule(train: Training, source: Source = "auto", minimum: float = 0.0) -> SimilarityRule:
    return _rule("user", train.users, train.shared_matrix, source, minimum)


def item_rule(train: Training, source: Source = "auto", minimum: float = 0.0) -> SimilarityRule:
    return _rule("item", train.items, train.matrix_by_item, source, minimum)


def item_source(train: Training, source: Source) -> str:
    """The `source` of `item_rule`, found without transposing the interactions."""
    return _rule("item", train.items, lambda: None, source, 0.0).source


def _rule(
    name: str,
    side: Side,
    interactions: Callable[[], sparse.csr_array | None],
    source: Source,
    minimum: float,
) -> SimilarityRule:
    # Side data is read only where it is used, since reading it says that cold users are known.
    links = side.links if source in ("auto", "links") else None
    tags = side.tag_matrix if source in ("auto", "tags") else None
    if used := [kind for kind, given in (("links", links), ("tags", tags)) if given is not None]:
        return SimilarityRule(len(side), "+".join(used), links, tags, minimum)
    if source in ("links", "tags"):
        raise InputError(f'{name}_similarity = "{source}" needs {name}_{source} under [data]')
    if source == "identity":
        return SimilarityRule(len(side), source)
    return SimilarityRule(len(side), "interactions", None, interactions(), minimum)
