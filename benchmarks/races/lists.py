"""A fit and every user's top 20, with the same parameters on both sides.

Each side has a process of its own, so that its peak is its own.
"""

import numpy as np

from ..cases import LASTFM, MOVIELENS, REAL, SMALL, WORKERS, split
from ..synthetic import interactions
from ..tracked import _Figures, measured
from .starting import COSTS, costs, installed, peer_python, run_side

_GOWALLA_SIZE = 29_858, 40_981, 810_128  # users, items and training rows
FIGURES = [*COSTS, "share in common"]


def _gowalla():
    """Or a synthetic set of its size."""
    if REAL:
        return split("gowalla")[0].matrix()
    return interactions(200, 300, 4000) if SMALL else interactions(*_GOWALLA_SIZE)


def _race(history, peer, repeats=1, python=None, **params):
    arrays = {name: getattr(history, name) for name in ("data", "indices", "indptr")}
    job = {"shape": history.shape, "threads": WORKERS, "params": params}
    job["repeats"] = 1 if SMALL else repeats
    ours = run_side("lists", arrays, side="ours", **job)
    theirs = run_side("lists", arrays, python, side=peer, **job)
    # A user with no rows has nothing but ties.
    own, other = (side["result"][np.diff(history.indptr) > 0] for side in (ours, theirs))
    in_common = (own[:, :, None] == other[:, None, :]).any(axis=2)[own >= 0].mean()
    return costs(ours, theirs) | {"share in common": in_common}


def item_knn():
    installed("similaripy")
    params = {"neighbors": 100, "similarity_shrinkage": 10}
    return _race(_gowalla(), "similaripy", 3, model="item-knn", **params)


def rp3beta():
    installed("similaripy")
    params = {"neighbors": 777, "alpha": 0.5664, "beta": 0.0011}  # as published for Gowalla
    return _race(_gowalla(), "similaripy", 2, model="rp3beta", **params)


def gf_cf():
    return _race(_gowalla(), "with_scipy", model="gf-cf", rank=8 if SMALL else 256, alpha=0.3)


def ease():
    """On a synthetic set with Gowalla's users per item and rows per user."""
    history = interactions(*(round(size * (0.008 if SMALL else 0.3)) for size in _GOWALLA_SIZE))
    return _race(history, "with_scipy", model="ease", reg=80.0)


def _slim(data, peer, repeats, python=None):
    """With a penalty of 200, which suits most public sets, and with every weight kept."""
    history = split(data)[0].matrix()
    params = {"alpha": 200 / history.shape[0], "l1_ratio": 0.001, "neighbors": history.shape[1]}
    return _race(history, peer, repeats, python, model="slim", **params)


def slim():
    installed("irspack")
    return _slim(MOVIELENS, "irspack", 2)


def slim_with_lenskit():
    return _slim(MOVIELENS, "lenskit", 2, peer_python("lenskit"))


def slim_with_scikit_learn():
    return _slim(MOVIELENS, "scikit_learn", 2)


def slim_on_lastfm():
    installed("irspack")
    return _slim(LASTFM, "irspack", 1)


class ItemKNN(_Figures):
    params = (FIGURES,)
    setup_cache = measured(item_knn)


class RP3Beta(_Figures):
    params = (FIGURES,)
    setup_cache = measured(rp3beta)


class GFCF(_Figures):
    params = (FIGURES,)
    setup_cache = measured(gf_cf)


class EASE(_Figures):
    params = (FIGURES,)
    setup_cache = measured(ease)


class Slim(_Figures):
    params = (FIGURES,)
    setup_cache = measured(slim)


class SlimWithLensKit(_Figures):
    params = (FIGURES,)
    setup_cache = measured(slim_with_lenskit)


class SlimWithScikitLearn(_Figures):
    params = (FIGURES,)
    setup_cache = measured(slim_with_scikit_learn)


class SlimOnLastfm(_Figures):
    params = (FIGURES,)
    setup_cache = measured(slim_on_lastfm)
