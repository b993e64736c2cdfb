import pickle
from contextlib import contextmanager
from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from benchmarks.solving import solve
from recbench.blocks.engine import Engine
from recbench.common.simd import padded
from recbench.solvers.als import ALS
from recbench.solvers.conjugate_rows import move_rows
from recbench.solvers.dense import DenseProblem
from recbench.solvers.implicit import ImplicitProblem
from recbench.solvers.loop import Loop
from recbench.solvers.problem import starting_factors
from recbench.solvers.ridge_rows import solve_rows
from recbench.solvers.sgd import SGD
from recbench.solvers.solver import Progress, Solver
from recbench.solvers.sparse import SparseProblem
from recbench.solvers.spectrum import top_singular_value, top_stored_singular_value
from recbench.solvers.svd import SVD
from recbench.solvers.vectorized import Vectorized
from recbench.study.file.spec import Stop
from tests.support import generators, store_of, workspace

kinds = st.sampled_from(["sparse", "dense", "implicit"])
shapes = st.tuples(st.integers(1, 14), st.integers(1, 14))
regs = st.sampled_from([0.0, 0.01, 0.5])
ranks = st.integers(1, 24)  # from 16 on, implicit ALS uses conjugate gradients


@contextmanager
def random_problem(kind, generator, shape, reg, scale=1.0):
    """A problem, and its objective written out on dense arrays."""
    observed = generator.random(shape) < 0.5
    observed.flat[0] = True
    y = generator.normal(1, 1, shape).astype(np.float32) * np.float32(scale)
    penalties = [np.full(n, reg) for n in shape]
    with workspace(1) as space:
        if kind == "dense":
            weights = np.ones(shape)
            problem = DenseProblem(store_of(y, (5, 4), space), reg, space)
        elif kind == "sparse":
            weights, penalties = observed, [reg * observed.sum(axis) for axis in (1, 0)]
            matrix = sparse.csr_array((y[observed].astype(float), np.nonzero(observed)), shape)
            problem = SparseProblem(matrix, reg, space.engine)
        else:
            y, weights = observed.astype(float), 1 + 3.0 * observed
            problem = ImplicitProblem(sparse.csr_array(y), 3.0, reg, space.engine)

        def objective(p, q):
            penalty = penalties[0] @ (p**2).sum(1) + penalties[1] @ (q**2).sum(1)
            return (weights * (y - p @ q.T) ** 2).sum() + penalty

        yield problem, objective, y


@settings(max_examples=60)
@given(kinds, generators, shapes, regs, ranks)
def test_objective_gradient_and_line_match_the_formula(kind, generator, shape, reg, rank):
    factors, direction = ([generator.normal(size=(n, rank)) for n in shape] for _ in range(2))
    with random_problem(kind, generator, shape, reg) as (problem, objective, _):

        def along(t):
            return objective(*(at + t * d for at, d in zip(factors, direction, strict=True)))

        assert problem.objective(*factors) == pytest.approx(along(0), rel=1e-5, abs=1e-5)
        slope = sum(map(np.vdot, problem.gradient(*factors), direction))
        assert slope == pytest.approx((along(1e-5) - along(-1e-5)) / 2e-5, rel=1e-4, abs=1e-3)
        curvature = problem.loss_curvature(factors, direction)
        curvature[0] += problem.penalty(*direction)
        line = np.polynomial.Polynomial([along(0), slope, *curvature])
        for t in (-1, 0.5, 2):
            assert line(t) == pytest.approx(along(t), rel=1e-4, abs=1e-3)


@pytest.mark.slow
@settings(max_examples=100)
@given(kinds, generators, shapes, regs, ranks, st.sampled_from([ALS, Vectorized]))
def test_no_step_raises_the_objective(kind, generator, shape, reg, rank, solver):
    with random_problem(kind, generator, shape, reg) as (problem, objective, _):
        start = starting_factors(problem, rank, 0)
        values, rounding = [objective(*start)], 1e-5 * problem.energy
        for step in islice(solver().steps(problem, *start, 0), 12):
            factors = step.user_factors.astype(float), step.item_factors.astype(float)
            values.append(objective(*factors))
            if step.loss is not None:
                reported = step.loss + problem.penalty(*factors)
                assert reported == pytest.approx(values[-1], abs=rounding)
    assert all(after <= before + rounding for before, after in pairwise(values))


