"""The main, joint ablation, data set and cost tables."""

import io
from statistics import fmean

import pandas as pd
import pytest

from recbench.report.datasets import DatasetResults
from recbench.report.figures.looks import looks_of
from recbench.report.figures.trade_offs import cost_pictures
from recbench.report.formats import to_csv, to_markdown
from recbench.report.prose.verdict import verdicts
from recbench.report.table import BETTER, SAMPLED, SIDE_DATA, SIGNIFICANT, WORSE
from recbench.report.tables.cost import cost_table
from recbench.report.tables.datasets import datasets_table
from recbench.report.tables.paper import joint_ablations_table, main_table
from recbench.report.tables.tuning import tuning_table
from recbench.saved.records import TuningRecord
from tests.report.conftest import plain_difference

REPORT = {"highlight": "ours", "metrics": ["rmse", "ndcg@10"]}


def part(name, study, **keys):
    results = study.save(**({"report": REPORT} | keys))
    return DatasetResults(results, name)


def shown(table, key, fact="text"):
    (column,) = (column for column in table.columns if column.key == key)
    return [getattr(cell, fact) for cell in column.cells]


def frame(table):
    return pd.read_csv(io.BytesIO(to_csv(table)))


def mean(study, label, metric):
    return fmean(fit.scores[metric] for fit, _ in study.fits.values() if fit.label == label)


def test_the_highlight_is_tested_against_each_columns_best_other_row(study, other_study):
    study.add("ours", noise=0.7, hits=0.4).add("p", hits=0.3).add("q", noise=0.9, hits=0.2)
    study.add("less", noise=0.1, hits=0.9, ablation_of="ours")
    other_study.add("ours", hits=0.2).add("p", noise=0.5, hits=0.1).add("q", noise=2, hits=0.4)
    table = main_table([part("A", study), part("B", other_study)])
    assert shown(table, "label") == ["p", "q", "ours", "Improvement"]
    assert table.column_groups() == [("", 1), ("A", 2), ("B", 2)]
    for key, best, second, mark in [
        ("A/rmse", 2, 1, SIGNIFICANT),
        ("A/ndcg@10", 2, 0, SIGNIFICANT),
        ("B/rmse", 0, 2, WORSE),
        ("B/ndcg@10", 1, 2, WORSE),
    ]:
        assert shown(table, key, "bold") == [row == best for row in range(4)]
        assert shown(table, key, "underline") == [row == second for row in range(4)]
        assert shown(table, key, "mark") == ["", "", mark, ""]
    ours, gains = (frame(table).iloc[row] for row in (2, 3))
    assert ours[["A/rmse_against", "A/ndcg@10_against", "B/ndcg@10_against"]].tolist() == [*"qpq"]
    gain = 1 - mean(study, "ours", "rmse") / mean(study, "q", "rmse")
    assert gains["A/rmse_improvement"] == pytest.approx(gain)
    assert shown(table, "A/rmse")[3] == f"+{gain:.1%}"
    loss = mean(other_study, "ours", "ndcg@10") / mean(other_study, "q", "ndcg@10") - 1
    assert gains["B/ndcg@10_improvement"] == pytest.approx(loss)
    users = [[study.fits[f"{n}-{s}"][1].users for s in study.splits] for n in ("p", "ours")]
    test = plain_difference(*users, "ndcg@10", "mean")
    assert ours[["A/ndcg@10_low", "A/ndcg@10_p_holm"]].tolist() == pytest.approx([test.low, test.p])
    assert "| A: RMSE |" in to_markdown(table)


def test_a_failed_or_missing_fit_leaves_a_marked_cell_and_the_rest(study, other_study):
    study.add("ours", status="failed").add("p", hits=0.3).add("q", hits=0.1)
    other_study.add("ours", hits=0.4).add("p", hits=0.2)
    table = main_table([part("A", study), part("B", other_study)])
    assert shown(table, "A/ndcg@10")[2:] == ["failed", "–"]
    assert shown(table, "A/ndcg@10", "bold")[0]
    assert shown(table, "B/ndcg@10")[1] == "–"
    assert shown(table, "B/ndcg@10")[3].startswith("+")


