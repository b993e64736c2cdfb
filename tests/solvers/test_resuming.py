"""A fit that goes on from its saved state must equal an unbroken one, bit for bit."""

from contextlib import contextmanager
from itertools import islice

import numpy as np
import pytest
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.solvers.als import ALS
from recbench.solvers.implicit import ImplicitProblem
from recbench.solvers.loop import Loop
from recbench.solvers.pairwise import PairwiseProblem
from recbench.solvers.problem import starting_factors
from recbench.solvers.sgd import SGD
from recbench.solvers.solver import Progress, Solver
from recbench.solvers.svd import SVD
from recbench.solvers.vectorized import Vectorized
from tests.solvers.test_solvers import random_problem

STEPS = 24  # past two of Vectorized's restarts, and past SGD's first undone epoch
STOCHASTIC = [SGD(), SGD(shuffle=True), SGD(shuffle=True, learning_rate=0.02), Loop(shuffle=True)]
CASES = [
    *((kind, solver) for kind in ("sparse", "dense", "pairwise") for solver in STOCHASTIC),
    *((kind, solver) for kind in Solver.solves for solver in (ALS(), Vectorized())),
    ("implicit, by conjugate gradients", ALS()),
    ("dense", SVD()),
]


def saved(value):
    """A copy with no more than a checkpoint holds. Any other type is an error."""
    if isinstance(value, np.random.Generator):
        generator = np.random.default_rng()
        generator.bit_generator.state = value.bit_generator.state
        return generator
    if type(value) is dict:
        return {str(name): saved(part) for name, part in value.items()}
    if type(value) is list:
        return [saved(part) for part in value]
    if isinstance(value, np.ndarray):
        return value.copy()
    assert value is None or isinstance(value, int | float), type(value)
    return float(value) if isinstance(value, float) else value


@contextmanager
def problem_of(kind):
    generator = np.random.default_rng(0)
    if kind in Solver.solves:
        with random_problem(kind, generator, (9, 11), 0.05) as (problem, _, _):
            yield problem
        return
    seen = sparse.csr_array(np.pad(generator.random((9, 11)) < 0.4, (0, 1)).astype(np.float32))
    if kind == "pairwise":
        yield PairwiseProblem(seen, 2, 0.05, Engine())
    else:
        yield ImplicitProblem(seen, 0.0, 0.05, Engine())


def checkpoints(solver, problem, factors, state, count):
    """The factors, the loss and the state after each whole step."""
    steps = solver.steps_from(problem, *saved(factors), 3, state)
    for step in islice((step for step in steps if step.step_done >= 1), count):
        factors = [side.astype(float, order="C") for side in (step.user_factors, step.item_factors)]
        yield factors, step.loss, saved(state)


@pytest.mark.parametrize(("kind", "solver"), CASES, ids=repr)
def test_a_resumed_solver_equals_an_unbroken_one(kind, solver):
    with problem_of(kind) as problem:
        start = list(starting_factors(problem, 8, 0))
        unbroken = list(checkpoints(solver, problem, start, {}, STEPS))
        for done in (1, 2, 10, 13):
            factors, _, state = unbroken[done - 1]
            assert state
            resumed = checkpoints(solver, problem, factors, saved(state), STEPS - done)
            for found, expected in zip(resumed, unbroken[done:], strict=True):
                np.testing.assert_equal(found[:2], expected[:2])


class Doubling(ALS):
    def steps(self, problem, p, q, seed):
        yield Progress(2 * p, 2 * q)


def test_a_solver_that_takes_no_state_keeps_none_even_if_its_parent_does():
    state = {}
    [step] = Doubling().steps_from(None, np.ones((1, 1)), np.ones((1, 1)), 0, state)
    assert step.user_factors.item() == 2
    assert state == {}
