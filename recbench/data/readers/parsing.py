"""Columns of cells as ids, text and numbers. No step makes a Python string per row."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.common.bands import map_bands, stored, take
from recbench.common.on_disk import joined

_EXPONENT = r"^-?\d(\.\d+)?[eE]\+\d+$"
_SPREADSHEET_ERROR = r"^#(N/A|DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!)$"
_WHOLE_WITH_POINT = r"^-?\d+\.0+$"
_GROUP_MARKS = " \u00a0\u202f'’"


class BadCell(Exception):
    """A cell cannot be read. The caller knows the file, and turns the row into a line."""

    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


def is_text(column: pa.Array | pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def first_true(mask: pa.Array | pa.ChunkedArray) -> int | None:
    row = pc.index(mask, True).as_py()
    return None if row < 0 else row


def matches(column: pa.Array | pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.fill_null(pc.match_substring_regex(column, pattern), False)


def normalized(text: pa.Array, form: str = "NFC") -> pa.Array:
    """ASCII text is not copied, which matters for long ids."""
    return text if pc.all(pc.string_is_ascii(text)).as_py() else pc.utf8_normalize(text, form)


def plain(batch: pa.Array) -> pa.Array:
    """A batch with categories and UUIDs spelt out, text trimmed, and empty text as null."""
    if pa.types.is_dictionary(batch.type):
        batch = batch.dictionary_decode()
    if batch.type == pa.uuid():
        batch = pa.array([cell and str(cell) for cell in batch.to_pylist()], pa.string())
    if pa.types.is_null(batch.type) or pa.types.is_string_view(batch.type):
        batch = batch.cast(pa.string())
    if pa.types.is_float16(batch.type):
        batch = batch.cast(pa.float32())
    if not is_text(batch):
        return batch
    batch = pc.utf8_trim_whitespace(batch)
    empty = pc.equal(pc.binary_length(batch), 0)
    return pc.if_else(empty, None, batch) if empty.true_count else batch


def to_text(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """Dictionary-encoded batches as one array of text, in which a missing cell is ""."""
    encoded = column.unify_dictionaries().combine_chunks()
    return _recoded(encoded, normalized(encoded.dictionary.cast(pa.string())))


def to_ids(column: pa.ChunkedArray, *, gaps: bool = False) -> pa.DictionaryArray:
    """Like `to_text`, but 7.0 in a column of floats is the id 7, and only `gaps` allows gaps."""
    encoded = column.unify_dictionaries().combine_chunks()
    distinct = encoded.dictionary

    def refuse(mask: pa.Array, problem: str) -> None:
        if (code := first_true(mask)) is not None:
            row = pc.index(encoded.indices, code).as_py()
            raise BadCell(row, problem.format(distinct[code].as_py()))

    is_missing = pc.is_null(distinct, nan_is_null=True)
    if not gaps:
        refuse(is_missing, "is missing; fill it in or remove the row")
    elif is_missing.true_count:
        distinct = pc.if_else(is_missing, None, distinct)
    rounded = "{!r} is a rounded number, not an id; save the column as text or as integers"
    if pa.types.is_floating(distinct.type):
        exact_below = 2.0 ** (24 if distinct.type == pa.float32() else 53)
        inexact = pc.or_(
            pc.not_equal(pc.floor(distinct), distinct),
            pc.greater_equal(pc.abs(distinct), exact_below),
        )
        refuse(inexact, rounded)
        return _recoded(encoded, distinct.cast(pa.int64()).cast(pa.string()))
    # Ids that look alike on screen are one id: composed accents, and one kind of space.
    text = normalized(distinct.cast(pa.string()))
    if matches(text, "\u00a0").true_count:
        text = pc.replace_substring(text, "\u00a0", " ")
    refuse(
        matches(text, _SPREADSHEET_ERROR), "{!r} is a spreadsheet's error; mend or remove the row"
    )
    exponent = matches(text, _EXPONENT)
    if exponent.true_count:
        parts = pc.extract_regex(
            pc.if_else(exponent, text, "1e+0"), r"\d\.?(?P<digits>\d*)[eE]\+0*(?P<power>\d{1,9})"
        )
        # From 1E+11 on, spreadsheets write numbers with the last digits cut off.
        power = parts.field("power").cast(pa.int32())
        cut = pc.less(pc.utf8_length(parts.field("digits")), power)
        refuse(pc.and_(cut, pc.greater(power, 10)), rounded)
    floats = pc.or_(exponent, matches(text, _WHOLE_WITH_POINT))
    if floats.true_count == len(text) - text.null_count:
        numbers = text.cast(pa.float64())
        too_long = pc.greater_equal(pc.abs(numbers), 2.0**53)
        refuse(pc.or_(pc.not_equal(pc.floor(numbers), numbers), too_long), rounded)
        text = numbers.cast(pa.int64()).cast(pa.string())
    return _recoded(encoded, text)


def _recoded(encoded: pa.DictionaryArray, text: pa.Array) -> pa.DictionaryArray:
    if not text.null_count and text.equals(encoded.dictionary):
        return pa.DictionaryArray.from_arrays(stored(encoded.indices.to_numpy()), text)
    merged = pc.fill_null(text, "").dictionary_encode()
    indices = take(merged.indices.to_numpy(), encoded.indices.to_numpy())
    return pa.DictionaryArray.from_arrays(indices, merged.dictionary)


def to_numbers(
    column: pa.ChunkedArray, decimal: str | None, separator: str | None, *, gaps: bool = False
) -> np.ndarray:
    """Finite float64 numbers; with `gaps`, an empty cell is NaN instead of an error."""
    if pa.types.is_temporal(column.type):
        raise BadCell(0, "is a time, not a number; name the right `columns`")
    numbers = _parse_numbers(column, decimal, separator) if is_text(column) else _floats(column)
    if not gaps and column.null_count:
        raise BadCell(first_true(column.is_null()) or 0, "is missing; fill it in or remove the row")
    is_finite = pa.array(map_bands(np.isfinite, numbers))
    if (row := first_true(pc.and_not(column.is_valid(), is_finite))) is not None:
        raise BadCell(
            row, f"{column[row].as_py()!r} is not a finite number; mend or remove the row"
        )
    return numbers


def _floats(column: pa.ChunkedArray) -> np.ndarray:
    """Adding 0 turns -0 into 0."""
    parts = (chunk.cast(pa.float64(), safe=False) for chunk in column.chunks)
    return joined(part.to_numpy(zero_copy_only=False) + 0.0 for part in parts)


def _parse_numbers(
    column: pa.ChunkedArray, decimal: str | None, separator: str | None
) -> np.ndarray:
    # Files with semicolons come from places where 1.234 is often a thousand and more.
    if decimal == "." or (decimal is None and separator != ";"):
        with suppress(pa.ArrowInvalid):
            return _floats(column)
    text = pc.replace_substring(column, "−", "-")
    marks = [decimal] if decimal else [".", ","]
    unread = {mark: first_true(pc.invert(_is_number(text, mark))) for mark in marks}
    possible = [mark for mark in marks if unread[mark] is None]
    if not possible:
        worst = max(row for row in unread.values() if row is not None)
        if any(_is_number(text.slice(worst, 1), mark)[0].as_py() for mark in ".,"):
            problem = "has another decimal mark than the rest; write all numbers one way"
        else:
            problem = "is not a number; mend the row, or name the right `columns`"
        raise BadCell(worst, f"{column[worst].as_py()!r:.60} {problem}")
    if len(possible) == 2 and (row := first_true(matches(text, "[.,]"))) is not None:
        raise BadCell(
            row,
            f"{column[row].as_py()!r} may have a decimal mark or a thousands mark; "
            'say `decimal = "."` or `decimal = ","`',
        )
    mark = possible[0]
    bare = pc.replace_substring_regex(text, f"[{_group_marks(mark)}]", "")
    return _floats(pc.replace_substring(bare, mark, "."))


def _group_marks(decimal: str) -> str:
    return _GROUP_MARKS + ("," if decimal == "." else ".")


def _is_number(text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    mark = re.escape(decimal)
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_group_marks(decimal)}]\d{{3}})+)"
    pattern = rf"^[-+]?({whole}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?$"
    return pc.fill_null(pc.match_substring_regex(text, pattern), True)
