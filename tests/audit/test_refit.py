from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbench

pytestmark = pytest.mark.usefixtures("no_report")

DATA = {"ratings": "data/ratings.csv"}


def repeated(model, rows, **options):
    """How many listed items the user already has."""
    lists = pd.concat(model.recommend_all(10, **options))
    return len(lists.merge(rows[["user", "item"]].drop_duplicates().astype(str)))


@pytest.mark.slow
def test_a_refit_has_the_chosen_parameters_and_all_rows(project, ratings):
    runs = [{"model": "ease", "tune": {"reg": [3, 30]}}]
    runs.append({"model": "ease", "label": "less", "ablation_of": "ease"})
    recbench.run({"data": DATA | {"binarize": 3}, "runs": runs}, out="out")
    fit = recbench.load_model("out/runs/less-seed0")
    assert repeated(fit, ratings[ratings["rating"] >= 3]) > 0
    assert "refit" in repr(fit.recommend("1"))

    recbench.refit("out/runs/less-seed0", "final")
    model = recbench.load_model("final")
    assert repeated(model, ratings) == 0 and not model.recommend("1").notes
    assert repeated(model, ratings, seen="allowed") > 0
    direct = recbench.fit("ease", DATA | {"binarize": 3}, reg=fit.params["reg"])
    np.testing.assert_allclose(model.scores("1"), direct.scores("1"))


def test_a_refit_takes_the_steps_at_which_the_run_stopped(project, ratings):
    run = {"model": "mf", "solvers": ["als"], "stop": {"metric": "rmse"}, "params": {"rank": 2}}
    study = {"data": {"ratings": ratings}, "runs": [run]}
    (steps,) = recbench.run(study, out="out")["steps"]
    with pytest.raises(recbench.InputError, match="--study"):
        recbench.refit("out/runs/mf-als-seed0")
    model = recbench.refit("out/runs/mf-als-seed0", study=ratings)
    stop = {"max_steps": int(steps), "tolerance": 0}
    direct = recbench.fit("mf", DATA, solver="als", stop=stop, rank=2)
    np.testing.assert_allclose(model.scores("1"), direct.scores("1"))


def test_given_folds_are_joined(project, ratings):
    ratings[::2].to_csv("train.csv", index=False)
    ratings[1::2].to_csv("test.csv", index=False)
    split = {"folds": [{"train": "train.csv", "test": "test.csv"}]}
    study = {"split": split, "evaluate": {"negatives": 5}, "runs": [{"model": "popularity"}]}
    recbench.run(study, out="out")
    assert repeated(recbench.refit("out/runs/popularity-train"), ratings) == 0


def test_bad_input_is_refused_and_loses_nothing(project, ratings):
    recbench.run({"data": DATA, "runs": [{"model": "baseline"}]}, out="out")
    run, before = "out/runs/baseline-seed0", Path("out/runs/baseline-seed0/fit.json").read_bytes()
    with pytest.raises(recbench.InputError, match="such as out/runs/baseline-seed0"):
        recbench.refit("out")
    with pytest.raises(recbench.InputError, match="in the way"):
        recbench.refit(run, run)
    ratings[1:].to_csv("data/ratings.csv", index=False)
    with pytest.raises(recbench.InputError, match="not the data that the study ran on"):
        recbench.refit(run, "final")
    assert Path(run, "fit.json").read_bytes() == before


def test_embeddings_give_the_scores(ratings):
    model = recbench.fit("mf-implicit", ratings, rank=3)
    users, items = model.embeddings("user"), model.embeddings()
    assert items.index.tolist() == list(range(50)) and list(users) == ["dim1", "dim2", "dim3"]
    np.testing.assert_allclose(items @ users.loc[7], model.scores(7), atol=1e-6)
    with pytest.raises(recbench.InputError, match="only item vectors"):
        recbench.fit("pure-svd", ratings, rank=3).embeddings("user")
    with pytest.raises(recbench.InputError, match="baseline has no vectors"):
        recbench.fit("baseline", ratings).embeddings()
