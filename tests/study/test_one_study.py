"""A table never holds a fit or a score that was made under other settings."""

import shutil
from itertools import count
from pathlib import Path

import pytest

import recbench
from recbench import InputError
from recbench.saved.output import Output

pytestmark = pytest.mark.usefixtures("no_report")

BEFORE = """
model_seeds = [0, 1]
[data]
ratings = "plays.tsv"
[evaluate]
k = [5]
[stop]
max_steps = 2
[[runs]]
model = "popularity"
[[runs]]
label = "full"
model = "mf-implicit"
params = { rank = 2 }
tune = { confidence = [1, 2] }
[[runs]]
label = "less"
model = "mf-implicit"
ablation_of = "full"
params = { reg = 50 }
[[runs]]
model = "rp3beta"
sensitivity = { beta = [0, 1] }
"""
JOINT = """
datasets = [
  { name = "a", data = { ratings = "plays.tsv" } },
  { name = "b", data = { ratings = "plays.tsv" }, skip = ["rp3beta"] },
]
runs = [{ model = "popularity" }, { model = "rp3beta" }]
[evaluate]
k = [5]
"""
EDITS = {
    "negatives": ("k = [5]", "k = [5]\nnegatives = 20"),
    "cut-off": ("k = [5]", "k = [3]"),
    "parameter": ("rank = 2", "rank = 3"),
    "search": ("[1, 2]", "[30, 40]"),
    "model seeds": ("[0, 1]\n[data]", "[1, 2]\n[data]"),
    "study seed": ("[data]", "seed = 4\n[data]"),
    "stop": ("max_steps = 2", "max_steps = 3"),
    "label": ('model = "rp3beta"', 'model = "rp3beta"\nlabel = "walk"'),
    "sensitivity": ("beta = [0, 1]", "beta = [0.7]"),
    "split": ("[evaluate]", "[split]\ntest = 0.3\n[evaluate]"),
    "data": ('"plays.tsv"', '"plays.tsv"\nk_core = 2'),
}


def run(text, out, **options):
    Path("study.toml").write_text(text)
    return recbench.run("study.toml", out=out, **options)


def shown(out):
    """All that a report could show of an output folder: its captions, and each fit's numbers."""
    found = recbench.load_results(out)
    parts = found if isinstance(found, dict) else {"": found}
    captions, rows = {}, {}
    for name, results in parts.items():
        captions[name] = results.manifest.study, [fit.run for fit in results.planned]
        for fit in results.fits:
            rows[name, fit.run] = fit.params, fit.scores
            if (varied := results.table(fit.run, "sensitivity")) is not None:
                rows[name, fit.run, "sensitivity"] = varied["score"].tolist()
    return captions, rows


def is_part_of(found, whole):
    return found[0] == whole[0] and all(whole[1].get(key) == row for key, row in found[1].items())


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
def test_after_an_edit_only_leaves_no_row_of_the_earlier_study(folder, edit):
    after = BEFORE.replace(*EDITS[edit])
    run(BEFORE, "out")
    run(after, "whole")
    returned = run(after, "out", only="popularity")
    found, whole = shown("out"), shown("whole")
    assert is_part_of(found, whole) and found != whole
    results = recbench.load_results("out")
    assert returned["run"].tolist() == [fit.run for fit in results.fits]
    assert all(fit.status == "missing" for fit in results.planned if fit not in results.fits)
    run(after, "out")
    assert shown("out") == whole


@pytest.mark.slow
def test_only_runs_a_labels_ablations_and_keeps_the_rows_that_still_hold(folder):
    run(BEFORE, "out")
    after = BEFORE.replace(*EDITS["search"])
    run(after, "whole")
    run(after, "out", only="full")
    assert shown("out") == shown("whole")


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "edit"),
    [(BEFORE, "negatives"), (BEFORE, "search"), (BEFORE, "split"), (JOINT, "negatives")],
    ids=["negatives", "search", "split", "joint"],
)
def test_a_kill_at_any_write_of_a_rerun_leaves_one_study(folder, monkeypatch, before, edit):
    after, change = before.replace(*EDITS[edit]), Output.change
    run(before, "earlier")
    run(after, "whole")
    studies = shown("earlier"), shown("whole")
    for fatal in count():
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("earlier", "out")

        def killing(output, files, writes=count(), fatal=fatal):  # noqa: B008
            if next(writes) == fatal:
                raise Killed
            change(output, files)

        with monkeypatch.context() as patch:
            patch.setattr(Output, "change", killing)
            try:
                run(after, "out")
                break
            except Killed:
                pass
        try:
            assert any(is_part_of(shown("out"), study) for study in studies)
        except InputError as refusal:
            assert "run the study again" in str(refusal)
    assert fatal > 3 and shown("out") == studies[1]


def test_only_may_name_a_label_that_one_data_set_skips(folder):
    assert run(JOINT, "out", only="rp3beta")["dataset"].tolist() == ["a"]
    with pytest.raises(InputError, match="did you mean 'rp3beta'"):
        run(JOINT, "out", only="rp3bta")


def test_the_limit_on_fits_counts_all_data_sets(folder):
    search = '{ model = "rp3beta", tune = true, tuning = { trials = 10000, folds = 6 } }'
    study = JOINT.replace('{ model = "rp3beta" }', search).replace(', skip = ["rp3beta"]', "")
    with pytest.raises(InputError, match="120,004 fits"):
        run(study.replace("plays.tsv", "never-read.tsv"), "out", dry_run=True)