def test_sampled_lists_and_published_figures_are_no_rivals(study, other_study):
    study.add("ours", hits=0.3).add("p", hits=0.2).add("tool", hits=0.9, ranking="sampled")
    published = [{"label": "theirs", "source": "Doe", "scores": {"ndcg@10": 0.9512}}]
    sampled = "test items are ranked among 99 sampled negatives per user"
    table = main_table(
        [
            part("A", study, published=published, protocol="all unseen items are ranked"),
            part("B", other_study.add("ours", hits=0.8), protocol=sampled),
        ]
    )
    assert shown(table, "label") == ["p", "tool", "ours", "Improvement", "theirs"]
    assert shown(table, "A/ndcg@10", "bold") == [False, False, True, False, False]
    assert shown(table, "A/ndcg@10", "underline") == [True, False, False, False, False]
    assert shown(table, "A/ndcg@10", "mark") == ["", SAMPLED, SIGNIFICANT, "", "A"]
    assert frame(table).iloc[4].filter(like="A/ndcg@10").dropna().tolist() == [0.9512, "Doe"]
    assert "(A: Doe)" in table.note
    assert table.column_groups()[-1] == ("B (sampled)", 2)
    assert f"on B, {sampled}" in table.caption


def test_without_a_highlight_rows_are_tested_against_the_reference(study):
    study.add("a", hits=0.3).add("b", noise=0.5, hits=0.1)
    table = main_table([part("A", study, report={}, reference="a")])
    assert [column.title for column in table.shown] == ["Model", "RMSE", "NDCG@10"]
    assert shown(table, "A/rmse", "mark") == ["", BETTER]
    assert shown(table, "A/ndcg@10", "mark") == ["", WORSE]
    assert "worse than a (p < 0.05)" in table.note


def test_report_chooses_the_metrics_and_decimals_of_a_single_study(study):
    study.add("ours", hits=0.3).add("p", hits=0.2).add("less", hits=0.1, ablation_of="ours")
    assert "main" not in study.tables()
    tables = study.tables(reference="p", report={"metrics": ["precision@5", "mae"], "decimals": 5})
    assert [column.title for column in tables["main"].shown] == ["Model", "Precision@5", "MAE"]
    assert shown(tables["main"], "mae")[0] == f"{mean(study, 'ours', 'mae'):.5f}"
    for name in ("differences", "ablations"):
        assert frame(tables[name])["metric"].unique().tolist() == ["precision@5", "mae"]


def test_joint_ablations_are_tested_against_their_own_full_model(study, other_study):
    for each, hits in ((study, 0.1), (other_study, 0.5)):
        each.add("p", hits=0.9).add("ours", hits=0.3).add("less", hits=hits, ablation_of="ours")
        each.add("least", hits=0.2, ablation_of="less")
    table = joint_ablations_table([part("A", study), part("B", other_study)])
    assert shown(table, "label") == ["ours", "less", "less", "least"]
    assert shown(table, "A/ndcg@10", "mark") == ["", WORSE, "", BETTER]
    assert shown(table, "B/ndcg@10", "mark") == ["", BETTER, "", WORSE]
    assert shown(table, "A/ndcg@10", "bold") == [True, False, False, True]


def test_data_set_statistics(study):
    (row,) = frame(datasets_table([part("A", study.add("a"))])).itertuples()
    assert (row.users, row.items, row.interactions) == (40, 90, 2000)
    assert (row.train, row.validation, row.test) == (1500, 100, 400)
    assert (row.density, row.per_user) == pytest.approx((2000 / 3600, 50))


def test_cost_covers_every_model_and_counts_no_broken_or_unknown_work(study):
    search = TuningRecord(
        metric="rmse", higher_is_better=False, method="", trials=10, seconds=7, best={}
    )
    known = {"score_seconds": 0.5, "model_bytes": 3 * 2**20, "tuning": search}
    study.add("a", "als", prepare_seconds=3, peak_mib=200, on=["seed0"], **known)
    study.add("a", "als", prepare_seconds=5, peak_mib=300, on=["seed1"], **known)
    study.add("closed form").add("cached", "als", prepare_reused=True).add("x", status="failed")
    table = cost_table([part("", study)])
    costs = ["trials", "tuning_seconds", "fit_seconds", "score_seconds", "peak_mib", "model_mib"]
    assert frame(table).loc[0, costs].tolist() == [10, 7, 6, 0.5, 300, 3]
    assert shown(table, "fit_seconds") == ["6.00", "2.00", "–", "failed"]


