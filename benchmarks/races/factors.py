"""mf-implicit and mf-bpr against implicit's, to 99% of the best NDCG that implicit reaches.

Each side runs the fewest steps that reach the score, and scoring is off the clock. The test rows
make that choice for both sides alike; no accuracy figure comes from it.
"""

from collections import deque
from functools import partial
from itertools import islice

import numpy as np
from scipy.sparse import csr_matrix

from recbench import registry
from recbench.models.factor.bpr import BPR
from recbench.models.factor.implicit import ImplicitMF
from recbench.predictors.factor import FactorPredictor
from recbench.solvers.als import ALS
from recbench.solvers.problem import starting_factors
from recbench.solvers.sgd import SGD

from ..cases import GOWALLA, LASTFM, SMALL, fresh_context, in_turns, scores, split, timed
from ..tracked import COMPARED, _Figures, compared, measured
from .starting import installed

_SCORED_USERS = 5000  # ranking for all of Gowalla's would take longer than the fits
_BPR_SETTINGS = [(0.01, 0.01), (0.01, 0.003), (0.02, 0.01), (0.02, 0.03)]  # implicit's own first


def peer_model(name):
    cls = registry.models.get(name)
    installed(*cls.requires)
    return cls


def our_fit(is_reached, model, solver, most, train, context):
    """What fits in the fewest steps that reach the score; None if `most` do not."""

    def steps(count):
        prepared = model.prepare(train, context)
        taken = solver.steps(
            prepared.problem, *starting_factors(prepared.problem, model.rank, 0), 0
        )
        for step in islice((step for step in taken if step.step_done == 1), count):
            yield partial(prepared.predictor, step.user_factors, step.item_factors)

    fewest = next((n for n, made in enumerate(steps(most), 1) if is_reached(made())), None)
    return fewest and (lambda: deque(steps(fewest), maxlen=0))


def fastest_of_each(fits, rounds):
    """Each side's least time, from pairs of a side and a fit. A fit of None never got there."""
    contestants = {n: partial(timed, fit) for n, (_, fit) in enumerate(fits) if fit}
    best = {side: np.inf for side, _ in fits}
    for n, (seconds, _) in in_turns(contestants, rounds).items():
        best[fits[n][0]] = min(best[fits[n][0]], seconds)
    return best


def _peer_curve(model, every, ndcg, train, context):
    """Pairs of a number of steps and the score, all from one fit."""
    library, curve = model._unfitted(context), []

    def after(epoch, *_):
        if (epoch + 1) % every == 0:
            factors = library.user_factors, library.item_factors
            curve.append((epoch + 1, ndcg(FactorPredictor.of_factors(*factors))))

    library.fit(csr_matrix(train.matrix()), show_progress=False, callback=after)
    return curve


def _race(model, solver, peers, every, ndcg, train, context):
    """Of the `peers`, the one that needs the fewest steps is timed."""
    points = [
        (steps, score, peer)
        for peer in peers
        for steps, score in _peer_curve(peer, every, ndcg, train, context)
    ]
    target = 0.99 * max(score for _, score, _ in points)
    steps, _, peer = min((point for point in points if point[1] >= target), key=lambda p: p[0])
    theirs = partial(peer.model_copy(update={"steps": steps}).fit_library, train, context)
    ours = our_fit(lambda found: ndcg(found) >= target, model, solver, peer.steps, train, context)
    best = fastest_of_each([("ours", ours), ("peer", theirs)], rounds=3)
    return compared(best["ours"], best["peer"]) | {"NDCG": target}


def als():
    """NDCG@20 on Gowalla. Both sides minimise mf-implicit's default objective."""
    peer, rank = peer_model("implicit-als"), 16 if SMALL else 128
    train, test = split(GOWALLA)
    sample = np.random.default_rng(0).permutation(train.shape[0])[:_SCORED_USERS]
    test = test.take(np.flatnonzero(np.isin(test.user, sample)))

    def ndcg(predictor):
        return scores(predictor, train, test, [20])["ndcg@20"]

    with fresh_context() as context:
        reg = ImplicitMF(rank=rank).prepare(train, context).settled["reg"]
        model = ImplicitMF(rank=rank, reg=reg)  # neither side is timed for choosing it
        peers = [peer(rank=rank, reg=reg, confidence=model.confidence)]
        return _race(model, ALS(), peers, 1, ndcg, train, context)


def bpr():
    """NDCG@10 on Last.fm at rank 64. mf-bpr keeps its defaults."""
    peer = partial(peer_model("implicit-bpr"), rank=64, repeatable=False)
    peers = [peer(learning_rate=r, reg=reg, steps=10 if SMALL else 150) for r, reg in _BPR_SETTINGS]
    train, test = split(LASTFM)

    def ndcg(predictor):
        return scores(predictor, train, test, [10])["ndcg@10"]

    with fresh_context() as context:
        return _race(BPR(rank=64), SGD(), peers, 5, ndcg, train, context)


class ImplicitALS(_Figures):
    params = ([*COMPARED, "NDCG"],)
    setup_cache = measured(als)


class ImplicitBPR(_Figures):
    params = ([*COMPARED, "NDCG"],)
    setup_cache = measured(bpr)
