"""mf-implicit against implicit's ALS, and mf-bayes against myfm, to an equal test score.

Each side runs the fewest steps that reach the score, and scoring is off the clock. The test rows
make that choice for both sides alike; no accuracy figure comes from it. Each race returns its
figures by name. The command runs the named `RACES`, by default all but the last and longest:

python -m benchmarks.solver_races [NAME ...]
"""

import json
import sys
from collections import deque
from functools import cache, partial
from itertools import islice, product

import numpy as np
from scipy.sparse import csr_matrix

from recbench.data.training import training_of
from recbench.models.factor.bayes import BayesianMF
from recbench.models.factor.implicit import ImplicitMF
from recbench.models.peers.myfm import _SampleMean
from recbench.predictors.factor import FactorPredictor
from recbench.solvers.als import ALS
from recbench.solvers.problem import starting_factors
from recbench.study.file.source import find_study
from recbench.study.file.spec import Stop
from recbench.study.training.trainer import SolverPlan, Trainer

from .cases import (
    LASTFM,
    MOVIELENS,
    REAL,
    SMALL,
    WORKERS,
    fresh_context,
    in_turns,
    scores,
    split,
    timed,
)
from .to_quality import _installed

_RANK = 16 if SMALL else 128
_SCORED_USERS = 5000  # ranking for all of Gowalla's would take longer than the fits
_SAMPLE_COUNTS = (10, 20) if SMALL else (10, 15, 20, 25, 30, 35, 40, 50, 60, 80, 100, 120, 150, 200)
# Ours and myfm's: the defaults, and then the larger starts of the shipped Douban study.
_STARTS = [({}, {}), ({"start_scale": 0.25, "start_offset_scale": 0.5}, {"init_scale": 0.3})]


@cache
def _published_split(name, stand_in):
    if not REAL:
        return split(stand_in)
    study = find_study({"data": {"name": name}, "split": {"kind": "given"}})
    dataset = study.load(None, 2**30, WORKERS)
    first = study.split_kind.make(dataset)[0]
    return training_of(dataset, first), dataset.rows.take(first.test)


def _race(ours, peer, steps, peer_steps, rounds):
    """`ours(steps)` and `peer(peer_steps)` in turns. `steps` is None if we never got there."""
    fits = {"peer seconds": partial(peer, peer_steps)}
    if steps is not None:
        fits["seconds"] = partial(ours, steps)
    best = in_turns({side: partial(timed, fit) for side, fit in fits.items()}, rounds)
    figures = {"seconds": np.inf} | {side: seconds for side, (seconds, _) in best.items()}
    counts = {"steps": steps or np.inf, "peer steps": peer_steps}
    return figures | counts | {"speed-up": figures["peer seconds"] / figures["seconds"]}


def als_to_ndcg():
    """On Gowalla with two threads, to 99% of the NDCG@20 of implicit's 15 steps.

    Both sides minimise mf-implicit's default objective. implicit's solver keeps its defaults.
    """
    peer = _installed("implicit-als")
    train, test = _published_split("gowalla", LASTFM)
    sample = np.random.default_rng(0).permutation(train.shape[0])[:_SCORED_USERS]
    test = test.take(np.flatnonzero(np.isin(test.user, sample)))

    def ndcg(factors):
        return scores(FactorPredictor.of_factors(*factors), train, test, [20])["ndcg@20"]

    with fresh_context() as context:
        model = ImplicitMF(rank=_RANK)
        reg = model.prepare(train, context).settled["reg"]
        model = ImplicitMF(rank=_RANK, reg=reg)  # neither side is timed for choosing it
        peer = partial(peer, rank=_RANK, reg=reg, confidence=model.confidence)

        def our_steps(most):
            problem = model.prepare(train, context).problem
            for step in islice(ALS().steps(problem, *starting_factors(problem, _RANK, 0), 0), most):
                yield step.user_factors, step.item_factors

        library, curve = peer()._unfitted(context), []

        def keep(*_):
            curve.append((library.user_factors.copy(), library.item_factors.copy()))

        library.fit(csr_matrix(train.matrix()), show_progress=False, callback=keep)
        target = 0.99 * ndcg(curve[-1])
        steps, peer_steps = (
            next((n for n, factors in enumerate(side, 1) if ndcg(factors) >= target), None)
            for side in (our_steps(len(curve)), curve)
        )
        curve.clear()
        figures = _race(
            lambda steps: deque(our_steps(steps), maxlen=0),
            lambda steps: peer(steps=steps).fit_library(train, context),
            steps, peer_steps, rounds=3,
        )  # fmt: skip
    return figures | {"NDCG@20": target}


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


def bayes_to_rmse(data="ml-100k", alike=False):
    """At rank 16 on one thread, all that myfm can use, to within 0.1% of myfm's best RMSE.

    That is the best after any of its 100 steps. Both sides keep their defaults, under which only
    mf-bayes learns from who rated what. With `alike` myfm does too, and each side may also start
    from larger factors. myfm is not timed for keeping its samples.
    """
    peer = partial(_installed("myfm"), interactions=alike)
    starts, peer_starts = zip(*_STARTS[: 1 + alike], strict=True)
    train, test = _published_split(data, MOVIELENS)
    limits = train.rows.value.min(), train.rows.value.max()

    def rmse(predictions):
        return float(np.sqrt(np.mean((predictions.clip(*limits) - test.value) ** 2)))

    with fresh_context(workers=1) as context:

        def ours(steps, start):
            model = BayesianMF(steps=steps, **start)
            return (
                Trainer(model, train, context).fit(SolverPlan(stop=Stop(max_steps=steps))).predictor
            )

        def theirs(steps, start):
            return peer(steps=steps, **start).fit_library(train, context, kept=1)

        longest = {"steps": 10} if SMALL else {}
        outcomes = [
            (steps, error, start)
            for start in peer_starts
            for steps, error in _myfm_errors(peer(**longest, **start), train, test, context, rmse)
        ]
        target = 1.001 * min(error for _, error, _ in outcomes)
        peer_steps, _, peer_start = min(
            (one for one in outcomes if one[1] <= target), key=lambda one: one[:2]
        )
        steps, start = next(
            (
                setting
                for setting in product(_SAMPLE_COUNTS, starts)
                if rmse(ours(*setting).predict(test.user, test.item)) <= target
            ),
            (None, {}),
        )
        fits = partial(ours, start=start), partial(theirs, start=peer_start)
        return _race(*fits, steps, peer_steps, rounds=2) | {"RMSE": target}


RACES = {
    "gowalla": als_to_ndcg,
    "ml-100k": bayes_to_rmse,
    "douban": partial(bayes_to_rmse, "douban"),
    "ml-100k-alike": partial(bayes_to_rmse, alike=True),
    "douban-alike": partial(bayes_to_rmse, "douban", alike=True),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or list(RACES)[:-1]:
        print(name, json.dumps(RACES[name](), indent=1), flush=True)
