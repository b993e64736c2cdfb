"""Whole commands on large catalogues. A million items need about 5 GB in the temporary folder.

`python -m benchmarks.large.scale` runs sSVD on MovieLens 1M, with neighbour counts tuned and not.
"""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from recbench.data.training import training_of
from recbench.neighbors.rule import item_rule
from recbench.neighbors.search import Nearest, largest_similarities
from recbench.study.file.source import find_study

from ..cases import SMALL
from ..processes import run_study
from ..synthetic import interactions
from ..tracked import _Figures, measured

SCALES = {"small": 0.02} if SMALL else {"small": 7, "large": 57}
AMAZON_BOOK = (200, 300, 4000) if SMALL else (52_643, 91_599, 2_380_730)  # users, items, training
TOP_N = ["rp3beta"] if SMALL else ["rp3beta", "gf-cf"]
ONE_SPLIT = 'split = { kind = "random", test = 0.2, seeds = [0] }\n'
SSVD_STUDY = """\
data = { name = "synthetic", options = { scale = SCALE } }
stop = { tolerance = 1e-3 }
runs = [{ model = "baseline" }, { model = "ssvd-residual", params = { rank = 10, reg_ratio = 0 } }]
"""
TOP_N_STUDY = """\
data = { ratings = "rows.csv" }
evaluate = { k = [20] }
runs = [{ model = "MODEL" }]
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


def _run(study, memory, folder):
    """The command's figures, and the study's runs."""
    (folder / "study.toml").write_text(ONE_SPLIT + study)
    cost = run_study(folder, memory)
    figures = {"seconds": cost.seconds, "peak MiB": cost.peak_mib}
    return figures, pd.read_csv(folder / "out/runs.csv").set_index("label")


def _ssvd(scale, folder):
    figures, runs = _run(SSVD_STUDY.replace("SCALE", str(scale)), "4G", folder)
    files = [path for path in (folder / "cache").rglob("*") if path.is_file()]
    listings = [json.loads(path.read_text()) for path in files if path.name == "blocks.json"]
    return figures | {
        "fit seconds": runs.loc["ssvd-residual", ["prepare_seconds", "fit_seconds"]].sum(),
        "cache GB": sum(path.stat().st_size for path in files) / 1e9,
        "non-zeros": sum(block[3] for one in listings for block in one["store"][0]),
    }


def ssvd():
    figures = {}
    for size, scale in SCALES.items():
        with TemporaryDirectory() as folder:
            figures |= {f"{size} {k}": v for k, v in _ssvd(scale, Path(folder)).items()}
    return figures


class ManyItems(_Figures):
    params = (
        [
            f"{size} {what}"
            for size in SCALES
            for what in ("seconds", "peak MiB", "fit seconds", "cache GB", "non-zeros")
        ],
    )
    setup_cache = measured(ssvd)


def recall(k=20, sampled=1000):
    """Of the items' lists by tags at the largest scale, against the exact search on a sample."""
    options = {"scale": max(SCALES.values())}
    study = find_study({"data": {"name": "synthetic", "options": options}})
    dataset = study.load(None, 2**32, 1)
    rule = item_rule(training_of(dataset, study.split_kind.make(dataset)[0]))
    rows = np.random.default_rng(0).permutation(rule.size)[:sampled]
    found, exact = largest_similarities(rule, k)[rows], Nearest(rule, 0.0).lists(k, rows=rows)
    return {
        "share of neighbours": exact.multiply(found).nnz / exact.nnz,
        "share of similarity": found.sum() / exact.sum(),
    }


class Recall(_Figures):
    params = (["share of neighbours", "share of similarity"],)
    setup_cache = measured(recall)


def amazon_book():
    """In 2G, on a synthetic set that trains on as many rows as that one."""
    (users, items, rows), figures = AMAZON_BOOK, {}
    user, item = interactions(users, items, rows * 5 // 4).nonzero()
    for model in TOP_N:
        with TemporaryDirectory() as folder:
            pd.DataFrame({"user": user, "item": item}).to_csv(f"{folder}/rows.csv", index=False)
            found, _ = _run(TOP_N_STUDY.replace("MODEL", model), "2G", Path(folder))
        figures |= {f"{model} {what}": value for what, value in found.items()}
    return figures


class AmazonBook(_Figures):
    params = ([f"{model} {what}" for model in TOP_N for what in ("seconds", "peak MiB")],)
    setup_cache = measured(amazon_book)


if __name__ == "__main__":
    path = Path(os.environ["RECBENCH_DATA"], "ml-1m-ncf", "ml-1m.train.rating").resolve()
    with TemporaryDirectory() as name:
        _, runs = _run(MOVIELENS_STUDY.replace("PATH", json.dumps(str(path))), "2G", Path(name))
    print(runs["rmse"].round(4).to_string())
