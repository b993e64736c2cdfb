"""The networks against RecBole's and RecTools', to one NDCG@10 on rows held out of MovieLens.

Each of the peer's settings trains for a fixed time. The target is 99% of the best score that any
reaches, and the peer's time is that of the first to get there. Ours keeps its defaults. Times are
CPU seconds of training on one thread, with loading and scoring left out on both sides.
"""

from itertools import islice
from time import process_time

import numpy as np

from recbench import registry
from recbench.common.torch_library import ready_device
from recbench.data.splits.kinds import Random
from recbench.data.training import training_of

from ..cases import MOVIELENS, SMALL, fresh_context, next_item_split, split, top_lists
from ..tracked import COMPARED, _Figures, compared, measured
from .ndcg import K, ndcg
from .starting import installed, peer_python, run_side

FIGURES = [*COMPARED, "NDCG"]


def _race(name, train, test, rows, peer, settings, seconds, **job):
    installed("torch")
    python, points = peer_python(peer), []
    job |= {"seconds": 0 if SMALL else seconds, "k": K}
    # The users whom the peer has not seen get the most popular items.
    lists = np.tile(np.argsort(-train.item_counts)[:K], (train.shape[0], 1))
    for setting in settings[: 1 if SMALL else None]:
        found = run_side(f"{peer}_epochs", rows, python, setting=setting, **job)
        for spent, some in zip(found["seconds"], found["lists"], strict=True):
            lists[found["users"]] = some
            points.append((spent, ndcg(lists, test)))
    target = 0.99 * max(score for _, score in points)
    theirs = min(spent for spent, score in points if score >= target)
    curve = _our_curve(registry.models.get(name)(), train, test)
    ours = next((spent for spent, score in curve if score >= target), np.inf)
    return compared(ours, theirs) | {"NDCG": target}


def _our_curve(model, train, test):
    """Seconds and the score after each epoch."""
    ready_device("cpu")
    seconds = 0.0
    with fresh_context(workers=1) as context:
        started = process_time()
        for snapshot in islice(model.iterate(train, context), model.default_stop["max_steps"]):
            seconds += process_time() - started
            yield seconds, ndcg(top_lists(snapshot(), train, context, K), test)
            started = process_time()


def _against_recbole(name, model, settings, seconds):
    outer, _ = split(MOVIELENS)
    (part,) = Random().inner(outer, folds=None, holdout=0.2, seed=0)
    train, test = training_of(outer, part), outer.take(part.test)
    rows = {"user": train.rows.user, "item": train.rows.item}
    return _race(name, train, test, rows, "recbole", settings, seconds, model=model, every=2)


def lightgcn():
    """Beside its defaults it gets our depth, with larger batches and steps, which are faster."""
    faster = {"n_layers": 3, "reg_weight": 1e-3, "train_batch_size": 8192, "learning_rate": 0.01}
    return _against_recbole("lightgcn", "LightGCN", [{}, faster], 40)


def mult_vae():
    """Its default batch holds all the users, so it also gets smaller ones, and larger steps."""
    settings = [{}, {"train_batch_size": 256}, {"train_batch_size": 256, "learning_rate": 0.005}]
    return _against_recbole("mult-vae", "MultiVAE", settings, 12)


def sasrec():
    """It gets our network's shape, with its own learning rate and with ours."""
    train, test = next_item_split("ml-100k")
    events = train.sequences
    rows = {"user": np.repeat(np.arange(len(events)), events.lengths), "item": events.items}
    shape = {"n_factors": 64, "n_blocks": 1, "n_heads": 1, "session_max_len": 50}
    settings = [shape, shape | {"lr": 0.01}]
    return _race("sasrec", train, test, rows, "rectools", settings, 30, every=2)


class LightGCN(_Figures):
    params = (FIGURES,)
    setup_cache = measured(lightgcn)


class MultVAE(_Figures):
    params = (FIGURES,)
    setup_cache = measured(mult_vae)


class SASRec(_Figures):
    params = (FIGURES,)
    setup_cache = measured(sasrec)
