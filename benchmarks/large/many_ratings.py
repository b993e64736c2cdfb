"""From a file of ratings to the report, on more ratings than the memory budget could hold.

100 million ratings need about 15 GB in the temporary folder.
"""

import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from ..cases import SMALL
from ..processes import run_study
from ..tracked import _Figures, measured

ITEMS, PER_USER = 2**14, 200  # about as in the Netflix Prize's data
# The steps are fixed, so that every size does the same work on each rating.
STUDY = """\
data = { ratings = "ratings.csv" }
evaluate = { k = [10] }
stop = { tolerance = 0, max_steps = 8 }
runs = [
    { model = "rp3beta" },
    { model = "item-knn", params = { feedback = "implicit" } },
    { model = "baseline" },
    { model = "mf" },
    { model = "mf-implicit" },
]
"""
_MODELS = [run["model"] for run in tomllib.loads(STUDY)["runs"]]
_CLOCKS = ["prepare_seconds", "fit_seconds", "score_seconds"]
# Of the whole command, which reads the file once, and of each model's fit and scoring.
FIGURES = ["seconds", "peak MiB", *(f"{m} {unit}" for m in _MODELS for unit in ("seconds", "MiB"))]


def write_ratings(path, users, per_user=PER_USER):
    """Rank-5 stars with noise, in order of time, by users whose ids are above 2³¹."""
    generator = np.random.default_rng(0)
    tastes, traits = generator.normal(0, 0.6, (users, 5)), generator.normal(0, 0.6, (ITEMS, 5))
    start, stride = generator.integers(0, ITEMS, users), generator.integers(0, 8, users)
    schema = pa.schema(dict.fromkeys(["user", "item", "rating", "timestamp"], pa.int64()))
    options = csv.WriteOptions(quoting_header="none", batch_size=2**14)
    with csv.CSVWriter(path, schema, write_options=options) as file:
        for turn in range(per_user):
            # An odd stride through a power of two repeats no item for a user.
            item = (start + turn * (2 * stride + 1)) & (ITEMS - 1)
            taste = np.einsum("ij,ij->i", tastes, traits.take(item, axis=0))
            stars = (3 + taste + generator.normal(0, 0.5, users)).round().clip(1, 5).astype(int)
            user, time = generator.permutation(users), 10**9 + turn * users + np.arange(users)
            file.write(pa.table([user + 2**33, item[user], stars[user], time], schema=schema))


def many_ratings():
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_ratings(folder / "ratings.csv", 50 if SMALL else 100_000_000 // PER_USER)
        (folder / "study.toml").write_text(STUDY)
        cost, runs = run_study(folder, "4G"), pd.read_csv(folder / "out/runs.csv")
    figures = {"seconds": cost.seconds, "peak MiB": cost.peak_mib}
    for model, run in runs.set_index("label").iterrows():
        figures |= {f"{model} seconds": run[_CLOCKS].sum(), f"{model} MiB": run["peak_mib"]}
    return figures


class ManyRatings(_Figures):
    params = (FIGURES,)
    setup_cache = measured(many_ratings)
