import numpy as np
import pytest

from recbench.blocks.engine import Engine
from recbench.data.load import load_dataset
from recbench.data.spec import DataSpec
from recbench.data.splits.kinds import Given, Random
from recbench.data.training import training_of
from recbench.evaluation.scoring import score
from recbench.evaluation.spec import EvaluateSpec
from recbench.predictors.factor import FactorPredictor

pytestmark = pytest.mark.slow


def summaries(folder, name, kind, item_scores):
    dataset = load_dataset(DataSpec(name=name), base=folder, data_dir=folder)
    for split in kind.make(dataset):
        train, test = training_of(dataset, split), dataset.rows.take(split.test)
        predictor = FactorPredictor.of_offsets(0, np.zeros(len(train.users)), item_scores(train))
        options = {"engine": Engine(), "seed": 0, "memory_bytes": 2**26, "rate": True, "rank": True}
        yield score(predictor, train, test, EvaluateSpec(k=[10]), **options).summary


def test_popularity_on_lastfm(real_data):
    (summary,) = summaries(real_data, "lastfm", Random(), lambda train: train.item_counts)
    assert summary["n_test"] == 18_567
    assert summary["ndcg@10"] == pytest.approx(0.086, abs=0.001)


def test_popularity_on_the_movielens_folds(real_data):
    folds = list(summaries(real_data, "ml-100k", Given(), lambda train: train.item_counts))
    assert len(folds) == 5
    assert np.mean([fold["precision@10"] for fold in folds]) == pytest.approx(0.222, abs=0.001)
    assert np.mean([fold["ndcg@10"] for fold in folds]) == pytest.approx(0.251, abs=0.001)


def test_a_constant_scorer_gains_nothing_from_movielens_id_order(real_data):
    folds = list(summaries(real_data, "ml-100k", Given(), lambda train: np.zeros(train.shape[1])))
    chance = np.mean([fold["n_test"] / fold["n_ranked_users"] / 1600 for fold in folds])
    assert np.mean([fold["precision@10"] for fold in folds]) == pytest.approx(chance, rel=0.15)