@given(generators, st.integers(1, 50), st.sampled_from([np.float32, np.float64]))
def test_row_solves_equal_numpys(generator, rank, dtype):
    counts = generator.permutation([0, 1, 3, 6, 7, 12, 17, 33, 64, 65, 300])
    starts = np.append(0, counts.cumsum())
    other, values = generator.normal(size=(700, rank)), generator.normal(size=starts[-1])
    columns = generator.integers(0, 700, starts[-1], np.int32)
    found, ridge = np.empty((len(counts), rank), dtype), 1 + generator.random(len(counts))
    solve_rows((starts, columns, values), other.astype(dtype), ridge, (2, 3), found)
    for row, (start, stop) in enumerate(pairwise(starts)):
        picked = other[columns[start:stop]]
        system = 2 * picked.T @ picked + ridge[row] * np.eye(rank)
        expected = np.linalg.solve(system, 3 * picked.T @ values[start:stop])
        np.testing.assert_allclose(found[row], expected, atol=1000 * np.finfo(dtype).eps)


@given(generators, st.integers(1, 50), st.sampled_from([1.0, 1.5]))
def test_conjugate_gradients_move_rows_towards_numpys_solutions(generator, rank, share):
    counts = generator.permutation([0, 1, 2, 3, 4, 5, 17, 64, 300])
    starts, columns = np.append(0, counts.cumsum()), generator.integers(0, 700, 396, np.int32)
    other, values = generator.normal(size=(700, rank)) / 20, generator.normal(size=396)
    before = generator.normal(size=(len(counts), rank))
    moved = padded(before)
    move_rows((starts, columns, values), padded(other), (9, 10), share, moved)
    for row, (start, stop) in enumerate(pairwise(starts)):
        picked = other[columns[start:stop]]
        system = 9 * picked.T @ picked + np.eye(rank)
        best = np.linalg.solve(system, 10 * picked.T @ values[start:stop])
        expected = (1 - share) * before[row] + share * best
        np.testing.assert_allclose(moved[row, :rank], expected, atol=2e-4)
    assert not moved[:, rank:].any()


@pytest.mark.parametrize("iterates", [False, True])
@given(generators, st.integers(1, 40), st.sampled_from([0, 4, 50]), st.sampled_from([0.05, 2]))
def test_implicit_als_equals_over_relaxed_least_squares(iterates, generator, rank, confidence, reg):
    y = (generator.random((25, 30)) < 0.3).astype(float)
    problem = ImplicitProblem(sparse.csr_array(y), confidence, reg, Engine())
    problem._iterates = lambda *_: iterates

    def best(y, other):
        weighted = other.T * (1 + confidence * y)[:, None]
        return np.linalg.solve(weighted @ other + reg * np.eye(rank), weighted @ y[..., None])[
            ..., 0
        ]

    p, q = starting_factors(problem, rank, 0)
    steps = ALS().steps(problem, p.copy(), q.copy(), 0)
    for share, step in zip((1, 1.5, 1.5), steps, strict=False):
        q = q + share * (best(y.T, p) - q)
        p = p + share * (best(y, q) - p)
        p, q = problem.rebalanced(p, q)
        np.testing.assert_allclose(step.user_factors @ step.item_factors.T, p @ q.T, atol=2e-3)


@pytest.mark.slow
@given(generators, shapes, regs, st.integers(1, 6))
def test_svd_finds_the_known_optimum_and_als_joins_it(generator, shape, reg, rank):
    with random_problem("dense", generator, shape, reg) as (problem, _, y):
        values = np.linalg.svd(y.astype(float), compute_uv=False)
        best = (values**2).sum() - (np.maximum(values[:rank] - reg, 0) ** 2).sum()
        for solver, slack in ((SVD(), 1e-5), (ALS(), 1e-3)):
            found = solve(problem, solver, Stop(tolerance=1e-6), rank=rank, seed=0).objective
            assert found == pytest.approx(best, rel=slack, abs=1e-5 * problem.energy)


@given(generators, shapes, st.sampled_from([0, 1, 5, 1000]))
def test_the_top_singular_value_is_numpys(generator, shape, mean):
    y = generator.normal(mean, 1, shape).astype(np.float32)
    with workspace(1) as space:
        found = top_stored_singular_value(DenseProblem(store_of(y, (5, 4), space), 0.0, space))
    assert found == pytest.approx(np.linalg.norm(y, 2), rel=0.01)


