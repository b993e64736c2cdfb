"""A given fold's file of negatives."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from recbench.common.errors import InputError
from recbench.data.dataset import Dataset, Split
from recbench.data.event_table import Numbering
from recbench.data.file_spec import FileSpec
from recbench.data.ids import examples, positions_in
from recbench.data.readers.columns import ask_for_columns, choose_columns
from recbench.data.readers.tables import Reader


def with_negatives(
    split: Split, file: FileSpec, dataset: Dataset, unfiltered: Numbering, reader: Reader
) -> tuple[Split, list[str]]:
    """The fold with its test users' negatives, and notes on those that were left out."""
    label, named = _read(file, unfiltered, reader)
    user, item = (
        positions_in(pa.array(side.ids, pa.string()), named[role])
        for role, side in (("user", dataset.users), ("item", dataset.items))
    )
    rows, shape = dataset.log, (len(dataset.users), len(dataset.items))
    tested = np.unique(rows.user[split.test])
    is_wanted = np.isin(user, tested)
    is_gone = is_wanted & (item < 0)
    user, item = user[is_wanted & ~is_gone], item[is_wanted & ~is_gone]
    listed = sparse.csr_array((np.ones(len(user), np.float32), (user, item)), shape=shape)
    seen = split.train if split.validation is None else np.append(split.train, split.validation)
    negatives = listed - listed.multiply(dataset.take(np.sort(seen)).pattern(shape))
    if len(lacking := tested[np.diff(negatives.indptr)[tested] == 0]):
        raise InputError(
            f"{label} has no unseen item for {len(lacking):,} of the test users of fold "
            f"{split.name!r}, such as {examples(pa.array(dataset.users.ids[lacking]))}; every "
            "test user needs negatives"
        )
    left_out = {
        "whose items the filters removed": np.count_nonzero(is_gone),
        "that the user has a training or validation row for": listed.nnz - negatives.nnz,
    }
    notes = [f"{count:,} negatives left out, {why}" for why, count in left_out.items() if count]
    return replace(split, negatives=negatives), [f"fold {split.name!r}: {note}" for note in notes]


def _read(
    file: FileSpec, known: Numbering, reader: Reader
) -> tuple[str, dict[str, pa.DictionaryArray]]:
    source = reader.open(file, "negatives", cells="values")
    if source.width > 2 and file.columns is None and not source.has_fixed_roles:
        raise ask_for_columns(
            source,
            f"it has {source.width} columns",
            "[user, item]",
            then='; if each line is a user and then the negatives, say `format = "lists"`',
        )
    positions = choose_columns(source, file.columns, ["user", "item"])
    named = reader.read(source, file, positions, {"user": "id", "item": "id"})
    for role, ids in (("user", known.users), ("item", known.items)):
        if len(unknown := np.flatnonzero(positions_in(ids, named[role]) < 0)):
            raise InputError(
                f"{source.where(unknown[0])}: the {role} {named[role][unknown[0]].as_py()!r:.40} "
                "is in none of the folds' files, so no model can score it; ids are text, so "
                "check its spelling, or remove it"
            )
    return source.label, named
