"""What every built-in model declares about itself must be true."""

import numpy as np
import pandas as pd
import pytest

import recbench
from recbench import registry

NAMES = filter(registry.models.is_built_in, registry.models.names())
MODELS = {name: registry.models.get(name) for name in NAMES}
SEARCHED = [(name, key) for name, model in MODELS.items() for key in model.search_space]


def holds(values, value):
    if isinstance(values, list):
        return value in values
    return value is not None and values["low"] <= value <= values["high"]


@pytest.mark.parametrize(("name", "key"), SEARCHED)
def test_a_search_space_holds_valid_values_and_the_default(name, key):
    model = MODELS[name]
    values, default = model.search_space[key], model.model_fields[key].default
    for value in values if isinstance(values, list) else (values["low"], values["high"]):
        assert getattr(model(**{key: value}), key) == value
    # In our own models, None leaves the value to the data. A peer passes it on to its library.
    if default is not None or ".peers." in model.__module__:
        assert holds(values, default)


@pytest.mark.parametrize("published", [15.9, 555_345])
def test_eases_search_holds_the_published_penalties(published):
    assert holds(MODELS["ease"].search_space["reg"], published)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if not model.file_fields])
def test_a_model_is_seeded_just_if_the_seed_changes_its_scores(name):
    model = MODELS[name]
    for library in model.requires:
        pytest.importorskip(library)
    generator = np.random.default_rng(0)
    user, item = np.nonzero(generator.random((60, 50)) < 0.4)
    tastes = generator.normal(size=(60, 3)) @ generator.normal(size=(3, 50))
    ratings = pd.DataFrame({"user": user, "item": item, "rating": 9 + tastes[user, item]})
    if model.reads_order:
        ratings["time"] = generator.permutation(len(ratings))
    params = {"rank": 3} if "rank" in model.model_fields else {}
    if issubclass(model, recbench.TorchModel):
        params["stop"] = {"max_steps": 2, "metric": False}
    first, second = (
        recbench.fit(name, ratings, seed=seed, workers=1, **params).predictor.predict(user, item)
        for seed in (0, 1)
    )
    assert np.array_equal(first, second) != model.seeded
