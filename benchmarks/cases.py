"""The data and the workspace that the benchmarks share.

Data is synthetic unless RECBENCH_DATA is set. RECBENCH_BENCH_SMALL shrinks every case, so that
the tests can run each one once.
"""

import os
from contextlib import ExitStack, contextmanager
from functools import cache
from tempfile import TemporaryDirectory
from time import perf_counter

from recbench.blocks.cache import Cache
from recbench.blocks.engine import Engine
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.workspace import Workspace
from recbench.data.training import training_of
from recbench.evaluation.scoring import score
from recbench.evaluation.spec import EvaluateSpec
from recbench.models.model import Context
from recbench.study.file.source import find_study

SMALL = bool(os.environ.get("RECBENCH_BENCH_SMALL"))
REAL = bool(os.environ.get("RECBENCH_DATA")) and not SMALL
WORKERS = 2

LASTFM = "lastfm" if REAL else "synthetic-0.03" if SMALL else "synthetic-1"
MOVIELENS = "ml-100k" if REAL else "synthetic-0.03" if SMALL else "synthetic-0.5"
SIZES = [LASTFM] if SMALL else ["synthetic-0.25", LASTFM]
BLOCK_SIZES = [128] if SMALL else [512, 1024]


@cache
def splits(name):
    """The training data and the test rows of each split: MovieLens's five, or else seeds 0 to 2."""
    kind, _, scale = name.partition("synthetic-")
    data = {"name": kind} if kind else {"name": "synthetic", "options": {"scale": float(scale)}}
    how = {"kind": "given"} if kind == "ml-100k" else {"seeds": [0] if SMALL else [0, 1, 2]}
    study = find_study({"data": data, "split": how})
    dataset = study.load(None, 2**30, WORKERS)
    made = study.split_kind.make(dataset)
    return [(training_of(dataset, one), dataset.rows.take(one.test)) for one in made]


def split(name):
    return splits(name)[0]


@contextmanager
def fresh_context(workers=WORKERS, block=None, budget=2**30):
    """A context whose cache is empty."""
    with (
        TemporaryDirectory() as folder,
        Engine(workers) as engine,
        Workspace(engine, Cache(folder), MemoryPlan(budget, workers, 0, block)) as workspace,
    ):
        yield Context(0, engine, workspace)


class Case:
    """Each timing gets a setup of its own, so that nothing is cached."""

    number = 1
    repeat = (3, 3, 20.0)
    rounds = 1
    warmup_time = 0
    timeout = 600

    def open(self, data, block=None):
        self.train, self.test = split(data)
        self._open = ExitStack()
        self.context = self._open.enter_context(fresh_context(block=block))

    def teardown(self, *params):
        self._open.close()


def scores(predictor, train, test, k=()):
    """The errors, or the ranking metrics if `k` is given."""
    return score(
        predictor, train, test, EvaluateSpec(k=list(k)),
        engine=Engine(), seed=0, memory_bytes=2**27, rate=not k, rank=bool(k),
    ).summary  # fmt: skip


def timed(work):
    """Seconds, and the result."""
    started = perf_counter()
    result = work()
    return perf_counter() - started, result


def fastest(work, repeats=3):
    """The least of several timings: other load on the machine only ever adds."""
    return min(timed(work)[0] for _ in range(1 if SMALL else repeats))


def in_turns(contestants, rounds=5):
    """Each one's fastest (seconds, result). They take turns, so a slow spell slows them all."""
    best = {}
    for _ in range(1 if SMALL else rounds):
        for name, run in contestants.items():
            outcome = run()
            best[name] = min(best.get(name, outcome), outcome, key=lambda pair: pair[0])
    return best
