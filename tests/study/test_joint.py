"""Studies with `[[datasets]]`, and `[report]`."""

import shutil

import pandas as pd
import pytest

import recbench
from recbench.audit.compare import compare_outputs
from recbench.common.errors import InputError
from recbench.study.file.source import open_study
from recbench.study.listener import Listener
from recbench.study.planning.protocol import check_report

SMALL = {"name": "synthetic", "options": {"users": 40, "items": 60}}
RUNS = [{"model": "popularity"}, {"label": "knn", "model": "user-knn"}]


def joint(second=(), runs=RUNS, **top):
    datasets = [
        {"name": "Own data", "data": {"ratings": "plays.tsv"}},
        {"name": "b", "data": SMALL, **dict(second)},
    ]
    return {"name": "j", "evaluate": {"k": [5]}, "datasets": datasets, "runs": runs, **top}


class Counter(Listener):
    fits = 0

    def finished(self, fit):
        self.fits += 1


def test_a_data_sets_keys_override_those_of_the_runs():
    run = {"model": "gf-cf", "params": {"rank": 8}, "tune": {"alpha": [0.1, 0.2]}}
    figures = {"source": "Doe", "ndcg@5": 0.1}
    runs = [run, {"label": "one", "published": {"c": figures}}, {"label": "other"}]
    datasets = [
        {"name": "toy"},
        {"name": "b", "data": SMALL, "params": {"gf-cf": {"alpha": 0.5}}, "split": {"test": 0.1}},
        {"name": "c", "data": SMALL, "tune": {"gf-cf": {"rank": [2, 4]}}, "evaluate": {"k": 3}},
    ]
    datasets[1]["published"] = {"other": figures}
    study = joint(runs=runs, datasets=datasets, split={"seeds": [1, 2]})
    toy, b, c = (part.spec for part in open_study(study).parts.values())
    assert [(spec.runs[0].params, spec.runs[0].tune) for spec in (toy, b, c)] == [
        ({"rank": 8}, {"alpha": [0.1, 0.2]}),
        ({"rank": 8, "alpha": 0.5}, {}),
        ({}, {"rank": [2, 4]}),
    ]
    assert [[run.name for run in spec.runs[1:]] for spec in (toy, b, c)] == [[], ["other"], ["one"]]
    assert (toy.data.name, toy.split, b.split) == ("toy", {"seeds": [1, 2]}, {"test": 0.1})
    assert (b.evaluate.k, c.evaluate.k) == ([5], [3])


def test_a_skipped_run_leaves_only_its_published_figures():
    figures = {"knn": {"source": "Doe", "ndcg@5": 0.1}}
    runs = [*RUNS, {"model": "ease"}]
    study = joint({"skip": ["knn", "ease"], "published": figures}, runs)
    first, second = ([run.model for run in p.spec.runs] for p in open_study(study).parts.values())
    assert (first, second) == (["popularity", "user-knn", "ease"], ["popularity", None])


@pytest.mark.slow
def test_one_run_gives_ordinary_folders_and_a_joint_report(folder):
    study, out = joint(report={"highlight": "knn", "metrics": ["ndcg@5"]}), folder / "out"
    assert (
        recbench.run(study, out=out, dry_run=True)["dataset"].tolist()
        == ["Own data"] * 2 + ["b"] * 2
    )
    assert not out.exists()
    runs = recbench.run(study, out=out)
    alone = recbench.run({"data": SMALL, "evaluate": {"k": [5]}, "runs": RUNS})
    assert runs.query("dataset == 'b'")["ndcg@5"].tolist() == alone["ndcg@5"].tolist()
    results = recbench.load_results(out)
    assert list(results) == ["Own data", "b"]
    pd.testing.assert_frame_equal(results.frame(), runs)
    main = pd.read_csv(out / "tables/main.csv")
    assert main["b/ndcg@5"][:2].tolist() == pytest.approx(alone["ndcg@5"].tolist())
    assert 'href="Own%20data/report.html"' in (out / "report.html").read_text("utf-8")
    assert r"\label{tab:j:main}" in (out / "tables/main.tex").read_text("utf-8")
    assert r"\label{tab:j-b:topk}" in (out / "b/tables/topk.tex").read_text("utf-8")

    before = (out / "tables/main.tex").read_bytes()
    shutil.rmtree(out / "tables")
    recbench.write_report(out)
    assert (out / "tables/main.tex").read_bytes() == before


def test_only_and_a_new_report_refit_nothing_else(folder, no_report):
    counter = Counter()
    assert len(recbench.run(joint(), out="out", only="knn", listener=counter)) == counter.fits == 2
    assert len(recbench.run(joint(report={"decimals": 2}), out="out", listener=counter)) == 4
    assert counter.fits == 4


@pytest.mark.slow
def test_check_compares_each_data_set(folder, no_report):
    recbench.run(joint(), out="a")
    recbench.run(joint({"params": {"knn": {"neighbors": 1}}}), out="b")
    same = compare_outputs("a", "a")
    assert (same.agrees, same.fits) == (True, 4)
    problems = compare_outputs("a", "b").problems
    assert problems
    assert all(problem.startswith("b: knn") for problem in problems)
    with pytest.raises(InputError, match="holds several data sets"):
        compare_outputs("a", "b/b")


