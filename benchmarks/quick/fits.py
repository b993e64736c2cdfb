"""Every model, with every solver that it can use."""

from functools import partial
from importlib.util import find_spec
from itertools import islice

from recbench import registry
from recbench.common.torch_library import ready_device
from recbench.models.factor.mf import MF
from recbench.solvers.loop import Loop
from recbench.solvers.problem import starting_factors
from recbench.solvers.sgd import SGD
from recbench.study.training.trainer import SolverPlan, Trainer

from ..cases import (
    BLOCK,
    LASTFM,
    MOVIELENS,
    SMALL,
    Case,
    fastest,
    fresh_context,
    in_turns,
    next_item_split,
    on_fresh_cache,
    split,
    top_lists,
)
from ..tracked import COMPARED, _Figures, compared, measured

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
UNSOLVED = {
    **{model: {} for model in ("popularity", "baseline", "smoother", "user-knn", "rp3beta")},
    **{model: {} for model in ("ease", "slim", "pure-svd", "gf-cf", "cheby-cf")},
    "item-knn": {"feedback": "implicit"},
    "mf-bayes": {"steps": 5},
}
COUNTING = ["markov", "sequential-rules", "pctm", "smooth-transitions"]
LOOP_YIELDS = 1 if SMALL else 5  # of 2,000 cells each


class Steps(Case):
    """Two steps. One pass of the loop can take an hour, so it gets 10,000 cells."""

    params = (PAIRS,)
    param_names = ("fit",)

    def setup(self, fit):
        self.open(LASTFM, BLOCK)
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


def _fit_and_rank(model, train, context):
    return lambda: top_lists(
        Trainer(model, train, context).fit(SolverPlan()).predictor, train, context, 10
    )


class Unsolved(Case):
    """The fit and every user's top 10, since these models divide the work differently."""

    params = (list(UNSOLVED),)
    param_names = ("model",)

    def setup(self, model):
        self.open(LASTFM)
        self.model = registry.models.get(model)(**UNSOLVED[model])

    def time_fit_and_rank(self, *params):
        _fit_and_rank(self.model, self.train, self.context)()

    def peakmem_fit_and_rank(self, *params):
        self.time_fit_and_rank()


class Epochs(Case):
    """Two epochs of each network that reads pairs."""

    params = (["lightgcn", "mult-vae"],)
    param_names = ("model",)

    def setup(self, model):
        self.open(LASTFM)
        if find_spec("torch") is None:
            raise NotImplementedError("torch is not installed")
        ready_device("cpu")

    def time_epochs(self, model):
        list(islice(registry.models.get(model)().iterate(self.train, self.context), 2))


def counting():
    """The fit and every user's top 10 on Beauty."""
    train, _ = next_item_split("amazon-beauty")
    contestants = {
        name: partial(on_fresh_cache, partial(_fit_and_rank, registry.models.get(name)(), train))
        for name in COUNTING
    }
    return {f"{name} seconds": best for name, (best, _) in in_turns(contestants, 2).items()}


class Counting(_Figures):
    params = ([f"{name} seconds" for name in COUNTING],)
    setup_cache = measured(counting)


def sgd_pass():
    """The peer is the solver `loop`, which takes the same steps in plain Python."""
    train, _ = split(MOVIELENS)
    with fresh_context() as context:
        problem = MF().prepare(train, context).problem

        def pass_seconds(solver, repeats):
            steps = solver(learning_rate=0.005).steps(problem, *starting_factors(problem, 10, 0), 0)
            passes = (step for step in steps if step.step_done == 1)
            return fastest(lambda: next(passes), repeats)

        return compared(pass_seconds(SGD, 20), pass_seconds(Loop, 2))


class SGDPass(_Figures):
    params = (COMPARED,)
    setup_cache = measured(sgd_pass)
