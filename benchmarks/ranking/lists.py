"""Ranking on Gowalla: one shared list, 99 sampled negatives, and a race with implicit.

The command measures the named `PARTS`, by default all:

python -m benchmarks.ranking.lists [NAME ...]
"""

import json
import sys
from functools import cache
from importlib.util import find_spec

import numpy as np
from scipy.sparse import csr_matrix

from recbench.blocks.engine import Engine
from recbench.data.training import training_of
from recbench.evaluation.protocol import Protocol
from recbench.evaluation.ranking import top_k
from recbench.evaluation.scoring import score
from recbench.evaluation.spec import EvaluateSpec
from recbench.models.baselines.popularity import Popularity
from recbench.models.factor.implicit import ImplicitMF
from recbench.models.item_item.pure_svd import PureSVD
from recbench.predictors.factor import FactorPredictor
from recbench.solvers.als import ALS
from recbench.study.file.source import find_study
from recbench.study.file.spec import Stop
from recbench.study.training.trainer import SolverPlan, Trainer

from ..cases import LASTFM, REAL, SMALL, WORKERS, fresh_context, split, timed

FIGURES = [
    "popularity seconds",
    "all items seconds",
    "99 negatives seconds",
    "drawing seconds",
    "rank-256 seconds",
    "peer seconds",
    "speed-up",
    "share of equal lists",
    "largest relative score gap",
]

_K = 20
_OPTIONS = {"seed": 0, "memory_bytes": 2**28}


@cache
def _data():
    if not REAL:
        return split(LASTFM)
    study = find_study({"data": {"name": "gowalla"}, "split": {"kind": "given"}})
    dataset = study.load(None, 2**30, WORKERS)
    [given] = study.split_kind.make(dataset)
    return training_of(dataset, given), dataset.rows.take(given.test)


def _fitted(model, plan=None):
    with fresh_context() as context:
        return Trainer(model, _data()[0], context).fit(plan or SolverPlan()).predictor


def _scoring_seconds(predictor, protocol):
    """From the predictor to the metrics, on two threads."""
    options = _OPTIONS | {"rate": False, "rank": True, "protocol": protocol}
    with Engine(WORKERS) as engine:
        spec = EvaluateSpec(k=[_K])
        return timed(lambda: score(predictor, *_data(), spec, engine=engine, **options))[0]


def popularity():
    return {"popularity seconds": _scoring_seconds(_fitted(Popularity()), Protocol())}


def negatives():
    """`mf-implicit` at rank 128. The time among 99 negatives includes drawing them."""
    model = ImplicitMF(rank=8 if SMALL else 128)
    predictor = _fitted(model, SolverPlan("als", ALS(), Stop(max_steps=4)))
    spec = EvaluateSpec(k=[_K], negatives=99)
    drawing, protocol = timed(lambda: Protocol().with_candidates(*_data(), spec, 0, "test"))
    return {
        "all items seconds": _scoring_seconds(predictor, Protocol()),
        "99 negatives seconds": drawing + _scoring_seconds(predictor, protocol),
        "drawing seconds": drawing,
    }


def factors():
    """Every user's top 20 from `pure-svd`'s float32 factors, on one thread.

    Lists differ where two scores are equal but for rounding, which the largest gap shows.
    """
    fitted, seen = _fitted(PureSVD(rank=8 if SMALL else 256)), _data()[0].matrix()
    right, users = np.ascontiguousarray(fitted.factors), np.arange(seen.shape[0], dtype=np.int32)
    left = (seen * fitted.weights).tocsr() @ right
    predictor = FactorPredictor.of_factors(left, right)
    with Engine(1) as engine:  # holds BLAS to one thread for the peer too
        seconds, (items, best) = timed(
            lambda: top_k(predictor, seen, users, _K, engine=engine, **_OPTIONS)
        )
        if not find_spec("implicit"):
            return {"rank-256 seconds": seconds}
        from implicit.cpu.als import AlternatingLeastSquares

        peer, rows = AlternatingLeastSquares(right.shape[1], num_threads=1), csr_matrix(seen)
        peer.user_factors, peer.item_factors = left, right
        peer_seconds, (peer_items, peer_best) = timed(lambda: peer.recommend(users, rows, _K))
    return {
        "rank-256 seconds": seconds,
        "peer seconds": peer_seconds,
        "speed-up": peer_seconds / seconds,
        "share of equal lists": float((items == peer_items).all(axis=1).mean()),
        "largest relative score gap": float(np.abs(best - peer_best).max() / best.max()),
    }


PARTS = {"popularity": popularity, "negatives": negatives, "factors": factors}


def figures(names=PARTS):
    return {figure: value for name in names for figure, value in PARTS[name]().items()}


if __name__ == "__main__":
    print(json.dumps(figures(sys.argv[1:] or PARTS), indent=1))
