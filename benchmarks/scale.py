"""Whole commands at growing sizes. Too long for asv.

python -m benchmarks.scale              one sSVD fit at three scales, up to a million items, in 4G
python -m benchmarks.scale ssvd:3       the same at this scale
python -m benchmarks.scale recall:57    the recall of the search for neighbours at this scale
python -m benchmarks.scale ml-1m        sSVD on MovieLens 1M, with neighbour counts tuned and not
python -m benchmarks.scale 1 2          the study of `recbench synth` at these scales, in 2G
python -m benchmarks.scale users        mf on 150,000 users with two ratings each, in 2G

`ml-1m` reads RECBENCH_DATA. A million items need about 5 GB in the temporary folder.
"""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from recbench.data.training import training_of
from recbench.neighbors.rule import item_rule
from recbench.neighbors.search import Nearest, is_exact, largest_similarities
from recbench.study.file.source import find_study

from .cases import timed
from .many_ratings import write_ratings
from .processes import recbench_command, run_study

DEFAULT_CASES = ["ssvd:7", "ssvd:19", "ssvd:57"]
MF_STUDY = '[data]\nratings = "ratings.csv"\n\n[[runs]]\nmodel = "mf"\n'
ONE_SPLIT = 'split = { kind = "random", test = 0.2, seeds = [0] }\n'
SSVD_STUDY = """\
data = { name = "synthetic", options = { scale = SCALE } }
stop = { tolerance = 1e-3 }
runs = [{ model = "baseline" }, { model = "ssvd-residual", params = { rank = 10, reg_ratio = 0 } }]
"""
MOVIELENS_STUDY = """\
data = { ratings = PATH }

[[runs]]
model = "baseline"

[[runs]]
model = "ssvd-residual"

[[runs]]
model = "ssvd-residual"
label = "tuned"
params = { reg_ratio = 0 }
tune = { user_neighbors = [0, 5], item_neighbors = [20, 50], shrinkage = [0.03, 0.1] }
"""


def measure(folder, memory):
    """Run the folder's study."""
    seconds, _, peak = run_study(folder, memory)
    figures = {"seconds": round(seconds, 1), "peak MiB": round(peak)}
    files = [path for path in (folder / "cache").rglob("*") if path.is_file()]
    figures["cache GB"] = round(sum(path.stat().st_size for path in files) / 1e9, 2)
    lists = (folder / "cache").rglob("blocks.json")
    entries = [b[3] for path in lists for b in json.loads(path.read_text())["listing"]["blocks"]]
    figures |= {"blocks": sum(map(bool, entries)), "non-zeros": sum(entries)}
    runs = pd.read_csv(folder / "out/runs.csv").dropna(axis=1, how="all")
    shown = ["status", "steps", "prepare_seconds", "fit_seconds", "peak_mib", "rmse", "ndcg@10"]
    table = runs.set_index("label").filter(shown).round(4).to_string()
    print(json.dumps(figures), table, sep="\n", flush=True)


def measure_recall(scale, k=20, sampled=1000):
    """Of the items' lists by tags, against the exact search on a sample of items."""
    study = find_study({"data": {"name": "synthetic", "options": {"scale": scale}}})
    dataset = study.load(None, 2**32, 1)
    rule = item_rule(training_of(dataset, study.split_kind.make(dataset)[0]))
    seconds, lists = timed(lambda: largest_similarities(rule, k))
    rows = np.random.default_rng(0).permutation(rule.size)[:sampled]
    found, exact = lists[rows], Nearest(rule, 0.0).lists(k, rows=rows)
    figures = {
        "exact": is_exact(rule, k),
        "seconds on one thread": round(seconds, 1),
        "recall": round(exact.multiply(found).nnz / exact.nnz, 4),
        "share of the summed similarity": round(float(found.sum() / exact.sum()), 4),
    }
    print(json.dumps(figures), flush=True)


def run_case(case, folder):
    kind, _, scale = case.partition(":")
    if kind == "recall":
        return measure_recall(float(scale))
    if kind == "ssvd":
        (folder / "study.toml").write_text(ONE_SPLIT + SSVD_STUDY.replace("SCALE", scale))
    elif kind == "ml-1m":
        path = Path(os.environ["RECBENCH_DATA"], "ml-1m-ncf", "ml-1m.train.rating").resolve()
        study = MOVIELENS_STUDY.replace("PATH", json.dumps(str(path)))
        (folder / "study.toml").write_text(ONE_SPLIT + study)
    elif kind == "users":
        write_ratings(folder / "ratings.csv", 150_000, 2)
        (folder / "study.toml").write_text(MF_STUDY)
    else:
        recbench_command(["synth", ".", "--scale", case], folder)
    return measure(folder, "4G" if kind == "ssvd" else "2G")


def main():
    for case in sys.argv[1:] or DEFAULT_CASES:
        print(f"== {case}", flush=True)
        with TemporaryDirectory() as name:
            run_case(case, Path(name))


if __name__ == "__main__":
    main()
