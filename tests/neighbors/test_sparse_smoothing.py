"""Smoothing with lists of neighbours, on one side or both."""

from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from recbench.blocks.memory import MemoryPlan
from recbench.common.errors import InputError
from recbench.data.training import training_of
from recbench.models.model import Context
from recbench.models.ssvd.matrices import matrices_of
from recbench.models.ssvd.neighbor_counts import neighbor_count
from recbench.models.ssvd.neighborhood import Neighborhood, NeighborLists
from recbench.models.ssvd.residual import ResidualSSVD
from recbench.models.ssvd.smoother import Smoother
from recbench.models.ssvd.smoothing import Prior, build_smoothed
from recbench.models.ssvd.sparse_smoothing import build_sparse_smoothed, fullest_panel, layout_for
from recbench.models.ssvd.ssvd import SSVD
from recbench.neighbors.distance import build_distance, listed_distances
from recbench.neighbors.search import largest_similarities
from recbench.neighbors.similarity import build_similarity
from recbench.solvers.als import ALS
from recbench.study.file.source import find_study
from recbench.study.file.spec import Stop
from recbench.study.training.trainer import SolverPlan, Trainer
from tests.neighbors.plain import plain_largest
from tests.support import generators, in_id_order, plain_completed, rules, workspace

counts = st.sampled_from([None, 0, 1, 2, 5, 100])


@pytest.mark.slow
@settings(max_examples=60)
@given(
    both_rules=st.tuples(rules(9), rules(70)),
    kept=st.tuples(counts, counts).filter(lambda pair: pair != (None, None)),
    block=st.sampled_from([8, 20, None]),
    generator=generators,
    sharpness=st.sampled_from([0, 1, 2.5]),
    bandwidth=st.sampled_from([0.7, inf]),
    shrinkage=st.sampled_from([0, 1e-6, 1]),
    density=st.sampled_from([0.03, 0.3]),
)
def test_it_equals_the_dense_formula(
    both_rules, kept, block, generator, sharpness, bandwidth, shrinkage, density
):
    shape = tuple(rule.size for rule in both_rules)
    observed = generator.random(shape) < density
    observed.flat[0] = True
    values = generator.integers(-2, 4, shape).astype(float) * observed
    prior = Prior(*(generator.normal(size=(n, 2)) for n in shape))
    base, sides, weights = prior.user_part @ prior.item_part.T, [], []
    with workspace(block) as space:
        for name, rule, k in zip(("user", "item"), both_rules, kept, strict=True):
            covariates = generator.random((rule.size, 2))
            covariates[generator.random(rule.size) < 0.2] = np.nan
            if k is None:
                built = build_similarity(name, rule, space)
                apart = None if bandwidth == inf else build_distance(name, built, covariates, space)
                sides.append(Neighborhood(built, apart, sharpness, bandwidth))
            else:
                lists = largest_similarities(rule, k)
                apart = None if bandwidth == inf else listed_distances(lists, covariates)
                sides.append(NeighborLists(lists, apart, sharpness, bandwidth))
            similarity = plain_largest(rule, rule.size if k is None else k)
            covariates = plain_completed(covariates, similarity)
            kernel = np.exp(-cdist(covariates, covariates, "sqeuclidean") / (2 * bandwidth**2))
            weights.append(np.where(similarity > 0, similarity**sharpness * kernel, 0))
        build = build_smoothed if None in kept else build_sparse_smoothed
        store = build((*np.nonzero(observed), values[observed]), prior, *sides, shrinkage, space)
        found = in_id_order(store, sides[0].order, sides[1].order)

    numerator, denominator = (weights[0] @ x @ weights[1].T for x in (values, observed))
    total = denominator + shrinkage
    expected = np.divide(numerator + shrinkage * base, total, out=base.copy(), where=total > 0)
    if None not in kept:
        assert not found[denominator == 0].any()
        expected -= base
    np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.fixture(scope="module")
def train():
    study = find_study({"data": {"name": "synthetic", "options": {"users": 30, "items": 400}}})
    dataset = study.load(None, 2**30, 1)
    return training_of(dataset, study.split_kind.make(dataset)[0])


def scores_of(model, train):
    with workspace(128) as space:
        fitter = Trainer(model, train, Context(0, space.engine, space))
        plan = SolverPlan("als", ALS(), Stop(max_steps=12, tolerance=0))
        return fitter.fit(plan).predictor.score_users(np.arange(train.shape[0]))


@pytest.mark.slow
@settings(max_examples=9, deadline=None)
@given(
    cls=st.sampled_from([SSVD, ResidualSSVD, Smoother]),
    kept=st.sampled_from([(30, 400), (29, "all"), ("all", 10**12)]),
)
def test_counts_at_the_size_of_the_catalogue_give_the_result_of_all(train, cls, kept):
    """At full rank, so that the start, which follows the store's order, does not matter."""
    params = {} if cls is Smoother else {"rank": 30, "reg": 0.0}
    listed = cls(user_neighbors=kept[0], item_neighbors=kept[1], **params)
    np.testing.assert_allclose(scores_of(listed, train), scores_of(cls(**params), train), atol=2e-3)


def test_the_matrices_show_the_kept_pairs_and_the_whole_of_y(train):
    model = Smoother(user_neighbors=2, item_neighbors=3)
    with workspace(128) as space:
        shown = matrices_of(model, train, Context(0, space.engine, space))
        y, similarity, distance = (a.compute() for a in (shown.y, shown.similarity, shown.distance))
    np.testing.assert_allclose(y, scores_of(model, train), atol=1e-5)
    expected = plain_largest(model.similarity_rules(train)[1], 3)
    np.testing.assert_allclose(similarity, expected, atol=1e-6)
    assert (np.isnan(distance) == (similarity == 0)).all() and not distance.diagonal().any()


@pytest.mark.parametrize(
    ("shape", "count"),
    [((1892, 17_632), None), ((3784, 35_264), None), ((20_000, 20_000), 7), ((9, 60_000), 7)],
)
def test_auto_goes_by_the_size_alone(shape, count):
    assert neighbor_count("auto", shape, 7) == count
    assert (neighbor_count("all", shape, 7), neighbor_count(0, shape, 7)) == (None, 0)


@pytest.mark.parametrize("value", [-1, 2.5, True, inf, "many", [5]])
def test_a_bad_count_is_refused(value):
    with pytest.raises(InputError, match='item_neighbors: give a whole number from 0 up, "all" or'):
        SSVD.parse({"item_neighbors": value}, "run")


def test_the_estimate_of_the_disk_follows_the_non_zeros(train):
    model, plan = SSVD(user_neighbors=0, item_neighbors=1), MemoryPlan(2**31)
    with workspace(None) as space:
        store = model.smooth(train, Context(0, space.engine, space)).store
    needs, of_all = model.needs(train, plan), SSVD().needs(train, plan)
    assert 6 * store.nnz <= sum(needs.disk.values()) <= 9 * store.nnz
    assert all("user_neighbors and item_neighbors" in n.advice for n in (needs, of_all))


def test_a_million_items_take_few_blocks_and_panels_fit_the_budget():
    entries = np.full(1_005_024, 500)
    layout = layout_for(107_844, entries, MemoryPlan(4 * 2**30, 2, 2**30))
    assert layout.capacity and layout.grid == (14, 123)
    entries[:2000] = 100_000
    plan = MemoryPlan(2**30, 2)
    width = layout_for(107_844, entries, plan).block_shape[1]
    assert 2 * 40 * fullest_panel(entries, width) <= plan.spare
