"""A study of many trials: two jobs of one thread each against one process of one thread.

Both sides are one call of `recbench.run` with no report. The jobs' time includes starting their
processes and the scheduler.
"""

from tempfile import TemporaryDirectory

import pandas as pd

import recbench

from ..cases import SMALL, timed
from ..tracked import COMPARED, _Figures, compared, measured
from .starting import installed

RUNS = [
    {"model": "mf", "tune": {"rank": [4, 8, 16], "reg_ratio": [0.03, 0.06, 0.1, 0.2, 0.4]}},
    {"model": "mf-implicit", "params": {"rank": 16}, "tune": True},  # by TPE
    {"model": "rp3beta", "tune": True},
]


def _run(splits, scale, trials, **options):
    """The seconds, and the results without their costs."""
    study = {
        "data": {"name": "synthetic", "options": {"scale": scale}},
        "split": {"seeds": list(range(splits))},
        "evaluate": {"k": [10]},
        "stop": {"max_steps": 15},
        "tuning": {"trials": trials},
        "runs": RUNS,
    }
    with TemporaryDirectory() as cache:
        seconds, table = timed(lambda: recbench.run(study, cache=cache, memory="4G", **options))
    costs = [column for column in table if column.endswith("_seconds")]
    return seconds, table.drop(columns=[*costs, "peak_mib", "cpu"])


def jobs():
    installed("distributed")
    splits, scale, trials = (1, 0.02, 2) if SMALL else (5, 10, 15)
    _run(1, 0.02, 1, workers=1)  # imports and compilation are neither side's
    alone, wanted = _run(splits, scale, trials, workers=1)
    together, found = _run(splits, scale, trials, workers=2, jobs=2)
    pd.testing.assert_frame_equal(found, wanted, check_exact=True)
    return compared(together, alone) | {"seconds a trial": alone / (splits * trials * len(RUNS))}


class Jobs(_Figures):
    params = ([*COMPARED, "seconds a trial"],)
    setup_cache = measured(jobs)
