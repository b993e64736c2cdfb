import io
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from recbench.audit.compare import DEFAULT_TOLERANCE
from recbench.cli import app
from recbench.common.errors import InputError


def run(*arguments, status=0):
    result = CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "160"}
    )
    assert result.exit_code == status, result.output
    return result.stdout


def read_csv(source):
    return pd.read_csv(source, dtype={"user": str, "item": str}, keep_default_na=False)


def test_users_text_stays_text_in_the_terminal(run_dir):
    shown = run("recommend", run_dir, "--user", "cold")
    for text in ("[bold]Beta[/bold]", "=SUM(A1)", "マリス", "<script>\\x1b[2J", "rock (4)"):
        assert text in shown
    assert "Nearest to <script>\\x1b[2J (item 007) by factors" in run(
        "similar", run_dir, "--item", "007"
    )
    assert "*rock, *j-rock, =live" in run("similar", run_dir, "--item", "Alpha")


def test_json_is_a_list_of_objects(run_dir, model):
    listed = json.loads(run("recommend", run_dir, "--friends", "1, NA", "--json"))
    assert listed == model.recommend(friends=["1", "NA"]).items.to_dict("records")
    (nearest,) = json.loads(run("similar", run_dir, "--tags", "rhythm, blues", "--json"))
    assert (nearest["item"], nearest["shared_tags"]) == ("5", ["rhythm, blues"])


@pytest.mark.parametrize("name", ["lists.csv", "lists.parquet"])
def test_batch_export_writes_only_a_new_file(run_dir, model, tmp_path, name, monkeypatch):
    monkeypatch.setattr("recbench.serving.all_lists._ROWS_PER_BLOCK", 16)
    file = tmp_path / name
    assert "Wrote 24 rows" in run("recommend", run_dir, "--all", "--out", file)
    written = read_csv(file) if name.endswith("csv") else pd.read_parquet(file)
    expected = pd.concat(model.recommend_all(), ignore_index=True)
    pd.testing.assert_frame_equal(written.drop(columns="name"), expected.drop(columns="name"))
    assert ("'=SUM(A1)" if name.endswith("csv") else "=SUM(A1)") in set(written["name"])

    file.write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        run("recommend", run_dir, "--all", "--out", file)
    assert file.read_text() == "mine"
    assert sorted(path.name for path in tmp_path.iterdir()) == [name, "out"]


@pytest.mark.parametrize(
    "text", ["user,item\nNA,007\n1,NA\nNA,007\n", "NA\t007\n1\tNA\nNA\t007\n"], ids=["csv", "tsv"]
)
def test_predict_keeps_the_files_order(run_dir, model, tmp_path, text):
    (tmp_path / "pairs.txt").write_text(text)
    found = read_csv(io.StringIO(run("predict", run_dir, tmp_path / "pairs.txt")))
    expected = model.predict([("NA", "007"), ("1", "NA"), ("NA", "007")])
    pd.testing.assert_frame_equal(found, expected)


def test_predict_for_newcomers(run_dir, model):
    found = json.loads(run("predict", run_dir, "--tags", "rock,jazz", "--json"))
    assert found == model.predict_new_item(["rock", "jazz"]).to_dict("records")
    found = json.loads(run("predict", run_dir, "--friends", "1", "--friends", "NA", "--json"))
    assert found == model.predict_new_user(["1", "NA"]).to_dict("records")


@pytest.mark.parametrize(
    "arguments", [["recommend"], ["recommend", "--all", "--user", "1"], ["similar"], ["predict"]]
)
def test_one_question_at_a_time(run_dir, arguments):
    with pytest.raises(InputError, match="exactly one of"):
        run(*arguments, run_dir)


def test_check_exits_1_on_disagreement(make_output, make_record):
    expected = make_output("expected", [make_record()])
    out = make_output("out", [make_record(scores={"n_test": 2000, "rmse": 0.95})])
    for folder in (out / "runs", out / ".recbench", expected / "runs", expected / ".recbench"):
        shutil.rmtree(folder)
    assert "rmse is 0.95, expected 0.9" in run("check", out, expected, status=1)
    assert "scores in runs.csv agree" in run("check", out, expected, "--tolerance", 0.1)
    assert str(DEFAULT_TOLERANCE) in run("check", "--help")


def test_the_commands_load_without_the_numeric_stack():
    code = "import sys, recbench.cli.serving; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_candidates_come_from_the_option_and_the_file(run_dir, model, tmp_path):
    (tmp_path / "items.txt").write_text("NA\r\n\r\n007\r\n")
    among = ["--candidates", "1,2", "--candidates-file", tmp_path / "items.txt", "--json"]
    listed = json.loads(run("recommend", run_dir, "--user", "1", *among))
    assert {row["item"] for row in listed} == {"2", "NA", "007"}
    listed = json.loads(run("recommend", run_dir, "--all", *among))
    assert {row["item"] for row in listed} == {"1", "2", "NA", "007"}


def test_a_models_own_file_gives_raw_scores(model, tmp_path):
    model.save(tmp_path / "model")
    (tmp_path / "pairs.csv").write_text("user,item\n1,NA\n")
    (row,) = json.loads(
        run("predict", tmp_path / "model", tmp_path / "pairs.csv", "--scores", "--json")
    )
    assert row["score"] == pytest.approx(model.scores("1")["NA"])


@pytest.mark.parametrize("question", [["recommend", "--user", "1"], ["similar", "--item", "1"]])
@pytest.mark.slow
def test_one_list_of_a_factor_model_loads_no_slow_library(run_dir, question):
    code = (
        "import sys, scipy.sparse\n"  # whose older versions import scipy.linalg themselves
        "slow = {'numba', 'dask', 'zarr', 'scipy.linalg', 'pandas'} - set(sys.modules)\n"
        "from recbench.cli import main\ntry:\n    main()\nfinally:\n"
        "    print(slow & set(sys.modules))"
    )
    line = [sys.executable, "-c", code, *question, run_dir]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.endswith("set()\n"), done.stdout + done.stderr
