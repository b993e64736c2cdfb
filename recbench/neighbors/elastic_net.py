"""Neighbours that are learnt: each item's non-negative elastic net on the other items.

Coordinate descent runs on the residuals, so a step takes one operation for each user of an item,
and no Gram matrix is formed. The regressions of a block of items share each step, as the numbers
of a vector. Items that occur together share a block, and so have nearly the same candidates.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree

from recbench.blocks.engine import Engine
from recbench.common.bands import slices
from recbench.common.simd import LINE, aligned_rows
from recbench.neighbors.coordinate_descent import fit_blocks
from recbench.neighbors.csr import arrays_of, as_csr
from recbench.neighbors.product import empty_lists, in_parts
from recbench.neighbors.rule import SimilarityRule
from recbench.neighbors.search import largest_similarities, longest_lists

_TREE_NEIGHBORS = 5
_ROUNDING = 1e-5  # of a float32 residual. As a least `l1`, it keeps a weight that must be 0 at 0.


@dataclass(frozen=True, eq=False)
class ElasticNets:
    """Row j minimises ½‖x_j − X·w‖² + l1·‖w‖₁ + ½·l2·‖w‖², with w ≥ 0 and w_j = 0.

    The columns of X are the rule's binary vectors, and `order` comes from `similar_together`. The
    blocks follow from it alone, so the weights are the same on any number of threads.
    """

    rule: SimilarityRule
    order: np.ndarray
    l1: float
    l2: float
    tolerance: float
    rounds: int
    unsettled: list[int] = field(default_factory=list)  # for each task, the rows it cut short

    def lengths(self, k: int) -> np.ndarray:
        return longest_lists(self.rule, k)

    def lists(self, k: int, engine: Engine | None = None) -> sparse.csr_array:
        """Each row's k largest weights."""
        lists = empty_lists(self.lengths(k), self.rule.size)
        by_user = self._users_in_order()
        by_item = as_csr(by_user.T)
        places = *arrays_of(by_item)[:2], *arrays_of(by_user)[:2]
        settings = max(self.l1, _ROUNDING), self.l2, self.tolerance, self.rounds

        def fill(first: int, last: int) -> None:
            targets = self.order[LINE * first : LINE * last]
            scratch = (aligned_rows(size, LINE) for size in by_item.shape)
            cut_short = fit_blocks(*places, targets, *settings, *scratch, *arrays_of(lists))
            self.unsettled.append(cut_short)

        # Popular items have more candidates, but in a block they overlap.
        counts = np.diff(by_item.indptr)[self.order]
        in_parts(fill, np.sqrt([counts[part].sum() for part in slices(len(counts), LINE)]), engine)
        lists.eliminate_zeros()
        return lists

    def _users_in_order(self) -> sparse.csr_array:
        """X, its rows sorted by where their items are in `order`, so a block reads less memory."""
        by_user, positions = as_csr(as_csr(self.rule.vectors).T), np.zeros(self.rule.size)
        positions[self.order] = np.arange(len(self.order))
        means = by_user @ positions / np.maximum(np.diff(by_user.indptr), 1)
        return by_user[np.argsort(means, kind="stable")]


def similar_together(rule: SimilarityRule, engine: Engine | None = None) -> np.ndarray:
    """The items that have a user, as a walk round the tree of the largest cosines meets them."""
    distances = largest_similarities(rule, _TREE_NEIGHBORS, engine)
    distances.data = 2 - distances.data
    # One more node, far from all, joins the trees of a forest.
    root = sparse.csr_array(np.full((1, rule.size), 3.0))
    graph = sparse.vstack([distances, root], format="csr")
    graph.resize(rule.size + 1, rule.size + 1)
    tree = minimum_spanning_tree(as_csr(graph))
    order = depth_first_order(tree, rule.size, directed=False, return_predecessors=False)[1:]
    return order[np.diff(as_csr(rule.vectors).indptr)[order] > 0]
