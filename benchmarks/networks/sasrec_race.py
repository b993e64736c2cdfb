"""sasrec against RecTools' on Beauty: `python -m benchmarks.networks.sasrec_race RECTOOLS_PYTHON`.

RecTools trains whole epochs until it has used five CPU minutes, and is scored up to three times on
the way. Ours then runs with its defaults until it passes the best of those scores. The score is
NDCG@10 on each user's last event but one. Times are CPU seconds of training on one thread, with
scoring left out.
"""

import subprocess
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

from recbench.common.bands import slices
from recbench.common.torch_library import ready_device
from recbench.data.training import training_of
from recbench.models.networks.sasrec import SASRec
from recbench.neighbors.top_k import tie_keys
from recbench.study.file.source import find_study

from ..cases import fresh_context

_SECONDS, _LOOKS, _K = 300, 3, 10


def race(python):
    study = find_study({"data": {"name": "amazon-beauty"}})
    dataset = study.load(None, 2**30, 1)
    (split,) = study.split_kind.make(dataset)
    train, held_out = training_of(dataset, split.tuning), dataset.take(split.tuning.test)

    def score(name, seconds, lists):
        hits = lists[held_out.user] == held_out.item[:, None]
        ndcg = np.mean(hits @ (1 / np.log2(np.arange(_K) + 2)))
        print(f"{name}: {ndcg:.4f} after {seconds:.1f} s", flush=True)
        return ndcg

    target, theirs = max((score("RecTools", s, lists), s) for s, lists in _theirs(python, train))
    ours = next((s for s, lists in _ours(train) if score("ours", s, lists) >= target), np.inf)
    print(f"To {target:.4f}: RecTools {theirs:.1f} s, ours {ours:.1f} s, {theirs / ours:.1f}x")


def _ours(train):
    """The seconds so far and each user's list, after each epoch."""
    ready_device("cpu")
    model, seen, seconds = SASRec(), train.matrix(), 0.0
    groups = [np.arange(some.start, some.stop) for some in slices(train.shape[0], 128)]
    with fresh_context(workers=1) as context:
        started = process_time()
        for snapshot in islice(model.iterate(train, context), model.default_stop["max_steps"]):
            seconds += process_time() - started
            top_k = snapshot().top_k
            parts = [top_k(users, seen[users], _K, tie_keys(0, users))[0] for users in groups]
            yield seconds, np.concatenate(parts)
            started = process_time()


def _theirs(python, train):
    sequences, script = train.sequences, Path(__file__).with_name("sasrec_rectools.py")
    users = np.repeat(np.arange(len(sequences)), sequences.lengths)
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, "events.npz"), user_id=users, item_id=sequences.items)
        command = [python, "-W", "ignore", script, *map(str, (_SECONDS, _LOOKS, _K))]
        subprocess.run(command, cwd=folder, check=True)
        with np.load(Path(folder, "lists.npz")) as found:
            return list(zip(found["seconds"], found["lists"], strict=True))


if __name__ == "__main__":
    race(sys.argv[1])
