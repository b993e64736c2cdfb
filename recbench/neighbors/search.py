"""Each user's or item's most similar others, as sparse lists.

The exact search visits each pair once for every feature (a tag or an interaction) that it shares,
so one popular tag makes it quadratic. The approximate search follows a popular feature only to
those of its members that have the fewest features, for whom sharing it adds the most to a cosine.
Its candidates are ordered by a lower bound on their cosine, which counts the features through which
they were met and the 128 commonest. The best 4·k get their exact cosine, and the best k stay.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from recbench.data.training import transposed_ones
from recbench.neighbors import pruning
from recbench.neighbors.csr import arrays_of, as_csr
from recbench.neighbors.product import (
    Product,
    column_counts,
    empty_lists,
    in_parts,
    largest_in_rows,
    row_sums,
)
from recbench.neighbors.rule import SimilarityRule, cutoff

if TYPE_CHECKING:
    from recbench.blocks.engine import Engine

_CHEAP_VISITS = 1e9  # some seconds
_LEAST_SAVING = 4  # an approximation must spare this many times its own visits
_MEMBERS, _MEMBERS_PER_NEIGHBOR = 512, 8  # of a feature, that the approximate search visits
_SHORTLIST_PER_NEIGHBOR = 4
_WORDS = 2  # of 64 bits, which mark who has the commonest features


class Nearest:
    """The exact search for a rule's largest similarities off the diagonal.

    Cosines are a·b / (‖a‖‖b‖ + shrinkage). Only those that the mask `among` picks can be
    neighbours. A caller who has the transpose of the rule's vectors passes it as `by_feature`.
    """

    def __init__(
        self,
        rule: SimilarityRule,
        shrinkage: float = 0.0,
        among: np.ndarray | None = None,
        by_feature: sparse.csr_array | None = None,
    ) -> None:
        vectors = sparse.csr_array((rule.size, 1)) if rule.vectors is None else rule.vectors
        self._rule, self._links, candidates = rule, rule.links, vectors
        if among is not None:
            picked = sparse.diags_array(among.astype(np.float32), format="csr")
            candidates = picked @ vectors
            self._links = None if rule.links is None else rule.links @ picked
        right, norms = (
            transposed_ones(candidates) if by_feature is None else by_feature,
            _norms(vectors),
        )
        self._cosines = Product(
            as_csr(vectors), as_csr(right), norms, norms, shrinkage,
            zero_diagonal=True, right_is_binary=True,
        )  # fmt: skip

    def lengths(self, k: int) -> np.ndarray:
        return longest_lists(self._rule, k)

    def lists(
        self, k: int, engine: "Engine | None" = None, rows: np.ndarray | None = None
    ) -> sparse.csr_array:
        """The k nearest of each, or of `rows`."""
        return self._under_rule(self._cosines.lists(k, engine, rows), k, engine, rows)

    def approximate_lists(self, k: int, engine: "Engine | None" = None) -> sparse.csr_array:
        """Exact values without shrinkage, but a smaller one may stand in place of a larger."""
        cosines = _approximate_cosines(self._cosines, k, engine)
        return self._under_rule(cosines, k, engine, None)

    def lists_for_new(self, vectors: sparse.csr_array, k: int) -> sparse.csr_array:
        """The k largest cosines of other binary vectors with the rule's."""
        # A new vector has no id. Its ties follow from its features, not its place in the batch.
        owners = (vectors > 0) @ np.arange(vectors.shape[1]) % 2**31
        return replace(
            self._cosines, left=as_csr(vectors), row_scales=_norms(vectors),
            zero_diagonal=False, owners=owners,
        ).lists(k)  # fmt: skip

    def _under_rule(
        self, cosines: sparse.csr_array, k: int, engine: "Engine | None", rows: np.ndarray | None
    ) -> sparse.csr_array:
        """Drop the cosines under the rule's minimum, and let its links compete with the rest."""
        if self._rule.minimum:
            cosines.data[cosines.data < cutoff(self._rule.minimum)] = 0
            cosines.eliminate_zeros()
        if self._links is None:
            return cosines
        links = self._links if rows is None else self._links[rows]
        return largest_in_rows(cosines.maximum(links), k, engine, rows)


