"""The data and the workspace that the benchmarks share.

Data is synthetic unless RECBENCH_DATA is set. RECBENCH_BENCH_SMALL shrinks every case, so that
the tests can run each one once.
"""

import os
from contextlib import ExitStack, contextmanager
from functools import cache
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd

from recbench.blocks.cache import Cache
from recbench.blocks.engine import Engine
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.workspace import Workspace
from recbench.data.training import training_of
from recbench.evaluation.ranking import top_k
from recbench.evaluation.scoring import score
from recbench.evaluation.spec import EvaluateSpec
from recbench.models.model import Context
from recbench.study.file.source import find_study
from recbench.study.training.trainer import SolverPlan, Trainer

SMALL = bool(os.environ.get("RECBENCH_BENCH_SMALL"))
REAL = bool(os.environ.get("RECBENCH_DATA")) and not SMALL
WORKERS = 2

LASTFM = "lastfm" if REAL else "synthetic-0.03" if SMALL else "synthetic-1"
MOVIELENS = "ml-100k" if REAL else "synthetic-0.03" if SMALL else "synthetic-0.5"
GOWALLA = "gowalla" if REAL else LASTFM
BLOCK = 128 if SMALL else 1024


def data_spec(name):
    kind, _, scale = name.partition("synthetic-")
    return {"name": kind} if kind else {"name": "synthetic", "options": {"scale": float(scale)}}


@cache
def split(name):
    """The training data and the test rows of the data set's own first fold, or of seed 0."""
    how = {"kind": "given"} if name in ("ml-100k", "gowalla") else {"seeds": [0]}
    study = find_study({"data": data_spec(name), "split": how})
    dataset = study.load(None, 2**30, WORKERS)
    first = study.split_kind.make(dataset)[0]
    return training_of(dataset, first), dataset.rows.take(first.test)


@cache
def next_item_split(name):
    """The tuning split of this data set, or of a random log: training events and the next ones."""
    data = {"name": name}
    if not REAL:
        events, generator = 2_000 if SMALL else 200_000, np.random.default_rng(0)
        users = generator.integers(0, events // 9, events)
        items = (events / 16 * generator.random(events) ** 2).astype(int)
        log = pd.DataFrame({"user": users, "item": items})
        data = {"ratings": {"path": log, "row_order": True}}
    study = find_study({"data": data, "split": {"kind": "next-item"}})
    dataset = study.load(None, 2**30, WORKERS)
    held_out = study.split_kind.make(dataset)[0].tuning
    return training_of(dataset, held_out), dataset.take(held_out.test)


@contextmanager
def fresh_context(workers=WORKERS, block=None, budget=2**30):
    """A context whose cache is empty."""
    with (
        TemporaryDirectory() as folder,
        Engine(workers) as engine,
        Workspace(engine, Cache(folder), MemoryPlan(budget, workers, 0, block)) as workspace,
    ):
        yield Context(0, engine, workspace)


def fitted(model, train, plan=None):
    with fresh_context() as context:
        return Trainer(model, train, context).fit(plan or SolverPlan()).predictor


class Case:
    """Each timing gets a setup of its own, so that nothing is cached."""

    number = 1
    repeat = (1, 3, 1.0)  # up to three times, or for a second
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


def top_lists(predictor, train, context, k):
    """Every user's k best unseen items."""
    return top_k(
        predictor, train.matrix(), np.arange(train.shape[0]), k, engine=context.engine, seed=0,
        memory_bytes=context.workspace.plan.ranking_bytes,
    )[0]  # fmt: skip


def timed(work):
    """Seconds, and the result."""
    started = perf_counter()
    result = work()
    return perf_counter() - started, result


def on_fresh_cache(work, **resources):
    """The seconds and the result of `work(context)()`."""
    with fresh_context(**resources) as context:
        return timed(work(context))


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
