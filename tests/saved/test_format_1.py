"""format-1/ was saved by the first release. Every later one must open it: never regenerate it."""

import json
import shutil
from pathlib import Path

import pytest

from recbench import load_model
from recbench.audit.compare import compare_outputs
from recbench.saved.fits import find_fit, fit_files
from recbench.saved.output import Output
from recbench.saved.results import load_results

SAVED = Path(__file__).parent / "format-1"
RUN = "mf-als-seed0"


def test_its_results_open():
    results = load_results(SAVED)
    assert results.fits == [find_fit(SAVED, RUN, "k1")]
    assert results.frame()["rmse"].tolist() == [0.9]
    assert results.tables(RUN).predictions["user"].tolist() == ["007", "NA"]
    assert compare_outputs(SAVED, SAVED).agrees


def test_its_model_answers():
    model = load_model(SAVED / "runs" / RUN)
    best = model.recommend("1", 3).items
    assert best["item"].tolist() == ["2", "3", "6"]
    assert best["score"].tolist() == pytest.approx([3.777833, 3.56186, 1.731899], abs=1e-6)
    assert model.similar("Alpha").items["item"].tolist() == ["2", "4", "3", "NA"]


def test_its_ledger_is_understood(tmp_path):
    with Output(shutil.copytree(SAVED, tmp_path / "out")) as output:
        output.change(dict.fromkeys(fit_files(RUN)))
        assert output.written() == ["manifest.json", "runs.csv"]
    assert not (output.path / "runs").exists()


# A fit for each kind of predictor, and what that release answered from it.
PREDICTORS = Path(__file__).parent / "format-1-predictors"
ANSWERS = json.loads((PREDICTORS / "answers.json").read_text())


@pytest.mark.parametrize("run", ANSWERS)
def test_every_kind_of_predictor_gives_its_first_answers(run):
    model, answers = load_model(PREDICTORS / "runs" / run), ANSWERS[run]
    found = {
        "recommend": model.recommend("2", 3).items,
        "friends": model.recommend(friends=["1", "3"], k=3).items,
        "similar": model.similar("2", 3).items,
    }
    if "predict" in answers:
        found["predict"] = model.predict([("1", "2"), ("5", "9")]).rename(
            columns={"prediction": "score"}
        )
        new_item = model.predict_new_item(["red"], ["1", "4"])["prediction"]
        assert new_item.tolist() == pytest.approx(answers["new_item"], abs=1e-5)
    for question, frame in found.items():
        items, scores = answers[question]
        assert frame["item"].tolist() == items
        assert frame["score"].tolist() == pytest.approx(scores, abs=1e-5)


def test_a_whole_study_opens():
    results = load_results(PREDICTORS)
    assert [fit.run for fit in results.fits] == list(ANSWERS)
    assert results.tables("mf-als-seed0").trials["reg"].tolist() == [0.1, 1]
