import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench import load_model
from recbench.common.errors import InputError
from recbench.saved.fits import find_fit, run_names, save_fit
from recbench.saved.folder import FIT_FILES, TABLE_FILES
from recbench.saved.output import Output
from recbench.saved.records import FORMAT_VERSION, FitTables, TuningRecord
from recbench.saved.results import load_results

RUN = "mf-als-seed0"


def test_names_are_readable():
    triples = [("sSVD", "als", "seed0"), ("global-mean", "", "u1"), ("reg_0.1", "sgd", "")]
    assert run_names(triples) == ["ssvd-als-seed0", "global-mean-u1", "reg_0.1-sgd"]
    (name,) = run_names([("Café (no tags)", "sgd#2", "seed0")])
    assert re.fullmatch("cafe-no-tags-sgd-2-seed0-[0-9a-f]{6}", name)


@given(st.lists(st.text(max_size=300), unique_by=str.lower, max_size=6))
def test_names_are_safe_distinct_and_independent(labels):
    labels = {label.lower() for label in labels}
    labels |= {"..", "../x", "a b", "a/b", "a-b", "nul", "日本", "中国", "x" * 300, "x" * 301}
    triples = [(label, "", "") for label in sorted(labels)]
    names = run_names(triples)
    assert len(set(names)) == len(triples)
    assert all(re.fullmatch(r"[a-z0-9_][a-z0-9_.-]{0,160}(?<!\.)", name) for name in names)
    assert "nul" not in names
    assert names == [run_names([triple])[0] for triple in triples]


@pytest.mark.parametrize("other", [("MF", "als", "s"), ("mf-als", "", "s")])
def test_a_clash_is_refused(other):
    with pytest.raises(InputError, match="would share the folder runs/mf-als-s"):
        run_names([("mf", "als", "s"), other])


def test_records_and_tables_round_trip(make_output, make_record, tables):
    params = {"bandwidth": np.inf, "rank": np.int64(3), "reg": np.float32(0.5), "of": None}
    tuning = TuningRecord(
        metric="rmse", higher_is_better=False, method="", trials=1, seconds=1, best={"b": np.inf}
    )
    labels = ["NA", "007", "=x", "a\nb,\x1b"]
    names = run_names([(label, "als", "seed0") for label in labels])
    fits = [
        make_record(run, label=label, params=params, tuning=tuning, objective=np.inf)
        for run, label in zip(names, labels, strict=True)
    ]
    results = load_results(make_output("out", fits))
    assert results.fits == fits
    assert results.manifest.runs == names
    assert results.frame()["label"].tolist() == labels
    for name in TABLE_FILES:
        saved = getattr(results.tables(names[0]), name)
        pd.testing.assert_frame_equal(saved, getattr(tables, name), check_exact=True)


def test_runs_csv(make_output, make_record):
    scores = {"mrr@5": 0.5, "n_cold_item": 4, "ndcg@5": 0.25, "rmse": 0.9, "n_test": 9}
    fits = [
        make_record(
            "a", label="=x", steps=12, scores=scores, params={"b": np.inf}, notes=["p", "q"]
        ),
        make_record("b", label="NA", status="diverged", scores={}),
    ]
    assert (make_output("out", fits) / "runs.csv").read_text().splitlines() == [
        "run,label,model,solver,split,status,steps,objective,train_mse,prepare_seconds,"
        "fit_seconds,score_seconds,peak_mib,n_test,rmse,mae,rmse_warm,rmse_cold_item,rmse_cold_user,ndcg@5,"
        "mrr@5,n_cold_item,prepare_reused,time_limit,params,solver_params,cpu,threads,notes",
        "a,'=x,mf,als,seed0,converged,12,,,,,,,9,0.9,,,,,0.25,0.5,4,False,,"
        '"{""b"":""Infinity""}",{},,1,p; q',
        "b,NA,mf,als,seed0,diverged,,,,,,,,,,,,,,,,,False,,{},{},,1,",
    ]


def test_a_fit_is_found_by_its_run_and_key(run_dir, make_record):
    out = run_dir.parent.parent
    shutil.copytree(run_dir, out / "runs/copy")
    assert find_fit(out, RUN, "k1") == find_fit(out, RUN, None) == make_record()
    assert find_fit(out, RUN, "k2") is None
    assert find_fit(out, "absent", "k1") is None
    assert find_fit(out, "copy", "k1") is None


@pytest.mark.parametrize("name", FIT_FILES)
@pytest.mark.parametrize("fault", ["deleted", "cut", "flipped"])
def test_damage_is_noticed_and_rebuilt(run_dir, make_record, tables, model, name, fault):
    out, file = run_dir.parent.parent, run_dir / name
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    if fault == "deleted":
        file.unlink()
    else:
        file.write_bytes(data if fault == "flipped" else file.read_bytes()[:-1])
    assert find_fit(out, RUN, "k1") is None
    with pytest.raises(InputError, match="run the study again"):
        load_model(run_dir) if name.startswith("model") else load_results(out)
    with Output(out) as output:
        save_fit(output, make_record(), tables, model)
    assert find_fit(out, RUN, "k1") == make_record()


@pytest.mark.parametrize("name", [f"runs/{RUN}/fit.json", "manifest.json"])
@pytest.mark.slow
def test_a_flip_in_any_byte_of_a_record_is_noticed(run_dir, name):
    out = run_dir.parent.parent
    data = (out / name).read_bytes()
    for at in range(len(data)):
        (out / name).write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        with pytest.raises(InputError, match="run the study again"):
            load_results(out)


@pytest.mark.parametrize("name", [f"runs/{RUN}/fit.json", "manifest.json"])
def test_a_later_format_is_refused(run_dir, name):
    file = run_dir.parent.parent / name
    content = json.loads(file.read_text())
    assert content["format_version"] == FORMAT_VERSION
    file.write_text(json.dumps(content | {"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="newer recbench"):
        load_results(run_dir.parent.parent)


def test_fits_of_an_interrupted_run_are_not_mixed_with_the_old_index(run_dir, make_record):
    with Output(run_dir.parent.parent) as output:
        save_fit(output, make_record(key="other data"), FitTables(), None)
    with pytest.raises(InputError, match="interrupted"):
        load_results(output.path)


def test_the_users_file_outlives_a_refit(run_dir, make_record):
    (run_dir / "notes.txt").write_text("mine")
    with Output(run_dir.parent.parent) as output:
        save_fit(output, make_record(status="diverged"), FitTables(), None)
    assert sorted(path.name for path in run_dir.iterdir()) == ["fit.json", "notes.txt"]
    assert (run_dir / "notes.txt").read_text() == "mine"
