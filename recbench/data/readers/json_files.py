"""JSON: an object a line, which DuckDB parses, or one object that maps each id to a list."""

import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa

from recbench.common.errors import InputError
from recbench.data.readers.headings import is_known
from recbench.data.readers.query import Malformed, query_file
from recbench.data.readers.source import SAMPLE_ROWS, FrameSource, Source
from recbench.data.readers.streams import TextFile, scratch_copy

_QUERY = "FROM read_json($path, format = 'newline_delimited', records = true, columns = $columns)"


def json_source(text: TextFile, workers: int) -> Source:
    head = [line for line in text.head() if line.strip()]
    is_one_object = len(head) == 1 or not head[0].rstrip().endswith("}")
    if is_one_object and re.match(r'\s*\{\s*"[^"]*"\s*:\s*\[', "".join(head[:3])):
        with suppress(json.JSONDecodeError, RecursionError):  # `JsonLinesSource` names the line
            lists = json.loads("".join(text.lines()))
            # Keys such as "user" and "item" name columns, not ids.
            if all(type(v) is list for v in lists.values()) and not all(map(is_known, lists)):
                return _JsonMapSource(lists, text)
    return JsonLinesSource(text, workers)


class _JsonMapSource(FrameSource):
    has_fixed_roles = True

    def __init__(self, lists: dict[str, list], text: TextFile) -> None:
        rows = [(key, element) for key, elements in lists.items() for element in elements]
        super().__init__(pd.DataFrame(rows, columns=[0, 1], dtype=object), text.label)
        self.label, self.form = text.label, f"{text.path.name} (a JSON map of lists)"

    def where(self, row: int) -> str:
        return f"{self.label}, key {self._frame.iat[row, 0]!r:.40}"


class JsonLinesSource(Source):
    """Every cell comes as text, so a key's type may vary."""

    def __init__(self, text: TextFile, workers: int) -> None:
        self._text, self._workers = text, workers
        self.label, self.form = text.label, f"{text.path.name} (JSON Lines)"
        self._top = list(islice(self._objects(), SAMPLE_ROWS))
        self._keys = list(dict.fromkeys(key for row in self._top for key in row))
        self.header, self.width = [key.strip() for key in self._keys], len(self._keys)
        self.sample = [[_as_text(row.get(key)) for key in self._keys] for row in self._top]

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        keys = [self._keys[at] for at in positions]
        for at, key in zip(positions, keys, strict=True):
            if any(isinstance(row.get(key), list | dict) for row in self._top):
                raise self.holds_lists(at)
        values = {"columns": dict.fromkeys(keys, "VARCHAR")}
        with scratch_copy((chunk for _, chunk in self._text.chunks()), self.label) as copy:
            try:
                for batch in query_file(_QUERY, values, copy, self, self._workers):
                    yield batch.columns
            except Malformed:
                deque(self._objects(), maxlen=0)  # stops at the bad line
                raise InputError(
                    f"{self.label} has an object that repeats a key or is above 16 MiB"
                ) from None

    def where(self, row: int) -> str:
        return f"{self.label}, line {next(islice(self._lines(), row, None))[0]}"

    def _lines(self) -> Iterator[tuple[int, str]]:
        return ((number, line) for number, line in enumerate(self._text.lines(), 1) if line.strip())

    def _objects(self) -> Iterator[dict[str, Any]]:
        for number, line in self._lines():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                raise InputError(
                    f"{self.label}, line {number}: {line.strip()!r:.40} is not one whole JSON "
                    'object; write a row a line, as in {"user": "a", "item": "b"} (in pandas, '
                    'with `to_json(orient="records", lines=True)`)'
                )
            yield row


def _as_text(value: Any) -> str:
    return "" if value is None else str(value)
