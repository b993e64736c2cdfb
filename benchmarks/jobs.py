"""A study of many small trials: two jobs of one thread each against one process of one thread.

    python -m benchmarks.jobs [--kill] [--splits 8] [--scale 0.5]

Both sides are one call of `recbench.run` with no report. The jobs' time includes starting their
processes and the scheduler. With --kill, one of the two is killed when half the fits are saved.
"""

import argparse
import os
from tempfile import TemporaryDirectory
from time import perf_counter

import pandas as pd
import psutil

import recbench
from recbench.study.listener import Listener

from .cases import SMALL

RUNS = [
    {"model": "mf", "tune": {"rank": [4, 8, 16], "reg_ratio": [0.03, 0.06, 0.1, 0.2, 0.4]}},
    {"model": "mf-implicit", "params": {"rank": 16}, "tune": True},  # by TPE
    {"model": "rp3beta", "tune": True},
]
SCALE = 0.02 if SMALL else 0.5


def study(splits, scale=SCALE, trials=2 if SMALL else 15):
    return {
        "data": {"name": "synthetic", "options": {"scale": scale}},
        "split": {"seeds": list(range(splits))},
        "evaluate": {"k": [10]},
        "stop": {"max_steps": 15},
        "tuning": {"trials": trials},
        "runs": RUNS,
    }


class Watcher(Listener):
    def __init__(self, kill):
        self.kill, self.fits, self.trials = kill, 0, 0

    def say(self, line):
        if "job" in line or "worker" in line:
            print(" ", line)

    def planned(self, fits):
        self.half = fits // 2

    def finished(self, fit):
        self.fits, self.trials = self.fits + 1, self.trials + fit.tuning.trials
        if self.kill and self.fits == self.half:
            children = psutil.Process().children()
            next(child for child in children if "--multiprocessing-fork" in child.cmdline()).kill()


def timed(name, work, kill=False, **options):
    watcher = Watcher(kill)
    with TemporaryDirectory() as cache:
        started, before = perf_counter(), os.times()
        table = recbench.run(work, cache=cache, memory="3G", listener=watcher, **options)
        seconds, used = perf_counter() - started, sum(os.times()[:4]) - sum(before[:4])
    print(f"{name}: {watcher.trials} trials in {seconds:.1f} s, with {used:.1f} s of CPU time")
    costs = [column for column in table if column.endswith("_seconds")]
    return seconds, table.drop(columns=[*costs, "peak_mib", "cpu"])


def figures(splits=1 if SMALL else 8, scale=SCALE, kill=False):
    recbench.run(study(1, trials=1), workers=1)  # imports and compilation are neither side's
    alone, wanted = timed("one process", study(splits, scale), workers=1)
    together, found = timed("two jobs", study(splits, scale), kill, workers=2, jobs=2)
    pd.testing.assert_frame_equal(found, wanted, check_exact=True)
    return {"seconds": together, "one process seconds": alone, "speed-up": alone / together}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kill", action="store_true")
    parser.add_argument("--splits", type=int, default=8)
    parser.add_argument("--scale", type=float, default=SCALE)
    arguments = parser.parse_args()
    speed_up = figures(arguments.splits, arguments.scale, arguments.kill)["speed-up"]
    print(f"{speed_up:.2f} times as fast, with equal parameters and scores")


if __name__ == "__main__":
    main()
