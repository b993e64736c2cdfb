"""From a log of ten million events to the report with the counting models, in 2G of memory."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ..cases import SMALL
from ..processes import run_study
from ..tracked import _Figures, measured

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


def many_events():
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_events(folder / "events.csv", 100 if SMALL else 10_000_000 // PER_USER)
        (folder / "study.toml").write_text(STUDY)
        cost = run_study(folder, "2G")
    return {"seconds": cost.seconds, "peak MiB": cost.peak_mib}


class ManyEvents(_Figures):
    params = (["seconds", "peak MiB"],)
    setup_cache = measured(many_events)
