import json

import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import recbench
from recbench import InputError

pytestmark = pytest.mark.usefixtures("no_report")

ALL_MODELS = """
[evaluate]
k = [5]
[[runs]]
model = "baseline"
[[runs]]
model = "mf-residual"
params = { rank = 3 }
[[runs]]
model = "smoother"
[[runs]]
model = "ssvd"
tune = { item_bandwidth = [1, inf] }
[[runs]]
model = "ssvd-residual"
params = { rank = 5 }
[[runs]]
model = "item-knn"
tuning = { folds = 2, trials = 3 }
tune = { shrinkage = { low = 0.1, high = 10, log = true } }
"""


@pytest.mark.slow
def test_test_values_change_no_prediction_and_no_choice(folder, study, predictions):
    path = study(ALL_MODELS)
    before = recbench.run(path, out="before")
    test = pd.read_parquet("before/runs/baseline-seed0/predictions.parquet")
    plays = pd.read_csv("plays.tsv", sep="\t")
    held_out = pd.MultiIndex.from_frame(plays[["userID", "artistID"]].astype(str)).isin(
        pd.MultiIndex.from_frame(test[["user", "item"]].astype(str))
    )
    plays.loc[held_out, "weight"] = np.random.default_rng(0).integers(1, 10**9, held_out.sum())
    plays.to_csv("plays.tsv", sep="\t", index=False)
    after = recbench.run(path, out="after", cache="other-cache")
    assert (after["rmse"] > 2 * before["rmse"]).all()
    assert after["params"].tolist() == before["params"].tolist()
    pd.testing.assert_frame_equal(predictions(folder / "before"), predictions(folder / "after"))


@pytest.mark.slow
def test_results_do_not_depend_on_block_size_or_workers(folder, study, predictions):
    recbench.run(study(ALL_MODELS), out="whole", workers=1)
    recbench.run(study(ALL_MODELS, top="block_size = 100"), out="cut", workers=3)
    np.testing.assert_allclose(
        predictions(folder / "whole"), predictions(folder / "cut"), atol=2e-4
    )
    assert not list((folder / "cache/scratch").iterdir())


def test_solvers_agree_on_the_demo_where_rank_one_does_not():
    data = {"name": "synthetic", "options": {"users": 60, "items": 150}}
    fast = ["sgd", "vectorized", "als"]  # the loop equals sgd, which tests/solvers shows
    runs = [
        {"model": "mf", "solvers": fast, "params": {"rank": 5}},
        {"model": "ssvd", "solvers": [*fast, "svd"], "params": {"rank": 5}},
        {"model": "mf", "label": "mf 1", "params": {"rank": 1}},
        {"model": "ssvd", "label": "ssvd 1", "params": {"rank": 1}},
    ]
    table = recbench.run({"data": data, "runs": runs}).set_index(["label", "solver"])
    gap = table["objective"] / table.groupby("model")["objective"].transform("min") - 1
    assert (table["status"] == "converged").all()
    assert gap[["mf", "ssvd"]].max() < 0.02 < gap[["mf 1", "ssvd 1"]].min()
    assert abs(gap["ssvd", "als"] - gap["ssvd", "svd"]) < 0.001


def test_a_large_mean_does_not_spoil_ssvds_defaults(folder):
    ratings = pd.read_csv("plays.tsv", sep="\t").set_axis(["user", "item", "value"], axis=1)
    errors = []
    for mean in (0, 2000):
        data = {"ratings": ratings.assign(value=np.log(ratings["value"]) + mean)}
        errors.append(recbench.run({"data": data, "runs": [{"model": "ssvd"}]})["rmse"].item())
    assert errors[1] == pytest.approx(errors[0], rel=0.01)


def test_a_diverged_fit_has_no_score_and_the_others_go_on(study):
    runs = '[[runs]]\nmodel = "mf"\nsolvers = [{ name = "sgd", learning_rate = 5 }, "als"]'
    table = recbench.run(study(runs))
    assert table["status"].tolist() == ["diverged", "converged"]
    assert table["rmse"].isna().tolist() == [True, False]


