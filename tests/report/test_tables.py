import io
import re
from statistics import fmean, stdev

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench.evaluation.significance import holm
from recbench.report import paired_tests
from recbench.report.formats import to_csv
from recbench.report.table import (
    BETTER,
    GIVEN,
    SAMPLED,
    SIDE_DATA,
    TIMED_OUT,
    WORSE,
    decimals_for,
    embolden,
    spread_cell,
)
from tests.report.conftest import full_study, plain_difference


def cells(table, title):
    (column,) = (column for column in table.columns if column.title == title)
    return column.cells


def shown(table, title, part="full_text"):
    return [getattr(cell, part) for cell in cells(table, title)]


def frame(table):
    return pd.read_csv(io.BytesIO(to_csv(table)))


def test_accuracy_is_the_mean_and_spread_over_splits(study):
    table = study.add("a").tables()["accuracy"]
    fits = [record for record, _ in study.fits.values()]
    scores = [fit.scores["rmse"] for fit in fits]
    assert shown(table, "RMSE") == [f"{fmean(scores):.3f} ± {stdev(scores):.3f}"]
    row = frame(table).iloc[0]
    expected = pytest.approx([fmean(scores), stdev(scores), 400], rel=1e-12)
    assert row[["rmse", "rmse_sd", "rmse_n"]].tolist() == expected
    assert row["rmse_cold_item_n"] == fmean(fit.scores["n_cold_item"] for fit in fits)
    assert "rmse_cold_user" not in row


def test_bold_and_marks_follow_each_metrics_direction(study):
    study.add("ours", hits=0.3).add("peer", noise=0.7, hits=0.2).add("other", noise=1.4, hits=0.4)
    tables = study.tables(reference="ours")
    assert shown(tables["accuracy"], "RMSE", "bold") == [False, True, False]
    assert shown(tables["accuracy"], "RMSE", "mark") == ["", BETTER, WORSE]
    assert shown(tables["topk"], "NDCG", "bold") == [False, False, True] * 2
    assert shown(tables["topk"], "NDCG", "mark") == ["", WORSE, BETTER] * 2
    assert not any(shown(tables["topk"], "Popularity", "bold"))
    verdicts = frame(tables["differences"]).set_index(["metric", "label"])["verdict"]
    assert verdicts["rmse", "peer"] == "peer is better"
    assert verdicts["ndcg@10", "peer"] == "ours is better"


@pytest.mark.parametrize("held_bytes", [1, 2**30])
def test_differences_are_from_the_first_solver_and_holm_corrected(study, monkeypatch, held_bytes):
    monkeypatch.setattr(paired_tests, "_HELD_BYTES", held_bytes)
    study.add("twin").add("ours", "als").add("ours", "sgd", noise=1.01).add("worse", noise=1.3)
    for split in study.splits:  # an exact copy, so that no test can tell them apart
        study.fits[f"twin-{split}"][1].users = study.fits[f"ours-als-{split}"][1].users
    table = frame(study.tables(reference="ours")["differences"]).query("metric == 'rmse'")

    def users(name):
        return [study.fits[f"{name}-{split}"][1].users for split in study.splits]

    others = ("twin", "ours-sgd", "worse")
    tests = [
        plain_difference(users("ours-als"), users(name), "rmse", "root-mean") for name in others
    ]
    np.testing.assert_allclose(
        table[["difference", "low", "high", "p"]], [test[:4] for test in tests]
    )
    np.testing.assert_allclose(table["p_holm"], holm(test.p for test in tests))
    assert table["verdict"].tolist()[::2] == ["no clear difference", "ours (als) is better"]


@pytest.mark.parametrize("status", ["diverged", "failed", "not run"])
def test_one_bad_split_is_not_averaged_away(study, status):
    study.add("ours").add("lucky", noise=0.1, on=["seed0"])
    if status != "not run":
        study.add("lucky", status=status, on=["seed1"])
    table = study.tables(reference="ours")["accuracy"]
    assert shown(table, "RMSE")[1] == f"{status} 1/2"
    assert shown(table, "RMSE", "bold") == [True, False]
    assert frame(table)["rmse"].isna().tolist() == [False, True]


def test_a_timed_out_fit_is_marked_with_its_limit(study):
    study.add("slow", on=["seed0"]).add("slow", status="time-limit", time_limit=30, on=["seed1"])
    table = study.tables()["accuracy"]
    assert shown(table, "Model", "mark") == [TIMED_OUT]
    assert "time limit (30 s)" in table.note
    assert frame(table)["status"][0] == "converged 1/2, time-limit (30s) 1/2"


