"""Every user's top 20 from `pure-svd`'s float32 factors, beside implicit's `recommend`."""

from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recbench.blocks.engine import Engine
from recbench.evaluation.ranking import top_k
from recbench.models.item_item.pure_svd import PureSVD
from recbench.predictors.factor import FactorPredictor

from ..cases import GOWALLA, SMALL, fitted, in_turns, split, timed
from ..tracked import COMPARED, _Figures, compared, measured
from .starting import installed

K = 20


def recommend():
    """On one thread. Lists differ where two scores are equal but for rounding, as the gap shows."""
    installed("implicit")
    from implicit.cpu.als import AlternatingLeastSquares

    train, _ = split(GOWALLA)
    svd, seen = fitted(PureSVD(rank=8 if SMALL else 256), train), train.matrix()
    right, users = np.ascontiguousarray(svd.factors), np.arange(seen.shape[0], dtype=np.int32)
    left = (seen * svd.weights).tocsr() @ right
    with Engine(1) as engine:  # holds BLAS to one thread for the peer too
        peer = AlternatingLeastSquares(right.shape[1], num_threads=1)
        peer.user_factors, peer.item_factors = left, right

        def ours():
            predictor = FactorPredictor.of_factors(left, right)
            return top_k(predictor, seen, users, K, engine=engine, seed=0, memory_bytes=2**28)

        theirs = partial(peer.recommend, users, csr_matrix(seen), K)
        found = in_turns({"ours": partial(timed, ours), "peer": partial(timed, theirs)}, rounds=2)
    (seconds, (items, best)), (peer_seconds, (peer_items, peer_best)) = found.values()
    return compared(seconds, peer_seconds) | {
        "share of equal lists": (items == peer_items).all(axis=1).mean(),
        "largest relative gap": np.abs(best - peer_best).max() / best.max(),
    }


class Recommend(_Figures):
    params = ([*COMPARED, "share of equal lists", "largest relative gap"],)
    setup_cache = measured(recommend)
