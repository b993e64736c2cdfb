"""Races to a given test score. Times are means over the splits, and scoring is off the clock.

Each side runs the fewest steps that reach the score, with the fastest of its settings. The test
rows make that choice for both sides alike; no accuracy figure comes from it.
"""

from importlib.util import find_spec
from itertools import islice

import numpy as np

from recbench import registry
from recbench.models.mf import ImplicitMF, ResidualMF
from recbench.solvers.als import ALS
from recbench.solvers.problem import starting_factors

from .cases import LASTFM, MOVIELENS, REAL, SMALL, fastest, fresh_context, scores, splits

_MOST_STEPS = 15


def _our_seconds(is_reached, model, trains, context):
    def fitted(train):
        prepared = model.prepare(train, context)
        start = starting_factors(prepared.problem, model.rank, 0)
        for step in ALS().steps(prepared.problem, *start, 0):
            yield prepared.predictor(step.user_factors, step.item_factors)

    together = islice(zip(*map(fitted, trains), strict=True), _MOST_STEPS)
    steps = next((n for n, predictors in enumerate(together, 1) if is_reached(predictors)), None)
    if steps is None:
        return np.inf
    return np.mean([fastest(lambda t=t: list(islice(fitted(t), steps))) for t in trains])


def _peer_seconds(is_reached, name, setting, step_counts, trains, context):
    """Of the library's own `fit`. The step count is found by bisection."""
    models = [_installed(name)(**setting, steps=steps) for steps in step_counts]
    low, high = 0, len(models)
    while low < high:
        middle = (low + high) // 2
        if is_reached([models[middle].fit(train, context) for train in trains]):
            high = middle
        else:
            low = middle + 1
    if low == len(models):
        return np.inf
    return np.mean([fastest(lambda t=t: models[low].fit_library(t, context)) for t in trains])


def _installed(name):
    cls = registry.models.get(name)
    if any(find_spec(library) is None for library in cls.requires):
        raise NotImplementedError(f"{name} is not installed")
    return cls


def _mean_score(column, predictors, data):
    k = [10] if "@" in column else []
    pairs = zip(predictors, splits(data), strict=True)
    return np.mean([scores(predictor, *split, k)[column] for predictor, split in pairs])


def to_rmse():
    """To a mean RMSE of 0.92 on MovieLens's folds; on synthetic data, to the user mean's."""
    trains = [train for train, _ in splits(MOVIELENS)]
    ranks = (5,) if SMALL else (5, 10, 20)
    with fresh_context() as context:
        means = [registry.models.get("user-mean")().fit(train, context) for train in trains]
        target = 0.92 if REAL else _mean_score("rmse", means, MOVIELENS)

        def is_reached(predictors):
            return _mean_score("rmse", predictors, MOVIELENS) <= target

        ours = [
            ResidualMF(rank=rank, reg_ratio=0.14, baseline_slopes=slopes)
            for rank in ranks
            for slopes in (False, True)
        ]
        surprise = [
            {"rank": 2 * rank, "learning_rate": rate, "reg": 0.08, "init_scale": 0.05}
            for rank in ranks
            for rate in (0.01, 0.02)
        ]
        cmfrec = [{"rank": k, "reg": reg, "side_data": False} for k in ranks for reg in (10, 14)]
        figures = {"seconds": min(_our_seconds(is_reached, m, trains, context) for m in ours)}
        for name, settings, steps in (
            ("surprise-svd", surprise, range(8, 38, 2)),
            ("cmfrec", cmfrec, range(1, _MOST_STEPS + 1)),
        ):
            times = (_peer_seconds(is_reached, name, s, steps, trains, context) for s in settings)
            figures[f"{name} seconds"] = min(times)
    peer = min(figures["surprise-svd seconds"], figures["cmfrec seconds"])
    return figures | {"speed-up": peer / figures["seconds"]}


def to_ndcg():
    """With one objective on both sides, to 99% of the NDCG@10 of implicit's 15 steps."""
    trains = [train for train, _ in splits(LASTFM)]
    setting = {"rank": 64, "reg": 50.0 if REAL else 10.0, "confidence": 9.0}
    with fresh_context() as context:
        final = [_installed("implicit-als")(**setting).fit(train, context) for train in trains]
        target = 0.99 * _mean_score("ndcg@10", final, LASTFM)

        def is_reached(predictors):
            return _mean_score("ndcg@10", predictors, LASTFM) >= target

        ours = _our_seconds(is_reached, ImplicitMF(**setting), trains, context)
        steps = range(1, _MOST_STEPS + 1)
        theirs = _peer_seconds(is_reached, "implicit-als", setting, steps, trains, context)
    return {"NDCG@10": target, "seconds": ours, "peer seconds": theirs, "speed-up": theirs / ours}
