"""Whole studies under each protocol."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st

import recbench
from recbench import InputError, registry
from recbench.audit.compare import compare_outputs
from recbench.data.splits.export import split_files
from recbench.evaluation.protocol import candidates_of
from recbench.study.file.source import find_study
from recbench.study.training import validation

pytestmark = pytest.mark.usefixtures("no_report", "elsewhere")

NEW_USERS = {"kind": "held-out-users", "test": 0.3}
PROTOCOLS = {
    "per-user": ({"kind": "per-user"}, {}),
    "with validation": (
        {"kind": "per-user", "validation": 0.2, "pick": "latest"},
        {"negatives": 8},
    ),
    "held-out users": (NEW_USERS, {}),
    "held-out users, sampled": (NEW_USERS | {"pick": "latest"}, {"negatives": 8}),
    "sampled": ({"kind": "leave-out"}, {"negatives": 8}),
    "given negatives": (None, {}),
}
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ratings(seed=0):
    """Two tastes. The last user has a single row."""
    generator = np.random.default_rng(seed)
    alike = np.arange(50)[:, None] % 2 == np.arange(40) % 2
    user, item = np.nonzero(generator.random(alike.shape) < np.where(alike, 0.55, 0.03))
    rows = pd.DataFrame({"user": [*user, 50], "item": [*item, 0]}).astype(str)
    draws = {"rating": (1, 6), "timestamp": (10**9, 2 * 10**9)}
    return rows.assign(
        **{name: generator.integers(*ends, len(rows)) for name, ends in draws.items()}
    )


def study_of(protocol, runs, seed=0, **evaluate):
    (split, own), rows = PROTOCOLS[protocol], ratings(seed)
    runs = [{"model": run} if isinstance(run, str) else run for run in runs]
    study = {"evaluate": {"k": [5]} | own | evaluate, "runs": runs}
    if split is not None:
        return study | {"data": {"ratings": rows}, "split": split}
    test = rows[:-1].groupby("user").sample(1, random_state=seed)
    pairs = test[["user"]].merge(rows[["item"]].drop_duplicates(), how="cross")
    unseen = pairs.merge(rows, how="left").query("rating != rating")[["user", "item"]]
    negatives = unseen.groupby("user").sample(8, random_state=seed)
    fold = {"train": rows.drop(test.index), "test": test, "negatives": negatives}
    return study | {"split": {"folds": [fold]}}


def exported(study):
    """The tables of `recbench split`, by name."""
    found = find_study(study)
    data = found.load(None, 2**30, 1)
    files = split_files(
        data,
        found.split_kind.make(data),
        lambda split: candidates_of(data, found.spec.evaluate, found.spec.seed, split),
    )
    tables = {}
    for name, content in files:
        if name.endswith(".parquet"):
            Path("table.parquet").write_bytes(content)
            tables[Path(name).stem] = pd.read_parquet("table.parquet")
    return tables


def pairs(table):
    return set() if table is None else set(zip(table["user"], table["item"], strict=True))


def named(train, users, items):
    return set(zip(train.users.ids[users], train.items.ids[items], strict=True))


class Spy(recbench.Model):
    """Notes each fit's rows, and the histories that its predictor is given."""

    seen: ClassVar[list] = []
    power: float = 1.0

    def fit(self, train, context):
        self.seen.append(sights := [named(train, train.rows.user, train.rows.item)])

        class Watched(recbench.ItemItemPredictor):
            def fold_in(self, histories):
                sights.append(named(train, *histories.nonzero()))
                return super().fold_in(histories)

        matrix = train.matrix()
        return Watched(matrix, (matrix.T @ matrix).power(self.power))


