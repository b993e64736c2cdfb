"""The sides of the races to every user's top 20. Each gives a function that fits and ranks.

GF-CF and EASE are as a careful user of SciPy writes them: float32, in place, ranked in batches.
The three libraries that fit SLIM keep their own rules for stopping.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits

from .side import given, measure

K = 20
_BATCH = 512


def ours(history, threads, model, **params):
    from recbench import registry
    from recbench.data.dataset import Rows, Side
    from recbench.data.training import Training

    from ..cases import fresh_context, top_lists

    ones = np.ones(history.nnz)
    sides = (Side(np.arange(size).astype(str).astype(object)) for size in history.shape)
    train = Training(Rows(*history.tocoo().coords, ones, ones), *sides, implicit=True)
    settings = registry.models.get(model)(**params)

    def fit_and_rank():
        with fresh_context(threads, budget=2**31) as context:
            return top_lists(settings.fit(train, context), train, context, K)

    return fit_and_rank


def similaripy(history, threads, model, neighbors, **params):
    import similaripy as library

    options = {"num_threads": threads, "verbose": False, "format_output": "csr"}
    k = neighbors + 1  # its lists hold the item itself

    def item_knn(similarity_shrinkage):
        return library.cosine(history.copy().T, k=k, shrink=similarity_shrinkage, **options).T

    def rp3beta(**powers):
        """With the second pruning of the published model, which similaripy's own lacks."""
        weights = library.rp3beta(history.copy().T, k=k, **powers, **options)
        weights.data[weights.indices == weights.tocoo(copy=False).row] = 0
        weights = library.normalization.normalize(weights, "l1", inplace=True).T.tocsr()
        identity = sparse.eye_array(history.shape[1], format="csr", dtype=np.float32)
        return library.dot_product(identity, weights, k=neighbors, **options).T.tocsr()

    def fit_and_rank():
        weights = {"item-knn": item_knn, "rp3beta": rp3beta}[model](**params)
        best = library.dot_product(history, weights, k=K, filter_cols=history, **options)
        lists = np.full((history.shape[0], K), -1)
        lists[np.arange(K) < np.diff(best.indptr)[:, None]] = best.indices
        return lists

    return fit_and_rank


def with_scipy(history, threads, model, **params):
    return partial({"gf-cf": _gf_cf, "ease": _ease}[model], history, **params)


def _gf_cf(history, rank, alpha):
    of_users, of_items = (np.maximum(history.sum(axis=axis), 1) ** -0.5 for axis in (1, 0))
    graph = (sparse.diags_array(of_users) @ history @ sparse.diags_array(of_items)).tocsr()
    by_item = graph.T.tocsr()
    # The faster of SciPy's solvers on this data, at our tolerance.
    _, _, vectors = svds(graph, rank, tol=3e-4, solver="propack", return_singular_vectors="vh")
    into, out_of = np.ascontiguousarray((alpha * vectors * of_items).T), vectors / of_items

    def score(batch):
        scores = batch @ into @ out_of
        scores += (by_item @ (batch @ by_item).T.toarray(order="C")).T
        return scores

    return _top_lists(history, score)


def _ease(history, reg):
    gram = (history.T @ history).toarray(order="F")
    gram[np.diag_indices_from(gram)] += reg
    weights = scipy.linalg.inv(gram, overwrite_a=True, check_finite=False)
    del gram
    weights = weights if weights.flags.c_contiguous else weights.T  # it is symmetric
    weights /= -weights.diagonal().copy()
    np.fill_diagonal(weights, 0)
    return _top_lists(history, lambda batch: batch @ weights)


def irspack(history, threads, alpha, l1_ratio, **_):
    from irspack import SLIMRecommender

    model = SLIMRecommender(sparse.csr_matrix(history), alpha, l1_ratio, n_threads=threads)
    return lambda: _lists_of_weights(history, model.learn().W)


def lenskit(history, threads, alpha, l1_ratio, **_):
    import pandas as pd
    from lenskit.data import from_interactions_df
    from lenskit.knn import SLIMScorer
    from lenskit.parallel import initialize
    from lenskit.training import TrainingOptions

    initialize(processes=1, threads=threads)
    users, items = history.nonzero()
    table = pd.DataFrame({"user_id": users, "item_id": items})
    data = from_interactions_df(table, items=np.arange(history.shape[1]))
    reg = alpha * history.shape[0]
    model = SLIMScorer(l1_reg=reg * l1_ratio, l2_reg=reg * (1 - l1_ratio))

    def fit_and_rank():
        model.train(data, TrainingOptions())
        return _lists_of_weights(history, model.weights)

    return fit_and_rank


def scikit_learn(history, threads, alpha, l1_ratio, **_):
    from sklearn.linear_model import ElasticNet

    by_item = history.tocsc()

    def column(item):
        target = by_item[:, [item]].toarray()[:, 0]
        near = np.setdiff1d(history[target > 0].indices, item)  # the others must get 0
        weights = np.zeros((1, history.shape[1]), np.float32)
        if len(near):
            net = ElasticNet(
                alpha, l1_ratio=l1_ratio, positive=True, fit_intercept=False, selection="random"
            )
            weights[0, near] = net.fit(by_item[:, near], target).coef_
        return sparse.csr_array(weights)

    def fit_and_rank():
        with ThreadPoolExecutor(threads) as pool:
            columns = list(pool.map(column, range(history.shape[1])))
        return _lists_of_weights(history, sparse.vstack(columns).T)

    return fit_and_rank


def _lists_of_weights(history, weights):
    weights = sparse.csr_array(weights)
    return _top_lists(history, lambda batch: (batch @ weights).toarray())


def _top_lists(history, score):
    lists = []
    for start in range(0, history.shape[0], _BATCH):
        batch = history[start : start + _BATCH]
        scores = score(batch)
        scores[batch.nonzero()] = -np.inf
        best = np.argpartition(scores, -K, axis=1)[:, -K:]
        order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1)
        lists.append(np.take_along_axis(best, order, axis=1))
    return np.vstack(lists)


if __name__ == "__main__":
    job, rows = given()
    history = sparse.csr_array((rows["data"], rows["indices"], rows["indptr"]), job["shape"])
    side = globals()[job["side"]](history, job["threads"], **job["params"])
    with threadpool_limits(job["threads"]):
        measure(side, job["repeats"])