def test_a_reference_without_scores_is_said_to_have_none(study):
    tables = study.add("ours", status="diverged").add("peer").tables(reference="ours")
    assert "differences" not in tables
    assert "the reference, ours, has no comparable scores" in tables["accuracy"].caption


def test_nine_users_are_too_few_to_test(study):
    study.users = 9
    tables = study.add("ours").add("peer", noise=0.1).tables(reference="ours")
    assert set(shown(tables["differences"], "Verdict")) == {"too few users to test"}
    assert shown(tables["accuracy"], "RMSE", "mark") == ["", ""]
    assert "under ten users gets no mark" in tables["accuracy"].caption


def test_race_measures_against_the_best_solver_of_the_same_label(study):
    study.add("m", "fast", trace=([0, 1, 2, 4], [900, 102, 100.5, 100]), prepare_seconds=3)
    study.add(
        "m",
        "slow",
        trace=([0, 30], [900, 150]),
        steps=0,
        partial_pass=0.25,
        status="time-limit",
        prepare_seconds=3,
        prepare_reused=True,
    )
    study.add("m", "wild", trace=([0, 0.01], [900, 1]), status="diverged", prepare_reused=True)
    study.add("other", "fast", trace=([0, 5], [9, 1]))
    table = study.tables()["race"]
    assert shown(table, "Per pass") == ["1.33", "120", "0.0100", "5.00"]
    assert shown(table, "Per pass", "bold") == [True, False, False, False]
    assert shown(table, "To 1%") == ["2.00", "not reached", "–", "5.00"]
    assert shown(table, "Gap") == ["0.00%", "50.00%", "–", "0.00%"]
    assert shown(table, "Preparation") == ["3.00", "3.00 (reused)", "reused", "–"]


def test_a_fit_with_nothing_to_solve_reaches_its_optimum_at_once(study):
    study.add("m", "als", trace=([0], [5]), objective=0).add("m", "sgd", trace=([0], [5]))
    assert shown(study.tables()["race"], "To 1%") == ["0", "not reached"]


@pytest.mark.parametrize("machine", [{"cpu": "Other CPU"}, {"threads": 8}, {"device": "A GPU"}])
def test_times_of_different_machines_are_neither_ranked_nor_averaged(study, machine):
    study.add("m", "a", trace=([0, 1], [9, 1])).add("m", "b", trace=([0, 4], [9, 2]), **machine)
    study.add("n", "a", trace=([0, 1], [9, 1]), on=["seed0"])
    study.add("n", "a", trace=([0, 7], [9, 1]), on=["seed1"], **machine)
    table = study.tables()["race"]
    assert shown(table, "Machine") == ["M1", "M2", "M1", "M2"]
    assert shown(table, "Fit") == ["1.00", "4.00", "1.00", "7.00"]
    assert not any(shown(table, "Per pass", "bold") + shown(table, "To 1%", "bold"))
    assert shown(table, "Objective", "bold") == [True, False, False, False]


def test_an_ablation_is_compared_with_its_full_model_under_the_same_solver(study):
    study.add("peer", noise=3).add("full", "als", noise=2).add("full", "sgd", hits=0.3)
    study.add("less", "sgd", noise=1.5, ablation_of="full")
    table = frame(study.tables(reference="peer")["ablations"])
    assert table["metric"].unique().tolist() == ["rmse", "rmse_cold_item"]
    full, less = table.query("metric == 'rmse'").itertuples()
    assert (full.solver, less.verdict) == ("sgd", "full (sgd) is better")
    assert less.difference == pytest.approx(less.score - full.score)


def test_blocks_and_tuning_show_what_was_saved(reported):
    (store,) = pd.read_csv(reported / "tables/blocks.csv").itertuples()
    assert (store.stored, store.skipped_empty, store.skipped_mirror) == (3, 5, 1)
    assert store.bytes == 12_345
    tuning = pd.read_csv(reported / "tables/tuning.csv").set_index("parameter")
    assert tuning["chosen_seed1"].to_dict() == {"reg": 0.01, "bandwidth": float("inf")}
    assert tuning["on_edge"].to_dict() == {"reg": 2, "bandwidth": 0}


def test_captions_of_scores_name_the_split_and_kept_tag_rows(reported, study):
    for name in ("main", "accuracy", "topk", "differences", "ablations", "protocol"):
        text = (reported / f"tables/{name}.md").read_text("utf-8")
        assert "random 80/20 split" in text and "they can leak test pairs" in text
    assert "leak" not in study.add("a", hits=0.2).tables(tag_rows="training")["accuracy"].caption


