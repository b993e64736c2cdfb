"""Epochs of gradient steps on single cells or triples, and the learning rate between them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, count
from typing import ClassVar

import numpy as np
from pydantic import Field

from recbench.common.simd import padded
from recbench.solvers.epoch import Epoch
from recbench.solvers.problem import Cells, Factors, Kind, Problem
from recbench.solvers.solver import Progress, Solver, State

_FIRST_TRIPLE_RATE = 0.2
_STEPS_TO_HALF_RATE = 10
_MEAN_DEGREE = 3  # in the mean of the steps, the weight of step t grows like t to this power


class StochasticSolver(Solver):
    """The epochs that `loop` and `sgd` share. Each gives its own two update functions."""

    learning_rate: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Constant if given. By default it adapts to a squared loss, and decays for a pairwise one."""
    shuffle: bool = False
    """Visit each block's cells or triples in a new seeded order every time."""

    solves: ClassVar[tuple[Kind, ...]] = ("sparse", "dense", "pairwise")
    window: ClassVar[int] = 15  # the epochs in which a halved rate grows back
    factor_copies: ClassVar[float] = 3
    update_cells: ClassVar[Callable[..., None]]
    update_triples: ClassVar[Callable[..., None]]
    cells_between_yields: ClassVar[int]
    triples_between_yields: ClassVar[int]

    def steps(
        self,
        problem: Problem,
        user_factors: np.ndarray,
        item_factors: np.ndarray,
        seed: int,
        state: State | None = None,
    ) -> Iterator[Progress]:
        descend = self._on_triples if problem.is_sampled else self._on_cells
        return descend(problem, (user_factors, item_factors), seed, {} if state is None else state)

    def schedule(self, problem: Problem) -> Callable[[], Iterable[Cells]]:
        """A function that gives an epoch's blocks of cells."""
        return problem.cell_blocks

    def _on_cells(
        self, problem: Problem, factors: Factors, seed: int, state: State
    ) -> Iterator[Progress]:
        """By default the rate grows after an epoch that helps. Any other epoch is undone."""
        generator = state.setdefault("generator", np.random.default_rng(seed))
        blocks, remote = self.schedule(problem), problem.remote_blocks()
        decays = (
            problem.user_penalty / np.maximum(problem.user_counts, 1),
            problem.item_penalty / np.maximum(problem.item_counts, 1),
        )
        settings = self.update_cells, self.cells_between_yields, self.shuffle

        def one_epoch(factors: Factors, rate: float) -> Iterator[Progress]:
            epoch = Epoch(*settings, factors, decays, rate)
            if remote:
                counts = epoch.on_workers(remote, generator, problem.engine)
            else:
                counts = epoch.here(blocks(), generator)
            for done in accumulate(counts):
                if done < problem.n_cells:
                    yield Progress(*factors, step_done=done / problem.n_cells)

        while self.learning_rate is not None:
            yield from one_epoch(factors, self.learning_rate)
            yield Progress(*factors)

        if "rate" not in state:
            state.update(
                rate=0.25 / (problem.largest or 1.0), objective=problem.objective(*factors)
            )
        while True:
            trial = factors[0].copy(), factors[1].copy()
            yield from one_epoch(trial, state["rate"])
            loss = problem.loss(*trial)
            objective = loss + problem.penalty(*trial)
            helped = objective <= state["objective"]  # false for NaN
            if helped:
                factors = trial
            else:
                # P·Qᵀ stays as it is. Gradient steps alone need hundreds of epochs to even out
                # P against Q when the penalty is small.
                factors = problem.rebalanced(*factors)
                loss = problem.loss(*factors)  # its rounding has changed
                objective = loss + problem.penalty(*factors)
            state.update(rate=state["rate"] * (1.05 if helped else 0.5), objective=objective)
            yield Progress(*factors, loss, undone=not helped)

    def _on_triples(
        self, problem: Problem, factors: Factors, seed: int, state: State
    ) -> Iterator[Progress]:
        """Steps on a sampled loss, whose estimate cannot tell whether a step has helped.

        So by default the rate just decays, and a running mean of the factors takes out the noise.
        """
        rank = factors[0].shape[1]
        mean: Factors | None = None
        # A saved generator does not remember how many others it has spawned.
        seeds = np.random.SeedSequence(seed, n_children_spawned=state.get("spawned", 0))
        generator = np.random.default_rng(seeds)
        if state:
            generator.bit_generator.state = state["generator"].bit_generator.state
            if not self.learning_rate:
                mean = factors[0].astype(np.float32), factors[1].astype(np.float32)
        else:
            state["latest"] = [factors[0], factors[1][:, :rank], factors[1][:, rank]]
        users, items = map(padded, state["latest"][:2])
        offsets = state["latest"][2].astype(np.float32)
        state.update(generator=generator, latest=[users[:, :rank], items[:, :rank], offsets])
        del factors

        def latest() -> Factors:
            return users[:, :rank].copy(), np.column_stack([items[:, :rank], offsets])

        for step in count(state.get("steps", 0)):
            rate = self.learning_rate or _FIRST_TRIPLE_RATE / (1 + step / _STEPS_TO_HALF_RATE)
            update = partial(self.update_triples, users, items, offsets, 2 * problem.reg, rate)
            done = yielded = 0
            for blocks in problem.triple_rounds(generator):
                if self.shuffle:
                    blocks = [generator.permutation(block) for block in blocks]
                problem.engine.map_here(update, blocks)
                done += sum(map(len, blocks))
                if done - yielded >= self.triples_between_yields and done < problem.n_triples:
                    yielded = done
                    yield Progress(*(mean or latest()), step_done=done / problem.n_triples)
            state.update(steps=step + 1, spawned=seeds.n_children_spawned)
            if self.learning_rate:
                yield Progress(*latest())
                continue
            mean = mean or latest()
            parts = mean[0], mean[1][:, :rank], mean[1][:, rank]
            pairs = zip(parts, state["latest"], strict=True)
            problem.engine.map_here(partial(_add_to_mean, step / (_MEAN_DEGREE + 1)), pairs)
            yield Progress(*mean)


def _add_to_mean(weight: float, arrays: tuple[np.ndarray, np.ndarray]) -> None:
    """In place. The mean so far has this weight, against 1 for the new array."""
    mean, new = arrays
    mean *= weight
    mean += new
    mean /= weight + 1
