"""The folders format-2* were saved by release 0.2.0, and hold the answers that it gave.

Every later release must open them: never regenerate them.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import recbench
from recbench import load_model, load_results, registry
from recbench.audit.compare import compare_outputs

SAVED = Path(__file__).parent / "format-2"
ANSWERS = json.loads((SAVED / "answers.json").read_text())
# Files from `model.save`, and an output folder beside each study file. For the recipes, the limit
# on a saved model's size was lowered to 100 bytes.
KINDS = Path(__file__).parent / "format-2-kinds"
KIND_ANSWERS = json.loads((KINDS / "answers.json").read_text())
STUDIES = ["predictors", "recipes", "model-seeds", "held-out-users", "joint"]


def test_its_results_open():
    results = load_results(SAVED)
    assert [fit.run for fit in results.fits] == list(ANSWERS)
    tables = results.tables("mf-als-seed0")
    assert tables.trials["reg"].tolist() == [0.1, 1]
    assert set(tables.lists["rank"]) == {1, 2, 3} and set(tables.groups["by"]) == {"user", "item"}


@pytest.mark.parametrize("run", ANSWERS)
def test_every_kind_of_predictor_gives_its_first_answers(run):
    best, (items, scores) = load_model(SAVED / "runs" / run).recommend("2", 3).items, ANSWERS[run]
    assert best["item"].tolist() == items
    assert best["score"].tolist() == pytest.approx(scores, abs=1e-5)


@pytest.fixture
def own_plugin():
    yield KINDS / "own.py"
    for name in {"own", "own-store"}.intersection(registry.models.names()):
        registry.models.unregister(name)


@pytest.mark.parametrize("path", KIND_ANSWERS)
def test_every_kind_of_saved_model_gives_its_first_answers(path, own_plugin):
    answers = KIND_ANSWERS[path]
    model = load_model(KINDS / path, plugins=[own_plugin] if "own" in path else [])
    found = {
        "recommend": model.recommend(2, 3).items,
        "friends": model.recommend(friends=[2, 3], k=3).items,
        "similar": model.similar(2, 3).items,
    }
    if "history" in answers:
        found["history"] = model.recommend(history=[3, 5], k=3).items
    if "predict" in answers:
        found["predict"] = model.predict([(1, 2), (5, 9)]).rename(columns={"prediction": "score"})
    for question, frame in found.items():
        items, scores = answers[question]
        assert frame["item"].tolist() == items
        assert frame["score"].tolist() == pytest.approx(scores, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("study", STUDIES)
def test_every_kind_of_study_opens_with_its_scores(study):
    found, written = load_results(KINDS / study).frame(), pd.read_csv(KINDS / study / "runs.csv")
    assert found["run"].tolist() == written["run"].tolist()
    assert found["ndcg@3"].tolist() == pytest.approx(written["ndcg@3"].tolist(), nan_ok=True)
    assert compare_outputs(KINDS / study, KINDS / study).agrees


@pytest.mark.slow
@pytest.mark.parametrize("study", STUDIES)
def test_every_kind_of_folder_takes_a_report_and_a_new_run(study, tmp_path, own_plugin):
    out = shutil.copytree(KINDS, tmp_path / "copy") / study
    (out / "notes.txt").write_text("mine")
    recbench.write_report(out)
    assert (out / "report.html").exists()
    runs = recbench.run(out.with_suffix(".toml"), out=out)
    assert "failed" not in set(runs["status"])
    assert load_results(out).frame()["run"].tolist() == runs["run"].tolist()
    assert (out / "notes.txt").read_text() == "mine"
