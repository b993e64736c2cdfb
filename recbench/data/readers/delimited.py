"""Delimited text, which DuckDB parses."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa

from recbench.common.errors import InputError
from recbench.data.file_spec import FileSpec
from recbench.data.readers.layout import find_layout
from recbench.data.readers.query import Malformed, query_file
from recbench.data.readers.records import (
    SELDOM_QUOTED,
    BadQuote,
    Record,
    records,
    squeeze_spaces,
)
from recbench.data.readers.source import Source
from recbench.data.readers.streams import TextFile, scratch_copy

_SEPARATOR_NAMES = {"\t": "tab", " ": "space", ",": "comma", ";": "semicolon"}
_LONGEST_LINE = 2**21
# DuckDB drops everything after a quote that is never closed, so a last row has to arrive.
_LAST_ROW = "\x04end"


class DelimitedSource(Source):
    def __init__(self, text: TextFile, spec: FileSpec, workers: int) -> None:
        self._text, self.label, self._workers = text, text.label, workers
        self._escape = '"'  # what stands before a quote in a quoted cell; "" if none is quoted
        self._has_quotes = self._has_backslashed_quotes = False
        try:
            self._layout = layout = find_layout(text.head(), spec, self.label)
        except BadQuote as error:
            raise self._bad_quote(error) from None
        self.header, self.width, self.sample = layout.header, layout.width, layout.sample
        self.separator = layout.separator
        separator = _SEPARATOR_NAMES.get(layout.separator, layout.separator)
        facts = [text.kind or f"{separator}-separated"]
        facts += ["no header"] * (layout.header is None)
        facts += [f"title rows skipped: {layout.rows_above}"] * (layout.rows_above > 0)
        self.form = f"{text.path.name} ({', '.join(facts)})"

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array] | None]:
        with scratch_copy(self._data_rows(), self.label) as copy:
            escapes = self._escapes()
            for self._escape in escapes:
                try:
                    yield from self._parse(copy, positions)
                    return
                except Malformed:
                    yield None
        raise self._diagnose()

    def where(self, row: int) -> str:
        try:
            return f"{self.label}, line {next(islice(self._records(), row, None)).line}"
        except (BadQuote, StopIteration):
            return super().where(row)

    def _escapes(self) -> list[str]:
        """The ways to read quotes. The first under which the whole file is valid is taken."""
        if not self._has_quotes:
            return [""]
        as_databases_write = ["\\"] * self._has_backslashed_quotes
        plain_characters = [""] * (self.separator in SELDOM_QUOTED)  # as in `12" Mix`
        return ['"', *as_databases_write, *plain_characters]

    def _squeezed(self, text: str) -> str:
        return squeeze_spaces(text) if self.separator == " " else text

    def _records(self, strict: bool = False) -> Iterator[Record]:
        separator, start = self._layout.separator, self._layout.first_line
        lines = map(self._squeezed, self._text.lines(start))
        return records(lines, separator, escape=self._escape, strict=strict, start=start)

    def _data_rows(self) -> Iterator[str]:
        for _, chunk in self._text.chunks(self._layout.first_line):
            self._has_quotes |= '"' in chunk
            self._has_backslashed_quotes |= '\\"' in chunk
            yield self._squeezed(chunk)
        yield f"\n{_LAST_ROW}\n"

    def _parse(self, copy: Path, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [f"c{at}" for at in range(self.width + 1)]  # the last catches a cell too many
        holds = [f"coalesce(trim({name}, ' \t'), '') <> ''" for name in names]
        too_wide = [holds[-1]]
        holds.insert(0, "c0 >= '!'")  # settles nearly every row, in a fraction of `trim`'s time
        if self._escape and self.separator in SELDOM_QUOTED:
            # Two plain quotes, lines apart, would pass for one cell and swallow the rows between.
            too_wide += [
                f"coalesce(contains({name}, chr(10)) AND contains({name}, $separator), false)"
                for name in names
            ]
        sql = (
            f"SELECT {', '.join(names[at] for at in positions)}, "
            f"{' OR '.join(too_wide)} AS too_wide, c0 IS NOT DISTINCT FROM $last AS is_last "
            "FROM read_csv($path, auto_detect = false, header = false, columns = $columns, "
            "delim = $separator, quote = $quote, escape = $escape, null_padding = true, "
            f"parallel = {not self._escape}, buffer_size = {4 * _LONGEST_LINE}) "
            f"WHERE CASE {' '.join(f'WHEN {test} THEN true' for test in holds)} END"
        )
        values = {
            "columns": dict.fromkeys(names, "VARCHAR"),
            "separator": self.separator,
            "quote": '"' if self._escape else "",
            "escape": self._escape,
            "last": _LAST_ROW,
        }
        ended = False
        for batch in query_file(sql, values, copy, self, self._workers):
            if batch["too_wide"].true_count:
                raise Malformed
            ended = batch["is_last"][-1].as_py()
            yield batch.slice(0, len(batch) - ended).columns[: len(positions)]
        if not ended:
            raise Malformed

    def _diagnose(self) -> InputError:
        try:
            for record in self._records(strict=True):
                if record.width > self.width:
                    return InputError(
                        f"{self.label}, line {record.line}: {record.width} columns where the "
                        f"table has {self.width}; quote any cell that holds {self.separator!r}"
                    )
        except BadQuote as error:
            return self._bad_quote(error)
        return InputError(f"{self.label} is not a delimited table, or has a line above 2 MiB")

    def _bad_quote(self, error: BadQuote) -> InputError:
        return InputError(
            f"{self.label}, line {error.args[0]}: a cell is very long, or its quote does not "
            'close at its end; inside a quoted cell, write a quote as ""'
        )
