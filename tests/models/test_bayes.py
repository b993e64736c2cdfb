import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.special import ndtr, ndtri

import recbench
from recbench.blocks.engine import Engine
from recbench.data.dataset import Rows, Side
from recbench.data.training import Training
from recbench.models.factor.bayes import BayesianMF
from recbench.models.factor.gibbs import SideSampler
from recbench.models.factor.link import Link
from recbench.models.factor.ordinal import OrdinalSampler, mean_squares, rating_levels
from recbench.models.factor.row_draws import draw_rows
from recbench.models.factor.sample_sum import SampleSum, truncated
from recbench.models.model import Context
from recbench.predictors.factor import FactorPredictor
from recbench.solvers.csr import CsrRows
from recbench.solvers.linalg import power
from recbench.testing import check_model, sample_training
from tests.solvers.test_resuming import saved
from tests.support import generators


def last(model, train):
    *_, predictor = model.iterate(train, Context())
    return predictor()


@pytest.mark.parametrize(("own", "others"), [(1, [1] * 5), (2.5, [0.2, 1, 3, 0.5, 2])])
def test_draws_have_the_posteriors_mean_and_covariance(monkeypatch, own, others):
    generator, copies, noise = np.random.default_rng(0), 40_000, 0.7
    values, prior_mean = generator.normal(size=5), np.array([0.5, -1, 0.2])
    spread = np.array([[1, 0.3, 0], [0.3, 0.8, 0.1], [0, 0.1, 0.5]])
    items = SideSampler(5, 2, [], generator)
    items.vectors = generator.normal(size=(5, 3))
    users = SideSampler(copies, 2, [], generator)
    users.weights, items.weights = np.full(copies, own), np.array(others)
    prior = np.linalg.inv(spread @ spread)
    monkeypatch.setattr(users, "_sample_prior", lambda _: (np.tile(prior_mean, (copies, 1)), prior))
    users.sample(CsrRows.of(sparse.csr_array(np.tile(values, (copies, 1)))), items, noise, Engine())

    design = np.column_stack([items.factors, np.ones(5)])
    weighted = design.T * own * others / noise**2
    covariance = np.linalg.inv(prior + weighted @ design)
    mean = covariance @ (prior @ prior_mean + weighted @ (values - items.offsets))
    np.testing.assert_allclose(users.vectors.mean(axis=0), mean, atol=0.01)
    np.testing.assert_allclose(np.cov(users.vectors.T), covariance, atol=0.005)


@given(generators, st.integers(2, 35))
def test_row_draws_equal_numpys(generator, size):
    counts = generator.permutation([0, 1, 2, 3, 6, 7, 12, 17, 64, 65, 200])
    seen = generator.permuted(np.arange(200) < counts[:, None], axis=1)
    values, other = generator.normal(size=seen.shape), generator.normal(size=(200, size))
    own, others = weights = generator.lognormal(size=11), generator.lognormal(size=200)
    means, normals = generator.normal(size=(2, 11, size))
    precision = np.cov(generator.normal(size=(size, 3 * size)))
    cells = CsrRows.of(sparse.csr_array(values * seen))
    found = draw_rows(cells, other, weights, (means, precision), normals.copy(), Engine())
    design = np.column_stack([other[:, :-1], np.ones(200)])
    for row in range(11):
        weighted = design.T * own[row] * others * seen[row]
        system = precision + weighted @ design
        pull = precision @ means[row] + weighted @ (values[row] - other[:, -1])
        noise = np.linalg.solve(np.linalg.cholesky(system).T, normals[row])
        np.testing.assert_allclose(found[row], np.linalg.solve(system, pull) + noise, atol=1e-9)


@given(generators, st.sampled_from([1, 3, 40]), st.integers(1, 40))
def test_the_link_takes_scipys_six_steps_in_each_strip(generator, columns, width):
    x = generator.normal(size=(50, columns)) * (generator.random((50, columns)) < 0.3)
    link, ridges = Link(sparse.csr_array(x), width), 1 + generator.random(columns)
    expected, system = np.zeros((columns, width)), x.T @ x + np.diag(ridges)
    for _ in range(2):
        targets, pulls = generator.normal(size=(50, width)), generator.normal(size=expected.shape)
        link.approach(targets, pulls, ridges)
        for strip in filter(len, np.split(np.arange(width), [32])):
            joint = sparse.kron(system, sparse.eye_array(len(strip)), "csr")
            right, start = (x.T @ targets + pulls)[:, strip].ravel(), expected[:, strip].ravel()
            scales = sparse.diags_array(1 / joint.diagonal())
            solution, _ = cg(joint, right, start, rtol=1e-12, maxiter=6, M=scales)
            expected[:, strip] = solution.reshape(columns, -1)
        np.testing.assert_allclose(link.coefficients, expected, atol=1e-4)
        np.testing.assert_allclose(link.explained, x @ expected, atol=1e-4)


