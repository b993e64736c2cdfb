from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.data.catalog.generator import generate
from recbench.neighbors import search
from recbench.neighbors.rule import SimilarityRule
from recbench.neighbors.search import Nearest, largest_similarities, longest_lists
from tests.neighbors.plain import plain_largest
from tests.support import generators, plain_similarity, rules


@given(rule=rules(), k=st.integers(0, 30), is_exact=st.booleans(), generator=st.none() | generators)
def test_each_row_keeps_its_largest(rule, k, is_exact, generator):
    """Small vectors lose no member, so there the approximate search must be exact too."""
    among = generator and generator.random(rule.size) < 0.7
    with patch.object(search, "is_exact", return_value=is_exact):
        lists = largest_similarities(rule, k, among=among)
    expected = plain_largest(rule, k, among) - np.eye(rule.size)
    np.testing.assert_allclose(lists.toarray(), expected, atol=1e-6)
    assert lists.data.all() and (np.diff(lists.indptr) <= longest_lists(rule, k)).all()


@given(generator=generators, k=st.integers(1, 6), most=st.sampled_from([1, 3, 30]))
def test_an_approximate_list_holds_exact_cosines(generator, k, most):
    vectors = sparse.csr_array(generator.random((30, 200)) < 0.1, dtype=np.float32)
    rule = SimilarityRule(30, "tags", None, vectors)
    with patch.multiple(search, _MEMBERS=most, _MEMBERS_PER_NEIGHBOR=0):
        found = Nearest(rule).approximate_lists(k).toarray()
    np.testing.assert_allclose(found, np.where(found, plain_similarity(rule), 0), atol=1e-6)
    assert not found.diagonal().any() and np.count_nonzero(found, axis=1).max() <= k
    if most == 30:
        np.testing.assert_allclose(found + np.eye(30), plain_largest(rule, k), atol=1e-6)


def test_popular_tags_make_the_search_approximate_at_a_high_recall():
    tagged = generate(300, 6000, 0)["item_tags"]
    vectors = sparse.csr_array((np.ones(len(tagged)), (tagged.artistID - 1, tagged.tagID))) > 0
    rule = SimilarityRule(vectors.shape[0], "tags", None, vectors.astype(np.float32))
    assert search.is_exact(rule, 5)
    exact = largest_similarities(rule, 5)
    with patch.multiple(search, _CHEAP_VISITS=0, _MEMBERS=0):
        assert not search.is_exact(rule, 4)
        found = largest_similarities(rule, 5)
    assert exact.multiply(found).nnz > 0.9 * exact.nnz


@given(rule=rules(), k=st.integers(0, 5), generator=generators)
def test_a_list_is_the_same_among_any_rows_and_on_any_threads(rule, k, generator):
    rows = generator.permutation(rule.size)[: rule.size // 2 + 1]
    with Engine(3) as engine:
        some = Nearest(rule).lists(k, engine, rows)
    np.testing.assert_array_equal(some.toarray(), Nearest(rule).lists(k).toarray()[rows])
    assert np.diff(some.indptr).max() <= k


@pytest.mark.parametrize("source", ["tags", "approximate tags", "links"])
def test_ties_favour_no_range_of_ids(source):
    size, ones = 1000, sparse.csr_array(np.ones((1000, 1), np.float32))
    links = sparse.csr_array(1 - np.eye(size, dtype=np.float32))
    rule = SimilarityRule(size, source, *((links, None) if source == "links" else (None, ones)))
    with patch.object(search, "is_exact", return_value=source != "approximate tags"):
        chosen = largest_similarities(rule, 10).indices
    per_fifth = np.bincount(chosen // 200, minlength=5) / len(chosen)
    np.testing.assert_allclose(per_fifth, 0.2, atol=0.04)
    assert np.bincount(chosen).max() < 50  # no few are everyone's neighbours