def test_on_noise_a_residual_model_falls_back_to_the_baseline_or_stays_close():
    generator = np.random.default_rng(0)
    user, item = np.nonzero(generator.random((80, 80)) < 0.3)
    frame = pd.DataFrame({"user": user, "item": item, "rating": generator.normal(size=len(user))})
    runs = [{"model": name} for name in ("baseline", "mf-residual", "ssvd-residual")]
    table = recbench.run({"data": {"ratings": frame}, "runs": runs})
    fell_back = table[table["notes"].str.contains("predicts the baseline")]
    assert fell_back["rmse"].tolist() == pytest.approx([table["rmse"][0]], abs=1e-6)
    assert (table["rmse"] <= 1.005 * table["rmse"][0]).all()


def test_tuning_keeps_every_trial_is_shared_by_solvers_and_flags_an_edge(folder, study):
    runs = '[[runs]]\nmodel = "mf"\nsolvers = ["als", "sgd"]\ntune = { reg = [3, 30] }'
    recbench.run(study(runs), out="out")
    als, sgd = recbench.load_results("out").fits
    assert als.params["reg"] == sgd.params["reg"] == 3
    assert als.tuning.on_edge == ["reg"]
    assert pd.read_csv(folder / "out/runs" / als.run / "trials.csv")["reg"].tolist() == [3, 30]


def test_tuning_builds_each_store_once(study, monkeypatch):
    from recbench.blocks.workspace import Workspace

    built, build = [], Workspace._build
    monkeypatch.setattr(
        Workspace, "_build", lambda s, role, *a: built.append(role) or build(s, role, *a)
    )
    runs = '[[runs]]\nmodel = "ssvd"\ntune = { reg = [1, 2, 3], item_bandwidth = [1, 2] }'
    recbench.run(study(runs))
    # Once inside the training rows (y for each bandwidth), and once on all of them.
    assert (built.count("item-distance"), built.count("smoothed")) == (2, 3)


def test_a_validation_file_decides_the_tuning(folder):
    cells = [(u, i, 1 + u % 3 + i % 2) for u in range(12) for i in range(12)]
    frame = pd.DataFrame(cells, columns=["user", "item", "rating"])
    part = (frame["user"] + frame["item"] * 5) % 7
    fold = {"train": frame[part > 1], "validation": frame[part == 1], "test": frame[part == 0]}
    runs = [{"model": "baseline", "tune": {"user_ridge": [0.01, 100]}}]
    recbench.run({"split": {"kind": "given", "folds": [fold]}, "runs": runs}, out="out")
    (fit,) = recbench.load_results("out").fits
    assert (fit.tuning.method, fit.tuning.best) == (
        "the fold's validation file",
        {"user_ridge": 0.01},
    )


def test_validation_items_are_masked_in_test_lists_and_in_recommend(folder):
    def pairs(*cells):
        return pd.DataFrame(cells, columns=["user", "item"])

    train = pairs((1, 1), (2, 1), (3, 1), (2, 2), (3, 2), (3, 3), (4, 1))
    fold = {"train": train, "validation": pairs((1, 2)), "test": pairs((1, 3))}
    study = {"split": {"kind": "given", "folds": [fold]}, "evaluate": {"k": [1]}}
    runs = recbench.run(study | {"runs": [{"model": "popularity"}]}, out="out")
    assert runs["ndcg@1"][0] == 1
    assert (
        recbench.load_model(f"out/runs/{runs['run'][0]}").recommend(1).items["item"].item() == "3"
    )


def test_every_model_gives_a_cold_user_with_tied_scores_the_popularity_order(folder):
    names = ["popularity", "mf", "mf-implicit", "item-knn", "ease", "global-mean"]
    study = {"data": {"ratings": "plays.tsv"}, "split": {"kind": "cold-user"}}
    study |= {"evaluate": {"k": [10]}, "runs": [{"model": name} for name in names]}
    runs = recbench.run(study, out="out")
    assert runs["ndcg@10_cold_user"].tolist() == [runs["ndcg@10"][0]] * len(names)
    user = recbench.load_results("out").table(runs["run"][0], "lists")["user"][0]
    served = [recbench.load_model(f"out/runs/{run}").recommend(user).items for run in runs["run"]]
    assert all(items["item"].equals(served[0]["item"]) for items in served)


