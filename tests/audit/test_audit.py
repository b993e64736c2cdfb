import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbench
from recbench import registry
from recbench.saved.json_files import file_checksum, seal

pytestmark = pytest.mark.usefixtures("no_figures")

EASE, BASELINE = "runs/ease-seed0", "runs/baseline-seed0"
SAVED = Path(__file__).parents[1] / "saved"
PLUGIN = """
import pathlib
import recbench

pathlib.Path("ran").touch()

@recbench.registry.metrics.register("first")
class First(recbench.RankingMetric):
    def per_user(self, lists):
        return lists.hits[:, 0]
"""


def study(reg=5, **more):
    runs = [{"model": "baseline"}, {"model": "ease", "params": {"reg": reg}}]
    return {"data": {"ratings": "data/ratings.csv"}, "evaluate": {"k": [5]}, "runs": runs} | more


@pytest.fixture
def out(project, tmp_path_factory):
    """A copy of one finished study, which is run only once."""
    if not (kept := tmp_path_factory.getbasetemp() / "audited").exists():
        recbench.run(study(), out="out")
        shutil.copytree("out", kept)
    return shutil.copytree(kept, project / "out", dirs_exist_ok=True)


def edit_json(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_bytes(seal({key: value for key, value in content.items() if key != "sha256"}))


def rewrite_hashes(out):
    for path in out.glob("runs/*/fit.json"):
        found = {file.name: file_checksum(file) for file in path.parent.iterdir() if file != path}
        edit_json(path, lambda content, found=found: content.update(files=found))
    files = {
        f.relative_to(out).as_posix(): [file_checksum(f)] * 2 for f in out.glob("[!.]*/**/*.*")
    }
    (out / ".recbench/ledger.jsonl").write_text(json.dumps({"format_version": 2, "files": files}))


def edit_text(name, old, new):
    return lambda out: (out / name).write_text((out / name).read_text().replace(old, new, 1))


def edit_table(name, column, change):
    def edit(out):
        table = pd.read_parquet(out / name)
        values = table[column].to_numpy().copy()
        table[column] = pd.Series(change(values), dtype=table[column].dtype)
        table.to_parquet(out / name)

    return edit


def edit_model(out):
    with np.load(out / BASELINE / "model.npz") as saved:
        arrays = {name: a * 1.1 if a.dtype.kind == "f" else a for name, a in saved.items()}
    np.savez(out / BASELINE / "model.npz", **arrays)


def edit_score(column):
    def change(content):
        content["fit"]["scores"][column] += 0.01

    return lambda out: edit_json(out / EASE / "fit.json", change)


def remove(name):
    return lambda out: shutil.rmtree(out / name) if (out / name).is_dir() else (out / name).unlink()


def first_two_swapped(values):
    return [values[1], values[0], *values[2:]]


HARMS = {
    "tables/topk.tex": edit_text("tables/topk.tex", "0.", "9."),
    "tables/topk.csv": remove("tables/topk.csv"),
    "runs.csv": edit_text("runs.csv", ",0.", ",9."),
    f"{EASE}: fit.json has ndcg@5": edit_score("ndcg@5"),
    f"{EASE}: fit.json has coverage@5": edit_score("coverage@5"),
    f"{EASE}: lists.parquet": edit_table(f"{EASE}/lists.parquet", "item", first_two_swapped),
    f"{EASE}/lists.parquet": remove(f"{EASE}/lists.parquet"),
    f"{EASE}: users.parquet": edit_table(f"{EASE}/users.parquet", "ndcg@5:sum", np.flip),
    f"{EASE}: groups.csv": edit_text(f"{EASE}/groups.csv", ",0.", ",9."),
    "predictions.parquet": edit_table(f"{BASELINE}/predictions.parquet", "value", np.flip),
    "model.npz": edit_model,
    f"{EASE}/model.npz": remove(f"{EASE}/model.npz"),
    EASE: remove(EASE),
}


def test_an_untouched_folder_passes_and_stays_as_it_is(out):
    before = {file: file.stat().st_mtime_ns for file in out.rglob("*")}
    found = recbench.check(out)
    assert (found.problems, found.unchecked) == ([], [])
    assert found.counts["fits"] == found.counts["models"] == 2 and found.counts["tables"] > 9
    assert before == {file: file.stat().st_mtime_ns for file in out.rglob("*")}


@pytest.mark.slow
@pytest.mark.parametrize("named", HARMS)
def test_a_change_is_named_though_the_hashes_match(out, named):
    HARMS[named](out)
    rewrite_hashes(out)
    assert any(named in problem for problem in recbench.check(out).problems)


@pytest.mark.parametrize("name", ["report.html", "study.toml", "manifest.json", f"{EASE}/fit.json"])
def test_a_file_that_does_not_match_its_hash_is_named(out, name):
    (out / name).write_bytes((out / name).read_bytes() + b"\n")
    assert recbench.check(out).problems == [f"{name} has been changed"]


def test_without_the_data_it_says_so_and_still_finds_a_changed_list(out):
    Path("data").rename("elsewhere")
    (line,) = recbench.check(out).unchecked
    assert "test rows" in line and "ratings.csv" in line and "--data" in line
    assert recbench.check(out, data="elsewhere").counts["fits"] == 2
    HARMS[f"{EASE}: lists.parquet"](out)
    rewrite_hashes(out)
    assert "lists.parquet is not what model.npz ranks" in recbench.check(out).problems[0]


@pytest.mark.slow
def test_no_code_is_run_unasked(project):
    Path("mine.py").write_text(PLUGIN)
    recbench.run(study(plugins=["mine.py"], evaluate={"k": [5], "metrics": ["first"]}), out="out")
    Path("ran").unlink()
    registry.metrics.unregister("first")
    found = recbench.check("out")
    assert found.passed and found.counts["fits"] == 2 and "first" in found.unchecked[0]
    assert recbench.refit(f"out/{EASE}").name == "ease"
    assert not Path("ran").exists()
    assert not recbench.check("out", plugins="out/plugins/mine.py").unchecked


def test_a_trimmed_or_earlier_folder_is_not_said_to_pass(out):
    for name in ("runs", ".recbench", "report.html"):
        remove(name)(out)
    for folder in (out, SAVED / "format-2"):
        found = recbench.check(folder)
        assert found.unchecked and "passes" not in found.verdict


@pytest.mark.parametrize("harm", [HARMS["tables/topk.tex"], remove("runs")])
def test_outputs_do_not_agree_if_one_is_not_whole(out, harm):
    shutil.copytree(out, "copy")
    assert recbench.check("copy", out).verdict.startswith("The outputs agree")
    harm(Path("copy"))
    found = recbench.check("copy", out)
    assert not found.passed and "agree" not in found.verdict


@pytest.mark.slow
def test_a_comparison_names_the_settings_that_differ(out):
    recbench.run(study(reg=5.001, seed=0), out="other")
    found = recbench.check("other", out)
    assert found.settings == ["ease: reg is 5.001, expected 5.0"]
    assert "settings differ" in found.verdict


@pytest.mark.slow
def test_a_joint_folder_is_audited_by_data_set(project):
    splits = {"a": {"kind": "held-out-users"}, "b": {"kind": "leave-out"}}
    datasets = [{"name": n, "data": study()["data"], "split": s} for n, s in splits.items()]
    datasets[1]["evaluate"] = {"negatives": 9}
    joint = {"datasets": datasets, "evaluate": {"k": [5]}, "runs": study()["runs"][1:]}
    recbench.run(joint, out="out")
    found = recbench.check("out")
    assert (found.problems, found.unchecked, found.counts["models"]) == ([], [], 2)
    edit_text("tables/main.tex", "0.", "9.")(Path("out"))
    edit_table(f"b/{EASE}/lists.parquet", "item", first_two_swapped)(Path("out"))
    rewrite_hashes(Path("out/b"))
    problems = "\n".join(recbench.check("out").problems)
    assert "tables/main.tex" in problems and f"b/{EASE}: lists.parquet" in problems
