from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

import recbench
from recbench import registry, testing

# `precomputed` needs files, so it has a test of its own.
MODELS = [name for name in registry.models.names() if name != "precomputed"]


def cases():
    for name in MODELS:
        kind = getattr(registry.models.get(name), "problem_kind", None)
        solvers = [s for s in registry.solvers.names() if kind in registry.solvers.get(s).solves]
        yield from ((name, solver) for solver in solvers or [None])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "solver"), list(cases()))
def test_models(name, solver):
    cls = registry.models.get(name)
    if any(find_spec(library) is None for library in cls.requires):
        pytest.skip("the peer is not installed")
    testing.check_model(name, {"rank": 4} if "rank" in cls.model_fields else {}, solver)


def test_precomputed(tmp_path):
    users, items = np.indices(testing.sample_training(1, 5).shape).reshape(2, -1) + 1
    path = str(tmp_path / "scores.csv")
    scores = pd.DataFrame({"user": users, "item": items, "score": 1.5 + np.sin(users * items) / 2})
    scores.to_csv(path, index=False)
    testing.check_model("precomputed", {"predictions": path, "rankings": path})


@pytest.mark.slow
@pytest.mark.parametrize("name", registry.solvers.names())
def test_solvers(name):
    testing.check_solver(name)


@pytest.mark.parametrize("name", registry.metrics.names())
def test_metrics(name):
    testing.check_metric(name)


class Unseeded(recbench.Model):
    def fit(self, train, context):
        noise = (np.random.default_rng().random(n) for n in train.shape)
        return recbench.FactorPredictor.of_offsets(0, *noise)


class BlindToColdItems(recbench.Model):
    def fit(self, train, context):
        offsets = np.where(train.item_counts > 0, 1.0, np.nan)
        return recbench.FactorPredictor.of_offsets(0, np.zeros(len(train.users)), offsets)


class Idle(recbench.Solver):
    def steps(self, problem, user_factors, item_factors, seed):
        yield recbench.Progress(user_factors, item_factors)


class Backwards(recbench.ErrorMetric):
    higher_is_better = True

    def per_row(self, value, prediction):
        return abs(value - prediction)


@pytest.mark.parametrize(
    ("entries", "check", "faulty", "message"),
    [
        (registry.models, testing.check_model, Unseeded, "one seed"),
        (registry.models, testing.check_model, BlindToColdItems, "finite"),
        (registry.solvers, testing.check_solver, Idle, "must lower"),
        (registry.metrics, testing.check_metric, Backwards, "perfect"),
    ],
)
def test_the_contract_catches_faults(entries, check, faulty, message):
    entries.register("faulty")(faulty)
    try:
        with pytest.raises(AssertionError, match=message):
            check("faulty")
    finally:
        entries.unregister("faulty")
