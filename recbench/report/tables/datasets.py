"""The table of data set statistics."""

from collections.abc import Sequence
from statistics import fmean

from recbench.report import captions
from recbench.report.datasets import DatasetResults
from recbench.report.table import Cell, Column, Table, number_column, significant, text_column


def datasets_table(datasets: Sequence[DatasetResults]) -> Table:
    sizes = [data.manifest.data for data in datasets]
    splits = [data.manifest.splits for data in datasets]
    densities = [each.ratings / (each.users * each.items) for each in sizes]
    names = (data.name or data.manifest.data.name for data in datasets)
    columns = [
        text_column("dataset", "Data set", names, repeated=True),
        number_column("users", "Users", (each.users for each in sizes), ",d"),
        number_column("items", "Items", (each.items for each in sizes), ",d"),
        number_column("interactions", "Interactions", (each.ratings for each in sizes), ",d"),
        Column(
            "density", "Density", [Cell(f"{significant(100 * d)}%", {"": d}) for d in densities]
        ),
        number_column(
            "per_user", "Per user", (each.ratings / each.users for each in sizes), ",.1f"
        ),
        number_column(
            "per_item", "Per item", (each.ratings / each.items for each in sizes), ",.1f"
        ),
        number_column("train", "Training", (fmean(s.n_train for s in e) for e in splits), ",.0f"),
        number_column("test", "Test", (fmean(s.n_test for s in e) for e in splits), ",.0f"),
        text_column(
            "feedback", "Feedback", ("implicit" if e.implicit else "values" for e in sizes)
        ),
    ]
    note = captions.join(
        "Density: interactions over users × items.",
        "Training and test rows are means over the splits." * any(len(e) > 1 for e in splits),
        captions.settings(datasets),
    )
    return Table("datasets", "Data sets", "Sizes after preparation.", columns, (), note, True)
