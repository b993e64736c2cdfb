"""Statistics and figures of a data set."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from rich.console import Console

from recbench.common.errors import InputError
from recbench.common.text import csv_bytes
from recbench.data.dataset import Dataset, Side
from recbench.report.figures.data import (
    density_picture,
    histogram,
    user_tags_picture,
    values_picture,
)
from recbench.report.figures.files import Saved, picture_files
from recbench.report.formats import table_files
from recbench.report.latex import label_prefix
from recbench.report.prose.words import count_of
from recbench.report.table import Cell, Column, Table, number_column, significant, text_column
from recbench.report.terminal import print_line, print_table
from recbench.report.user_tags import TagShare, friends_of, rows_of, top_tags

FOLDER = "describe"  # apart from a study's report, which clears its own folders
_BARS = " ▁▂▃▄▅▆▇█"


@dataclass(frozen=True, eq=False)
class Description:
    dataset: Dataset
    user: str | None
    tables: list[Table]
    histograms: dict[str, tuple[np.ndarray, np.ndarray]]  # counts and edges, by title
    tags: list[TagShare]  # the user's top ones
    notes: list[str]

    def print(self, console: Console) -> None:
        for table in self.tables:
            print_table(table, console)
            console.print()
        for title, (counts, _) in self.histograms.items():
            bars = "".join(_BARS[level] for level in np.ceil(8 * counts / counts.max()).astype(int))
            print_line(f"{title}, minimum to maximum: {bars}", console)
        for note in self.notes:
            print_line(note, console)

    def files(self, saved: Saved = lambda path: None) -> Iterator[tuple[str, bytes]]:
        """The relative path and content of each table and figure. Figures are drawn only now."""
        prefix = label_prefix(self.dataset.name, self.dataset.digest)
        for table in self.tables:
            yield from table_files(table, FOLDER, prefix)
        yield f"{FOLDER}/histograms.csv", _histogram_csv(self.histograms)
        pictures = [values_picture(self.histograms), density_picture(self.dataset)]
        if self.user is not None and self.tags:
            series: dict[str, list] = {
                "own": [tag.own for tag in self.tags],
                "friends": [tag.friends for tag in self.tags],
                "friends, by value": [tag.friends_by_value for tag in self.tags],
            }
            shares = {whose: values for whose, values in series.items() if None not in values}
            pictures.append(user_tags_picture(self.user, [tag.name for tag in self.tags], shares))
        yield from picture_files(pictures, FOLDER, saved).items()


def describe(dataset: Dataset, user: str | None = None) -> Description:
    """Describe a data set and, given a user's id, that user's top tags."""
    values = {"Raw value": dataset.rows.raw}
    if dataset.implicit and not np.array_equal(dataset.rows.raw, dataset.rows.value):
        values["Binarised value"] = dataset.rows.value
    elif dataset.transform != "none":
        values[f"Value after {dataset.transform}"] = dataset.rows.value
    tables = [_sizes_table(dataset), _distributions_table(dataset, values)]
    notes, tags = list(dataset.notes), []
    if user is not None:
        number = _user_number(dataset, user)
        tags = top_tags(dataset, number)
        ratings = len(rows_of(dataset, np.array([number])))
        friends = len(friends_of(dataset, number))
        about = f"User {user} has {count_of(ratings, 'rating')}" + (
            "; the data has no user links."
            if dataset.users.links is None
            else f" and {count_of(friends, 'friend')}."
        )
        if tags:
            tables.append(_tags_table(user, tags, about))
        elif dataset.items.tags is None:
            notes.append(f"{about} There are no top tags, since the data has no item tags.")
        else:
            notes.append(f"{about} There are no top tags, since none of their items is tagged.")
    histograms = {title: histogram(column) for title, column in values.items()}
    return Description(dataset, user, tables, histograms, tags, notes)


def _user_number(dataset: Dataset, user: str) -> int:
    ids = dataset.users.ids
    found = np.flatnonzero(ids == user)
    if not len(found):
        raise InputError(
            f"no user has the id {user!r} in {dataset.name}; give an id as the ratings file has it,"
            f" such as {', '.join(map(repr, ids[:3]))}"
        )
    return int(found[0])


def _sizes_table(dataset: Dataset) -> Table:
    users, items, ratings = len(dataset.users), len(dataset.items), len(dataset.rows)
    sizes = {"Users": users, "Items": items, "Ratings": ratings}
    cells = {name: Cell(f"{size:,}", {"": size}) for name, size in sizes.items()}
    density = ratings / (users * items)
    cells["Density"] = Cell(f"{significant(100 * density)}%", {"": density})
    for name, size in [*_side_sizes(dataset.users, "user"), *_side_sizes(dataset.items, "item")]:
        cells[name.capitalize()] = Cell(f"{size:,}", {"": size})
    columns = [
        text_column("quantity", "Quantity", cells),
        Column("value", "Value", [*cells.values()]),
    ]
    return Table("sizes", f"Sizes of {dataset.name}", "", columns)


def _side_sizes(side: Side, noun: str) -> Iterator[tuple[str, int]]:
    if side.links is not None:
        yield f"{noun} links, each direction counted", side.links.nnz
        yield f"{noun}s with links", int(np.count_nonzero(np.diff(side.links.indptr)))
    if side.tags is not None:
        yield f"{noun} tag rows", len(side.tags.tag)
        yield f"distinct {noun} tags", len(np.unique(side.tags.tag))
        yield f"{noun}s with tags", len(np.unique(side.tags.owner))
    if side.features is not None:
        yield f"{noun} features", side.features.shape[1]


def _distributions_table(dataset: Dataset, values: dict[str, np.ndarray]) -> Table:
    samples = dict(values)
    rows = dataset.rows
    for noun, side, numbers in (
        ("user", dataset.users, rows.user),
        ("item", dataset.items, rows.item),
    ):
        counts = samples[f"Ratings per {noun}"] = np.zeros(len(side), np.int64)
        np.add.at(counts, numbers, 1)
    quantiles = np.array([np.quantile(sample, [0, 0.5, 1]) for sample in samples.values()])
    statistics: dict[str, Iterable[float]] = {
        "Minimum": quantiles[:, 0],
        "Median": quantiles[:, 1],
        "Mean": [sample.mean() for sample in samples.values()],
        "Maximum": quantiles[:, 2],
    }
    columns = [text_column("quantity", "Quantity", samples)]
    for title, column in statistics.items():
        shown = [int(n) if float(n).is_integer() and abs(n) < 1e9 else float(n) for n in column]
        cells = [Cell(f"{n:,}" if isinstance(n, int) else significant(n), {"": n}) for n in shown]
        columns.append(Column(title.lower(), title, cells))
    return Table("distributions", "Distributions", "", columns)


def _tags_table(user: str, tags: list[TagShare], about: str) -> Table:
    columns = [
        text_column("tag", "Tag", (tag.name for tag in tags)),
        number_column("items", "Items", (tag.items for tag in tags), ",d"),
        number_column("own", "Own", (tag.own for tag in tags), ".1%"),
    ]
    caption = f"{about} Own: the share of the user's items that have the tag."
    if tags[0].friends is not None:
        columns.append(number_column("friends", "Friends", (tag.friends for tag in tags), ".1%"))
        caption += " Friends: the share of all the friends' ratings that are of such items."
    if tags[0].friends_by_value is not None:
        shares = (tag.friends_by_value for tag in tags)
        columns.append(number_column("friends_by_value", "Friends, by value", shares, ".1%"))
        caption += " By value: each rating weighted by its raw value, such as its play count."
    columns.append(number_column("everyone", "Everyone", (tag.everyone for tag in tags), ".1%"))
    caption += " Everyone: the share of all ratings. An item has many tags, so shares overlap."
    return Table("user-tags", f"Top tags of user {user}", caption, columns)


def _histogram_csv(histograms: dict[str, tuple[np.ndarray, np.ndarray]]) -> bytes:
    bins = (
        {"quantity": title, "low": float(low), "high": float(high), "ratings": count}
        for title, (counts, edges) in histograms.items()
        for count, low, high in zip(counts, edges, edges[1:], strict=False)
    )
    return csv_bytes(pd.DataFrame(bins))