@pytest.mark.parametrize(
    ("values", "decimals", "text"),
    [([0.5, 0.5], 3, "0.500"), ([0.5, 0.5002], 3, "0.500"), ([0.5, 0.502], 3, "0.501 ± 0.001")],
)
def test_a_spread_is_never_shown_as_zero(values, decimals, text):
    cell = spread_cell(values, decimals)
    assert (cell.full_text, cell.data["_sd"]) == (text, stdev(values))


def test_a_small_spread_gets_one_more_decimal(study):
    study.add("a", hits=0.3)
    for (record, _), score in zip(study.fits.values(), (0.3, 0.3004), strict=True):
        record.scores["ndcg@10"] = score
    assert shown(study.tables()["topk"], "NDCG")[1] == "0.3002 ± 0.0003"


def test_differences_are_from_the_highlighted_model(study):
    study.add("base", hits=0.1).add("ours", noise=None, hits=0.3).add("p", noise=2, hits=0.2)
    study.add("less", hits=0.2, ablation_of="ours")
    keys = {"report": {"highlight": "ours", "metrics": ["rmse", "ndcg@10"]}, "reference": "base"}
    found = frame(study.tables(**keys)["differences"])[["metric", "label", "from"]]
    assert found.to_numpy().tolist() == [
        ["rmse", "p", "base"],  # the highlighted model has no error
        *(["ndcg@10", label, "ours"] for label in ("base", "p")),
    ]


def test_rows_that_read_more_side_data_than_others_are_marked_in_every_table(study):
    study.add("plain", hits=0.1, side_data=["user_links"])
    study.add("ours", hits=0.3, side_data=["item_tags", "user_links"])
    study.add("less", hits=0.2, side_data=["user_links"], ablation_of="ours")
    tables = study.tables(reference="plain", report={})
    for name in ("main", "accuracy", "topk", "differences", "ablations", "cost"):
        marked = {cell.text for cell in cells(tables[name], "Model") if cell.mark == SIDE_DATA}
        assert marked == {"ours"} and f"{SIDE_DATA} Reads item tags, unlike" in tables[name].note


def test_a_race_and_blocks_are_shown_only_where_there_are_several(study):
    (store,) = full_study(study.path).fits["ours-als-seed0"][0].stores
    whole = store.model_copy(update={"grid_blocks": 1})
    study.add("a", "als", trace=([0, 1], [9, 1]), stores=[whole]).add("closed form")
    assert not study.tables().keys() & {"race", "blocks"}
    tables = study.add("a", "sgd", trace=([0, 1], [9, 1]), stores=[store]).tables()
    assert shown(tables["race"], "Solver") == ["als", "sgd"] and len(tables["blocks"].rows) == 1
    assert shown(tables["accuracy"], "Model") == ["a (als)", "a (sgd)", "closed form"]


@given(st.integers(-12, 12), st.lists(st.integers(100, 999), min_size=2, max_size=6))
def test_the_best_is_bold_at_any_scale(exponent, digits):
    values = [number * 10.0**exponent for number in digits]
    column = embolden([spread_cell([value], decimals_for(values)) for value in values], False)
    assert [cell.bold for cell in column] == [number == min(digits) for number in digits]


def test_warm_and_cold_users_are_shown_only_when_a_ranked_user_is_cold(study):
    table = study.add("a", hits=0.2).add("b", hits=0.3).tables(reference="a")["topk"]
    assert not frame(table).filter(regex="warm|cold").size
    assert "cold" not in table.caption
    assert "test users" not in table.caption
    study.cold_users = 10
    tables = study.add("a", hits=0.2).add("b", hits=0.3).tables(reference="a")
    row = frame(tables["topk"]).query("k == 10").iloc[1]
    expected = pytest.approx([0.45, 0.3, 0.9, 30, 10], abs=0.02)
    columns = ["ndcg", "ndcg_warm", "ndcg_cold_user", "ndcg_warm_n", "ndcg_cold_user_n"]
    assert row[columns].tolist() == expected
    assert row["ndcg_warm_p_holm"] < 0.05
    assert "10 of the 40 ranked users per split are cold" in tables["topk"].caption
    assert "ndcg@10_warm" in set(frame(tables["differences"])["metric"])


def test_the_caption_counts_users_who_are_not_ranked_or_have_no_list(study):
    study.unranked_users = 120
    study.add("tool", hits=0.2, ranking="given", users_without_list=7)
    caption = study.tables()["topk"].caption
    assert "40 of 160 test users" in caption
    assert "the 7 users with no list from tool get no hit" in caption