@given(generators, *[st.integers(1, 12)] * 4)
def test_truncation_equals_numpys_svd(generator, users, items, width, rank):
    left, right = generator.normal(size=(users, width)), generator.normal(size=(items, width))
    u, values, vt = np.linalg.svd(left @ right.T, full_matrices=False)
    p, q = truncated(left, right, rank, Engine())
    np.testing.assert_allclose(p @ q.T, u[:, :rank] * values[:rank] @ vt[:rank], atol=1e-4)
    np.testing.assert_allclose(p.T @ p, q.T @ q, atol=1e-3)


def test_a_sum_of_samples_within_the_kept_rank_is_exact():
    normal, total, expected = np.random.default_rng(0).normal, SampleSum(4, Engine()), 0
    for count in range(1, 12):
        sample = FactorPredictor(0.0, *(normal(size=shape) for shape in (4, 9, (4, 2), (9, 2))))
        total, expected = total.plus(sample), expected + sample.score_users(np.arange(4))
        found = total.scaled(1 / total.count, 3.0).score_users(np.arange(4))
        np.testing.assert_allclose(found, 3 + expected / count, atol=1e-6)
        assert sum(part.user_factors.shape[1] for part in total.parts) < 8


def test_the_prior_recovers_how_features_explain_the_vectors():
    generator = np.random.default_rng(0)
    features, link = generator.normal(size=(5000, 3)), generator.normal(size=(3, 2))
    sampler = SideSampler(5000, 1, [sparse.csr_array(features)], generator)
    sampler.vectors = 1 + features @ link + generator.normal(size=(5000, 2)) * [0.5, 0.2]
    for _ in range(5):
        mean, precision = sampler._sample_prior(Engine())
    np.testing.assert_allclose(mean, 1 + features @ link, atol=0.1)
    np.testing.assert_allclose(power(precision, -0.5), np.diag([0.5, 0.2]), atol=0.02)


def test_tags_help_it_with_cold_items():
    runs = [
        {"model": "mf-bayes", "label": str(on), "params": {"steps": 40, "rank": 4, "side_data": on}}
        for on in (True, False)
    ]
    data = {"name": "synthetic", "options": {"scale": 0.1}}
    with_tags, without = recbench.run({"data": data, "split": {"kind": "cold-item"}, "runs": runs})[
        "rmse"
    ]
    assert with_tags < 0.98 * without


@pytest.mark.parametrize("ordinal", [False, True])
def test_each_iterate_is_the_mean_of_the_samples_so_far(ordinal):
    train, users = sample_training(1, 5), np.arange(9)
    iterates = list(BayesianMF(rank=3, steps=4, ordinal=ordinal).iterate(train, Context()))
    for steps, predictor in enumerate(iterates, 1):
        alone = last(BayesianMF(rank=3, steps=steps, ordinal=ordinal), train)
        np.testing.assert_allclose(predictor().score_users(users), alone.score_users(users))
    assert len(iterates) == 4


def training(values, seen, links=None):
    user, item = np.argwhere(seen).T.astype(np.int32, order="C")
    users, items = (np.arange(size).astype(str).astype(object) for size in seen.shape)
    return Training(
        Rows(user, item, values[seen], values[seen]), Side(users, links=links), Side(items)
    )


def error_ratio(train, truth, cells, **option):
    """The distance from the planted means with an option, over that without it."""
    settings = {"rank": 1, "steps": 60, "interactions": False, "start_offset_scale": 0.5}
    fits = (last(BayesianMF(**settings, **more), train) for more in (option, {}))
    on, off = (np.linalg.norm(fit.predict(*cells.nonzero()) - truth[cells]) for fit in fits)
    return on / off


def test_noise_levels_discount_erratic_users():
    generator = np.random.default_rng(0)
    truth, seen = np.tile(generator.normal(size=200), (60, 1)), generator.random((60, 200)) < 0.2
    values = generator.normal(truth, np.resize([0.2, 0.2, 2], (60, 1)))
    steady = ~seen & (np.arange(60) % 3 < 2)[:, None]
    assert error_ratio(training(values, seen), truth, steady, noise_shape=2) < 0.6


def test_ordinal_recovers_uneven_levels_that_users_stretch():
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(150, 1)) + generator.normal(size=100)
    stretches, seen = generator.lognormal(0, 0.4, (150, 1)), generator.random(scores.shape) < 0.3
    levels, cutpoints = np.array([1.0, 2, 3, 10]), np.array([-1, -0.3, 0.7])
    values = levels[np.digitize(generator.normal(scores, 0.5) / stretches, cutpoints)]
    truth = 1 + ndtr((scores[..., None] - stretches[..., None] * cutpoints) / 0.5) @ np.diff(levels)
    assert error_ratio(training(values, seen), truth, ~seen, ordinal=True) < 0.7


