"""The pairwise logistic loss, and the sampling of its triples.

With x_ui = p_u·q_i + b_i, each stored pair (u, i) and each item j that u lacks add

    [ log(1 + exp(x_uj − x_ui)) + reg/2 · (‖p_u‖² + ‖q_i‖² + ‖q_j‖² + b_i² + b_j²) ] / (n − 1)

to the objective. Only the n items that have a stored pair take part. So the objective is the
expected sum over one draw for each pair: any other item, dropped if the user has it.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from recbench.blocks.engine import Engine
from recbench.common.compiled import INT, kernel, reads
from recbench.solvers.csr import CsrRows
from recbench.solvers.problem import Problem

_MOST_GROUPS = 16
_LEAST_TRIPLES_PER_BLOCK = 16_000  # to pay for a task
_ESTIMATE_DRAWS = 1 << 17


class PairwiseProblem(Problem):
    """A step makes `negatives` epochs, each of which draws one item for every stored pair."""

    kind = "pairwise"
    is_sampled = True
    item_offsets = True

    def __init__(
        self, matrix: sparse.csr_array, negatives: int, reg: float, engine: Engine
    ) -> None:
        self._matrix, self._rows, self._negatives = matrix, CsrRows.of(matrix), negatives
        has, had_by = np.diff(self._rows.starts), np.bincount(matrix.indices, None, matrix.shape[1])
        self._items = np.flatnonzero(had_by).astype(np.int32)
        n, others = len(self._items), max(len(self._items) - 1, 1)
        # In how many of an epoch's triples each user and item is expected.
        of_items = matrix.T @ (n - 2.0 * has) + matrix.nnz * (had_by > 0)
        counts = has * (n - has) / others, of_items / others
        super().__init__(matrix.shape, reg / 2, engine, counts)
        self.n_cells, self.n_triples = matrix.nnz, negatives * matrix.nnz
        # The data alone sets the groups, so the number of workers cannot change the result.
        groups = min(_MOST_GROUPS, np.sqrt(matrix.nnz / _LEAST_TRIPLES_PER_BLOCK), n / 2)
        self._bits = int(np.log2(max(groups, 1)))
        _, unseen, weight = self._fixed_sample
        self.energy = weight * len(unseen.columns) * float(np.log(2))

    def loss(self, user_factors: np.ndarray, item_factors: np.ndarray) -> float:
        """An estimate, always from the same triples."""
        *sides, weight = self._fixed_sample
        seen, unseen = (
            side.products(user_factors, item_factors) + item_factors[side.columns, -1]
            for side in sides
        )
        return -weight * float(log_expit(seen - unseen).sum())

    @cached_property
    def _fixed_sample(self) -> tuple[CsrRows, CsrRows, float]:
        """The triples' items, their unseen items, and the weight of each triple."""
        rows, generator = self._rows, np.random.default_rng(0)
        draws = min(_ESTIMATE_DRAWS, 4096 * self.n_cells)
        pairs = np.sort(generator.integers(self.n_cells, size=draws))
        users = np.searchsorted(rows.starts, pairs, side="right") - 1
        others = generator.choice(self._items, draws)
        kept = self._matrix[users, others] == 0
        starts = np.searchsorted(users[kept], np.arange(len(rows.starts)))
        seen, unseen = (
            CsrRows(starts, items[kept], np.empty(0)) for items in (rows.columns[pairs], others)
        )
        n = len(self._items)  # these draws include the pair's own item, and an epoch's do not
        return seen, unseen, self.n_cells / draws * n / max(n - 1, 1)

    def triple_rounds(self, generator: np.random.Generator) -> Iterator[list[np.ndarray]]:
        """Users fall into fixed groups, and items into as many, which each epoch deals afresh.

        A pair draws from its item's group, so every other item is still equally likely. A round
        gives each group of users another group of items.
        """
        groups, starts = 1 << self._bits, self._rows.starts
        edges = np.searchsorted(starts, np.linspace(0, self.n_cells, groups + 1))
        places = np.zeros(self.shape[1], np.int32)
        for _ in range(self._negatives):
            order = generator.permutation(self._items)
            places[order] = np.arange(len(order), dtype=np.int32)
            tasks = zip(pairwise(edges), generator.spawn(groups), strict=True)
            blocks = self.engine.map_here(partial(self._blocks, order, places), tasks)
            for shift in range(groups):
                yield [own[(group + shift) % groups] for group, own in enumerate(blocks)]

    def _blocks(
        self,
        order: np.ndarray,
        places: np.ndarray,
        task: tuple[tuple[int, int], np.random.Generator],
    ) -> list[np.ndarray]:
        ((first, stop), generator), rows = task, self._rows
        size = rows.starts[stop] - rows.starts[first]
        chances = generator.integers(2**32, size=size, dtype=np.uint32)
        arguments = rows.starts, rows.columns, order, places, chances
        triples, begins, ends = _draw(*arguments, self._bits, first, stop)
        return [triples[begin:end] for begin, end in zip(begins, ends, strict=True)]


@kernel(reads("int64"), *[reads("int32")] * 3, reads("uint32"), INT, INT, INT)
def _draw(
    starts: np.ndarray,
    items: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
    chances: np.ndarray,
    bits: int,
    first: int,
    stop: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """These users' triples, by group of items, and where each group begins and ends.

    `places` says where each item is in `order`. The low `bits` of a place are the item's group.
    """
    last_group, base = (1 << bits) - 1, starts[first]
    sizes = np.zeros(last_group + 1, np.int64)
    for item in items[base : starts[stop]]:
        sizes[places[np.uint32(item)] & last_group] += 1
    begins = np.cumsum(sizes) - sizes
    ends, triples = begins.copy(), np.empty((len(chances), 3), np.int32)
    owner = np.full(len(places), -1, np.int32)
    for user in range(first, stop):
        own = items[starts[user] : starts[user + 1]]
        for item in own:
            owner[np.uint32(item)] = user
        for n, item in enumerate(own):
            place = places[np.uint32(item)]
            group = np.uint32(place & last_group)
            size = (len(order) - group + last_group) >> bits
            chance = np.int64(chances[np.uint64(starts[user] - base + n)])
            index = (place >> bits) + 1 + (chance * (size - 1) >> 32)
            index -= size * (index >= size)
            other, end = order[np.uint64((index << bits) + group)], np.uint64(ends[group])
            triples[end, 0], triples[end, 1], triples[end, 2] = user, item, other
            ends[group] += owner[np.uint32(other)] != user
    return triples, begins, ends
