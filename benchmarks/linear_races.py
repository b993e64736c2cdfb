"""GF-CF, EASE and SLIM beside their peers: a fit and every user's top 20, at equal threads.

Each race returns its figures by name. The long ones are commands:

python -m benchmarks.linear_races gf-cf
python -m benchmarks.linear_races ease ITEMS [USERS]
python -m benchmarks.linear_races amazon-book MODEL MEMORY      such as: gf-cf 2G
python -m benchmarks.linear_races slim DATA LIBRARY [PYTHON]    such as: ml-100k irspack

LIBRARY is irspack, lenskit or scikit-learn, and PYTHON an interpreter that has it.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

import recbench
from recbench.data.training import training_of
from recbench.neighbors.csr import as_csr
from recbench.study.file.source import find_study

from .cases import REAL, SMALL, WORKERS, timed

GOWALLA = 29_858, 40_981, 810_128  # users, items and training rows
AMAZON_BOOK = 52_643, 91_599, 2_380_730
FIGURES = [
    "seconds", "peer seconds", "speed-up", "peak MiB", "peer peak MiB", "memory ratio",
    "share of lists in common", "CPU seconds", "peer CPU seconds",
]  # fmt: skip

_ITEMS_PER_GENRE = 300


def interactions(users, items, rows, seed=0):
    """A binary matrix with long tails on both sides, whose users keep mostly to one genre."""
    generator = np.random.default_rng(seed)
    activity, popularity = (0.5 + generator.lognormal(-0.5, 1.3, size) for size in (users, items))
    user = generator.choice(users, 2 * rows, p=activity / activity.sum())
    # A genre is a stretch of the items' line, on which each is as long as it is popular.
    ends = np.cumsum(popularity) / popularity.sum()
    near = generator.random(users)[user] + generator.laplace(0, _ITEMS_PER_GENRE / items, len(user))
    place = np.where(generator.random(len(user)) < 0.7, near % 1, generator.random(len(user)))
    item = generator.permutation(items)[np.searchsorted(ends[:-1], place)]
    kept = np.sort(np.unique(user * items + item, return_index=True)[1])[:rows]
    cells = user[kept].astype(np.int32), item[kept].astype(np.int32)
    return sparse.csr_array((np.ones(len(kept), np.float32), cells), shape=(users, items))


def gf_cf():
    """On Gowalla, or on a synthetic set of its size."""
    if SMALL:
        return _race(interactions(200, 300, 4000), "gf-cf", rank=8, alpha=0.3)
    history = _history("gowalla") if REAL else interactions(*GOWALLA)
    return _race(history, "gf-cf", rank=256, alpha=0.3)


def ease(items=300 if SMALL else 12_000, users=None):
    """On a synthetic set, by default with Gowalla's users per item and rows per user."""
    users = users or items * GOWALLA[0] // GOWALLA[1]
    return _race(interactions(users, items, users * GOWALLA[2] // GOWALLA[0]), "ease", reg=80.0)


def slim(data, library, python=sys.executable):
    """With a penalty of 200, which suits most public sets, and with every weight kept."""
    history = _history(data)
    params = {"alpha": 200 / history.shape[0], "l1_ratio": 0.001, "neighbors": history.shape[1]}
    return _race(history, "slim", library, python, **params)


def amazon_book(model, memory):
    """A whole run, under a budget, on a synthetic set that trains on as many rows as that one."""
    users, items, rows = (200, 300, 4000) if SMALL else AMAZON_BOOK
    study = {
        "data": {"ratings": interactions(users, items, rows * 5 // 4)},
        "split": {"kind": "random", "test": 0.2, "seeds": [0]},
        "evaluate": {"k": [20]},
        "runs": [{"model": model}],
    }
    with TemporaryDirectory() as cache:
        seconds, runs = timed(
            lambda: recbench.run(study, cache=cache, memory=memory, workers=WORKERS)
        )
    (fit,) = runs.to_dict("records")
    return {"seconds": seconds, "peak MiB": fit["peak_mib"], "NDCG@20": fit["ndcg@20"]}


def _history(name):
    """The training rows of the data set's own split, or all rows if it has none."""
    dataset = find_study({"data": {"name": name}}).load(None, 2**31, WORKERS)
    if dataset.folds:
        return training_of(dataset, dataset.folds[0]).matrix()
    return as_csr(dataset.rows.pattern((len(dataset.users), len(dataset.items))))


def _race(history, model, peer="peer", python=sys.executable, **params):
    with TemporaryDirectory() as folder:
        sparse.save_npz(Path(folder, "history.npz"), history, compressed=False)
        ours = _run_side(sys.executable, folder, "ours", model, params)
        theirs = _run_side(python, folder, peer, model, params)
    seconds, cpu, peaks = (
        [float(side[name]) for side in (ours, theirs)]
        for name in ("seconds", "cpu_seconds", "peak_mib")
    )
    # A user with no rows has nothing but ties.
    lists = [side["lists"][np.diff(history.indptr) > 0] for side in (ours, theirs)]
    in_common = float((lists[0][:, :, None] == lists[1][:, None, :]).any(axis=2).mean())
    figures = *seconds, seconds[1] / seconds[0], *peaks, peaks[1] / peaks[0], in_common, *cpu
    return dict(zip(FIGURES, figures, strict=True))


def _run_side(python, folder, who, model, params):
    arguments = [folder, who, model, json.dumps(params), str(WORKERS)]
    command = [python, "-m", "benchmarks.linear_side", *arguments]
    subprocess.run(command, check=True, cwd=Path(__file__).parent.parent)
    with np.load(Path(folder, f"{who}.npz")) as found:
        return dict(found)


if __name__ == "__main__":
    name, *given = sys.argv[1:]
    race = {"gf-cf": gf_cf, "ease": ease, "slim": slim, "amazon-book": amazon_book}[name]
    print(json.dumps(race(*(int(word) if word.isdigit() else word for word in given)), indent=1))
