"""From a file of ratings to the report, on more ratings than the memory budget could hold.

python -m benchmarks.many_ratings            10 million ratings in 1G, then 100 million in 4G
python -m benchmarks.many_ratings 30:2G      30 million in 2G

100 million ratings need about 15 GB in the temporary folder.
"""

import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from .cases import SMALL
from .processes import run_study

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


def measure(millions, memory):
    """The command's cost, and the study's runs."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_ratings(folder / "ratings.csv", round(millions * 1e6 / PER_USER))
        (folder / "study.toml").write_text(STUDY)
        return run_study(folder, memory), pd.read_csv(folder / "out/runs.csv")


def figures():
    cost, runs = measure(0.01 if SMALL else 100, "4G")
    found = {"seconds": cost.seconds, "peak MiB": cost.peak_mib}
    for model, run in runs.set_index("label").iterrows():
        found[f"{model} seconds"] = run[_CLOCKS].sum()
        found[f"{model} MiB"] = run["peak_mib"]
    return {name: found[name] for name in FIGURES}


def main():
    for case in sys.argv[1:] or ["10:1G", "100:4G"]:
        millions, memory = case.split(":")
        (seconds, _, peak), runs = measure(float(millions), memory)
        print(f"{millions} million ratings in {memory}: {seconds:.1f} s, peak {peak:.0f} MiB")
        shown = [*_CLOCKS, "peak_mib", "rmse", "ndcg@10"]
        print(runs.set_index("label")[shown].round(4).to_string(), flush=True)


if __name__ == "__main__":
    main()