def test_matrices_are_lazy_and_give_the_smoothers_predictions(folder, study):
    path = study('[[runs]]\nmodel = "smoother"\n', top="block_size = 64")
    recbench.run(path, out="out")
    found = recbench.matrices(path)
    assert isinstance(found.y, dask.array.Array)
    similarity, distance = found.similarity.compute(), found.distance.compute()
    assert (np.isnan(distance) == (similarity == 0)).all()
    y = pd.DataFrame(found.y.compute(), found.users, found.items).stack()
    scored = pd.read_parquet(folder / "out/runs/smoother-seed0/predictions.parquet")
    stored = y[list(zip(scored["user"], scored["item"], strict=True))].to_numpy()
    np.testing.assert_allclose(stored, scored["prediction"], atol=1e-5)


def test_a_saved_knn_model_gives_the_scored_predictions(folder, study):
    recbench.run(study('[[runs]]\nmodel = "item-knn"'), out="out")
    scored = pd.read_parquet(folder / "out/runs/item-knn-seed0/predictions.parquet")
    model = recbench.load_model("out/runs/item-knn-seed0")
    again = model.predict(scored[["user", "item"]].astype(str))
    np.testing.assert_allclose(again["prediction"], scored["prediction"], atol=1e-5)


@pytest.mark.slow
def test_a_bare_file_gets_a_study_that_can_be_run_again(folder):
    first = recbench.run("plays.tsv", out="results/a")
    assert {"baseline", "ssvd-residual", "mf-implicit"} <= set(first["model"])
    assert recbench.run("results/a/study.toml", out="results/a", dry_run=True).empty
    edited = (folder / "results/a/study.toml").read_text() + "# mine\n"
    (folder / "results/a/study.toml").write_text(edited)
    recbench.run("plays.tsv", out="results/a")
    assert (folder / "results/a/study.toml").read_text() == edited
    assert str(folder) not in (folder / "results/a/manifest.json").read_text()


def test_implicit_data_in_memory_is_ranked_not_rated():
    cells = sparse.random_array((30, 40), density=0.3, rng=0).tocoo()
    table = recbench.run(pd.DataFrame({"user": cells.row, "item": cells.col}))
    assert set(table["model"]) == {"popularity", "mf-implicit", "item-knn", "rp3beta"}
    assert table["rmse"].isna().all() and table["ndcg@10"].notna().all()
    assert recbench.run({"data": {"ratings": cells}, "runs": [{"model": "mf"}]})["rmse"][0] > 0


def test_a_peer_that_is_not_installed_is_skipped(folder, study, monkeypatch):
    monkeypatch.setattr(recbench.registry.models.get("cmfrec"), "requires", ("no_such_library",))
    runs = '[[runs]]\nmodel = "cmfrec"\n[[runs]]\nmodel = "user-mean"'
    assert recbench.run(study(runs), out="out")["model"].tolist() == ["user-mean"]
    assert "not installed" in json.loads((folder / "out/manifest.json").read_text())["skipped"][0]


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ('model = "svdd"', "did you mean 'ssvd'"),
        ('model = "mf"\nparams = { rnak = 3 }', "did you mean 'rank'"),
        ('model = "mf"\nsolver = "als"', "did you mean 'solvers'"),
        ('model = "mf"\nstop = { second = 3 }', "runs #2: stop: .*did you mean 'seconds'"),
        ('model = "mf"\nrank = 3', "go in `params"),
        ('model = "mf"\nparams = { learning_rate = 1 }', "a solver's setting"),
        ('model = "mf"\n[evaluate]\nk = 5\nmin_relevant = 1e12', "no value is above"),
        ('model = "mf"\n[evaluate]\nitems = "cold"', "add k"),
        (
            'model = "mf"\n[evaluate]\nk = 5\nusers = "warm"\n[split]\nkind = "cold-user"',
            "no test row",
        ),
        ('model = "mf"\nparams = { rank = 100000 }', "4096"),
        ('model = "mf"\nparams = { reg = nan }', "reg"),
        ('model = "mf"\nparams = { rank = true }', "rank"),
        ('model = "mf"\nsolvers = ["svd"]', "svd cannot solve mf"),
        ('model = "mf"\nsolvers = [{ name = "sgd", learningrate = 1 }]', "learning_rate"),
        ('model = "baseline"\nsolvers = ["als"]', "needs no solver"),
        ('model = "mf"\ntune = { rank = [5, -1] }', "rank"),
        ('model = "mf"\ntune = { reg = { low = 2, high = 1 } }', "less than"),
        ('model = "mf"\ntune = { reg = [1] }\ntuning = { metric = "ndgc@10" }', "ndcg@10"),
        ('model = "mf"\n[[runs]]\nmodel = "mf"', "its own `label`"),
        ('model = "ssvd"\nparams = { item_similarity = "links" }', "needs item_links"),
        (f'model = "mf"\ntune = {{ rank = {[*range(1, 200)]}, reg = {[*range(99)]} }}', "limit"),
    ],
)
def test_a_bad_study_is_refused_before_any_fit(folder, study, runs, message):
    with pytest.raises(InputError, match=message):
        recbench.run(study(f'[[runs]]\nmodel = "user-mean"\n[[runs]]\n{runs}'), out="out")
    assert not (folder / "out/runs").exists()


