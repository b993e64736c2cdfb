"""Text ids: their order, and their positions in a list of ids."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.common.bands import take

_PLAIN_INTEGER = r"^(0|-?[1-9]\d{0,75})$"


def sorted_ids(lists: Iterable[pa.Array]) -> pa.Array:
    """The distinct ids: in numeric order if all are plain integers, else in text order."""
    ids = pc.unique(pa.chunked_array(list(lists), pa.string()))
    numeric = pc.match_substring_regex(ids, _PLAIN_INTEGER).true_count == len(ids)
    return ids.take(pc.sort_indices(ids.cast(pa.decimal256(76)) if numeric else ids))


def positions_in(ids: pa.Array, column: pa.Array) -> np.ndarray:
    """Each cell's int32 position in `ids`, or -1."""
    if isinstance(column, pa.DictionaryArray):
        return take(positions_in(ids, column.dictionary), column.indices.to_numpy())
    return pc.fill_null(pc.index_in(column, ids), -1).to_numpy()


def loosely(ids: pa.Array) -> pa.Array:
    """Ids without what often differs by accident: case, width, leading zeros, a final point."""
    text = pc.utf8_lower(pc.utf8_normalize(ids, "NFKC"))
    return pc.replace_substring_regex(text, r"^0+|\.0*$", "")


def oddities(ids: pa.Array, role: str) -> list[str]:
    """Notes on distinct ids that may be slips. They stay as they are, since ids are text."""
    words = ids.filter(pc.invert(pc.match_substring_regex(ids, _PLAIN_INTEGER)))
    if not len(words):
        return []
    notes = []
    if 4 * len(words) <= len(ids):
        notes.append(f"{role} ids are integers but for {len(words):,}: {examples(words)}")
    loose = loosely(ids).dictionary_encode().indices.to_numpy()
    counts = np.bincount(loose)
    if counts.max() > 1:
        notes.append(
            f"{int(counts[counts > 1].sum()):,} {role} ids look like another and are kept apart, "
            f"such as {examples(ids.filter(loose == counts.argmax()))}"
        )
    return notes


def as_objects(ids: pa.Array) -> np.ndarray:
    return ids.to_numpy(zero_copy_only=False)


def examples(ids: pa.Array) -> str:
    return ", ".join(f"{text!r:.40}" for text in ids[:3].to_pylist())
