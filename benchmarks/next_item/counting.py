"""The counting models' fit and every user's top 10: on Beauty, or on a random log of its size."""

from contextlib import ExitStack
from functools import cache

import numpy as np
import pandas as pd

from recbench import registry
from recbench.data.training import training_of
from recbench.evaluation.ranking import top_k
from recbench.study.file.source import find_study
from recbench.study.training.trainer import SolverPlan, Trainer

from ..cases import REAL, SMALL, WORKERS, Case, fresh_context


@cache
def _training():
    data = {"name": "amazon-beauty"}
    if not REAL:
        events, generator = 2_000 if SMALL else 200_000, np.random.default_rng(0)
        users = generator.integers(0, events // 9, events)
        items = (events / 16 * generator.random(events) ** 2).astype(int)
        data = {
            "ratings": {"path": pd.DataFrame({"user": users, "item": items}), "row_order": True}
        }
    study = find_study({"data": data, "split": {"kind": "next-item"}})
    dataset = study.load(None, 2**30, WORKERS)
    return training_of(dataset, study.split_kind.make(dataset)[0])


class Counting(Case):
    params = (["markov", "sequential-rules", "pctm", "smooth-transitions"],)
    param_names = ("model",)

    def setup(self, model):
        self.model, self.train = registry.models.get(model)(), _training()
        self._open = ExitStack()
        self.context = self._open.enter_context(fresh_context())

    def time_fit_and_rank(self, *params):
        predictor = Trainer(self.model, self.train, self.context).fit(SolverPlan()).predictor
        top_k(
            predictor, self.train.matrix(), np.arange(self.train.shape[0]), 10, seed=0,
            engine=self.context.engine, memory_bytes=self.context.workspace.plan.ranking_bytes,
        )  # fmt: skip

    def peakmem_fit_and_rank(self, *params):
        self.time_fit_and_rank()
