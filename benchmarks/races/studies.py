"""A whole tuned study of three baselines, in recbench and in another framework.

Both sides read the same files: MovieLens's first fold, as implicit feedback. Each holds out a fifth
of the training rows, searches every model with the same number of trials, fits the best on all
training rows and ranks for the test users. The time is that of the whole process, which for
recbench includes saving the models and writing the report.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import recbench

from ..cases import MOVIELENS, SMALL, WORKERS, split, timed
from ..processes import recbench_command
from ..tracked import COMPARED, _Figures, compared, measured
from .ndcg import K, ndcg
from .starting import peer_python, run_side

TRIALS = 2 if SMALL else 20
# RecPack's ALS costs users × items × rank² a step, so it gets its faster factorisation.
MODELS = {
    "lenskit": ["item-knn", "ease", "mf-implicit"],
    "recpack": ["item-knn", "ease", "pure-svd"],
}
STUDY = """\
split = {{ kind = "given", folds = [{{ train = "train.csv", test = "test.csv" }}] }}
evaluate = {{ k = [{k}] }}
tuning = {{ trials = {trials} }}
runs = [{runs}]
"""


def _ours(folder, models, trials, n_users):
    """The command's seconds, and each model's lists."""
    runs = ", ".join(f'{{ model = "{model}", tune = true }}' for model in models)
    (folder / "study.toml").write_text(STUDY.format(k=K, trials=trials, runs=runs))
    with TemporaryDirectory() as out:
        places = ["--out", f"{out}/out", "--cache", f"{out}/cache"]
        cost = recbench_command(["run", "study.toml", *places, "--workers", str(WORKERS)], folder)
        lists = {model: np.full((n_users, K), -1) for model in models}
        for model in models:
            [run] = Path(out, "out/runs").glob(f"{model}-*")
            found = pd.concat(recbench.load_model(run).recommend_all(K))
            lists[model][found["user"].astype(int), found["rank"] - 1] = found["item"].astype(int)
    return cost.seconds, lists


def _race(peer):
    python, models, (train, test) = peer_python(peer), MODELS[peer], split(MOVIELENS)
    validation = np.random.default_rng(0).random(len(train.rows)) < 0.2
    with TemporaryDirectory() as name:
        files = {part: f"{name}/{part}.csv" for part in ("train", "test")}
        for path, rows in zip(files.values(), (train.rows, test), strict=True):
            pd.DataFrame({"user": rows.user, "item": rows.item}).to_csv(path, index=False)
        _ours(Path(name), models, 1, train.shape[0])  # compiles the kernels
        seconds, ours = _ours(Path(name), models, TRIALS, train.shape[0])
        job = {"models": models, "trials": TRIALS, "k": K, "shape": train.shape, "threads": WORKERS}
        side = partial(
            run_side, f"{peer}_study", {"validation": validation}, python, **job, **files
        )
        side(trials=1)  # so that the peer has compiled its own, too
        peer_seconds, theirs = timed(side)
    return compared(seconds, peer_seconds) | {
        f"{side}{model} NDCG": ndcg(lists[model], test)
        for side, lists in (("", ours), ("peer ", theirs))
        for model in models
    }


def _names(peer):
    return [*COMPARED, *(f"{side}{model} NDCG" for model in MODELS[peer] for side in ("", "peer "))]


class LensKit(_Figures):
    params = (_names("lenskit"),)
    setup_cache = measured(lambda: _race("lenskit"))


class RecPack(_Figures):
    params = (_names("recpack"),)
    setup_cache = measured(lambda: _race("recpack"))
