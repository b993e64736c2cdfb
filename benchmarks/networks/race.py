"""Races a network against RecBole's, to the same NDCG@10 on rows held out of training.

The target is 99% of the best score that RecBole reaches with any of its settings, and its time is
that of the setting that gets there first. Ours runs with its defaults. Times are CPU seconds of
training on one thread, with loading and scoring left out on both sides. RecBole needs an older
NumPy, and SciPy below 1.13, so it runs in an environment of its own, whose Python is the script's
argument.
"""

import json
import subprocess
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

from recbench.common.torch_library import ready_device
from recbench.data.splits.kinds import Random
from recbench.data.training import training_of

from ..cases import fresh_context, split

_K = 10


def race(model, data, python, peer, settings, epochs, every):
    """`settings` are dicts for RecBole's model `peer`. It is scored every `every` of `epochs`."""
    outer, _ = split(data)
    (part,) = Random().inner(outer, folds=None, holdout=0.2, seed=0)
    train = training_of(outer, part)
    wanted = outer.take(part.test).pattern(train.shape).toarray() > 0
    curves = [_peer_curve(python, peer, one, epochs, every, train, wanted) for one in settings]
    for one, curve in zip(settings, curves, strict=True):
        seconds, score = max(curve, key=lambda point: point[1])
        print(f"RecBole with {one or 'its defaults'}: {score:.4f} after {seconds:.1f} s")
    target = 0.99 * max(score for curve in curves for _, score in curve)
    theirs = min(seconds for curve in curves for seconds, score in curve if score >= target)
    ours = next((s for s, score in _our_curve(model, train, wanted) if score >= target), np.inf)
    print(f"To {target:.4f}: RecBole {theirs:.1f} s, ours {ours:.1f} s, {theirs / ours:.1f}x")


def _our_curve(model, train, wanted):
    """Seconds and the score after each epoch."""
    ready_device("cpu")
    seen, users, seconds = train.matrix().toarray() > 0, np.arange(train.shape[0]), 0.0
    with fresh_context(workers=1) as context:
        started = process_time()
        for predictor in islice(model.iterate(train, context), model.default_stop["max_steps"]):
            seconds += process_time() - started
            costs = np.where(seen, np.inf, -predictor().score_users(users))
            yield seconds, _ndcg(np.argpartition(costs, range(_K))[:, :_K], wanted)
            started = process_time()


def _peer_curve(python, peer, setting, epochs, every, train, wanted):
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, "rows.npz"), user=train.rows.user, item=train.rows.item)
        job = {"model": peer, "setting": setting, "epochs": epochs, "every": every, "k": _K}
        script = Path(__file__).with_name("recbole_side.py")
        subprocess.run([python, "-W", "ignore", script, json.dumps(job)], cwd=folder, check=True)
        with np.load(Path(folder, "lists.npz")) as found:
            users, times, lists = found["users"], found["seconds"], found["lists"]
    whole = np.tile(np.argsort(-train.item_counts)[:_K], (len(lists), train.shape[0], 1))
    whole[:, users] = lists  # the users whom it has not seen get the most popular items
    return [(seconds, _ndcg(one, wanted)) for seconds, one in zip(times, whole, strict=True)]


def _ndcg(lists, wanted):
    discounts, counts = 1 / np.log2(np.arange(_K) + 2), wanted.sum(axis=1)
    gains = np.take_along_axis(wanted, lists, axis=1) @ discounts
    return np.mean((gains / np.cumsum(discounts)[np.minimum(counts, _K) - 1])[counts > 0])
