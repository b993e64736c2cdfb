"""Tunes and tests three models with RecPack's pipeline and its Hyperopt search."""

import numpy as np
import pandas as pd
from hyperopt import hp
from hyperopt.pyll import scope
from recpack.matrix import InteractionMatrix
from recpack.pipelines import HyperoptInfo, PipelineBuilder
from recpack.postprocessing.filters import PostFilter
from recpack.util import get_top_K_ranks

from .side import answer, given


def _on_log_scale(name, low, high):
    return hp.loguniform(name, np.log(low), np.log(high))


# It ships no ranges. It gets ours, and the choices that it has in place of our other parameters.
SPACES = {
    "item-knn": (
        "ItemKNN",
        {
            "K": scope.int(_on_log_scale("K", 20, 1000)),
            "similarity": hp.choice("similarity", ["cosine", "conditional_probability"]),
            "normalize_X": hp.choice("normalize_X", [False, True]),
            "normalize_sim": hp.choice("normalize_sim", [False, True]),
        },
    ),
    "ease": ("EASE", {"l2": _on_log_scale("l2", 10, 1e6)}),
    "pure-svd": ("SVD", {"num_components": scope.int(_on_log_scale("num_components", 4, 512))}),
}


class LastScores(PostFilter):
    """The pipeline gives metrics alone, so this keeps the scores that it tested last."""

    def apply(self, X_pred):
        self.scores = X_pred
        return X_pred


job, rows = given()
table, test_table = pd.read_csv(job["train"]), pd.read_csv(job["test"])
parts = table, table[~rows["validation"]], table[rows["validation"]], test_table
train, inner, validation, test = (
    InteractionMatrix(part, "item", "user", shape=tuple(job["shape"])) for part in parts
)
lists = {}
for model in job["models"]:
    (name, space), builder, last = SPACES[model], PipelineBuilder(), LastScores()
    builder.set_full_training_data(train)
    builder.set_validation_training_data(inner)
    builder.set_validation_data((inner, validation))
    builder.set_test_data((train, test))
    builder.add_algorithm(name, optimisation_info=HyperoptInfo(space, max_evals=job["trials"]))
    builder.set_optimisation_metric("NDCGK", job["k"])
    builder.add_metric("NDCGK", job["k"])
    builder.add_post_filter(last)
    builder.build().run()
    ranks = get_top_K_ranks(last.scores, job["k"]).tocoo()
    lists[model] = np.full((train.shape[0], job["k"]), -1)
    lists[model][ranks.row, ranks.data.astype(int) - 1] = ranks.col
answer(**lists)
