"""sSVD on Last.fm beside the same work in memory, with scikit-learn and SciPy."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from recbench.solvers.als import ALS
from recbench.solvers.svd import SVD
from recbench.study.file.source import find_study
from recbench.study.file.spec import Stop
from recbench.study.planning.estimate import held_bytes
from recbench.study.planning.resources import resident_limit
from recbench.study.planning.runs import plan_runs

from ..cases import LASTFM, WORKERS, in_turns, on_fresh_cache, split, timed
from ..solving import solve
from ..tracked import _Figures, measured
from .starting import COSTS, costs, run_side

# The least round budget that holds Last.fm, and one with room that is still under the peer's peak.
_SSVD_BUDGETS = {"": 600 * 2**20, " in 2G": 2 * 2**30}
_SSVD_SOLVERS = {
    "als": (ALS(), Stop()),
    "svd": (SVD(), Stop(max_steps=5)),  # as many rounds as the peer's SVD makes
}
OUR_SSVDS = [solver + budget for budget in _SSVD_BUDGETS for solver in _SSVD_SOLVERS]


def our_ssvd(context, solver, stop):
    """A whole fit and its predictions, to be called, under the memory plan that a study makes."""
    (train, test), workspace = split(LASTFM), context.workspace
    study = find_study({"data": {"name": "synthetic"}, "runs": [{"model": "ssvd"}]})
    [run] = plan_runs(study.spec, Path())
    workspace.plan = replace(workspace.plan, held=held_bytes(train))
    workspace.block_memory.limit = resident_limit(run, train, workspace.plan)

    def predict():
        prepared = run.model.prepare(train, context)
        solution = solve(prepared.problem, solver, stop, rank=run.model.rank, seed=0)
        return prepared.predictor(*solution.factors).predict(test.user, test.item)

    return predict


def ssvd():
    from ..sides import in_memory

    train, test = split(LASTFM)

    def rmse(predicted):
        clipped = predicted.clip(train.rows.value.min(), train.rows.value.max())
        return float(np.sqrt(np.mean((clipped - test.value) ** 2)))

    def theirs():
        with threadpool_limits(WORKERS):
            return timed(partial(in_memory.ssvd_predictions, train, test))

    contestants = {
        name + suffix: partial(
            on_fresh_cache, partial(our_ssvd, solver=solver, stop=stop), budget=budget
        )
        for suffix, budget in _SSVD_BUDGETS.items()
        for name, (solver, stop) in _SSVD_SOLVERS.items()
    } | {"peer": theirs}
    figures = {}
    for name, (seconds, predicted) in in_turns(contestants, rounds=2).items():
        figures |= {f"{name} seconds": seconds, f"{name} RMSE": rmse(predicted)}
    peer = figures["peer seconds"]
    return figures | {f"{s} speed-up": peer / figures[f"{s} seconds"] for s in OUR_SSVDS}


class SSVD(_Figures):
    params = (
        [f"{who} {what}" for who in (*OUR_SSVDS, "peer") for what in ("seconds", "RMSE")]
        + [f"{who} speed-up" for who in OUR_SSVDS],
    )
    setup_cache = measured(ssvd)


def cosine_and_distance():
    """The first two stages alone."""
    return costs(*(run_side("similarities", ours=ours, repeats=2) for ours in (True, False)))


class CosineAndDistance(_Figures):
    params = (COSTS,)
    setup_cache = measured(cosine_and_distance)