@each_protocol
@settings(max_examples=4)
@given(seed=st.integers(0, 999), folds=st.sampled_from([None, 2]))
@pytest.mark.slow
def test_no_test_row_reaches_a_fit_or_a_trial(protocol, register, seed, folds):
    if "spy" not in registry.models:
        register("spy", Spy)
    run = {"model": "spy", "tune": {"power": [1.0, 2.0]}, "tuning": {"folds": folds}}
    study, judged, score = study_of(protocol, [run], seed), [], validation.score

    def watched(predictor, train, rows, spec, *, protocol, **options):
        judged.append((train, rows, protocol))
        return score(predictor, train, rows, spec, protocol=protocol, **options)

    Spy.seen.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validation, "score", watched)
        recbench.run(study, workers=1)
    parts = {name: pairs(exported(study).get(name)) for name in ("train", "validation", "history")}
    *trials, final = Spy.seen
    assert final == list(filter(None, [parts["train"], parts["history"]]))
    assert len(trials) == len(judged) >= 2
    is_sampled = "candidates" in exported(study)
    for sights, (train, rows, used) in zip(trials, judged, strict=True):
        scored = named(train, rows.user, rows.item)
        assert len(sights) == len(final) and not any(scored & sight for sight in sights)
        assert scored.union(*sights) == parts["train"] | parts["validation"]
        assert (used.candidates is not None) == is_sampled
        if is_sampled:
            assert used.candidates.nnz == len(rows) + 8 * len(set(rows.user))
        if protocol == "given negatives":
            assert len(rows) == len(set(rows.user))


@pytest.mark.slow
@pytest.mark.parametrize("evaluate", [{}, {"negatives": 8}])
@pytest.mark.parametrize("has_validation", [False, True])
def test_other_test_rows_change_no_trial(evaluate, has_validation):
    """Negatives that avoided the test items would give them away."""
    rows, trials = ratings(), []
    part = np.arange(len(rows)) % 6
    for test in rows[part == 0], rows[part == 1]:
        fold = {"train": rows[part > 2], "test": test}
        fold |= {"validation": rows[part == 2]} if has_validation else {}
        everyone = {"user_features": rows[["user"]].drop_duplicates().assign(x=1.0)}
        study = {"data": everyone | {"include_unrated": True}, "split": {"folds": [fold]}}
        run = {"model": "ease", "tune": {"reg": [1.0, 30.0]}}
        recbench.run(study | {"evaluate": {"k": [5]} | evaluate, "runs": [run]}, out="out")
        results = recbench.load_results("out")
        trials.append(results.table(results.fits[0].run, "trials")["score"].tolist())
    assert trials[0] == trials[1]


@pytest.mark.slow
@each_protocol
def test_lists_follow_the_protocol_and_score_as_in_trec_eval(protocol):
    study = study_of(protocol, [{"model": "ease", "params": {"reg": 5}}])
    recbench.run(study, out="out")
    results, files = recbench.load_results("out"), exported(study)
    (fit,), items = results.fits, files["items"]["item"].tolist()

    def matrix(*names):
        cells = set().union(*(pairs(files.get(name)) for name in names))
        ids = files["users"]["user"].tolist()
        return pd.DataFrame([[(u, i) in cells for i in items] for u in ids], ids, items)

    x = matrix("train").to_numpy(float)
    inverse = np.linalg.inv(x.T @ x + 5 * np.eye(len(items)))
    scores = matrix("train", "history") @ (np.eye(len(items)) - inverse / np.diag(inverse))
    allowed = ~matrix("train", "validation", "history")
    allowed &= matrix("candidates") if "candidates" in files else True
    scores = scores.astype(float).set_axis(items, axis=1).where(allowed)
    lists = results.table(fit.run, "lists").astype({"user": str, "item": str})
    for user, top in lists.groupby("user"):
        found = scores.loc[user, top["item"]].tolist()
        assert found == pytest.approx(scores.loc[user].nlargest(5).tolist(), abs=1e-5)

    relevant = {user: dict.fromkeys(own["item"], 1) for user, own in files["test"].groupby("user")}
    ranked = {
        u: dict(zip(t["item"], 9.0 - t["rank"], strict=True)) for u, t in lists.groupby("user")
    }
    names = {"precision": "P", "recall": "recall", "ndcg": "ndcg_cut", "hit_rate": "success"}
    measures = {"recip_rank", "map_cut.5", *(f"{name}.5" for name in names.values())}
    theirs = pd.DataFrame(pytrec_eval.RelevanceEvaluator(relevant, measures).evaluate(ranked)).T
    n = files["test"].groupby("user").size()[theirs.index].to_numpy()
    expected = {ours: theirs[f"{name}_5"] for ours, name in names.items()}
    expected |= {"mrr": theirs["recip_rank"], "map": theirs["map_cut_5"] * n / np.minimum(n, 5)}
    for name, values in expected.items():
        assert fit.scores[f"{name}@5"] == pytest.approx(values.mean(), abs=1e-12)
    assert fit.scores["n_ranked_warm"] == len(theirs)


