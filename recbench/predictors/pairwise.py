"""Factors from the pairwise logistic loss, under which a new user is a convex problem."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from recbench.predictors.factor import FactorPredictor
from recbench.solvers.fold_in.pairwise import best_users


@dataclass(eq=False, kw_only=True)
class PairwisePredictor(FactorPredictor):
    reg: float
    trained_items: np.ndarray  # a mask of those with a training row; the loss has no others

    def fold_in(self, histories: sparse.csr_array) -> Self:
        """Each user's best factors over all of its triples, with the items' held fixed."""
        trained = np.flatnonzero(self.trained_items)
        items, histories = (
            (self.item_factors[trained], self.item_offset[trained]),
            histories[:, trained],
        )
        factors = best_users(*items, histories, self.reg)
        known = np.diff(histories.indptr) > 0
        offsets = np.zeros(len(factors), factors.dtype)
        return replace(self, user_factors=factors, user_offset=offsets, known_users=known)
