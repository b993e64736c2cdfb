"""mf-residual and mf-bayes against their peers, to one RMSE on MovieLens's first fold.

The rules are those of `factors.py`. A peer gets at least as many settings as we do, its own
defaults among them, and its input ready in its own form.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from recbench.models.factor.bayes import BayesianMF
from recbench.models.factor.residual import ResidualMF
from recbench.models.model import Search
from recbench.models.peers.myfm import _SampleMean
from recbench.predictors.factor import FactorPredictor
from recbench.solvers.als import ALS
from recbench.study.file.spec import Stop
from recbench.study.training.trainer import SolverPlan, Trainer

from ..cases import MOVIELENS, SMALL, fresh_context, scores, split
from ..tracked import COMPARED, _Figures, compared, measured
from .factors import fastest_of_each, our_fit, peer_model

_MOST_STEPS = 15
_SAMPLE_COUNTS = (10, 20) if SMALL else (10, 15, 20, 25, 30, 35, 40, 50, 60, 80, 100, 120, 150, 200)


def _peer_fit(is_reached, model, step_counts, train, context):
    """A library's own `fit`, with the fewest steps that reach the score; None if none do.

    A score can be reached and then lost, so counts are tried in order: those of the range
    `step_counts`, and then the ones that it skipped before the first to succeed.
    """

    def succeeds(steps):
        return is_reached(model(steps=steps).fit(train, context))

    if (enough := next(filter(succeeds, step_counts), None)) is None:
        return None
    fewest = next(filter(succeeds, range(enough - step_counts.step + 1, enough)), enough)
    return partial(model(steps=fewest).fit_library, train, context)


def residual():
    """To within 1% of the best RMSE that a peer has after its last step."""
    (train, test), ranks = split(MOVIELENS), (5,) if SMALL else (5, 10, 20)
    surprise = [
        {"rank": 2 * rank, "learning_rate": rate, "reg": 0.08, "init_scale": 0.05}
        for rank in ranks
        for rate in (0.01, 0.02)
    ]
    cmfrec = [
        {"rank": rank, "reg": reg, "side_data": False, "finalize_chol": exact}
        for rank in ranks
        for reg in (10, 14)
        for exact in (True, False)
    ]
    peers = [
        (name, partial(peer_model(name), **setting), steps)
        for name, settings, steps in (
            ("surprise-svd", [{}, *surprise], range(4, 41, 4)),
            ("cmfrec", [{"side_data": False}, *cmfrec], range(1, _MOST_STEPS + 1)),
        )
        for setting in settings
    ]

    def rmse(predictor):
        return scores(predictor, train, test)["rmse"]

    def is_reached(predictor):
        return rmse(predictor) <= target

    with fresh_context() as context:
        # Within a search, a peer converts the rows only once.
        contexts = {name: replace(context, search=Search({})) for name, _, _ in peers}
        target = 1.01 * min(
            rmse(model(steps=steps[-1]).fit(train, contexts[name])) for name, model, steps in peers
        )
        ours = [
            ResidualMF(rank=rank, reg_ratio=0.14, baseline_slopes=slopes)
            for rank in ranks
            for slopes in (False, True)
        ]
        fits = [("ours", our_fit(is_reached, m, ALS(), _MOST_STEPS, train, context)) for m in ours]
        fits += [
            (name, _peer_fit(is_reached, model, steps, train, contexts[name]))
            for name, model, steps in peers
        ]
        best = fastest_of_each(fits, rounds=3)
    figures = {f"{name} seconds": best[name] for name in contexts}
    return compared(best["ours"], min(figures.values())) | figures | {"RMSE": target}


class Residual(_Figures):
    params = ([*COMPARED, "surprise-svd seconds", "cmfrec seconds", "RMSE"],)
    setup_cache = measured(residual)


def _myfm_errors(model, train, test, context, rmse):
    """Pairs of a number of steps and the RMSE of a fit that long, all from one fit."""
    blocks, predictions, errors = model.blocks(train), [], []

    def add(step, sample):
        if step < model.steps - model.kept_samples:
            return
        users, items = (_SampleMean(side, model.rank, 1) for side in blocks)
        cut = users.design.shape[1]
        users.add(0, sample.w[:cut], sample.V[:cut])
        items.add(0, sample.w[cut:], sample.V[cut:])
        drawn = FactorPredictor(sample.w0, users.offset, items.offset, users.factors, items.factors)
        predictions.append(drawn.predict(test.user, test.item))
        if len(predictions) >= 5:  # a shorter fit would keep earlier samples
            errors.append((step + 1, rmse(np.mean(predictions, axis=0))))

    model.fit_library(train, context, kept=1, on_sample=add)
    return errors


def bayes():
    """At rank 16 on one thread, all that myfm can use, to within 0.1% of myfm's best RMSE.

    That is the best after any of its 100 steps. Both sides keep their defaults, under which only
    mf-bayes learns from who rated what. myfm is not timed for keeping its samples.
    """
    peer, (train, test) = partial(peer_model("myfm"), interactions=False), split(MOVIELENS)
    limits = train.rows.value.min(), train.rows.value.max()

    def rmse(predictions):
        return float(np.sqrt(np.mean((predictions.clip(*limits) - test.value) ** 2)))

    with fresh_context(workers=1) as context:

        def ours(steps):
            plan = SolverPlan(stop=Stop(max_steps=steps))
            return Trainer(BayesianMF(steps=steps), train, context).fit(plan).predictor

        errors = _myfm_errors(peer(steps=10) if SMALL else peer(), train, test, context, rmse)
        target = 1.001 * min(error for _, error in errors)
        peer_steps = next(steps for steps, error in errors if error <= target)
        enough = (
            n for n in _SAMPLE_COUNTS if rmse(ours(n).predict(test.user, test.item)) <= target
        )
        steps = next(enough, None)
        theirs = partial(peer(steps=peer_steps).fit_library, train, context, kept=1)
        best = fastest_of_each([("ours", steps and partial(ours, steps)), ("peer", theirs)], 2)
    return compared(best["ours"], best["peer"]) | {"RMSE": target}


class Bayes(_Figures):
    params = ([*COMPARED, "RMSE"],)
    setup_cache = measured(bayes)