@pytest.mark.slow
@given(st.sampled_from(["sparse", "dense"]), generators, shapes, regs, ranks, *[st.booleans()] * 2)
def test_sgd_equals_the_loop(kind, generator, shape, reg, rank, shuffle, constant):
    settings = {"shuffle": shuffle, "learning_rate": 0.02 if constant else None}
    with random_problem(kind, generator, shape, reg) as (problem, _, _):
        loop, sgd = (
            solve(problem, solver(**settings), Stop(max_steps=6), rank=rank, seed=1)
            for solver in (Loop, SGD)
        )
    plain, compiled = (s.factors[0] @ s.factors[1].T for s in (loop, sgd))
    np.testing.assert_allclose(compiled, plain, atol=1e-8)


def test_one_update_worked_by_hand():
    with workspace(1) as space:
        problem = SparseProblem(sparse.csr_array([[3.0]]), 0.5, space.engine)
    step = next(Loop(learning_rate=0.1).steps(problem, np.array([[1.0]]), np.array([[2.0]]), 0))
    # e = 1; p = 1 + 0.1·2 − 0.05·1; q sees the new p: 2 + 0.1·1.15 − 0.05·2.
    assert (step.user_factors.item(), step.item_factors.item()) == pytest.approx((1.15, 2.015))


@pytest.mark.slow
@pytest.mark.parametrize("solver", [SGD, Vectorized, ALS, SVD])
@pytest.mark.parametrize("kind", ["sparse", "dense"])
def test_defaults_converge_at_any_scale(kind, solver):
    if kind not in solver.solves:
        pytest.skip("not its kind of problem")
    objectives = []
    for scale in (2.0**-80, 1.0, 2.0**60):
        generator = np.random.default_rng(0)
        with random_problem(kind, generator, (12, 14), 0.1 * scale, scale) as (problem, _, _):
            solution = solve(problem, solver(), Stop(), rank=3, seed=0)
        assert solution.status == "converged"
        objectives.append(solution.objective / scale**2)
    assert objectives == pytest.approx([objectives[1]] * 3, rel=1e-3)


@given(generators, shapes, st.sampled_from([0, 0.1, 0.5, 1]))
def test_the_top_singular_value_of_a_sparse_matrix_is_numpys(generator, shape, density):
    matrix = (generator.random(shape) < density).astype(np.float32)
    found = top_singular_value(sparse.csr_array(matrix))
    assert found == pytest.approx(np.linalg.norm(matrix, 2), rel=1e-3)


@given(kinds, generators, shapes)
def test_variation_is_the_loss_of_the_best_constant(kind, generator, shape):
    with random_problem(kind, generator, shape, 0.0) as (problem, objective, _):
        at = [objective(np.full((shape[0], 1), c), np.ones((shape[1], 1))) for c in (-1, 0, 1)]
        square, linear, constant = np.polyfit([-1, 0, 1], at, 2)
        assert problem.variation == pytest.approx(constant - linear**2 / (4 * square), abs=1e-3)


@pytest.mark.parametrize("kind", ["sparse", "dense", "implicit"])
def test_a_problem_pickles_and_no_solver_can_change_it(kind):
    with random_problem(kind, np.random.default_rng(0), (6, 7), 0.1) as (problem, _, _):
        factors = solve(problem, ALS(), Stop(max_steps=2), rank=2, seed=0).factors
        assert pickle.loads(pickle.dumps(problem)).objective(*factors) == problem.objective(
            *factors
        )
        shared = [problem.user_penalty, problem.item_penalty]
        shared += next(problem.cell_blocks()) if kind == "sparse" else []
    assert not any(array.flags.writeable for array in shared)


class Jitter(Solver):
    def steps(self, problem, user_factors, item_factors, seed):
        while True:
            yield Progress(user_factors + 0.1, item_factors + 0.1)


@pytest.mark.parametrize("solver", [Loop, SGD, Vectorized, ALS, Jitter])
def test_those_with_no_row_end_with_zero_factors(solver):
    matrix = sparse.csr_array(np.pad(np.tri(4), (0, 1)))
    with workspace(1) as space:
        engine = space.engine
        for problem in SparseProblem(matrix, 0.1, engine), ImplicitProblem(matrix, 3, 0.1, engine):
            if problem.kind in solver.solves:
                for side in solve(problem, solver(), Stop(max_steps=3), rank=2, seed=0).factors:
                    assert side.any(axis=1).tolist() == [True] * 4 + [False]
