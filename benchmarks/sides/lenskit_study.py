"""Tunes and tests three models with LensKit's pipelines and Optuna.

LensKit's own tuner reaches Optuna through a Ray cluster. Here it is spared the cluster's cost.
"""

import numpy as np
import optuna
import pandas as pd
from lenskit import batch, topn_pipeline
from lenskit.als import ImplicitMFScorer
from lenskit.data import ItemListCollection, from_interactions_df
from lenskit.knn import EASEScorer, ItemKNNScorer
from lenskit.metrics import NDCG, RunAnalysis
from lenskit.parallel import initialize
from lenskit.training import TrainingOptions

from .side import answer, given

# It ships no ranges. It gets ours, and those that it has in place of our other parameters.
SCORERS = {
    "item-knn": lambda trial: ItemKNNScorer(
        feedback="implicit",
        max_nbrs=trial.suggest_int("max_nbrs", 5, 1000, log=True),
        save_nbrs=trial.suggest_int("save_nbrs", 20, 1000, log=True),
        min_sim=trial.suggest_float("min_sim", 1e-6, 0.1, log=True),
    ),
    "ease": lambda trial: EASEScorer(regularization=trial.suggest_float("reg", 10, 1e6, log=True)),
    "mf-implicit": lambda trial: ImplicitMFScorer(
        embedding_size=trial.suggest_categorical("rank", [32, 64, 128, 256]),
        weight=trial.suggest_float("weight", 1, 100, log=True),
        regularization=trial.suggest_float("reg", 0.1, 1000, log=True),
    ),
}


def _split(train, test):
    train, test = (part.add_suffix("_id", axis=1) for part in (train, test))
    return from_interactions_df(train), ItemListCollection.from_df(test, "user_id")


def _recommend(scorer, train, test):
    pipeline = topn_pipeline(scorer, n=job["k"])
    pipeline.train(train, TrainingOptions(rng=0))
    return batch.recommend(pipeline, list(test.keys()), job["k"], n_jobs=1)


def _ndcg(lists, test):
    analysis = RunAnalysis()
    analysis.add_metric(NDCG(job["k"]))
    return analysis.measure(lists, test).list_metrics().mean().iloc[0]


def _tuned_lists(scorer):
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(lambda trial: _ndcg(_recommend(scorer(trial), *inner), inner[1]), job["trials"])
    found = _recommend(scorer(study.best_trial), *outer).to_df()
    lists = np.full((job["shape"][0], job["k"]), -1)
    lists[found["user_id"], found["rank"] - 1] = found["item_id"]
    return lists


job, rows = given()
initialize(processes=1, threads=job["threads"], backend_threads=job["threads"])
table = pd.read_csv(job["train"])
inner = _split(table[~rows["validation"]], table[rows["validation"]])
outer = _split(table, pd.read_csv(job["test"]))
answer(**{model: _tuned_lists(SCORERS[model]) for model in job["models"]})
