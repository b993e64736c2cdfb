from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from recbench.blocks import chunks
from recbench.neighbors.covariates import own_covariates
from recbench.neighbors.distance import build_distance
from recbench.neighbors.rule import SimilarityRule
from recbench.neighbors.similarity import build_similarity
from tests.support import (
    block_sizes,
    generators,
    in_id_order,
    plain_completed,
    plain_similarity,
    rules,
    whole,
    workspace,
)


@pytest.mark.slow
@settings(max_examples=80)
@given(rules(), block_sizes, st.integers(1, 3))
def test_cosine_equals_scipys(rule, block, workers):
    with workspace(block, workers) as space:
        built = build_similarity("item", rule, space)
        found = in_id_order(built.store, built.order, built.order)
        rows, columns = np.indices(found.shape).reshape(2, -1)
        cells = built.store.cells(rows, columns, space.engine)
    assert (cells == found[built.order[rows], built.order[columns]]).all()
    expected = plain_similarity(rule)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    np.testing.assert_allclose(rule.rows(np.arange(rule.size)), expected, atol=1e-9)
    assert 0 <= found.min() <= found.max() <= 1
    assert (found == found.T).all() or rule.links is not None


@pytest.mark.slow
@settings(max_examples=60)
@given(rules(), block_sizes, generators, st.sampled_from([0.0, 1e3, 1e7]), st.booleans())
def test_distance_equals_scipys_where_similar(rule, block, generator, offset, some_missing):
    # With an offset, the vectors are near-equal and have large norms.
    covariates = offset + 1e-3 * generator.normal(size=(rule.size, 3))
    if some_missing and not offset:
        covariates[generator.random(rule.size) < 0.4] = np.nan
    with workspace(block) as space:
        built = build_similarity("item", rule, space)
        found = in_id_order(build_distance("item", built, covariates, space), *[built.order] * 2)
    similarity = plain_similarity(rule)
    completed = plain_completed(covariates, similarity)
    expected = np.where(similarity > 0, cdist(completed, completed), np.nan)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-9)
    assert np.nanmin(found) == 0
    both = ~np.isnan(found + found.T)
    assert (found[both] == found.T[both]).all()


@pytest.mark.slow
@settings(max_examples=60)
@given(rules(), block_sizes)
def test_skipped_blocks_are_the_empty_ones_and_cost_nothing(rule, block):
    with workspace(block) as space:
        built = build_similarity("item", rule, space)
        store, tasks = built.store, space.engine.tasks_run
        off_diagonal = plain_similarity(rule)[np.ix_(built.order, built.order)] - np.eye(rule.size)
        filled = {
            (row, column)
            for row, column in np.ndindex(store.layout.grid)
            if off_diagonal[store.layout.rows(row), store.layout.columns(column)].any()
        }
        kept = {(r, c) for r, c in filled if r <= c or not store.layout.symmetric}
        assert set(store.sizes) == kept
        assert set(store.chunks.positions_on_disk()) == kept or rule.minimum > 0
        assert tasks == len(kept) or rule.minimum > 0

        with patch.object(chunks, "decode", wraps=chunks.decode) as read:
            build_distance("item", built, np.ones((rule.size, 1)), space)
            assert sorted(call.args[2] for call in read.call_args_list) == sorted(kept)
            assert space.engine.tasks_run - tasks == len(kept)
            read.reset_mock()
            whole(store)
            assert read.call_count == len(filled)
        graph = dict(store.to_dask().dask)
        working = {key[1:] for key, value in graph.items() if not isinstance(value, np.ndarray)}
        assert working == filled | {(n, n) for n in range(store.layout.grid[0])}


def test_blocks_that_cannot_reach_the_threshold_are_not_computed():
    # All share tag 0, so no block is empty without a threshold; 1 tag against 9 gives at most 1/3.
    vectors = np.zeros((16, 9), np.float32)
    vectors[::2, 0] = vectors[1::2] = 1
    computed = {}
    for minimum in (0.0, 0.5):
        with workspace(8) as space:
            rule = SimilarityRule(16, "tags", None, sparse.csr_array(vectors), minimum)
            build_similarity("item", rule, space)
            computed[minimum] = space.engine.tasks_run
    assert computed == {0.0: 3, 0.5: 2}


def test_items_with_the_same_tags_share_blocks():
    vectors = np.tile(np.eye(3, dtype=np.float32), (4, 1))  # tags 0, 1, 2, 0, 1, 2...
    with workspace(4) as space:
        rule = SimilarityRule(12, "tags", None, sparse.csr_array(vectors))
        assert set(build_similarity("item", rule, space).store.sizes) == {(0, 0), (1, 1), (2, 2)}


@given(generators, st.integers(1, 40))
def test_covariates_are_numpys_quantiles(generator, n):
    owners, values = generator.integers(0, 6, n), generator.integers(-3, 4, n).astype(float)
    found = own_covariates(None, owners, values, 7)
    for owner in range(7):
        own = values[owners == owner]
        if not len(own):
            assert np.isnan(found[owner]).all()
        else:
            quantiles = np.quantile(own, [0, 0.25, 0.5, 0.75, 1])
            np.testing.assert_allclose(found[owner], quantiles / (values.std() or np.inf))


def test_features_are_standardised_and_a_constant_adds_no_distance():
    features = np.array([[1, 0.1], [3, 0.1], [np.nan, np.nan], [2, 0.1]])
    found = own_covariates(features, np.empty(0, int), np.empty(0), 4)
    step = np.sqrt(1.5 / 2)
    np.testing.assert_allclose(found, [[-step, 0], [step, 0], [np.nan, np.nan], [0, 0]])
