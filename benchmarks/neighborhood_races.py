"""`item-knn` and `rp3beta` beside similaripy and irspack: fit, and the top 20 of every user.

Each race returns its figures by name. Memory is the peak above what the process held before.
"""

from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from scipy import sparse

from recbench.data.training import training_of
from recbench.evaluation.ranking import top_k
from recbench.models.item_item.item_knn import ItemKNN
from recbench.models.item_item.rp3beta import RP3Beta
from recbench.models.peers.irspack import IrspackRP3Beta
from recbench.neighbors.top_k import product_top_k
from recbench.predictors.predictor import Predictor
from recbench.study.file.source import find_study
from recbench.study.running.meter import MemoryMeter

from .cases import LASTFM, REAL, WORKERS, fresh_context, in_turns, scores, split, timed

K = 20
COSINE = {"neighbors": 100, "similarity_shrinkage": 10}
WALKS = {"neighbors": 777, "alpha": 0.5664, "beta": 0.0011}  # as published for Gowalla
OPTIONS = {"num_threads": WORKERS, "verbose": False, "format_output": "csr"}


@cache
def _data():
    if not REAL:
        return split(LASTFM)
    dataset = find_study({"data": {"name": "gowalla"}}).load(None, 2**30, WORKERS)
    return training_of(dataset, dataset.folds[0]), dataset.rows.take(dataset.folds[0].test)


def _peer(name):
    if find_spec(name) is None:
        raise NotImplementedError(f"{name} is not installed")
    return import_module(name)


def item_knn():
    similaripy = _peer("similaripy")

    def theirs(train, users, context):
        x, k = train.matrix().copy(), COSINE["neighbors"] + 1  # its lists hold the item itself
        nearest = similaripy.cosine(x.T, k=k, shrink=COSINE["similarity_shrinkage"], **OPTIONS)
        return similaripy.dot_product(x, nearest.T, k=K, filter_cols=x, **OPTIONS)

    return _race(partial(_ours, ItemKNN(feedback="implicit", **COSINE)), {"peer": theirs})


def rp3beta():
    """The "peer" follows our formula. The "plain peer" stops at similaripy's own weights."""
    similaripy, k = _peer("similaripy"), WALKS["neighbors"]

    def theirs(plain, train, users, context):
        x, powers = train.matrix().copy(), {name: WALKS[name] for name in ("alpha", "beta")}
        weights = similaripy.rp3beta(x.T, k=k + 1, **powers, **OPTIONS)
        if not plain:
            weights.data[weights.indices == weights.tocoo(copy=False).row] = 0
            weights = similaripy.normalization.normalize(weights, "l1", inplace=True).T.tocsr()
            identity = sparse.eye_array(x.shape[1], format="csr", dtype=np.float32)
            weights = similaripy.dot_product(identity, weights, k=k, **OPTIONS).T.tocsr()
        return similaripy.dot_product(x, weights, k=K, filter_cols=x, **OPTIONS)

    peers = {"peer": partial(theirs, False), "plain peer": partial(theirs, True)}
    return _race(partial(_ours, RP3Beta(**WALKS)), peers, rounds=1)


def rp3beta_with_irspack():
    """Its formula differs. Both rank every tenth user only, since irspack takes minutes for all."""
    _peer("irspack")

    def theirs(train, users, context):
        from irspack.utils.id_mapping import retrieve_recommend_from_score

        fitted, lists = IrspackRP3Beta(**WALKS).fit_library(train, context), []
        for block in np.array_split(users, len(users) // 512 + 1):
            block_scores = np.ascontiguousarray(fitted.get_score_remove_seen(block))
            lists += retrieve_recommend_from_score(block_scores, [], K, WORKERS)
        items, values = np.full((len(users), K), -1), np.zeros((len(users), K))
        for row, found in enumerate(lists):
            items[row, : len(found)], values[row, : len(found)] = np.transpose(found)
        return _as_matrix(users, items, values, train.shape)

    return _race(partial(_ours, RP3Beta(**WALKS)), {"peer": theirs}, rounds=1, every=10)


def _ours(model, train, users, context):
    predictor, seen = model.fit(train, context), train.matrix()
    lists = top_k(predictor, seen, users, K, engine=context.engine, seed=0, memory_bytes=2**28)
    del predictor  # or converting the lists for the metrics would set the peak
    return _as_matrix(users, *lists, train.shape)


def _as_matrix(users, items, values, shape):
    row, place = np.nonzero(items >= 0)
    return sparse.csr_array((values[row, place], (users[row], items[row, place])), shape=shape)


class _Listed(Predictor):
    """Finished lists, so that every contestant's go through the same metrics."""

    def __init__(self, lists):
        self.lists, self.n_items = lists, lists.shape[1]

    def top_k(self, users, masked, k, tie_keys):
        each = sparse.eye_array(len(users), format="csr")
        return product_top_k(each, self.lists[users], masked, k, tie_keys)


def _race(ours, peers, rounds=2, every=1):
    train, test = _data()
    users = np.arange(0, train.shape[0], every)
    test = test.take(np.flatnonzero(test.user % every == 0))

    def run(work):
        with fresh_context() as context, MemoryMeter() as meter:
            meter.restart()
            before = meter.recent_peak()
            seconds, lists = timed(partial(work, train, users, context))
            return seconds, (lists, meter.recent_peak() - before)

    contestants = {name: partial(run, work) for name, work in ({"": ours} | peers).items()}
    figures = {}
    for name, (seconds, (lists, peak)) in in_turns(contestants, rounds).items():
        summary = scores(_Listed(lists), train, test, [K])
        found = {"seconds": seconds, "peak MiB": max(peak / 2**20, 1)}  # a ratio needs it above 0
        found |= {"recall": summary[f"recall@{K}"], "NDCG": summary[f"ndcg@{K}"]}
        figures |= {f"{name} {what}".strip(): value for what, value in found.items()}
    for ratio, what in ("speed-up", "seconds"), ("memory ratio", "peak MiB"):
        figures[ratio] = min(figures[f"{name} {what}"] for name in peers) / figures[what]
    return figures
