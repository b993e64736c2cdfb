"""Text ids: their order, and their positions in a list of ids."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.common.bands import occurrences, slices, take
from recbench.data.readers.parsing import normalized

_PLAIN_INTEGER = r"^(0|-?[1-9]\d{0,75})$"
_IDS_AT_ONCE = 20_000
_MISSING = r"^(|NA|N/A|n/a|NaN|nan|NULL|null|None|<NA>|\\N)$"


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
    return pc.replace_substring_regex(pc.utf8_lower(normalized(ids, "NFKC")), r"^0+|\.0*$", "")


def is_missing(ids: pa.Array) -> pa.Array:
    """Which ids are spelt as programs write a missing value."""
    return pc.match_substring_regex(ids, _MISSING)


def likely_missing(column: pa.DictionaryArray) -> int | None:
    """The first row of an id such as `NA`, if it stands among integers or has far the most rows."""
    ids = column.dictionary
    marked = is_missing(ids).to_numpy(zero_copy_only=False)
    if marked.all() or not marked.any():
        return None
    counts, others = occurrences(column.indices.to_numpy(), len(ids)), ids.filter(~marked)
    integers = pc.match_substring_regex(others, _PLAIN_INTEGER).true_count
    if integers == len(others) > 2 or counts[marked].max() > max(2 * counts[~marked].max(), 4):
        return pc.index(column.indices, int((counts * marked).argmax())).as_py()
    return None


def notes_on_odd_ids(ids: pa.Array, role: str) -> list[str]:
    """Notes on distinct ids that may be slips. They stay as they are, since ids are text."""
    is_word = pc.invert(pc.match_substring_regex(ids, _PLAIN_INTEGER))
    if not (words := is_word.true_count):
        return []
    notes = []
    if 4 * words <= len(ids):
        notes.append(f"{role} ids are integers but for {words:,}: {examples(ids.filter(is_word))}")
    pa.default_memory_pool().release_unused()
    chunks = [loosely(ids[span]) for span in slices(len(ids), _IDS_AT_ONCE)]  # ids may be long
    loose = pa.chunked_array(chunks).dictionary_encode().combine_chunks().indices.to_numpy()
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