def test_counts_predict_items_whose_few_ratings_say_little():
    generator = np.random.default_rng(0)
    seen = generator.random((40, 600)) < generator.uniform(0, 0.15, 600)
    truth = np.tile(np.log1p(seen.sum(axis=0)), (40, 1))
    train = training(generator.normal(truth, 1.5), seen)
    assert error_ratio(train, truth, ~seen, counts=True) < 0.7


def test_self_links_let_a_cold_user_borrow_from_an_only_friend():
    generator = np.random.default_rng(0)
    truth = np.tile(generator.normal(size=(100, 1)), (2, 20))
    links = sparse.csr_array(np.roll(np.eye(200, dtype=np.float32), 100, axis=1))
    seen = np.tile(np.arange(200)[:, None] < 170, 20)
    train = training(generator.normal(truth, 0.3), seen, links)
    assert error_ratio(train, truth, ~seen, self_links=True) < 0.7


def test_the_start_holds_the_given_scales_and_ridge():
    features = [sparse.csr_array(sparse.eye_array(5000))]
    sampler = SideSampler(5000, 2, features, np.random.default_rng(0), (0.3, 0.6), 1e6)
    np.testing.assert_allclose(sampler.vectors.std(axis=0), [0.3, 0.3, 0.6], rtol=0.05)
    assert sampler._sample_prior(Engine())[0].std(axis=0).max() < 0.01


def test_stretches_have_the_posterior_that_quadrature_gives():
    copies, values, scores = 4000, np.array([1.0, 2, 2, 3]), np.array([-2, 0.3, -0.2, 1.5])
    train = training(np.tile(values, (copies, 1)), np.ones((copies, 4), bool))
    sampler = OrdinalSampler(train, np.random.default_rng(0))
    for _ in range(40):
        sampler._stretch_variance = 0.25
        drawn = sampler.sample(np.tile(scores, copies), np.full(4 * copies, 0.6))
    latent = drawn / np.repeat(sampler.stretches, 4)
    np.testing.assert_array_equal(np.digitize(latent, sampler.cutpoints) + 1, train.rows.value)

    logs, edges = np.linspace(-3, 3, 601), np.array([-np.inf, *ndtri([0.25, 0.75]), np.inf])
    low, high = (np.outer(np.exp(logs), edges[values.astype(int) + n]) for n in (-1, 0))
    density = (ndtr((high - scores) / 0.6) - ndtr((low - scores) / 0.6)).prod(axis=1)
    density *= np.exp(-(logs**2) / 0.5)
    mean = np.average(logs, weights=density)
    spread = np.average((logs - mean) ** 2, weights=density) ** 0.5
    found = np.log(sampler.stretches)
    np.testing.assert_allclose([found.mean(), found.std()], [mean, spread], atol=0.02)


def test_mean_squares_equal_those_of_the_dense_scores():
    train, normal = sample_training(1, 5), np.random.default_rng(0).normal
    shapes = [*train.shape, *((size, 3) for size in train.shape)]
    scores = FactorPredictor(0.4, *(normal(size=shape) for shape in shapes))
    squares = scores.score_users(np.arange(train.shape[0])) ** 2
    expected = np.average(squares, 1, train.item_counts), np.average(squares, 0, train.user_counts)
    np.testing.assert_allclose(mean_squares(scores, train, Engine()), np.concatenate(expected))


def test_many_values_are_merged_into_levels_that_keep_their_order_and_mean():
    values = np.sort(np.random.default_rng(0).lognormal(size=1000))
    levels, level = rating_levels(values)
    np.testing.assert_array_equal(level, np.arange(1000) // 10)
    np.testing.assert_allclose(levels, values.reshape(100, 10).mean(axis=1))


EVERY_OPTION = {"ordinal": True, "noise_shape": 2, "counts": True, "self_links": True}


def test_every_option_together_keeps_the_contract():
    check_model("mf-bayes", {"rank": 2, "steps": 5} | EVERY_OPTION)


@pytest.mark.parametrize("shape", [(1, 1), (4, 3)])
def test_equal_ratings_are_predicted_exactly(shape):
    train = training(np.full(shape, 3.0), np.ones(shape, bool))
    predictor = last(BayesianMF(rank=2, steps=100, **EVERY_OPTION), train)
    np.testing.assert_array_equal(predictor.score_users(np.arange(shape[0])), 3)


@pytest.mark.parametrize("options", [{}, EVERY_OPTION])
def test_a_resumed_chain_equals_an_unbroken_one(options):
    train, model = sample_training(1, 5), BayesianMF(rank=2, steps=25, **options)

    def checkpoints(state):
        for predictor in model.iterate(train, Context(seed=3, state=state)):
            yield predictor().score_users(np.arange(9)), saved(state)

    unbroken = list(checkpoints({}))
    for done in (1, 8, 9, 19):  # the sum of the samples is first cut down at the eighth
        resumed = checkpoints(unbroken[done - 1][1])
        for (found, _), (expected, _) in zip(resumed, unbroken[done:], strict=True):
            np.testing.assert_array_equal(found, expected)
