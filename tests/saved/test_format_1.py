"""format-1/ was saved by the first release. Every later one must open it: never regenerate it."""

import shutil
from pathlib import Path

import pytest

from recbench.saved.check import compare_outputs
from recbench.saved.fits import find_fit, fit_files
from recbench.saved.model import load_model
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
