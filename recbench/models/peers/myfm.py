"""myfm's Bayesian factorisation machine."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar
from unittest.mock import patch

import numpy as np
from pydantic import Field
from scipy import sparse

from recbench.blocks.memory import MemoryPlan
from recbench.common.limits import MAX_RANK
from recbench.data.design import side_blocks, unit_rows
from recbench.data.training import Training
from recbench.models.model import Context, Model, Needs, factor_bytes
from recbench.predictors.factor import FactorPredictor

Blocks = list[sparse.csr_array]


class MyFM(Model):
    """myfm's factorisation machine by Gibbs sampling. It samples its own penalties.

    Each kind of feature gets a prior of its own. It uses one thread, and keeps every sample's
    factors: 4 × (users + items) × `rank` × (`steps` − `burn_in`) bytes. A longer chain is not
    always more accurate, so `steps` is worth tuning.
    """

    requires: ClassVar[tuple[str, ...]] = ("myfm",)
    search_space: ClassVar[dict[str, Any]] = {
        "rank": [8, 16, 32],
        "steps": [50, 100, 200],
        "interactions": [False, True],
    }

    rank: int = Field(16, ge=1, le=MAX_RANK)
    """myfm's `rank`, for which it has no default."""
    steps: int = Field(100, ge=1)
    """myfm's `n_iter`."""
    burn_in: int | None = Field(None, ge=0)
    """First samples left out of the average. myfm leaves out five, but keeps at least five."""
    init_scale: float = Field(0.1, gt=0, allow_inf_nan=False)
    """myfm's `init_stdev`."""
    side_data: bool = True
    """Add links, tags and features to the users' and the items' relation blocks."""
    interactions: bool = False
    """Add who rated what to them, as SVD++ does."""

    @property
    def kept_samples(self) -> int:
        if self.burn_in is None:
            return min(max(self.steps - 5, 5), self.steps)
        return max(self.steps - self.burn_in, 1)

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        working = 4 * sum(train.shape) * self.rank * self.kept_samples
        return Needs(held=factor_bytes(train, self.rank, copies=2), working=working)

    def fit(self, train: Training, context: Context) -> FactorPredictor:
        """The mean over samples, as one factor model of rank `rank` × kept samples.

        Each sample is reduced as it is drawn, since myfm's own copies take several times more
        memory.
        """
        kept = self.kept_samples
        user_blocks, item_blocks = self.blocks(train)
        users, items = (_SampleMean(b, self.rank, kept) for b in (user_blocks, item_blocks))
        intercepts: list[float] = []

        def collect(step: int, sample: Any) -> None:
            if step >= self.steps - kept:
                linear, factors, cut = sample.w, sample.V, users.design.shape[1]
                users.add(len(intercepts), linear[:cut], factors[:cut])
                items.add(len(intercepts), linear[cut:], factors[cut:])
                intercepts.append(sample.w0)

        self.fit_library(train, context, kept=1, on_sample=collect)
        mean = float(np.mean(intercepts))
        return FactorPredictor(mean, users.offset, items.offset, users.factors, items.factors)

    def fit_library(
        self,
        train: Training,
        context: Context,
        kept: int,
        on_sample: Callable[[int, Any], None] | None = None,
    ) -> Any:
        import myfm.base

        def callback(step: int, sample: Any, *_: Any) -> tuple[bool, None]:
            if on_sample is not None:
                on_sample(step, sample)
            return False, None

        users, items = self.blocks(train)
        relations = [
            myfm.RelationBlock(numbers, sparse.csr_matrix(sparse.hstack(blocks)))
            for numbers, blocks in ((train.rows.user, users), (train.rows.item, items))
        ]
        machine = myfm.MyFMRegressor(self.rank, self.init_scale, context.seed % 2**31)
        # myfm has no setting that hides its progress bar.
        with patch.object(myfm.base, "tqdm", partial(myfm.base.tqdm, disable=True)):
            return machine.fit(
                None,
                train.rows.value,
                relations,
                n_iter=self.steps,
                n_kept_samples=kept,
                group_shapes=[block.shape[1] for block in users + items],
                callback=callback,
            )

    def blocks(self, train: Training) -> tuple[Blocks, Blocks]:
        """The users' and the items' feature groups. Each group gets a prior of its own."""
        users, items = ([sparse.eye_array(size, format="csr")] for size in train.shape)
        if self.side_data:
            users += side_blocks(train.users)
            items += side_blocks(train.items)
        if self.interactions:
            rated = train.matrix()
            users.append(unit_rows(rated))
            items.append(unit_rows(rated.T.tocsr()))
        return users, items


class _SampleMean:
    """One side's part of the mean prediction over `kept` samples."""

    def __init__(self, blocks: Blocks, rank: int, kept: int) -> None:
        self.design = sparse.hstack(blocks, format="csr")
        self._squares = self.design.power(2)
        self._rank, self._kept = rank, kept
        self.offset = np.zeros(self.design.shape[0])
        self.factors = np.empty((self.design.shape[0], rank * kept), np.float32)

    def add(self, number: int, linear: np.ndarray, factors: np.ndarray) -> None:
        summed = self.design @ factors
        # Pairs of features within one side do not depend on the other, so they are an offset.
        within = (summed**2).sum(axis=1) - self._squares @ (factors**2).sum(axis=1)
        self.offset += (self.design @ linear + within / 2) / self._kept
        columns = slice(number * self._rank, (number + 1) * self._rank)
        self.factors[:, columns] = summed / np.sqrt(self._kept)
