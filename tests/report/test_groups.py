from pathlib import Path

import pandas as pd
import pytest

import recbench
from recbench.report.datasets import DatasetResults
from recbench.report.figures.files import picture_files
from recbench.report.figures.groups import group_pictures
from recbench.report.figures.looks import looks_of
from recbench.report.figures.trade_offs import trade_off_pictures
from recbench.report.tables.groups import group_tables
from tests.study.test_protocols import study_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("groups")
    study = study_of("per-user", ["ease", "popularity", "user-mean"], metrics=["gini"])
    study["split"] = study["split"] | {"seeds": [0, 1]}
    study["report"] = {"metrics": ["recall@5", "novelty@5", "mae"], "decimals": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recbench.api._write_report", lambda output: None)
        recbench.run(study, out=out)
    return recbench.load_results(out)


def test_the_tables_show_the_chosen_metrics_as_means_over_splits(results):
    users, items = group_tables(DatasetResults(results))
    assert [name for name, _ in users.column_groups()] == ["", "Recall@5", "Novelty@5", "MAE"]
    assert [name for name, _ in items.column_groups()] == ["", "Recall@5", "MAE"]
    saved = pd.concat(results.table(f"ease-seed{seed}", "groups") for seed in (0, 1))
    for by, table in ("user", users), ("item", items):
        own = saved.query(f"by == '{by}' and metric == 'recall@5' and group == 2")
        (column,) = (column for column in table.columns if column.key == "recall@5_q2")
        assert column.cells[0].text == f"{own['value'].mean():.2f}" and column.cells[0].bold
        assert set(column.subtitle.split("–")) == {str(own["low"].min()), str(own["high"].max())}
        assert "all unseen items are ranked" in table.caption.lower()


def test_the_figures_are_drawn(results):
    data = DatasetResults(results)
    pictures = [*group_pictures(data, looks := looks_of([data])), *trade_off_pictures(data, looks)]
    assert [picture.name for picture in pictures] == ["by-group", "beyond-accuracy"]
    panels = [panel for (panel,) in pictures[1].draw.args[0]]
    assert [(p.x_label, p.y_label) for p in panels] == [
        ("Recall@5", "Novelty@5"),
        ("Recall@5", "Gini@5"),
    ]
    files = picture_files(pictures, "figures", lambda path: None)
    assert files["figures/beyond-accuracy.pdf"].startswith(b"%PDF")


def test_results_that_were_saved_without_groups_have_none():
    old = recbench.load_results(Path(__file__).parents[1] / "saved/format-1-predictors")
    assert [*group_tables(DatasetResults(old)), *group_pictures(DatasetResults(old), {})] == []
    assert list(trade_off_pictures(DatasetResults(old), {})) == []
