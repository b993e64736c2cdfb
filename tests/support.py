"""Random inputs, and plain NumPy twins of the blocked code."""

from contextlib import contextmanager
from tempfile import TemporaryDirectory

import numpy as np
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from recbench.blocks.arrays import block_array
from recbench.blocks.cache import Cache
from recbench.blocks.engine import Engine
from recbench.blocks.layout import Layout
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.workspace import Workspace
from recbench.neighbors.rule import SimilarityRule

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
block_sizes = st.integers(2, 20)


@contextmanager
def workspace(block, workers=1, folder=None, budget=2**31, scheduler=None):
    with (
        TemporaryDirectory() as scratch,
        Engine(workers, scheduler) as engine,
        Workspace(engine, Cache(folder or scratch), MemoryPlan(budget, workers, 0, block)) as space,
    ):
        yield space


def whole(store):
    return store.to_dask().compute(scheduler="sync")


def in_id_order(store, rows, columns):
    return whole(store)[np.ix_(np.argsort(rows), np.argsort(columns))]


def store_of(matrix, block_shape, space, role="smoothed", **options):
    layout = Layout(matrix.shape, block_shape, **options)

    def block(position):
        return matrix[layout.rows(position[0]), layout.columns(position[1])]

    array = block_array(layout, block, layout.positions())
    return space.store(role, matrix, layout, lambda writer: writer.store(array))


@st.composite
def rules(draw, largest=24):
    size, generator = draw(st.integers(1, largest)), draw(generators)
    density = draw(st.sampled_from([0.03, 0.15, 0.6]))
    vectors = generator.random((size, draw(st.integers(1, 14)))) < density
    vectors[generator.random(size) < 0.3] = False
    links = generator.random((size, size)) < 0.05
    np.fill_diagonal(links, False)
    links = draw(st.sampled_from([None, None, links, links | links.T]))
    has_vectors = links is None or draw(st.booleans())
    return SimilarityRule(
        size,
        "test",
        None if links is None else sparse.csr_array(links.astype(np.float32)),
        sparse.csr_array(vectors.astype(np.float32)) if has_vectors else None,
        draw(st.sampled_from([0.0, 0.0, 0.3, 0.5, 0.8, 1.0])),
    )


def plain_similarity(rule):
    similarity = np.zeros((rule.size, rule.size))
    if rule.vectors is not None:
        vectors = rule.vectors.toarray().astype(np.float64)
        similarity = np.nan_to_num(1 - cdist(vectors, vectors, "cosine")).round(12)
        similarity[similarity < rule.minimum] = 0
    if rule.links is not None:
        similarity = np.maximum(similarity, rule.links.toarray())
    np.fill_diagonal(similarity, 1)
    return similarity


def plain_completed(covariates, similarity):
    known = ~np.isnan(covariates).any(axis=1)
    if not known.any():
        return np.zeros_like(covariates)
    completed = covariates.copy()
    for row in np.flatnonzero(~known):
        weights = similarity[row, known]
        completed[row] = np.average(covariates[known], 0, weights if weights.any() else None)
    return completed
