"""What a model may see. Nothing in it derives from a held-out value."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from recbench.common.bands import (
    bands,
    filled,
    is_in_sorted,
    map_bands,
    occurrences,
    row_bands,
    stored,
)
from recbench.common.errors import InputError
from recbench.common.on_disk import joined_columns
from recbench.data.dataset import Dataset, Events, Interactions, Rows, Side, Split
from recbench.data.read_only import ReadOnly, read_only
from recbench.data.sequences import Sequences


@dataclass(frozen=True, eq=False)
class Training(ReadOnly, Interactions):
    """Training rows and side data. `users` and `items` also hold those with no training row."""

    rows: Rows
    users: Side
    items: Side
    implicit: bool = False
    keep_all_tags: bool = False
    split: str = ""  # the name of the split that these rows train
    zeros_unrated: bool = False  # a raw 0 is an interaction that has no rating
    unrated: float | None = None  # another raw value that means the same
    events: Events | None = None  # those behind `rows`, if the data set keeps its events
    ordered: Rows | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @cached_property
    def user_counts(self) -> np.ndarray:
        return read_only(occurrences(self.rows.user, len(self.users)))

    @cached_property
    def item_counts(self) -> np.ndarray:
        return read_only(occurrences(self.rows.item, len(self.items)))

    @cached_property
    def sequences(self) -> Sequences:
        """Each user's training items, oldest first and with repeats.

        Events with equal times are in the order of the file. It is there for a model that sets
        `reads_order = True`.
        """
        events = self.rows if self.ordered is None else self.ordered.of_pairs(self.rows)
        return Sequences.of(events, self.shape)

    def matrix(self, values: np.ndarray | None = None) -> sparse.csr_array:
        """Users × items with `values` (default: float32 ones) on the training cells, zeros kept.

        It shares no memory with anything, so the caller may change it.
        """
        ones = np.broadcast_to(np.float32(1), len(self.rows))
        return self.shared_matrix(ones if values is None else values).copy()

    def shared_matrix(self, values: np.ndarray | None = None) -> sparse.csr_array:
        """Like `matrix`, but without copying the rows or `values`, so it must not be changed."""
        values = filled(len(self.rows), np.float32(1)) if values is None else np.asarray(values)
        starts = np.concatenate([[0], np.cumsum(self.user_counts)]).astype(np.int32)
        return sparse.csr_array((values, self.rows.item, starts), shape=self.shape)

    def matrix_with(self, *others: Rows | None) -> sparse.csr_array:
        """Like `shared_matrix`, with ones on the pairs of these rows too."""
        if not (added := [rows.pattern(self.shape) for rows in others if rows]):
            return self.shared_matrix()
        own = self.shared_matrix()
        spans = row_bands(sum((more.indptr for more in added), own.indptr.astype(np.int64)))
        parts = (sum((more[span] for more in added), own[span]) for span in spans)
        lengths, items = joined_columns([np.diff(part.indptr), part.indices] for part in parts)
        starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
        return sparse.csr_array((filled(len(items), np.float32(1)), items, starts), self.shape)

    def matrix_by_item(self) -> sparse.csr_array:
        """Items × users, with float32 ones on the training cells."""
        return transposed_ones(self.shared_matrix(np.broadcast_to(True, len(self.rows))))

    def is_positive(self, rows: Rows, at_least: float | None = None) -> np.ndarray:
        """Which of these training or held-out rows show that the user wants the item.

        With `at_least`, those whose raw value reaches it. An unrated row then counts as 0.
        """
        code = self.unrated_code
        if at_least is not None:
            return map_bands(lambda raw: raw * (raw != (code or 0)) >= at_least, rows.raw)
        if not has_positive(self.rows.raw):  # then no held-out value is: see `SplitKind.make`
            return np.ones(len(rows), bool)
        if code is None:
            return map_bands(lambda raw: raw > 0, rows.raw)
        return map_bands(lambda raw: (raw > 0) | (raw == code), rows.raw)

    def is_new(self, rows: Rows, *also_seen: Rows | None) -> np.ndarray:
        """Which of these held-out rows repeat no pair of training or of `also_seen`."""
        is_new = np.ones(len(rows), bool)
        for seen in () if self.events is None else (self.rows, *also_seen):
            if seen is not None:
                is_new &= ~is_in_sorted(rows.keys(), seen.keys())
        return is_new

    def for_model(self, *, rates: bool) -> "Training":
        """What one fit gets: the rated rows, or the positive ones if it can only rank.

        It shares read-only memory with this object, and no object that a fit could alter.
        """
        rated = rates and not self.implicit
        keep = self.is_rated(self.rows) if rated else self.is_positive(self.rows)
        if len(keep) and not keep.any():
            raise InputError(
                f"every training row of split {self.split!r} is unrated, so there is no rating "
                "to fit; change [split] or use more data"
            )
        rows = replace(self.rows.where(keep))
        users, items = self.users.copy(), self.items.copy()
        return replace(self, rows=rows, users=users, items=items, events=None)


def transposed_ones(matrix: sparse.csr_array) -> sparse.csr_array:
    """The transpose, with float32 ones on the stored cells. A large one goes to disk."""
    marks = np.ones(matrix.nnz, bool)
    marked = sparse.csr_array((marks, matrix.indices, matrix.indptr), matrix.shape).T.tocsr()
    starts, columns = marked.indptr, stored(marked.indices)
    return sparse.csr_array((filled(len(marks), np.float32(1)), columns, starts), marked.shape)


def has_positive(raw: np.ndarray) -> bool:
    return any((band > 0).any() for band in bands(raw))


def training_of(source: Dataset | Training, split: Split) -> Training:
    """The training side of a split of a data set, or of an inner split of training rows."""
    events = None if source.events is None else source.events.take(split.train)
    rows = source.rows.take(split.train) if events is None else events.pairs()
    ordered = source.ordered and (events.rows if events else source.in_order(split.train))
    train = Training(
        rows, source.users, source.items, source.implicit, source.keep_all_tags, split.name,
        source.zeros_unrated, source.unrated, events, ordered,
    )  # fmt: skip
    if source.keep_all_tags or not (source.users.tags or source.items.tags):
        return train
    parts = split.test, split.validation, split.history
    held_out = source.log.take(np.concatenate([part for part in parts if part is not None]))
    if events is not None:  # a tag on a pair with an earlier event gives nothing away
        held_out = held_out.where(~is_in_sorted(held_out.keys(), events.rows.keys()))
    users = _without_leaks(source.users, held_out.user, held_out.item, split.cut)
    items = _without_leaks(source.items, held_out.item, held_out.user, split.cut)
    return replace(train, users=users, items=items)


def with_sides_of(dataset: Dataset, train: Training) -> Dataset:
    """What a split's `tuning` divides: the data, less the tags that the test rows give away."""
    return replace(dataset, users=train.users, items=train.items)


def _without_leaks(side: Side, owner: np.ndarray, other: np.ndarray, cut: float | None) -> Side:
    """Drop the tag rows of the held-out pairs (owner, other), and those later than the cut."""
    tags = side.tags
    if tags is None:
        return side
    keep = np.ones(len(tags.tag), bool)
    if tags.by is not None:
        tagged_pairs = tags.by.astype(np.int64) * len(side) + tags.owner
        keep &= ~np.isin(tagged_pairs, other.astype(np.int64) * len(side) + owner)
    if tags.time is not None and cut is not None:
        keep &= tags.time <= cut
    return side if keep.all() else replace(side, tags=tags.take(keep))