def test_too_little_memory_names_a_setting_that_fits(study):
    path = study('[[runs]]\nmodel = "ssvd"')
    with pytest.raises(InputError, match=r"--memory (\d+M)") as refusal:
        recbench.run(path, memory="100M")
    enough = refusal.value.args[0].partition("--memory ")[2].partition("M")[0] + "M"
    assert recbench.run(path, memory=enough)["status"].tolist() == ["converged"]


def test_too_little_disk_is_refused_at_once(folder, study, monkeypatch):
    monkeypatch.setattr("recbench.blocks.cache.Cache.available_bytes", lambda cache: 1000)
    with pytest.raises(InputError, match="--cache on a disk"):
        recbench.run(study('[[runs]]\nmodel = "ssvd"'))
    assert not (folder / "cache").exists()


def test_implicit_knn_scores_are_sums_of_similarities_and_rating_models_are_refused(folder):
    ratings = pd.DataFrame({"user": [1, 1, 2, 2, 3], "item": [1, 2, 2, 3, 3]})
    study = {"data": {"ratings": ratings}, "split": {"kind": "none"}}
    params = {"similarity_shrinkage": 0, "sharpness": 2}
    recbench.run(study | {"runs": [{"model": "item-knn", "params": params}]}, out="out")
    listed = recbench.load_model("out/runs/item-knn-all").recommend("1").items
    assert listed["score"].tolist() == pytest.approx([0.5**2])
    with pytest.raises(InputError, match="use mf-implicit"):
        recbench.run(study | {"runs": [{"model": "ssvd"}]})


def test_a_users_by_items_table_is_not_read_as_ratings(folder):
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 6, (9, 7))).add_prefix("film")
    table.rename_axis("userId").to_csv("wide.csv")
    with pytest.raises(InputError, match=r"users × items table.*study file"):
        recbench.run("wide.csv")


@pytest.mark.slow
def test_exported_splits_come_back_and_a_gap_is_found_before_any_fit(folder, study):
    recbench.export_splits(study("[split]\nseeds = [0, 1]"), "splits")
    recbench.export_splits(study(""), "splits")
    assert [path.name for path in (folder / "splits").glob("seed*")] == ["seed0"]
    test = pd.read_csv("splits/seed0/test.csv")
    path = study(
        '[[runs]]\nmodel = "user-mean"\n[[runs]]\nmodel = "precomputed"\n'
        'params.predictions = { path = "{split}.csv", columns = ["user", "item", "guess"] }'
    )
    test.assign(guess=5.0)[1:].to_csv("seed0.csv", index=False)
    with pytest.raises(InputError, match="no prediction for"):
        recbench.run(path, out="out")
    assert not (folder / "out/runs").exists()
    test.assign(guess=5.0).to_csv("seed0.csv", index=False)
    expected = np.sqrt(np.mean((test["value"] - 5) ** 2))
    assert recbench.run(path, out="out")["rmse"][1] == pytest.approx(expected)
