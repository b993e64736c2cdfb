"""recbench beside its peers: same process, same thread count, nothing cached or compiled.

Each race returns its figures by name.
"""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.solving import solve
from recbench.models.factor.mf import MF
from recbench.models.ssvd.smoothed import neighborhood
from recbench.neighbors.rule import item_rule
from recbench.solvers.als import ALS
from recbench.solvers.loop import Loop
from recbench.solvers.problem import starting_factors
from recbench.solvers.sgd import SGD
from recbench.solvers.svd import SVD
from recbench.study.file.source import find_study
from recbench.study.file.spec import Stop
from recbench.study.planning.estimate import held_bytes
from recbench.study.planning.resources import resident_limit
from recbench.study.planning.runs import plan_runs

from .cases import (
    LASTFM,
    MOVIELENS,
    WORKERS,
    fastest,
    fresh_context,
    in_turns,
    split,
    timed,
)
from .stages import STAGES


def on_fresh_cache(work, **resources):
    """The seconds and the result of `work(context)()`."""
    with fresh_context(**resources) as context:
        return timed(work(context))


def _in_memory(work):
    with threadpool_limits(WORKERS):
        return timed(work)


def _our_cosine_and_distance():
    train, _ = split(LASTFM)

    def work(context):
        return lambda: neighborhood("item", train, item_rule(train), 1.0, 2.6, context.workspace)

    return on_fresh_cache(work)


def _their_cosine_and_distance():
    from . import in_memory

    train, _ = split(LASTFM)
    return _in_memory(lambda: in_memory.cosine_and_distance(train))[0], None  # frees the matrices


def cosine_and_distance():
    found = in_turns({"ours": _our_cosine_and_distance, "theirs": _their_cosine_and_distance})
    (ours, _), (theirs, _) = found.values()
    our_peak, their_peak = (_peak_mib(f"_{who}_cosine_and_distance()") for who in ("our", "their"))
    return {
        "seconds": ours, "peer seconds": theirs, "speed-up": theirs / ours,
        "peak MiB": our_peak, "peer peak MiB": their_peak, "memory ratio": their_peak / our_peak,
    }  # fmt: skip


def _peak_mib(call):
    """Of a whole new process, imports and data included."""
    code = f"from benchmarks import linear_side, races; races.{call}; print(linear_side.peak_mib())"
    root = Path(__file__).parent.parent
    command = [sys.executable, "-P", "-c", f"import sys; sys.path.append({str(root)!r}); {code}"]
    return float(subprocess.run(command, check=True, capture_output=True).stdout)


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
    from . import in_memory

    train, test = split(LASTFM)

    def rmse(predicted):
        clipped = predicted.clip(train.rows.value.min(), train.rows.value.max())
        return float(np.sqrt(np.mean((clipped - test.value) ** 2)))

    def theirs(tagged_only):
        return _in_memory(partial(in_memory.ssvd_predictions, train, test, tagged_only))

    contestants = {
        name + suffix: partial(
            on_fresh_cache, partial(our_ssvd, solver=solver, stop=stop), budget=budget
        )
        for suffix, budget in _SSVD_BUDGETS.items()
        for name, (solver, stop) in _SSVD_SOLVERS.items()
    } | {
        "peer": partial(theirs, tagged_only=True),
        "all-items peer": partial(theirs, tagged_only=False),
    }
    figures = {}
    for name, (seconds, predicted) in in_turns(contestants).items():
        figures |= {f"{name} seconds": seconds, f"{name} RMSE": rmse(predicted)}
    fastest_peer = min(figures["peer seconds"], figures["all-items peer seconds"])
    return figures | {f"{s} speed-up": fastest_peer / figures[f"{s} seconds"] for s in OUR_SSVDS}


def sgd_pass():
    train, _ = split(MOVIELENS)
    with fresh_context() as context:
        problem = MF().prepare(train, context).problem

        def pass_seconds(solver, repeats):
            steps = solver(learning_rate=0.005).steps(problem, *starting_factors(problem, 10, 0), 0)
            passes = (step for step in steps if step.step_done == 1)
            return fastest(lambda: next(passes), repeats)

        ours, theirs = pass_seconds(SGD, 20), pass_seconds(Loop, 3)
    return {"seconds": ours, "peer seconds": theirs, "speed-up": theirs / ours}


def two_workers():
    train, _ = split(LASTFM)
    figures = {}
    for name, stage in STAGES.items():

        def work(context, stage=stage):
            return stage(train, context.workspace)

        found = in_turns({n: partial(on_fresh_cache, work, workers=n) for n in (1, 2)})
        (one, _), (two, _) = found.values()
        figures |= {f"{name} seconds": two, f"{name} speed-up": one / two}
    return figures
