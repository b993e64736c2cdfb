"""Every model with every solver that it can use, and ranking."""

from itertools import islice

import numpy as np

from recbench import registry
from recbench.evaluation.ranking import top_k
from recbench.predictors.factor import FactorPredictor
from recbench.solvers.problem import starting_factors
from recbench.study.training.trainer import SolverPlan, Trainer

from .cases import BLOCK_SIZES, LASTFM, SIZES, SMALL, Case, scores

# The residual models search for `reg` in a study; here it is fixed, to time one fit.
SETTINGS = {
    "mf": {},
    "mf-residual": {"reg_ratio": 0.3},
    "mf-implicit": {},
    "mf-bpr": {"negatives": 1},
    "ssvd": {},
    "ssvd-residual": {"reg_ratio": 0.01},
}
PAIRS = [
    f"{model} {solver}"
    for model in SETTINGS
    for solver in registry.solvers.names()
    if registry.models.get(model).problem_kind in registry.solvers.get(solver).solves
]
UNSOLVED = [
    "global-mean",
    "user-mean",
    "item-mean",
    "popularity",
    "baseline",
    "smoother",
    "item-knn",
    "mf-bayes",
]
TOP_N = ["item-knn", "user-knn", "rp3beta", "ease", "pure-svd", "gf-cf", "cheby-cf"]
LOOP_YIELDS = 1 if SMALL else 5  # of 2,000 cells each


def _rank_everyone(predictor, train, context, k):
    top_k(
        predictor, train.matrix(), np.arange(train.shape[0]), k, engine=context.engine, seed=0,
        memory_bytes=context.workspace.plan.ranking_bytes,
    )  # fmt: skip


class Steps(Case):
    """Two steps. One pass of the loop can take an hour, so it gets 10,000 cells."""

    params = (PAIRS, SIZES)
    param_names = ("fit", "data")
    repeat = (1, 3, 4.0)

    def setup(self, fit, data):
        self.open(data, BLOCK_SIZES[-1])
        model_name, self.solver_name = fit.split()
        model = registry.models.get(model_name)(**SETTINGS[model_name])
        problem = model.prepare(self.train, self.context).problem
        start = starting_factors(problem, model.rank, 0)
        self.steps = registry.solvers.get(self.solver_name)().steps(problem, *start, 0)

    def time_steps(self, *params):
        if self.solver_name == "loop":
            list(islice(self.steps, LOOP_YIELDS))
        else:
            list(islice((None for step in self.steps if step.step_done == 1), 2))

    def peakmem_steps(self, *params):
        self.time_steps()


class Unsolved(Case):
    params = (UNSOLVED, SIZES)
    param_names = ("model", "data")

    def setup(self, model, data):
        self.open(data)
        self.model = registry.models.get(model)(**({"steps": 5} if model == "mf-bayes" else {}))

    def time_fit(self, *params):
        Trainer(self.model, self.train, self.context).fit(SolverPlan())

    def peakmem_fit(self, *params):
        self.time_fit()


class TopN(Case):
    """The fit and every user's top 20, since these models divide the work differently."""

    params = (TOP_N, [LASTFM])
    param_names = ("model", "data")

    def setup(self, model, data):
        self.open(data)
        settings = {"feedback": "implicit"} if model == "item-knn" else {}
        self.model = registry.models.get(model)(**settings)

    def time_fit_and_rank(self, *params):
        predictor = Trainer(self.model, self.train, self.context).fit(SolverPlan()).predictor
        _rank_everyone(predictor, self.train, self.context, 20)

    def peakmem_fit_and_rank(self, *params):
        self.time_fit_and_rank()


class Accuracy(Case):
    params = (["baseline", "smoother", "mf", "mf-residual", "ssvd", "ssvd-residual"], [LASTFM])
    param_names = ("model", "data")

    def setup(self, model, data):
        self.open(data)

    def track_rmse(self, name, data):
        model = registry.models.get(name)(**SETTINGS.get(name, {}))
        als = SolverPlan("als", registry.solvers.get("als")())
        predictor = Trainer(model, self.train, self.context).fit(als).predictor
        return scores(predictor, self.train, self.test)["rmse"]

    track_rmse.unit = "RMSE"


class Ranking(Case):
    """The top 10 of every user."""

    params = (SIZES, [10, 100])
    param_names = ("data", "rank")

    def setup(self, data, rank):
        self.open(data)
        generator = np.random.default_rng(0)
        factors = (generator.normal(size=(n, rank)).astype(np.float32) for n in self.train.shape)
        self.predictor = FactorPredictor.of_factors(*factors)

    def time_top_k(self, *params):
        _rank_everyone(self.predictor, self.train, self.context, 10)

    def peakmem_top_k(self, *params):
        self.time_top_k()
