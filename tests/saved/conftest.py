import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from recbench.data.dataset import Rows, Side, Tags
from recbench.data.training import Training
from recbench.neighbors.rule import item_rule
from recbench.predictors.factor import FactorPredictor
from recbench.saved.fits import save_fit
from recbench.saved.output import Output
from recbench.saved.records import DataRecord, FitRecord, FitTables, Manifest, SplitRecord
from recbench.saved.results import write_index
from recbench.serving.model import FittedModel

ITEMS = {
    "1": ("Alpha", ["rock", "j-rock"]),
    "2": ("[bold]Beta[/bold]", ["rock", "j-rock", "=live"]),
    "3": ("=SUM(A1)", ["rock"]),
    "4": ("マリス", ["rock"]),
    "5": ("Twin", ["jazz", "rhythm, blues"]),
    "6": ("Twin", ["jazz"]),
    "007": ("<script>\x1b[2J", []),
    "NA": ("Unplayed", ["j-rock"]),
}
USERS = ["1", "007", "NA", "all", "cold"]
RATED = [[0, 3], [1, 3, 4], [2, 3, 5, 6], [0, 1, 2, 3, 4, 5, 6], []]


def texts(values):
    return np.array(list(values), dtype=object)


@pytest.fixture(scope="session")
def train():
    user = np.repeat(np.arange(len(USERS)), [len(row) for row in RATED]).astype(np.int32)
    item = np.concatenate(RATED).astype(np.int32)
    value = np.linspace(1, 4, len(user))
    names = sorted({tag for _, tags in ITEMS.values() for tag in tags})
    pairs = [(n, names.index(tag)) for n, (_, tags) in enumerate(ITEMS.values()) for tag in tags]
    owner, tag = np.array(pairs, np.int32).T
    tags = Tags(owner, tag, texts(f"t{n}" for n in range(len(names))), texts(names))
    items = Side(texts(ITEMS), texts(name for name, _ in ITEMS.values()), tags=tags)
    links = sparse.csr_array(np.eye(len(USERS), k=1, dtype=np.float32))
    return Training(Rows(user, item, value, value), Side(texts(USERS), links=links), items)


@pytest.fixture
def predictor(train):
    rng = np.random.default_rng(0)
    offsets = [rng.normal(size=size) for size in train.shape]
    factors = [rng.normal(size=(size, 3)) for size in train.shape]
    return FactorPredictor(2.5, *offsets, *factors)


@pytest.fixture
def make_model(train):
    def make(predictor, train=train, rule=None, **settings):
        settings = {"can_rate": True, "clip": True, "transform": "none", "seed": 3} | settings
        return FittedModel.of("mf", predictor, train, rule or item_rule(train), **settings)

    return make


@pytest.fixture
def model(make_model, predictor):
    return make_model(predictor)


@pytest.fixture
def make_record():
    def make(run="mf-als-seed0", **fields):
        defaults = {"key": "k1", "label": "mf", "model": "mf", "solver": "als", "split": "seed0"}
        defaults |= {"status": "converged", "scores": {"n_test": 2000, "rmse": 0.9}}
        return FitRecord(run=run, **defaults | fields)

    return make


@pytest.fixture
def tables():
    return FitTables(
        predictions=pd.DataFrame({"user": ["007", "NA"], "item": ["=x", "1"], "value": [0.1, 2]}),
        users=pd.DataFrame({"user": ["007", "NA"], "rmse:sum": [0.5, 0.25], "rmse:count": [1, 1]}),
        items=pd.DataFrame({"item": ["=x"], "rmse:sum": [0.75], "rmse:count": [2]}),
        lists=pd.DataFrame({"user": ["007", "007"], "rank": [1, 2], "item": ["=x", "NA"]}),
        trace=pd.DataFrame({"step": [0, 1], "objective": [0.1 + 0.2, 1e-300], "test": [np.nan, 1]}),
        groups=pd.DataFrame({"by": ["user"], "group": [1], "metric": ["rmse"], "value": [0.5]}),
        sensitivity=pd.DataFrame({"trial": [1, 2], "reg": [0.1, np.nan], "score": [0.5, 0.6]}),
        trials=pd.DataFrame(
            {
                "trial": [0, 1, 2, 3],
                "kind": ["NA", "007", "=x", "'=x"],
                "bandwidth": [np.inf, 1, 2, 3],
                "shuffle": [True, False, True, True],
            }
        ),
    )


@pytest.fixture
def make_output(tmp_path, tables):
    def make(name, fits, model=None, data_hash="d", split_hash="s"):
        sizes = {"users": 5, "items": 8, "ratings": 16}
        manifest = Manifest(
            name="study",
            command="recbench run study.toml",
            study={},
            data=DataRecord(
                name="data",
                hash=data_hash,
                transform="none",
                implicit=False,
                tag_rows=None,
                **sizes,
            ),
            split_description="random",
            splits=[SplitRecord(name="seed0", hash=split_hash, n_train=16, n_test=2)],
            metrics={},
            versions={},
            cpu="cpu",
            threads=1,
            memory_bytes=1,
        )
        with Output(tmp_path / name) as output:
            for fit in fits:
                save_fit(output, fit, tables, model)
            write_index(output, manifest, fits)
        return tmp_path / name

    return make


@pytest.fixture
def run_dir(make_output, make_record, model):
    return make_output("out", [make_record()], model) / "runs" / "mf-als-seed0"