def test_a_folder_changes_between_single_and_joint_without_loss(folder, no_report):
    single = {"data": SMALL, "runs": [{"model": "user-mean"}]}
    recbench.run(single, out="out")
    recbench.run(joint(), out="out")
    assert recbench.load_results("out/set-aside/1").fits[0].label == "user-mean"
    assert list(recbench.load_results("out")) == ["Own data", "b"]
    recbench.run(single, out="out")
    assert len(recbench.load_results("out").fits) == 1
    assert len(recbench.load_results("out/b").fits) == 2


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (joint({"data": {"ratings": "gone.csv"}}), "data set 'b': .*gone.csv"),
        (joint({"data": SMALL | {"kcore": 2}}), "data set 'b': .*data: unknown key 'kcore'"),
        (joint({"split": {"test": 2}}), r"data set 'b': .*\[split\]: test"),
        (joint({"parms": {}}), "datasets #2: unknown key 'parms'"),
        (joint({"params": {"kn": {}}}), "data set 'b': params: unknown label 'kn'"),
        (joint({"params": {"knn": {"neighbors": -1}}}), "data set 'b': run 'knn': params: neigh"),
        (joint({"tune": {"knn": {"nope": [1]}}}), "data set 'b': run 'knn': tune: unknown"),
        (joint({"published": {"knn": {"ndcg@5": 0.1}}}), "'b': published: 'knn': source"),
        (joint({"report": {"metrics": ["ndcg@7"]}}), r"'b': report.metrics: .* k = \[5, 7\]"),
        (joint({"skip": ["knn", "popularity"]}), "'b': every run is skipped"),
        (joint({"name": "OWN DATA"}), "would share a folder"),
        (joint(data=SMALL), "not both"),
        (joint(datasets=[]), r"one \[\[datasets\]\] table or more"),
        (joint(stop={"second": 1}), "^study.toml: stop: unknown key"),
        (joint(runs=[*RUNS, {"label": "x"}]), "'x' needs a `model`"),
        (joint(runs=RUNS * 2), "runs are labelled 'popularity'"),
        (joint(runs=[RUNS[0] | {"published": {"source": "Doe"}}]), "say which data set"),
        (joint(runs=[RUNS[0] | {"published": {"bb": {}}}]), "unknown data set 'bb'"),
        *((joint({"name": name}), "is reserved") for name in ("tables", "Report.html", "nul")),
        *(
            (joint({"name": n}), "cannot name a folder")
            for n in ("..", "../x", "/x", "a\\b", "a\n")
        ),
    ],
)
def test_a_mistake_in_any_section_is_named_before_the_first_fit(folder, study, message):
    with pytest.raises(InputError, match=message):
        recbench.run(study, out="out")
    assert not (folder / "out").exists()


def test_a_link_or_a_file_in_the_way_stops_the_run_before_its_first_fit(folder):
    counter = Counter()
    for name in ("out", "elsewhere"):
        (folder / name).mkdir()
    (folder / "out/b").symlink_to(folder / "elsewhere")
    with pytest.raises(InputError, match="is a link"):
        recbench.run(joint(), out="out", listener=counter)
    (folder / "out/b").unlink()
    (folder / "out/b").mkdir()
    (folder / "out/b/report.html").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        recbench.run(joint(), out="out", listener=counter)
    assert not counter.fits
    assert not list((folder / "elsewhere").iterdir())


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ({"metrics": ["ndgc@5"]}, "did you mean 'ndcg@5'"),
        ({"highlight": "kn"}, "did you mean 'knn'"),
        ({"highlight": "less"}, "is an ablation"),
    ],
)
def test_report_names_only_what_the_study_has(report, message):
    runs = [*RUNS, {"label": "less", "model": "user-knn", "ablation_of": "knn"}]
    study = {"data": SMALL, "evaluate": {"k": [5]}, "runs": runs, "report": report}
    with pytest.raises(InputError, match=message):
        recbench.run(study, dry_run=True)


def test_split_and_describe_take_each_data_set(folder):
    written = recbench.export_splits(joint(), "splits")
    assert {path.parts[1] for path in written} == {"Own data", "b"}
    assert len(recbench.describe(joint(), dataset="b").dataset.users) == 40
    with pytest.raises(InputError, match="several data sets"):
        recbench.describe(joint())


def test_the_shipped_paper_study_is_short_and_sound():
    from recbench.study.file.shipped_studies import shipped_studies
    from recbench.study.planning.runs import plan_runs

    assert len(shipped_studies()["paper"].read_text("utf-8").splitlines()) < 60
    parts = open_study("paper").parts.values()
    assert len(parts) == 3
    for part in parts:
        check_report(part.spec)
        runs = plan_runs(part.spec, part.base)
        assert part.split_kind.describe()
        assert sum(run.parent is not None for run in runs) == 2
        budgets = [run.trials for run in runs if run.trials]
        assert budgets == budgets[:1] * 9  # eight baselines and the highlighted model
