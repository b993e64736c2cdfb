"""Reads a file of negatives."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from recbench.common.errors import InputError
from recbench.data.dataset import Dataset, ListedNegatives
from recbench.data.event_table import Numbering
from recbench.data.file_spec import FileSpec
from recbench.data.ids import positions_in
from recbench.data.readers.columns import ask_for_columns, choose_columns
from recbench.data.readers.tables import Reader


def read_negatives(
    file: FileSpec, dataset: Dataset, unfiltered: Numbering, reader: Reader, keeps_seen: bool
) -> ListedNegatives:
    label, named = _read(file, unfiltered, reader)
    user, item = (
        positions_in(pa.array(side.ids, pa.string()), named[role])
        for role, side in (("user", dataset.users), ("item", dataset.items))
    )
    shape, is_left = (len(dataset.users), len(dataset.items)), (user >= 0) & (item >= 0)
    ones = np.ones(np.count_nonzero(is_left), np.float32)
    pairs = sparse.csr_array((ones, (user[is_left], item[is_left])), shape=shape)
    lost = np.bincount(user[(user >= 0) & (item < 0)], minlength=shape[0])
    return ListedNegatives(label, pairs, lost, keeps_seen)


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
                "is in none of the ratings files, so no model can score it; ids are text, so "
                "check its spelling, or remove it"
            )
    return source.label, named
