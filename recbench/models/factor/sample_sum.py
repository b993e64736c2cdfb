"""The sum of many factorisations, kept at a bounded rank."""

from dataclasses import dataclass, replace

import numpy as np

from recbench.blocks.engine import Engine
from recbench.predictors.factor import FactorPredictor
from recbench.solvers.linalg import balancing, gram, times
from recbench.solvers.problem import Factors


@dataclass(frozen=True, eq=False)
class SampleSum:
    """Samples wait until they double the rank, since cutting several costs little more than one."""

    rank: int
    engine: Engine
    parts: tuple[FactorPredictor, ...] = ()
    count: int = 0

    def plus(self, sample: FactorPredictor) -> "SampleSum":
        added = replace(self, parts=(*self.parts, sample), count=self.count + 1)
        if sum(part.user_factors.shape[1] for part in added.parts) < 2 * self.rank:
            return added
        return replace(added, parts=(added.scaled(1.0),))

    def scaled(self, by: float, mean: float = 0.0) -> FactorPredictor:
        """mean + by·sum. The samples' own means are taken to be 0."""
        parts = self.parts
        users, items = truncated(
            np.hstack([part.user_factors for part in parts]),
            np.hstack([part.item_factors for part in parts]),
            self.rank,
            self.engine,
        )
        users *= by**0.5
        items *= by**0.5
        user_offset = by * np.sum([part.user_offset for part in parts], axis=0)
        item_offset = by * np.sum([part.item_offset for part in parts], axis=0)
        return FactorPredictor(mean, user_offset, item_offset, users, items)


def truncated(left: np.ndarray, right: np.ndarray, rank: int, engine: Engine) -> Factors:
    """Balanced factors of the best approximation of left·rightᵀ at this rank."""
    turns = balancing(gram(left, engine), gram(right, engine))  # by falling singular value
    return times(left, turns[0][:, :rank], engine), times(right, turns[1][:, :rank], engine)
