import shutil
import tomllib
from datetime import date
from pathlib import Path

import pytest
from scipy import sparse

import recbench
from recbench import registry
from recbench.common.credentials import without_secrets
from recbench.study.file.portable import toml_text

pytestmark = pytest.mark.usefixtures("no_report")

PLUGIN = """
import importlib
import numpy as np
import recbench
from helper import POWER

@recbench.registry.models.register("mine")
class Mine(recbench.Model):
    net: str = ""
    api_key: str = ""
    source: str = ""

    def fit(self, train, context):
        scale = importlib.import_module(self.net).SCALE
        offsets = scale * train.item_counts**POWER
        return recbench.FactorPredictor.of_offsets(0, np.zeros(train.shape[0]), offsets)
"""
STUDY = """
# The password is hunter2.
plugins = ["code/mine.py"]
data = { ratings = "data/ratings.csv" }
evaluate = { k = [5] }

[[runs]]
model = "mine"
params = { net = "small", api_key = "hunter2", source = "s3://me:hunter2@bucket/x?sig=hunter2" }
"""


def scores(runs):
    return runs.filter(regex="^(dataset|run|rmse|mae)$|@").dropna(axis=1).to_dict()


def files_of(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def test_a_moved_folder_reruns_from_its_copy_and_holds_no_secret(project, monkeypatch):
    (project / "code").mkdir()
    neighbours = {"mine.py": PLUGIN, "helper.py": "POWER = 0.5", "small.py": "SCALE = 0.1"}
    for name, text in (neighbours | {".env": "hunter2", "keys.py": "KEY = 'hunter2'"}).items():
        (project / "code" / name).write_text(text)
    (project / "mine.toml").write_text(STUDY)
    first = recbench.run("mine.toml", out="out")

    assert files_of(project / "out/plugins") == set(neighbours)
    for file in filter(Path.is_file, (project / "out").rglob("*")):
        assert (
            b"hunter2" not in file.read_bytes() and str(project).encode() not in file.read_bytes()
        )
    pins = [line for line in Path("out/requirements.txt").read_text().splitlines() if "==" in line]
    assert any(pin.startswith("numpy==") for pin in pins) and "recbench" not in "".join(pins)

    shutil.rmtree(project / "code")
    registry.models.unregister("mine")
    monkeypatch.chdir(project.parent)
    project.rename("moved")
    assert scores(recbench.run("moved/out/study.toml", out="again")) == scores(first)
    assert files_of(Path("again/plugins")) == set(neighbours)


@pytest.mark.parametrize("place", ["out", "elsewhere"])
def test_data_is_found_in_the_folder_or_under_data(project, place):
    first = recbench.run(
        {"data": {"ratings": project / "data/ratings.csv"}, "runs": [{"model": "user-mean"}]},
        out="out",
    )
    Path(place).mkdir(exist_ok=True)
    Path("data/ratings.csv").rename(f"{place}/ratings.csv")
    assert scores(recbench.run("out/study.toml", data="elsewhere")) == scores(first)


@pytest.mark.parametrize("as_matrix", [False, True])
def test_data_from_python_is_named_but_not_copied(project, ratings, as_matrix):
    matrix = sparse.csr_array((ratings["rating"], (ratings["user"], ratings["item"])))
    study = {"data": {"ratings": matrix if as_matrix else ratings}, "runs": [{"model": "baseline"}]}
    first = recbench.run(study, out="out")
    file = Path("out", tomllib.loads(Path("out/study.toml").read_text())["data"]["ratings"])
    assert not file.exists()
    sparse.save_npz(file, matrix) if as_matrix else ratings.to_parquet(file)
    assert scores(recbench.run("out/study.toml")) == scores(first)


@pytest.mark.slow
def test_a_joint_study_reruns_whole_and_by_data_set(project, ratings, monkeypatch):
    ratings[::2].to_csv("data/train.csv", index=False)
    ratings[1::2].to_csv("data/test.csv", index=False)
    folds = {"folds": [{"train": "data/train.csv", "test": {"path": "data/test.csv"}}]}
    study = {
        "datasets": [
            {"name": "a", "data": {"ratings": "data/ratings.csv"}},
            {"name": "b", "data": {}, "split": folds},
        ],
        "runs": [{"model": "baseline"}],
    }
    first = recbench.run(study, out="out")
    monkeypatch.chdir(project.parent)
    project.rename("moved")
    assert scores(recbench.run("moved/out/study.toml")) == scores(first)
    assert recbench.run("moved/out/b/study.toml")["rmse"][0] == first["rmse"][1]


@pytest.mark.slow
def test_one_data_set_is_run_and_no_stale_fit_of_another_is_shown(project):
    def study(**params):
        datasets = [{"name": name, "data": {"ratings": "data/ratings.csv"}} for name in "ab"]
        datasets.append({"name": "absent", "data": {"ratings": "absent.csv"}})
        runs = [{"model": "user-mean"}, {"model": "ease", "params": params}]
        return {"datasets": datasets, "evaluate": {"k": [5]}, "runs": runs}

    assert set(recbench.run(study(reg=1), out="out", dataset="b")["dataset"]) == {"b"}
    assert not Path("out/a").exists()
    runs = recbench.run(study(reg=2), out="out", dataset="a")
    assert (runs["dataset"] + runs["label"]).tolist() == ["auser-mean", "aease", "buser-mean"]
    assert [fit.status for fit in recbench.load_results("out")["b"].planned][1] == "missing"
    with pytest.raises(recbench.InputError, match="unknown data set 'c'"):
        recbench.run(study(), dataset="c")


def test_a_file_of_negatives_is_found_from_the_copy(project):
    negatives = [f"{user},{item}" for user in range(40) for item in range(0, 50, 5)]
    Path("data/negatives.csv").write_text("\n".join(["user,item", *negatives]))
    study = {"data": {"ratings": "data/ratings.csv"}, "split": {"kind": "leave-out"}}
    study["evaluate"] = {"negatives": {"path": "data/negatives.csv"}}
    first = recbench.run(study | {"runs": [{"model": "popularity"}]}, out="out")
    assert scores(recbench.run("out/study.toml")) == scores(first)
    assert recbench.check("out").counts["fits"] == 1
    assert len(recbench.refit("out/runs/" + first["run"][0]).recommend("1", 5).items) == 5


def test_the_users_own_files_stay(project):
    own = {"study.toml": "# another", "requirements.txt": "mine", "mine.toml": STUDY}
    own["mine.toml"] = 'data = { ratings = "data/ratings.csv" }\nruns = [{ model = "user-mean" }]'
    for name, text in own.items():
        Path(name).write_text(text)
    first = recbench.run("mine.toml", out=".")
    assert {name: Path(name).read_text() for name in own} == own
    assert scores(recbench.run("study-as-run.toml")) == scores(first)
    assert "numpy==" in Path("requirements-as-run.txt").read_text()


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("https://me:p@ss/w@host/x", "https://<removed>@host/x"),
        ("https://TOKEN@host/x", "https://<removed>@host/x"),
        ("https://host/x?v=2&X-Amz-Signature=abc", "https://host/x?v=2&X-Amz-Signature=<removed>"),
        ({"storage_options": {"key": "a"}}, {"storage_options": {"key": "<removed>"}}),
        ({"hf_token": "a", "mask_token": "b"}, {"hf_token": "<removed>", "mask_token": "b"}),
        ("https://openreview.net/forum?id=abc", "https://openreview.net/forum?id=abc"),
        ("ndcg@10", "ndcg@10"),
    ],
)
def test_only_secrets_are_removed(given, kept):
    assert without_secrets(given) == kept


def test_the_file_holds_the_settings_and_names_those_that_it_cannot():
    solvers = [{"name": "als", "stop": {"max_steps": 3}}] * 9
    run = {"model": "x", "label": 'a,\n    "b"]', "solvers": solvers, "tune": {"c": ["[\n", "d,"]}}
    table = {"split": {"cut": date(2020, 1, 2)}, "runs": [run | {"params": {"a": float("inf")}}]}
    text, lost = toml_text(table)
    assert (tomllib.loads(text), lost) == (table, [])
    assert toml_text({"runs": [run | {"params": {"f": print}}]})[1] == ["runs.params.f"]