@pytest.mark.slow
def test_every_top_n_model_folds_in_and_the_others_are_skipped():
    personal = ["item-knn", "user-knn", "rp3beta", "ease"]
    factors = ["pure-svd", "gf-cf", "cheby-cf", "mf-implicit", "mf-bpr", "ssvd-implicit"]
    runs = [*personal, *({"model": name, "params": {"rank": 2}} for name in factors)]
    runs += [{"model": "item-knn", "label": "tuned", "tune": {"neighbors": [5, 20]}}]
    study = study_of("held-out users", [*runs, "popularity", "item-mean", "mf", "baseline"], k=[])
    scores = recbench.run(study, out="out", workers=1).set_index("label")
    assert (scores["ndcg@10"][:-2] > 1.4 * scores["ndcg@10"][-2:].max()).all()
    assert scores["rmse"].isna().all() and len(scores) == len(runs) + 2
    manifest = recbench.load_results("out").manifest
    assert manifest.skipped == [
        f"{name} is skipped: {name} cannot score a new user from a history"
        for name in ("mf", "baseline")
    ]
    assert manifest.protocol == (
        "test users are folded in from their histories; all unseen items are ranked; "
        "1 user has too few rows to be tested"
    )
    with pytest.raises(InputError, match="none of the study's models can score a new user"):
        recbench.run(study_of("held-out users", ["mf"]))


class Personal(recbench.Model):
    """Its predictor can be neither folded in nor saved."""

    predicts_ratings: ClassVar[bool] = False

    def fit(self, train, context):
        class Own(recbench.Predictor):
            n_items = len(train.items)

            def predict(self, users, items):
                return np.sin(1.0 + users * items)

        return Own()


def test_a_plugin_that_turns_out_unable_to_fold_in_gets_no_score(register):
    register("personal", Personal)
    table = recbench.run(study_of("held-out users", ["personal", "popularity"]))
    assert table["ndcg@5"].isna().tolist() == [True, False]
    assert table["notes"][0] == (
        "skipped, since it cannot score a new user from a history; its predictor needs "
        "`fold_in(self, histories)`"
    )


def assert_rescored_as_afresh(study):
    assert recbench.run(study, out="out", dry_run=True).empty
    recbench.run(study, out="out")
    recbench.run(study, out="fresh", fresh=True)
    again, fresh = recbench.load_results("out"), recbench.load_results("fresh")
    assert again.manifest.protocol == fresh.manifest.protocol
    for one, other in zip(again.fits, fresh.fits, strict=True):
        assert (one.scores, one.notes) == (other.scores, other.notes)
        for name in "users", "groups":
            assert again.table(one.run, name).equals(fresh.table(one.run, name))
    return again.fits[0].scores


@each_protocol
@pytest.mark.slow
def test_other_metrics_cutoffs_and_reports_need_no_refit(protocol, register):
    register("personal", Personal)
    runs = [{"model": "ease", "tune": {"reg": [1.0, 30.0]}}, "popularity"]
    runs += ["personal"] * ("held-out" not in protocol)
    recbench.run(study_of(protocol, runs), out="out")
    shown = {"report": {"metrics": ["novelty@5"], "decimals": 2}}
    scores = assert_rescored_as_afresh(study_of(protocol, runs, metrics=["diversity"]) | shown)
    assert {"novelty@5", "diversity@5"} <= set(scores)
    assert "gini@7" in assert_rescored_as_afresh(
        study_of(protocol, runs, k=[5, 7], metrics=["gini"])
    )