def test_costs_of_different_machines_are_kept_apart(study):
    study.add("a", on=["seed0"]).add("a", on=["seed1"], threads=8, fit_seconds=1.0)
    parts = [part("", study)]
    assert frame(cost_table(parts))[["threads", "fit_seconds"]].values.tolist() == [[1, 2], [8, 1]]
    (picture,) = cost_pictures(parts, looks_of(parts))
    assert [row[0].title for row in picture.draw.args[0]] == ["M1", "M2"]


def test_a_run_that_one_data_set_skips_keeps_its_place_and_a_mark_its_data_set(study, other_study):
    study.add("a").add("b").add("c").add("d", side_data=["item_tags"])
    parts = [
        part(name, each, runs=[{"label": label} for label in labels], report={})
        for name, each, labels in [("A", study, "abcd"), ("B", other_study.add("d"), "d")]
    ]
    for order in parts, parts[::-1]:
        assert shown(main_table(order), "label") == [*"abcd"]
    assert shown(cost_table(parts), "label", "mark")[3:] == [SIDE_DATA, ""]


def test_the_cost_names_the_device(study):
    table = cost_table([part("", study.add("a").add("net", device="A GPU"))])
    assert (
        frame(table)["device"].tolist() == ["cpu", "A GPU"]
        and "M2 (A GPU with 1 thread" in table.caption
    )


def test_a_published_figure_stands_under_our_own(study, other_study):
    published = [{"label": "p", "source": "Doe", "scores": {"ndcg@10": 0.2123}}]
    for each in study, other_study:
        each.add("p", hits=0.2).add("q", hits=0.1).add("ours", hits=0.3)
    table = main_table([part("A", study), part("B", other_study, published=published)])
    assert frame(table)[["label", "row"]][:3].to_numpy().tolist() == [
        *(["p", "fitted"], ["p", "published"], ["q", "fitted"])
    ]
    assert (shown(table, "A/ndcg@10")[1], shown(table, "B/ndcg@10")[1]) == ("–", "0.2123")


def test_chosen_parameters_have_a_column_for_each_data_set(study, other_study):
    search = {"metric": "rmse", "higher_is_better": False, "method": "", "trials": 9, "seconds": 1}
    search["space"] = {"reg_ratio": {"low": 1e-5, "high": 1e6, "log": True}}
    study.add("a", tuning=TuningRecord(best={"reg_ratio": 1e6}, on_edge=["reg_ratio"], **search))
    other_study.add("a", tuning=TuningRecord(best={"reg_ratio": 0.12345}, **search))
    other_study.add("b", tuning=TuningRecord(best={"rank": 8}, **search))
    table = tuning_table([part("A", study), part("B", other_study)])
    assert [[cell.text + cell.mark for cell in row] for row in table.rows] == [
        ["a", "reg ratio", "10⁻⁵ to 10⁶, log", "10⁶ ×2*", "0.123 ×2"],
        ["b", "rank", "–", "–", "8 ×2"],
    ]
    assert frame(table).loc[0, ["parameter", "B/chosen_seed1"]].tolist() == ["reg_ratio", 0.12345]


def test_the_verdict_says_so_when_the_highlighted_model_loses(study):
    study.add("ours", noise=0.5, hits=0.2, side_data=["item_tags"]).add("p", hits=0.4)
    error, ranking = verdicts([part("A", study)])
    gain = 1 - mean(study, "ours", "rmse") / mean(study, "p", "rmse")
    assert f"{gain:.1%} better than p" in error and "is significant" in error
    assert "worse than p" in ranking and "only ours reads item tags" in ranking
    assert "p has NDCG@10" in list(verdicts([part("A", study, report={})]))[1]
    assert not list(verdicts([part("A", study.add("q", status="missing"))]))
