"""From a log of events to the report with the counting models, in 2G of memory.

python -m benchmarks.events.many_events        1 million events, then 10 million
python -m benchmarks.events.many_events 2      2 million

The catalogue stays the same, and the users grow with the events. So does the work of ranking.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from ..processes import run_study

ITEMS, PER_USER = 10_000, 50
STUDY = """\
split = { kind = "next-item" }
runs = [{ model = "markov" }, { model = "sequential-rules" }, { model = "pctm" }]

[data]
ratings = "events.csv"
values = { view = 1, buy = 5 }
duplicates = "sum"
"""


def write_events(path, users):
    """In order of time. A user moves to a nearby item, stays, or jumps by Zipf's law."""
    generator = np.random.default_rng(0)
    popularity = 1 / (np.arange(ITEMS) + 10)
    chances, item = popularity / popularity.sum(), generator.integers(0, ITEMS, users)
    kinds = {"user": pa.int64(), "item": pa.int64(), "event": pa.string(), "timestamp": pa.int64()}
    options = csv.WriteOptions(quoting_header="none", quoting_style="none")
    with csv.CSVWriter(path, schema := pa.schema(kinds), write_options=options) as file:
        for turn in range(PER_USER):
            nearby = (item + generator.geometric(0.1, users) - 1) % ITEMS
            jumps = generator.choice(ITEMS, users, p=chances)
            item = np.where(generator.random(users) < 0.7, nearby, jumps)
            user = generator.permutation(users)
            event = np.where(generator.random(users) < 0.05, "buy", "view")
            time = 10**9 + turn * users + np.arange(users)
            file.write(pa.table([user, item[user], event, time], schema=schema))


def main():
    for millions in map(float, sys.argv[1:] or [1, 10]):
        with TemporaryDirectory() as name:
            folder = Path(name)
            write_events(folder / "events.csv", round(millions * 1e6 / PER_USER))
            (folder / "study.toml").write_text(STUDY)
            cost, runs = run_study(folder, "2G"), pd.read_csv(folder / "out/runs.csv")
        print(
            f"{millions:g} million events: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, "
            f"peak {cost.peak_mib:.0f} MiB"
        )
        shown = ["fit_seconds", "score_seconds", "peak_mib", "ndcg@10"]
        print(runs.set_index("label")[shown].round(4).to_string(), flush=True)


if __name__ == "__main__":
    main()