def test_tables_that_were_written_in_bands_are_whole_and_can_be_scored_again(monkeypatch):
    recbench.run(study_of("per-user", ["item-mean"]), out="whole")
    monkeypatch.setattr("recbench.study.running.assessment._ROWS_AT_ONCE", 50)
    recbench.run(study_of("per-user", ["item-mean"]), out="out")
    whole, banded = (
        recbench.load_results(out).tables("item-mean-seed0") for out in ("whole", "out")
    )
    for one, other in (whole.lists, banded.lists), (whole.predictions, banded.predictions):
        assert len(one) > 100 and one.astype(object).equals(other.astype(object))
        assert list(other.select_dtypes("category")) == ["user", "item"]
    assert_rescored_as_afresh(study_of("per-user", ["item-mean"], k=[3]))


@pytest.mark.slow
def test_lists_among_other_candidates_are_never_reused_or_taken_as_equal():
    tuned = {"model": "ease", "label": "tuned", "tune": {"reg": [1.0, 30.0]}}
    recbench.run(study_of("given negatives", ["ease", tuned]), out="given")
    changed = study_of("given negatives", ["ease", tuned], negatives=False)
    assert recbench.run(changed, out="given", dry_run=True)["label"].tolist() == ["tuned"]
    recbench.run(changed, out="given", only="tuned")
    assert [fit.status for fit in recbench.load_results("given").planned] == [
        "missing",
        "converged",
    ]
    recbench.run(study_of("given negatives", ["ease"]), out="out")
    found = [
        assert_rescored_as_afresh(study_of("given negatives", ["ease"], negatives=count))
        for count in (8, False, 1000)
    ]
    assert found[0]["ndcg@5"] > found[1]["ndcg@5"] == pytest.approx(found[2]["ndcg@5"])
    recbench.run(study_of("given negatives", ["ease"], negatives=False), out="full")
    assert not compare_outputs("out", "full", tolerance=1).agrees


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["sampled", "held-out users, sampled"])
def test_another_tools_lists_must_rank_the_studys_candidates(protocol):
    run = {"model": "precomputed", "params": {"rankings": "lists.csv"}}
    recbench.run(study_of(protocol, ["ease"]), out="sampled")
    recbench.run(study_of(protocol, ["ease"], negatives=False), out="full")
    pd.read_parquet(next(Path("sampled").rglob("lists.parquet"))).to_csv("lists.csv", index=False)
    scores = recbench.run(study_of(protocol, ["ease", run]))["ndcg@5"]
    assert scores[0] == scores[1]
    pd.read_parquet(next(Path("full").rglob("lists.parquet"))).to_csv("lists.csv", index=False)
    with pytest.raises(InputError, match="is a full ranking or ranks another sample"):
        recbench.run(study_of(protocol, ["ease", run]), dry_run=True)


@pytest.mark.parametrize(
    ("protocol", "evaluate", "stated", "is_shown"),
    [
        ("sampled", {}, {}, False),
        ("sampled", {}, {"negatives": 8}, True),
        ("sampled", {}, {"negatives": 99}, False),
        ("per-user", {}, {"negatives": 8}, False),
        ("given negatives", {}, {}, True),
        ("given negatives", {"negatives": False}, {}, False),
    ],
)
def test_published_figures_of_another_protocol_are_left_out(protocol, evaluate, stated, is_shown):
    published = {"source": "a paper", "ndcg@5": 0.5, "rmse": 1.0} | stated
    run = {"model": "item-mean", "published": published}
    recbench.run(study_of(protocol, [run], **evaluate), out="out")
    manifest = recbench.load_results("out").manifest
    assert manifest.published[0].scores == {"rmse": 1.0} | ({"ndcg@5": 0.5} if is_shown else {})
    assert bool(manifest.skipped) != is_shown


@pytest.mark.slow
def test_ncfs_published_figures(real_data):
    if not (real_data / "ml-1m-ncf").is_dir():
        pytest.skip("RECBENCH_DATA holds no ml-1m-ncf/")
    table = recbench.run("ml-1m-ncf", data=real_data, only=["pure-svd", "ease"])
    found = table[["hit_rate@10", "ndcg@10"]].to_numpy().ravel()
    assert found == pytest.approx([0.6937, 0.4303, 0.7192, 0.4494], abs=0.003)
