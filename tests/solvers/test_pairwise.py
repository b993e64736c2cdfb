import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.solving import solve
from recbench.blocks.engine import Engine
from recbench.solvers import pairwise
from recbench.solvers.loop import Loop
from recbench.solvers.pairwise import PairwiseProblem
from recbench.solvers.problem import starting_factors
from recbench.solvers.sgd import SGD
from recbench.solvers.solver import Solver
from recbench.study.file.spec import Stop
from tests.support import generators

shapes = st.tuples(st.integers(1, 8), st.integers(1, 12))


@pytest.fixture(autouse=True)
def groups_in_small_data(monkeypatch):
    monkeypatch.setattr(pairwise, "_LEAST_TRIPLES_PER_BLOCK", 1)


def interactions(generator, shape):
    """Some users have no item, and some have all."""
    seen = generator.random(shape) < generator.choice([0, 0.3, 0.5, 1], (shape[0], 1))
    seen[0, 0] = True
    return seen


def problem_of(seen, negatives=1, reg=0.05, engine=None):
    matrix = sparse.csr_array(seen.astype(np.float32))
    return PairwiseProblem(matrix, negatives, reg, engine or Engine())


def chances(seen):
    """Of each triple (user, item, unseen item) in one epoch."""
    trained = seen.any(axis=0)
    return (seen[:, :, None] & ~seen[:, None, :] & trained) / max(trained.sum() - 1, 1)


def formula(seen, reg, p, q):
    """The loss and the penalty, summed over every triple. q's last column is the offset."""
    scores, sizes = p @ q[:, :-1].T + q[:, -1], (q**2).sum(axis=1)
    losses = np.logaddexp(0, scores[:, None, :] - scores[:, :, None])
    penalties = reg / 2 * ((p**2).sum(axis=1)[:, None, None] + sizes[:, None] + sizes)
    return np.vdot(chances(seen), losses), np.vdot(chances(seen), penalties)


@given(generators, shapes, st.integers(1, 5))
def test_the_objective_matches_the_dense_formula(generator, shape, rank):
    seen = interactions(generator, shape)
    problem = pickle.loads(pickle.dumps(problem_of(seen)))
    factors = starting_factors(problem, rank, 0, 0.7)
    loss, penalty = formula(seen, 0.05, *factors)
    assert problem.penalty(*factors) == pytest.approx(penalty)
    assert problem.loss(*factors) == pytest.approx(loss, rel=0.05)  # it is an estimate


@pytest.mark.parametrize("shape", [(3, 3), (6, 9), (5, 12)])
def test_triples_have_their_chances_and_a_rounds_blocks_share_nothing(shape):
    generator, epochs = np.random.default_rng(1), 1500
    seen = generator.random(shape) < 0.5
    counts = np.zeros(chances(seen).shape)
    for blocks in problem_of(seen, epochs).triple_rounds(generator):
        np.add.at(counts, tuple(np.vstack(blocks).T), 1)
        for columns in slice(0, 1), slice(1, 3):
            members = [set(block[:, columns].flat) for block in blocks]
            assert sum(map(len, members)) == len(set().union(*members))
    expected = epochs * chances(seen)
    assert expected.any()
    assert (abs(counts - expected) <= 4.5 * np.sqrt(expected)).all()


@given(generators, shapes, st.integers(1, 40), st.booleans(), st.sampled_from([None, 0.05]))
def test_sgd_equals_the_loop_at_any_worker_count(generator, shape, rank, shuffle, rate):
    seen, found = interactions(generator, shape), []
    for solver, workers in (Loop, 1), (SGD, 1), (SGD, 3):
        with Engine(workers) as engine:
            steps = solver(shuffle=shuffle, learning_rate=rate), Stop(max_steps=3)
            p, q = solve(problem_of(seen, 2, engine=engine), *steps, rank=rank, seed=1).factors
        assert not p[~seen.any(axis=1)].any()
        assert not q[~seen.any(axis=0)].any()
        found.append(np.append(p, q))
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[1], found[0], atol=1e-5)
    np.testing.assert_array_equal(found[2], found[1])


def test_one_update_worked_by_hand():
    users, items, offsets = np.array([[1.0]]), np.array([[2.0], [1.0]]), np.array([0.5, 0.0])
    Loop.update_triples(users, items, offsets, 0.5, 0.1, np.array([[0, 0, 1]]))
    step = 0.1 * expit(-1.5)
    found = np.concatenate([users[0], items[:, 0], offsets])
    assert found == pytest.approx([0.95 + step, 1.9 + step, 0.95 - step, 0.475 + step, -step])


def test_steps_near_the_formulas_optimum_but_never_claim_to_have_converged():
    seen = np.random.default_rng(0).random((6, 7)) < 0.4
    solution = solve(
        problem_of(seen, 10), SGD(), Stop(max_steps=100, tolerance=0.1), rank=6, seed=0
    )

    def objective(flat):
        return sum(formula(seen, 0.05, flat[:36].reshape(6, 6), flat[36:].reshape(7, 7)))

    found = np.append(*solution.factors)
    assert objective(found) < 1.01 * minimize(objective, found, method="L-BFGS-B").fun
    assert solution.status == "max-steps"


def test_a_solver_gets_the_pairwise_loss_only_if_it_names_it():
    assert PairwiseProblem.kind not in Solver.solves
