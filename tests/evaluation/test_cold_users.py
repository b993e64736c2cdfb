from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import recbench
from recbench.blocks.engine import Engine
from recbench.evaluation.cold_users import SideDataWatch
from recbench.evaluation.protocol import Protocol
from recbench.evaluation.scoring import score
from recbench.evaluation.spec import EvaluateSpec
from recbench.models.model import Context, Search
from tests.evaluation.test_scoring import _, rows_of, training

# Users 3 to 5 are cold. User 3 has a friend, user 4 has features, and user 5 has neither.
TRAIN = training([[1, 1, 1, _], [_, 1, 1, _], [_, _, 1, _], *[[_] * 4] * 3])
LINKS = sparse.csr_array(([np.float32(1)], ([3], [0])), shape=(6, 6))
FEATURES = np.array([[_], [_], [_], [_], [1], [_]])
WITH_SIDE_DATA = replace(TRAIN, users=replace(TRAIN.users, links=LINKS, features=FEATURES))
OWN, POPULAR = [3, 0, 1], [2, 1, 0]
SCORES = np.tile([3e-6, 2e-6, 1e-6, 4e-6], (6, 1))


@pytest.fixture
def predictor_of(predictor_of):
    return type("Undeclared", (predictor_of,), {"knows_cold_users": None})


@pytest.fixture(params=[None, sparse.csr_array(np.ones((6, 4), bool))], ids=["all", "candidates"])
def cold_lists(request):
    def cold_lists(predictor, train):
        return score(
            predictor, train, rows_of([[_, _, _, 1]] * 6), EvaluateSpec(k=[3]), engine=Engine(),
            seed=0, memory_bytes=2**20, rate=False, rank=True,
            protocol=Protocol(candidates=request.param),
        ).lists[3:].tolist()  # fmt: skip

    return cold_lists


@pytest.mark.parametrize("untrained", [1.0, 0.0, -np.inf, np.nan])
def test_untrained_rows_give_way_to_popularity_whatever_they_hold(
    predictor_of, cold_lists, untrained
):
    table = np.vstack([SCORES[:3], untrained * SCORES[3:]])
    assert cold_lists(predictor_of(table), TRAIN) == [POPULAR] * 3


@pytest.mark.parametrize(
    ("read", "expected"),
    [
        ("ids", [POPULAR, POPULAR, POPULAR]),
        ("links", [OWN, POPULAR, POPULAR]),
        ("features", [POPULAR, OWN, POPULAR]),
    ],
)
def test_only_side_data_that_the_fit_read_keeps_its_order(predictor_of, cold_lists, read, expected):
    first_trial = Context(search=Search({}))
    getattr(SideDataWatch(WITH_SIDE_DATA, first_trial).train.users, read)
    predictor = SideDataWatch(WITH_SIDE_DATA, first_trial).mark(predictor_of(SCORES))
    assert cold_lists(predictor, WITH_SIDE_DATA) == expected


def test_a_predictor_can_say_whom_it_knows_and_ties_still_give_popularity(predictor_of, cold_lists):
    predictor = predictor_of(np.vstack([SCORES[:5], np.zeros(4)]))
    predictor.knows_cold_users = True
    SideDataWatch(TRAIN, Context()).mark(predictor)
    assert cold_lists(predictor, TRAIN) == [OWN, OWN, POPULAR]


def test_given_lists_stay_as_they_are(predictor_of, cold_lists):
    predictor = predictor_of(SCORES)
    predictor.ranking = "given"
    assert cold_lists(predictor, TRAIN) == [OWN] * 3


class Untrained(recbench.Model):
    """Every user's row is noise. With `friends`, it has looked at the links."""

    friends: bool = False
    predicts_ratings = False

    def fit(self, train, context):
        assert not self.friends or train.users.links.nnz
        factors = (np.random.default_rng(0).normal(size=(n, 2)) for n in train.shape)
        return recbench.FactorPredictor.of_factors(*factors)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "params", "keeps_its_order"),
    [
        ("untrained", {}, False),
        ("untrained", {"friends": True}, True),
        *((name, {}, False) for name in ("item-mean", "baseline", "mf", "mf-bpr", "item-knn")),
        *((name, {"rank": 2}, True) for name in ("ssvd", "ssvd-implicit", "ssvd-dai", "mf-bayes")),
        ("ssvd", {"rank": 2, "user_similarity": "identity"}, False),
        ("ssvd-implicit", {"rank": 2, "user_similarity": "identity"}, False),
        ("mf-bayes", {"rank": 2, "side_data": False}, False),
    ],
)
def test_in_a_study_only_models_that_use_friends_keep_their_order(
    model, params, keeps_its_order, tmp_path, monkeypatch
):
    monkeypatch.setattr("recbench.report.build.write_report", lambda output: None)
    study = {
        "data": {"name": "synthetic", "options": {"users": 60, "items": 80}},
        "split": {"kind": "cold-user"},
        "evaluate": {"k": [5]},
        "stop": {"max_steps": 3},
        "runs": [{"model": "popularity"}, {"model": model, "params": params}],
    }
    recbench.registry.models.register("untrained")(Untrained)
    try:
        recbench.run(study, out=tmp_path / "out", cache=tmp_path / "cache")
    finally:
        recbench.registry.models.unregister("untrained")
    results = recbench.load_results(tmp_path / "out")
    popular, own = (results.table(fit.run, "lists")["item"].tolist() for fit in results.fits)
    assert (own != popular) == keeps_its_order
