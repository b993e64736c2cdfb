"""The one objective that every solver minimises.

f(P, Q) = Σ w_ui (y_ui − p_u·q_i)² + Σ a_u ‖p_u‖² + Σ b_i ‖q_i‖²

The first sum is the loss. Factors are C-contiguous float64 arrays, a row per user or item.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from recbench.blocks.engine import Engine

Kind = Literal["sparse", "dense", "implicit"]
Factors = tuple[np.ndarray, np.ndarray]


class Cells(NamedTuple):
    users: np.ndarray  # int32
    items: np.ndarray  # int32
    values: np.ndarray  # float64


class Problem:
    kind: Kind
    engine: Engine
    shape: tuple[int, int]
    n_cells: int
    user_cells: np.ndarray  # n_u, as float64
    item_cells: np.ndarray
    user_penalty: np.ndarray  # a_u
    item_penalty: np.ndarray  # b_i
    energy: float  # the objective at P = Q = 0
    largest: float  # max |y|
    precision: float  # the objective's rounding error, as a share of `energy`

    def cell_blocks(self) -> Iterator[Cells]:
        """All cells, block by block, and within a block by user and then item."""
        raise NotImplementedError

    def loss(self, user_factors: np.ndarray, item_factors: np.ndarray) -> float:
        raise NotImplementedError

    def loss_gradient(self, user_factors: np.ndarray, item_factors: np.ndarray) -> Factors:
        raise NotImplementedError

    def loss_curvature(self, factors: Factors, direction: Factors) -> np.ndarray:
        """The coefficients of t², t³ and t⁴ in the loss at factors + t·direction."""
        raise NotImplementedError

    def penalty(self, user_factors: np.ndarray, item_factors: np.ndarray) -> float:
        return self.penalty_product((user_factors, item_factors), (user_factors, item_factors))

    def penalty_product(self, left: Factors, right: Factors) -> float:
        """The inner product whose squared norm is the penalty."""
        users = self.user_penalty @ np.einsum("ij,ij->i", left[0], right[0])
        return float(users + self.item_penalty @ np.einsum("ij,ij->i", left[1], right[1]))

    def objective(self, user_factors: np.ndarray, item_factors: np.ndarray) -> float:
        return self.loss(user_factors, item_factors) + self.penalty(user_factors, item_factors)

    def gradient(self, user_factors: np.ndarray, item_factors: np.ndarray) -> Factors:
        """Of the whole objective."""
        by_user, by_item = self.loss_gradient(user_factors, item_factors)
        by_user += 2 * self.user_penalty[:, None] * user_factors
        by_item += 2 * self.item_penalty[:, None] * item_factors
        return by_user, by_item


def starting_factors(problem: Problem, rank: int, seed: int, scale: float | None = None) -> Factors:
    """Seeded normal draws. By default their products are a hundredth of a typical |y|."""
    if scale is None:
        scale = 0.1 * (problem.energy / problem.n_cells / max(rank, 1)) ** 0.25
    generator = np.random.default_rng(seed)
    user_factors, item_factors = (generator.standard_normal((n, rank)) for n in problem.shape)
    user_factors *= scale
    item_factors *= scale
    # Nothing in the objective would ever move the factors of a row with no cells.
    user_factors[problem.user_cells == 0] = 0
    item_factors[problem.item_cells == 0] = 0
    return user_factors, item_factors


def all_cells_curvature(factors: Factors, direction: Factors) -> np.ndarray:
    """The coefficients of t², t³ and t⁴ in ‖(P + t·dP)(Q + t·dQ)ᵀ‖², from rank × rank matrices."""
    grams = []
    for at, along in zip(factors, direction, strict=True):
        cross = at.T @ along
        grams.append((at.T @ at, cross + cross.T, along.T @ along))
    products = np.einsum("aij,bij->ab", *grams)
    return np.array([np.trace(products[::-1], offset) for offset in range(3)])
