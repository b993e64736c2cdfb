from itertools import count, islice, repeat
from typing import ClassVar

import numpy as np
import pytest
from scipy import sparse

import recbench
from benchmarks.solving import solve
from recbench.blocks.engine import Engine
from recbench.solvers.als import ALS
from recbench.solvers.loop import Loop
from recbench.solvers.sgd import SGD
from recbench.solvers.solver import Progress, Solver
from recbench.solvers.sparse import SparseProblem
from recbench.solvers.vectorized import Vectorized
from recbench.study.file.spec import Stop

VALUES = np.random.default_rng(0).integers(1, 6, (60, 100)).astype(float)


def problem(reg=0.0):
    return SparseProblem(sparse.csr_array(VALUES), reg, Engine())


class Scripted(Solver):
    losses: list[float]
    can_stall: ClassVar[bool] = False

    def steps(self, problem, user_factors, item_factors, seed):
        for loss in self.losses:
            yield Progress(user_factors, item_factors, loss)


def scripted(losses, **stop):
    stop = Stop(max_steps=len(losses), **stop)
    solution = solve(problem(), Scripted(losses=losses), stop, rank=1, seed=0)
    return solution.status, solution.steps


def test_each_status():
    assert scripted([9000, 5000, 100], loss=1.0) == ("target", 2)
    assert scripted([100.0] * 9, window=3) == ("converged", 4)
    assert scripted([100, 90, 80]) == ("max-steps", 3)
    assert scripted([100, float("nan"), 80]) == ("diverged", 2)
    assert scripted([100, 1e30, 80]) == ("diverged", 2)


def test_a_slow_rise_is_not_convergence():
    assert scripted([100 + n * 1e-4 for n in range(20)]) == ("max-steps", 20)


def test_the_plateau_around_small_factors_is_not_convergence():
    solution = solve(
        problem(), SGD(learning_rate=1e-4), Stop(window=1), rank=2, seed=0, start_scale=1e-6
    )
    assert solution.status == "converged"
    assert solution.train_mse < VALUES.var()


def test_a_penalty_that_drives_the_factors_to_zero_converges():
    solution = solve(problem(reg=10), ALS(), Stop(), rank=2, seed=0)
    assert solution.status == "converged"
    assert solution.objective == pytest.approx((VALUES**2).sum())


def test_a_time_limit_stops_a_pass_midway_and_scoring_is_off_the_clock(monkeypatch):
    ticks = count()
    monkeypatch.setattr("recbench.study.training.loop.perf_counter", lambda: next(ticks))

    def slow_scoring(user_factors, item_factors):
        return sum(next(ticks) for _ in range(100))

    solution = solve(problem(), Loop(), Stop(seconds=5), rank=1, seed=0, test_error=slow_scoring)
    assert (solution.status, solution.steps, solution.seconds) == ("time-limit", 1, 5)
    assert solution.partial_pass == pytest.approx(2 / 3)
    assert solution.objective == pytest.approx(problem().objective(*solution.factors))


def test_toy_reaches_the_textbook_error():
    runs = recbench.run("toy")
    assert runs["train_mse"].tolist() == pytest.approx([0.003] * 2, abs=5e-4)
    assert (runs["steps"] > 100).all()


def test_small_but_growing_gains_are_not_convergence():
    solution = solve(problem(), SGD(learning_rate=2e-6), Stop(max_steps=3000), rank=2, seed=0)
    assert solution.status == "max-steps"


def test_overflow_inside_a_solver_is_divergence():
    assert solve(problem(), ALS(), Stop(), rank=2, seed=0, start_scale=1e200).status == "diverged"


class Stalls(Solver):
    """Stays where some steps of least squares have left it, for ever or until it returns."""

    after: int
    returns: bool

    def steps(self, problem, user_factors, item_factors, seed):
        *_, last = islice(ALS().steps(problem, user_factors, item_factors, seed), self.after)
        yield from [last] if self.returns else repeat(last)


@pytest.mark.parametrize("returns", [False, True])
@pytest.mark.parametrize(("after", "status"), [(1, "max-steps"), (50, "converged")])
def test_a_solver_that_stalls_short_of_the_optimum_has_not_converged(after, status, returns):
    solver = Stalls(after=after, returns=returns)
    assert solve(problem(0.01), solver, Stop(max_steps=30), rank=5, seed=0).status == status


def tastes(mean):
    generator = np.random.default_rng(0)
    values = generator.normal(size=(60, 2)) @ generator.normal(size=(2, 80)) / 2
    values += generator.normal(mean, 0.5, values.shape)
    return SparseProblem(
        sparse.csr_array(values * (generator.random((60, 80)) < 0.3)), 0.1, Engine()
    )


@pytest.mark.parametrize("mean", [500, -5000])
def test_a_large_mean_neither_hides_a_stall_nor_spoils_the_fit(mean):
    near_zero = solve(tastes(5), ALS(), Stop(), rank=3, seed=0).train_mse
    for solver in ALS(), Vectorized(), SGD():
        solution = solve(tastes(mean), solver, Stop(), rank=3, seed=0)
        is_near = solution.train_mse < 1.1 * near_zero
        assert is_near or isinstance(solver, SGD)
        assert is_near or solution.status == "max-steps"


@pytest.mark.parametrize("solver", [ALS, SGD, Vectorized])
def test_a_fit_that_settles_at_small_factors_stops(solver):
    residuals = VALUES - VALUES.mean()
    critical = np.linalg.norm(residuals, 2) / np.sqrt(residuals.size)  # the reg that leaves only 0
    nearly_zero = SparseProblem(sparse.csr_array(residuals), 0.98 * critical, Engine())
    solution = solve(nearly_zero, solver(), Stop(), rank=5, seed=0)
    assert solution.status == "converged"
    assert solution.steps < 200
    assert solution.objective == pytest.approx(nearly_zero.energy, rel=1e-3)


def test_vectorized_does_not_stop_on_a_plateau_of_movielens(real_data):
    user, item, value, _ = np.loadtxt(real_data / "ml-100k/u1.base", dtype=np.int32).T
    ratings = SparseProblem(sparse.csr_array((1.0 * value, (user - 1, item - 1))), 0.01, Engine())
    best, found = (
        solve(ratings, solver, Stop(tolerance=1e-3), rank=2, seed=1)
        for solver in (ALS(), Vectorized())
    )
    assert found.objective < 1.02 * best.objective or found.status == "max-steps"
