"""Bayesian matrix factorisation whose priors are informed by side data."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from recbench.blocks.memory import MemoryPlan
from recbench.common.limits import MAX_RANK
from recbench.data.dataset import Rows, Side
from recbench.data.design import side_blocks, standardised, unit_rows
from recbench.data.training import Training
from recbench.models.factor.gibbs import SideSampler
from recbench.models.factor.ordinal import OrdinalSampler, mean_squares, ordinal_predictor
from recbench.models.factor.sample_sum import SampleSum
from recbench.models.model import Context, Model, Needs, factor_bytes
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.predictor import Predictor
from recbench.solvers.csr import CsrRows

_KEPT_RANKS = 4  # the mean of the samples is kept at this many times their rank


class BayesianMF(Model):
    """The posterior mean of a factorisation with offsets, by Gibbs sampling. It needs no `reg`.

    A rating is s_ui = mean + b_u + b_i + p_u·q_i, plus normal noise. The mean of the samples is
    kept at four times `rank`. The coefficients of the side data are drawn approximately, by six
    conjugate-gradient steps from the last draw.
    """

    rank: int = Field(16, ge=1, le=MAX_RANK // _KEPT_RANKS)
    """Factors per user and per item in each sample."""
    steps: int = Field(200, ge=1)
    """Samples to draw. The first fifth is left out of the mean."""
    side_data: bool = True
    """Let links, tags and features inform the priors."""
    interactions: bool = True
    """Let who rated what inform the priors."""
    counts: bool = False
    """Let the logarithm of each user's and item's number of ratings inform the priors."""
    self_links: bool = False
    """Let the two ends of a link share a prior. It needs `side_data`.

    Without it, two users are alike only if they have a friend in common. With it, a prior is linear
    in the row of (A + I)·D^-½, where A holds the links and D the column sums of A + I.
    """
    ordinal: bool = False
    """Read ratings as ordered levels, on a scale that each user stretches in their own way.

    The levels v_1 < … < v_K are the distinct training values, merged by quantile if there are over
    100. The cutpoint c_k is Φ⁻¹ of the share of training ratings up to level k:

        the rating is v_k  if  c_(k−1) < (s_ui + noise) / a_u ≤ c_k,  with log a_u ~ N(0, κ²)
        prediction = v_1 + Σ_k (v_(k+1) − v_k)·Φ((m_ui − c_k) / d_ui)

    The stretch a_u and κ are sampled. m_ui is the posterior mean of s_ui / a_u. d_ui² is the
    variance of (s_ui + noise) / a_u, taken as the user's mean variance times the item's, over the
    mean of all. Lists are ranked by m_ui, so their scores are not ratings.
    """
    noise_shape: float | None = Field(None, ge=2, le=1e6)
    """Give each user and item a noise level. The larger this is, the less the levels differ.

    The noise's variance is σ² / (w_u·w_i), where each w has a Gamma prior with this shape and the
    mean 1. An erratic user then has less say in an item's factors.
    """
    start_scale: float = Field(0.1, ge=1e-3, le=10)
    """The standard deviation of the first factors, for values whose own is 1.

    With thousands of users, the priors move only a little in each sample. Over a few hundred
    samples the three `start_` parameters therefore act like penalties, and are worth tuning. The
    more ratings a user has, the larger the start that pays.
    """
    start_offset_scale: float = Field(0.1, ge=1e-3, le=10)
    """The standard deviation of the first offsets."""
    start_ridge: float = Field(1.0, ge=1e-3, le=1e6)
    """The first penalty on the coefficients of each kind of side data."""

    needs_values: ClassVar[bool] = True
    default_stop: ClassVar[dict[str, Any]] = {"max_steps": sys.maxsize}  # `steps` ends it
    search_space: ClassVar[dict[str, Any]] = {"rank": [8, 16, 32, 64]}

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        """The running mean and its copies, the coefficients' work arrays, and the features."""
        sides = (train.users, train.items) if self.side_data else ()
        blocks = (b for side in sides for b in side_blocks(side, self_links=self.self_links))
        columns = sum(block.shape[1] for block in blocks)
        columns += sum(train.shape) * self.interactions
        rows = 26 * sum(train.shape) + 6 * columns
        per_rating = 32 + 64 * self.interactions + 80 * self.ordinal
        working = 8 * (self.rank + 1) * rows + per_rating * len(train.rows)
        working += 300 * (sum(train.shape) + columns)  # rows are filled up to whole cache lines
        return Needs(held=factor_bytes(train, self.rank, copies=2), working=working)

    def iterate(self, train: Training, context: Context) -> Iterator[Callable[[], Predictor]]:
        """The mean so far, after each sample that counts. The burn-in has no mean to judge."""
        rows, engine, generator = train.rows, context.engine, np.random.default_rng(context.seed)
        mean, scale = float(rows.value.mean()), float(rows.value.std()) or 1.0
        values = (rows.value - mean) / scale
        # Values are in the users' order, and `order` puts them in the items'.
        places = train.matrix(np.arange(len(rows))).T.tocsr()
        by_user, order = CsrRows.of(train.matrix(values)), places.data
        by_item = replace(CsrRows.of(places), values=values[order])
        users = self._sampler(train.users, train.matrix(), generator)
        items = self._sampler(train.items, train.matrix().T.tocsr(), generator)
        ordinal = OrdinalSampler(train, generator) if self.ordinal else None
        if ordinal:
            mean, scale = 0.0, 1.0  # scores stay on the latent scale

        noise, burn_in, state = 0.5, self.steps // 5, context.state
        total, squares = SampleSum(_KEPT_RANKS * self.rank, engine), np.zeros(sum(train.shape))
        samplers: list[Any] = [users, items, ordinal] if ordinal else [users, items]
        if state:
            generator.bit_generator.state = state["generator"].bit_generator.state
            for sampler, saved in zip(samplers, state["samplers"], strict=True):
                sampler.state = saved
            parts = tuple(FactorPredictor(0.0, *arrays) for arrays in state["sum"])
            total = replace(total, parts=parts, count=state["steps"] - burn_in)
            noise, squares = state["noise"], state["squares"]

        def score_rows() -> np.ndarray:
            """(p, offset, 1)·(q, 1, offset)."""
            left = np.insert(users.vectors, self.rank + 1, 1, axis=1)
            return by_user.products(left, np.insert(items.vectors, self.rank, 1, axis=1))

        def mean_of(total: SampleSum, squares: np.ndarray) -> Predictor:
            latent = total.scaled(scale / total.count, mean)
            if ordinal is None:
                return latent
            return ordinal_predictor(ordinal, latent, squares / total.count, train, engine)

        scores = score_rows()
        for step in range(state.get("steps", 0), self.steps):
            state.clear()  # so that the last sample's arrays are freed as they are replaced
            if ordinal and step:  # the first sample has no scores to go by
                weights = users.weights[rows.user] * items.weights[rows.item]
                values = ordinal.sample(scores, noise / np.sqrt(weights))
                by_user = replace(by_user, values=values)
                by_item = replace(by_item, values=values[order])
            users.sample(by_user, items, noise, engine)
            items.sample(by_item, users, noise, engine)
            scores = score_rows()
            noise = self._sample_noise((values - scores) ** 2, rows, users, items, generator)
            if step < burn_in:
                continue
            drawn = FactorPredictor(0.0, users.offsets, items.offsets, users.factors, items.factors)
            if ordinal:
                drawn = _divided(drawn, ordinal.stretches)
                spreads = noise / ordinal.stretches / np.sqrt(users.weights), items.weights**-0.5
                noisy = FactorPredictor.of_factors(*(spread[:, None] for spread in spreads))
                squares = squares + sum(mean_squares(x, train, engine) for x in (drawn, noisy))
            total = total.plus(drawn)
            state.update(steps=step + 1, generator=generator, noise=noise, squares=squares)
            state["samplers"] = [sampler.state for sampler in samplers]
            state["sum"] = [
                [part.user_offset, part.item_offset, part.user_factors, part.item_factors]
                for part in total.parts
            ]
            yield partial(mean_of, total, squares)

    def _sampler(
        self, side: Side, rated: sparse.csr_array, generator: np.random.Generator
    ) -> SideSampler:
        groups = side_blocks(side, self_links=self.self_links) if self.side_data else []
        groups += [unit_rows(rated)] if self.interactions else []
        if self.counts:
            groups.append(sparse.csr_array(standardised(np.log1p(np.diff(rated.indptr)))[:, None]))
        scales = self.start_scale, self.start_offset_scale
        return SideSampler(len(side), self.rank, groups, generator, scales, self.start_ridge)

    def _sample_noise(
        self,
        squares: np.ndarray,
        rows: Rows,
        users: SideSampler,
        items: SideSampler,
        generator: np.random.Generator,
    ) -> float:
        """The noise's standard deviation given the squared errors. Any weights are drawn too."""
        draw, shape = generator.chisquare(1 + len(squares)), self.noise_shape
        if shape is None:
            return np.sqrt((1 + squares.sum()) / draw)
        weighted = squares * items.weights.take(rows.item)
        variance = (1 + weighted @ users.weights.take(rows.user)) / draw
        users.sample_weights(rows.user, weighted / variance, shape)
        items.sample_weights(rows.item, squares * users.weights.take(rows.user) / variance, shape)
        return np.sqrt(variance)


def _divided(scores: FactorPredictor, stretches: np.ndarray) -> FactorPredictor:
    """With each user's scores divided. The items' offsets then need a factor as well."""
    shares = 1 / stretches[:, None]
    own = replace(
        scores,
        user_offset=scores.user_offset / stretches,
        user_factors=scores.user_factors * shares,
    )
    return own.plus(shares - 1, scores.item_offset[:, None])
