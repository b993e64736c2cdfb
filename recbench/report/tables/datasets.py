"""The table of data set statistics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from recbench.report.datasets import DatasetResults
from recbench.report.prose.captions import by_dataset
from recbench.report.table import (
    Cell,
    Column,
    Table,
    csv_column,
    number_column,
    significant,
    text_column,
)


def datasets_table(datasets: Sequence[DatasetResults]) -> Table:
    sizes = [data.manifest.data for data in datasets]
    splits = [data.manifest.splits for data in datasets]
    shares = [each.ratings / (each.users * each.items) for each in sizes]

    def part(key: str, title: str) -> Column:
        means = [fmean(getattr(split, f"n_{key}") for split in own) or None for own in splits]
        return replace(number_column(key, title, means, ",.0f"), csv_only=not any(means))

    columns = [
        text_column("dataset", "Data set", (data.title for data in datasets), repeated=True),
        number_column("users", "Users", (each.users for each in sizes), ",d"),
        number_column("items", "Items", (each.items for each in sizes), ",d"),
        number_column("interactions", "Interactions", (each.ratings for each in sizes), ",d"),
        Column("density", "Density", [Cell(f"{significant(100 * d)}%", {"": d}) for d in shares]),
        number_column("per_user", "Per user", (e.ratings / e.users for e in sizes), ",.1f"),
        number_column("per_item", "Per item", (e.ratings / e.items for e in sizes), ",.1f"),
        *(part("train", "Training"), part("validation", "Validation"), part("test", "Test")),
        csv_column("feedback", ("implicit" if each.implicit else "values" for each in sizes)),
    ]
    cautions = by_dataset(datasets, _cautions)
    subject = "The data after preparation, and the interactions in each part of the split."
    return Table("datasets", "Data sets", subject, columns, cautions=cautions)


def _cautions(data: DatasetResults) -> Iterator[str]:
    splits = data.manifest.splits
    validates = any(fit.tuning or fit.validation_metric for fit in data.results.fits)
    yield "validation draws on the training part" * (validates and not splits[0].n_validation)
    yield "the parts are means over the splits" * (len(splits) > 1)
