"""One epoch of single-cell updates over a problem: here, or on a cluster's workers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from recbench.blocks.engine import Engine
from recbench.common.bands import slices
from recbench.solvers.problem import Cells, Factors, RemoteBlock

_BATCHES_PER_TASK = 50  # the loop's batches are too short to pay for a task and a read each


@dataclass(frozen=True, eq=False)
class Epoch:
    """Changes `factors` in place. Each method yields the number of cells done since it last did."""

    update: Callable[..., None]
    batch: int  # cells between two yields
    shuffle: bool
    factors: Factors
    decays: Factors
    rate: float

    def here(self, blocks: Iterable[Cells], generator: np.random.Generator) -> Iterator[int]:
        for block in blocks:
            yield from self._batches(block, _block_seed(generator))

    def on_workers(
        self, blocks: Iterable[RemoteBlock], generator: np.random.Generator, engine: Engine
    ) -> Iterator[int]:
        """The same updates, a task at a time. Only a block's own rows of factors travel."""
        for users, items, read in blocks:
            factors = self.factors[0][users], self.factors[1][items]
            decays = self.decays[0][users], self.decays[1][items]
            part = replace(self, factors=factors, decays=decays)
            task = partial(part._on_copies, read, _block_seed(generator))
            done = 0
            while done < len(factors[0]) * len(factors[1]):
                [((factors[0][:], factors[1][:]), count)] = engine.map(task, [done])
                done += count
                yield count

    def _on_copies(self, read: Callable[[], Cells], seed: int, first: int) -> tuple[Factors, int]:
        own = replace(self, factors=(self.factors[0].copy(), self.factors[1].copy()))
        with np.errstate(over="ignore", invalid="ignore"):  # the runner reports divergence
            return own.factors, sum(islice(own._batches(read(), seed, first), _BATCHES_PER_TASK))

    def _batches(self, block: Cells, seed: int, first: int = 0) -> Iterator[int]:
        size = len(block.values)
        order = np.random.default_rng(seed).permutation(size) if self.shuffle else None
        for span in slices(size, self.batch, first):
            cells = (column[span if order is None else order[span]] for column in block)
            self.update(*cells, *self.factors, *self.decays, self.rate)
            yield span.stop - span.start


def _block_seed(generator: np.random.Generator) -> int:
    """From it, each of a block's tasks can find the block's order for itself."""
    return int(generator.integers(2**63))
