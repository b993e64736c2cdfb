"""What a solver may ask of a factorisation problem.

f(P, Q) = loss + Σ a_u ‖p_u‖² + Σ b_i ‖q_i‖²

The loss is Σ w_ui (y_ui − p_u·q_i)² over the cells of a matrix, except for the kind "pairwise".
Factors are C-contiguous float64 arrays, a row per user or item.
"""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from recbench.blocks.engine import Engine
from recbench.solvers.linalg import balancing, gram, times

Kind = Literal["sparse", "dense", "implicit", "pairwise"]
Factors = tuple[np.ndarray, np.ndarray]


class Cells(NamedTuple):
    users: np.ndarray  # int32
    items: np.ndarray  # int32
    values: np.ndarray  # float64


class RemoteBlock(NamedTuple):
    """A full block that a worker can read for itself."""

    users: slice
    items: slice
    read: Callable[[], Cells]  # numbered from the block's corner


class Known(NamedTuple):
    """What is known of the factors from which a least-squares step starts."""

    is_random: bool = False
    balanced: np.ndarray | None = None  # if both `penalty_grams` are this diagonal matrix


class Alternated(NamedTuple):
    """The result of a least-squares step on each side."""

    factors: Factors
    grams: Factors  # as `penalty_grams` gives them
    loss: float | None = None  # if the step found it on the way
    dtype: Any = np.float64  # in which the next step wants the factors


class Problem:
    """A subclass implements the operations that the solvers of its `kind` use.

    A plug-in solver can use `objective`, `loss`, `gradient`, `user_penalty`, `item_penalty`,
    `shape`, `n_cells` and `largest`. A "sparse" or "dense" problem also gives its cells through
    `cell_blocks()`. A "pairwise" one has no gradient, and gives sampled triples through
    `triple_rounds(generator)`. The arrays are read-only.
    """

    kind: Kind
    energy: float  # the objective at P = Q = 0
    largest: float  # max |y|
    precision: float  # the objective's rounding error, as a share of `energy`
    dominant_mean = 0.0  # y's mean, where it dwarfs the differences between the values
    is_sampled = False  # steps draw their own triples, and the loss is only an estimate
    n_triples: int  # if so, the most that one step draws
    is_in_memory = True
    item_offsets = False  # the items' factors have one more column, which is added to the scores

    def __init__(
        self, shape: tuple[int, int], reg: float, engine: Engine, counts: Factors | None = None
    ) -> None:
        """Given each user's and item's `counts` of cells, a row's penalty is `reg` × its count.

        Without them every cell of the matrix is in the loss, and every penalty is `reg`.
        """
        self.shape = users, items = int(shape[0]), int(shape[1])
        self.reg, self.engine = reg, engine
        self._weights = counts or (None, None)
        if counts is None:
            self.user_counts = np.full(users, float(items))
            self.item_counts = np.full(items, float(users))
            self.user_penalty, self.item_penalty = np.full(users, reg), np.full(items, reg)
        else:
            self.user_counts, self.item_counts = counts
            self.user_penalty, self.item_penalty = reg * counts[0], reg * counts[1]
        read_only(self.user_counts, self.item_counts, self.user_penalty, self.item_penalty)
        self.n_cells = round(self.user_counts.sum())
        # The users and the items of which the data says nothing. Their best factors are 0.
        self.cold = np.flatnonzero(self.user_counts == 0), np.flatnonzero(self.item_counts == 0)

    def loss(self, user_factors: np.ndarray, item_factors: np.ndarray) -> float:
        raise NotImplementedError

    def loss_gradient(self, user_factors: np.ndarray, item_factors: np.ndarray) -> Factors:
        raise NotImplementedError

    def loss_curvature(self, factors: Factors, direction: Factors) -> np.ndarray:
        """The coefficients of t², t³ and t⁴ in the loss at factors + t·direction."""
        raise NotImplementedError

    @property
    def variation(self) -> float:
        """The loss of the best constant score."""
        raise NotImplementedError

    def alternate(self, factors: Factors, loss: float | None, known: Known) -> Alternated:
        """Least squares for all items, and then for all users.

        `loss` is that of the factors. It is None if they are a random start, or if the last step
        gave none.
        """
        raise NotImplementedError

    def products(
        self, left: np.ndarray | None = None, right: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(yᵀ·left, y·right) from one read of y. `right` defaults to the first of the two."""
        raise NotImplementedError

    def cell_blocks(self) -> Iterator[Cells]:
        """All cells, block by block, and within a block by user and then item."""
        raise NotImplementedError

    def remote_blocks(self) -> list[RemoteBlock]:
        """The blocks of `cell_blocks`, if it is for a cluster's workers to read them."""
        return []

    def triple_rounds(self, generator: np.random.Generator) -> Iterator[list[np.ndarray]]:
        """One step's fresh sample, in rounds of blocks that share no user and no item.

        A block is an int32 array with the columns user, item and unseen item.
        """
        raise NotImplementedError

    def penalty(self, user_factors: np.ndarray, item_factors: np.ndarray) -> float:
        users = self.user_penalty @ np.einsum("ij,ij->i", user_factors, user_factors)
        return float(users + self.item_penalty @ np.einsum("ij,ij->i", item_factors, item_factors))

    def objective(self, user_factors: np.ndarray, item_factors: np.ndarray) -> float:
        return self.loss(user_factors, item_factors) + self.penalty(user_factors, item_factors)

    def gradient(self, user_factors: np.ndarray, item_factors: np.ndarray) -> Factors:
        """Of the whole objective."""
        by_user, by_item = self.loss_gradient(user_factors, item_factors)
        by_user += 2 * self.user_penalty[:, None] * user_factors
        by_item += 2 * self.item_penalty[:, None] * item_factors
        return by_user, by_item

    def penalty_grams(self, user_factors: np.ndarray, item_factors: np.ndarray) -> Factors:
        """PᵀP and QᵀQ, with rows weighed in proportion to their penalties."""
        users, items = self._weights
        return gram(user_factors, self.engine, users), gram(item_factors, self.engine, items)

    def rebalanced(self, user_factors: np.ndarray, item_factors: np.ndarray) -> Factors:
        """The factors with the same product and the least penalty."""
        turns = balancing(*self.penalty_grams(user_factors, item_factors))
        engine = self.engine
        return times(user_factors, turns[0], engine), times(item_factors, turns[1], engine)


def read_only(*arrays: np.ndarray) -> None:
    """All solvers of a run get the same problem, so none may change it."""
    for array in arrays:
        array.flags.writeable = False


def starting_factors(problem: Problem, rank: int, seed: int, scale: float | None = None) -> Factors:
    """Seeded normal draws. By default their products are a hundredth of a typical |y|.

    By default, too, the first factor starts at a dominant mean. From random signs, gradient steps
    would not find it in thousands of epochs.
    """
    mean = problem.dominant_mean if scale is None and rank else 0.0
    if scale is None:
        energy = problem.variation if mean else problem.energy
        scale = 0.1 * (energy / max(problem.n_cells * rank, 1)) ** 0.25
    generator = np.random.default_rng(seed)
    users, items = problem.shape
    user_factors = generator.standard_normal((users, rank))
    item_factors = generator.standard_normal((items, rank + problem.item_offsets))
    user_factors *= scale
    item_factors *= scale
    if mean:
        user_factors[:, 0], item_factors[:, 0] = abs(mean) ** 0.5, mean / abs(mean) ** 0.5
    user_factors[problem.cold[0]] = item_factors[problem.cold[1]] = 0
    return user_factors, item_factors