def largest_similarities(
    rule: SimilarityRule, k: int, engine: "Engine | None" = None, among: np.ndarray | None = None
) -> sparse.csr_array:
    """Each row's k nearest in the order of their columns, exactly if `is_exact`."""
    k = min(k, rule.size)
    if k == 0:
        return as_csr(sparse.csr_array((rule.size, rule.size)))
    nearest = Nearest(rule, among=among)
    lists = nearest.lists(k, engine) if is_exact(rule, k) else nearest.approximate_lists(k, engine)
    lists.sort_indices()
    return lists


def is_exact(rule: SimilarityRule, k: int) -> bool:
    """Whether the exact search is cheap, or not much dearer than the approximate one."""
    if rule.vectors is None:
        return True
    members = column_counts(rule.vectors).astype(float)
    fewer = members @ np.minimum(members, _most_members(k))
    return bool(members @ members <= max(_CHEAP_VISITS, _LEAST_SAVING * fewer))


def longest_lists(rule: SimilarityRule, k: int) -> np.ndarray:
    """The most entries that each row can have, found with no search."""
    lengths = np.zeros(rule.size)
    if rule.vectors is not None:
        lengths += row_sums(rule.vectors, column_counts(rule.vectors) - 1)
    if rule.links is not None:
        lengths += np.diff(rule.links.indptr)
    return np.minimum(lengths, min(k, rule.size - 1))


def _approximate_cosines(cosines: Product, k: int, engine: "Engine | None") -> sparse.csr_array:
    vectors, most = cosines.left, _most_members(k)
    counts = column_counts(vectors)
    commonest = np.argsort(-counts, kind="stable")[: 64 * _WORDS]
    has_bit, bits = np.isin(np.arange(len(counts)), commonest), _bits(vectors[:, commonest])
    visits = row_sums(vectors, np.minimum(counts, most))
    members = _shortest_members(cosines.right, cosines.column_scales, most)
    lists = empty_lists(np.minimum(visits, k), vectors.shape[0])
    # Rows with the same common features meet the same members, which then stay in the cache.
    rows = np.argsort(bits[:, 0], kind="stable")

    def fill(first: int, last: int) -> None:
        pruning.prune_candidates(
            *arrays_of(vectors)[:2], *members, has_bit, bits, cosines.row_scales,
            _SHORTLIST_PER_NEIGHBOR * k, rows[first:last], *arrays_of(lists),
        )  # fmt: skip

    in_parts(fill, visits[rows], engine)
    lists.eliminate_zeros()
    return lists


def _shortest_members(
    by_feature: sparse.csr_array, norms: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where each feature's list starts, and the lists: its members with the fewest features."""
    inverse_norms = (1 / np.maximum(norms, 1)).astype(np.float32)[by_feature.indices]
    arrays = inverse_norms, by_feature.indices, by_feature.indptr
    return arrays_of(largest_in_rows(sparse.csr_array(arrays, by_feature.shape), most, None))[:2]


def _norms(vectors: sparse.csr_array) -> np.ndarray:
    return np.sqrt(np.diff(vectors.indptr), dtype=float)


def _most_members(k: int) -> int:
    return max(_MEMBERS, _MEMBERS_PER_NEIGHBOR * k)


def _bits(vectors: sparse.csr_array) -> np.ndarray:
    """Each row as words of bits, with the first column in the first word's highest."""
    rows, columns = vectors.nonzero()
    bits = np.zeros((vectors.shape[0], _WORDS), np.uint64)
    np.add.at(bits, (rows, columns // 64), np.uint64(1) << (63 - columns % 64).astype(np.uint64))
    return bits
