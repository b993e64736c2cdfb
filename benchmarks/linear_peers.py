"""GF-CF and EASE as a careful user of SciPy writes them: float32, in place, ranked in batches.
And SLIM by three libraries, each with its own rule for stopping.

Nothing here imports recbench, so a process that runs one of them holds only what it needs.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import svds

K = 20
_BATCH = 512


def gf_cf(history, rank, alpha):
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


def ease(history, reg):
    gram = (history.T @ history).toarray(order="F")
    gram[np.diag_indices_from(gram)] += reg
    weights = scipy.linalg.inv(gram, overwrite_a=True, check_finite=False)
    del gram
    weights = weights if weights.flags.c_contiguous else weights.T  # it is symmetric
    weights /= -weights.diagonal().copy()
    np.fill_diagonal(weights, 0)
    return _top_lists(history, lambda batch: batch @ weights)


def irspack(history, threads, alpha, l1_ratio):
    from irspack import SLIMRecommender

    model = SLIMRecommender(sparse.csr_matrix(history), alpha, l1_ratio, n_threads=threads)
    return lambda: _lists_of_weights(history, model.learn().W)


def lenskit(history, threads, alpha, l1_ratio):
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


def scikit_learn(history, threads, alpha, l1_ratio):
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


SLIM = {"irspack": irspack, "lenskit": lenskit, "scikit-learn": scikit_learn}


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