def test_given_lists_are_marked_and_sampled_ones_win_nothing(study):
    study.add("pop", hits=0.1, model="popularity").add("given", hits=0.3, ranking="given")
    study.add("sampled", noise=0.5, hits=0.8, ranking="sampled")
    for reference in ("pop", "sampled"):
        tables = study.tables(reference=reference)
        assert shown(tables["topk"], "Model", "mark") == ["", GIVEN, SAMPLED] * 2
        assert shown(tables["topk"], "NDCG", "bold") == [False, True, False] * 2
        assert shown(tables["topk"], "NDCG", "mark") == ["", BETTER, ""] * 2
        assert f"{SAMPLED} Given lists that look sampled" in tables["topk"].note
        ndcg = frame(tables["differences"]).query("metric == 'ndcg@10'")
        assert ndcg[["label", "ranking", "from"]].to_numpy().tolist() == [["given", "given", "pop"]]
        assert shown(tables["accuracy"], "RMSE", "bold") == [False, False, True]


def test_nothing_is_tested_against_or_wins_over_sampled_lists_alone(study):
    study.add("ours", hits=0.9).add("sampled", hits=0.5, ranking="sampled")
    table = study.tables(reference="sampled")["topk"]
    assert not any(shown(table, "NDCG", "mark") + shown(table, "NDCG", "bold"))
    assert "nothing is tested, since the reference, sampled," in table.caption


def test_an_older_folder_is_reported_without_the_counts_that_it_lacks(study):
    study.add("tool", hits=0.2, model="precomputed")
    for record, _ in study.fits.values():
        for name in [n for n in record.scores if re.search("_users|ranked|@.*_warm", n)]:
            del record.scores[name]
    assert frame(study.tables()["topk"])["ranking"].tolist() == ["given"] * 2


def test_implicit_data_gets_no_error_table(study):
    published = [{"label": "a", "source": "Doe", "scores": {"rmse": 0.9}}]
    study.add("a", hits=0.2).add("b", hits=0.3)
    tables = study.tables(reference="a", implicit=True, published=published)
    assert "accuracy" not in tables
    assert set(frame(tables["differences"])["metric"]) == {"ndcg@10"}


def test_published_figures_stand_beside_ours_and_win_nothing(study):
    published = [
        {"label": "a", "source": "Doe 2020", "scores": {"ndcg@10": 0.9123, "rmse": 0.1}},
        {"label": "theirs", "source": "=Roe", "scores": {"ndcg@10": 0.99, "recall@50": 0.5}},
    ]
    study.add("a", hits=0.2).add("b", hits=0.3)
    tables = study.tables(reference="a", published=published)
    table = frame(tables["topk"]).set_index(["k", "label"])
    assert table["ndcg_published"].dropna().to_dict() == {(10, "a"): 0.9123, (10, "theirs"): 0.99}
    assert table.loc[50].index.tolist() == ["theirs"]
    assert table.loc[(10, "theirs"), ["status", "published_source"]].tolist() == [
        "published",
        "'=Roe",
    ]
    assert table.loc[(10, "theirs"), ["ndcg", "ndcg_p_holm"]].isna().all()
    ours, theirs = (column for column in tables["topk"].columns if column.title == "NDCG")
    assert [cell.bold for cell in ours.cells[2:5]] == [False, True, False]
    assert [cell.text for cell in theirs.cells[2:5]] == ["0.9123", "", "0.9900"]
    assert not any(cell.bold or cell.mark for cell in theirs.cells)
    assert "A: Doe 2020; B: =Roe" in tables["topk"].note
    assert frame(tables["accuracy"])["label"].tolist() == ["a", "b"]
    assert frame(tables["accuracy"])["rmse_published"][0] == 0.1
    assert "theirs" not in set(frame(tables["differences"])["label"])


def test_a_study_of_published_figures_alone_has_its_table(study):
    published = [{"label": "theirs", "source": "Doe", "scores": {"ndcg@10": 0.25}}]
    assert frame(study.tables(published=published)["topk"])["ndcg_published"].tolist() == [0.25]


def test_an_early_stop_keeps_its_scores_and_is_explained(study):
    study.add("m", "als", trace=([0, 1], [9, 1]))
    tables = study.add("m", "sgd", trace=([0, 1], [9, 1]), status="early-stop").tables()
    assert frame(tables["accuracy"])["rmse"].notna().all()
    assert "stopped early did not minimise" in tables["race"].caption
