"""One side of a race in linear_races.py, as a process of its own so that its peak is its own.

python -m benchmarks.linear_side FOLDER ours|peer|LIBRARY MODEL PARAMETERS WORKERS
"""

import json
import resource
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from . import linear_peers


@contextmanager
def ours(history, model, params, workers):
    from recbench import registry
    from recbench.data.dataset import Rows, Side
    from recbench.data.training import Training
    from recbench.evaluation.ranking import top_k

    from .cases import fresh_context

    ones = np.ones(history.nnz)
    sides = (Side(np.arange(size).astype(str).astype(object)) for size in history.shape)
    train = Training(Rows(*history.tocoo().coords, ones, ones), *sides, implicit=True)
    settings = registry.models.get(model)(**params)
    with fresh_context(workers, budget=2**31) as context:
        yield lambda: top_k(
            settings.fit(train, context), history, np.arange(history.shape[0]), linear_peers.K,
            engine=context.engine, seed=0, memory_bytes=context.workspace.plan.ranking_bytes,
        )[0]  # fmt: skip


@contextmanager
def peer(who, history, model, params, workers):
    with threadpool_limits(workers):
        if model == "slim":
            yield linear_peers.SLIM[who](history, workers, params["alpha"], params["l1_ratio"])
        else:
            yield partial(getattr(linear_peers, model.replace("-", "_")), history, **params)


def peak_mib():
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, getrusage starts from the parent's peak
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(folder, who, model, params, workers):
    history = sparse.load_npz(Path(folder, "history.npz"))
    side = ours if who == "ours" else partial(peer, who)
    with side(history, model, json.loads(params), int(workers)) as fit_and_rank:
        started, used = perf_counter(), process_time()
        lists = fit_and_rank()
        times = {"seconds": perf_counter() - started, "cpu_seconds": process_time() - used}
    np.savez(Path(folder, f"{who}.npz"), lists=lists, peak_mib=peak_mib(), **times)


if __name__ == "__main__":
    main(*sys.argv[1:])
