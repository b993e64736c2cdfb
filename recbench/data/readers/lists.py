"""Text that is not one row a line: lists of items, the Netflix Prize's blocks, and matrices."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.common.errors import InputError
from recbench.data.file_spec import FileSpec
from recbench.data.readers.layout import choose_separator
from recbench.data.readers.parsing import first_true, matches
from recbench.data.readers.records import SEPARATORS, BadQuote, records, squeeze_spaces
from recbench.data.readers.source import SAMPLE_ROWS, Source
from recbench.data.readers.streams import TextFile
from recbench.data.readers.times import look_like_times

Chunk = tuple[np.ndarray, list[pa.Array]]  # each row's line, and the columns

# NCF's files of negatives start each line with the test pair, as in `(0,25)`, and then a tab.
_TEST_PAIR = r"^\(([^\t,()]+),[^\t,()]+\)"
_NO_RATING = re.compile(r"-?0*([.,]0*)?(e[-+]?\d+)?|na|nan", re.IGNORECASE)


def starts_with_test_pairs(head: list[str]) -> bool:
    return bool(head) and bool(re.match(_TEST_PAIR + r"\t", head[0]))


class _LineSource(Source):
    has_fixed_roles = True
    header: list[str] | None = None

    def __init__(self, text: TextFile, spec: FileSpec, first_line: int = 1) -> None:
        self._text, self._first_line, self.label = text, first_line, text.label
        self.form = f"{text.path.name} ({spec.format})"
        _, top = next(self._chunks(), (None, []))
        cells = [column[:SAMPLE_ROWS].to_pylist() for column in top]
        self.width, self.sample = len(top), [list(row) for row in zip(*cells, strict=True)]

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        for _, columns in self._chunks():
            yield [columns[at] for at in positions]

    def where(self, row: int) -> str:
        for lines, _ in self._chunks():
            if row < len(lines):
                break
            row -= len(lines)
        return f"{self.label}, line {lines[row]}"

    @abstractmethod
    def _chunks(self) -> Iterator[Chunk]:
        """The rows, in chunks of one or more."""

    def _cells(self, separator: str) -> Iterator[tuple[np.ndarray, np.ndarray, pa.Array]]:
        """Per chunk: the lines that hold anything, how many cells each has, and all the cells."""
        for first_line, chunk in self._text.chunks(self._first_line):
            lines = pc.split_pattern(pa.array([chunk.replace(separator, "\t")]), "\n").flatten()
            split = pc.split_pattern(lines, "\t")
            cells = pc.utf8_trim_whitespace(split.flatten())
            if '"' in chunk:
                cells = pc.replace_substring_regex(cells, '^"(.*)"$', r"\1")
            filled = pc.not_equal(cells, "")
            line = split.value_parent_indices().filter(filled).to_numpy()
            cells = cells.filter(filled)
            if (at := first_true(pc.starts_with(cells, '"'))) is not None:
                raise self._bad(first_line + line[at], "an id cannot hold the separator; rename it")
            counts = np.bincount(line)
            if len(cells):
                yield first_line + np.flatnonzero(counts), counts[counts > 0], cells

    def _bad(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.label}, line {line}: {problem}")


class ListsSource(_LineSource):
    """An id and then its items on each line. In counted lists, the line's number is the id."""

    def __init__(self, text: TextFile, spec: FileSpec) -> None:
        head = text.head()
        first_line = _first_list(head, spec.header, text.label)
        top = head[first_line - 1 :]
        self._has_pairs = starts_with_test_pairs(top)
        self._separator = spec.separator or (
            "\t" if self._has_pairs else _list_separator(top, text.label)
        )
        self._counted = spec.format == "counted-lists"
        super().__init__(text, spec, first_line)
        rows = [row.cells for row in records(top, self._separator, escape="")]
        is_grid = len({len(row) for row in rows}) == 1 and len({row[0] for row in rows}) < len(rows)
        if (
            is_grid
            and not self._counted
            and 2 * sum(row.count("0") > 1 for row in rows) > len(rows)
        ):
            raise InputError(
                f"{self.label}: the lines are equally long, repeat their first id and list 0 "
                'again and again; if it is a users × items table, say `format = "matrix"`'
            )

    def _chunks(self) -> Iterator[Chunk]:
        seen = 0
        for lines, counts, cells in self._cells(self._separator):
            starts = np.cumsum(counts) - counts
            owners = cells.take(starts)
            if self._has_pairs:
                owners = pc.replace_substring_regex(owners, _TEST_PAIR + "$", r"\1")
            if self._counted:
                self._check_counts(lines, counts - 1, owners, seen)
                owners = pa.array(lines - self._first_line).cast(pa.string())
            seen += len(lines)
            is_item = np.ones(len(cells), bool)
            is_item[starts] = False
            owner = np.repeat(np.arange(len(lines)), counts - 1)
            if len(owner):
                yield lines[owner], [owners.take(owner), cells.filter(is_item)]

    def _check_counts(
        self, lines: np.ndarray, found: np.ndarray, said: pa.Array, seen: int
    ) -> None:
        expected = self._first_line + seen + np.arange(len(lines))
        if (skipped := lines != expected).any():
            raise self._bad(
                expected[skipped.argmax()],
                "this line is empty, and a line's number is its id; write 0 on it, or remove it",
            )
        if (at := first_true(pc.not_equal(said, pa.array(found).cast(pa.string())))) is not None:
            raise self._bad(
                lines[at],
                f"the count is {said[at].as_py()!r:.40}, but {found[at]:,} follow; mend it, or "
                'say `format = "lists"` if lines start with an id',
            )


class NetflixSource(_LineSource):
    """A line such as `544:` heads the item's rows of user, rating and date."""

    def __init__(self, text: TextFile, spec: FileSpec) -> None:
        self._separator = spec.separator or ","
        super().__init__(text, spec)
        dates_only = self.width == 3 and look_like_times([row[2] for row in self.sample])
        names = ["user", "item", *["rating"] * (not dates_only), "date"]
        self.header = names[: self.width]

    def _chunks(self) -> Iterator[Chunk]:
        last_item, width = pa.nulls(1, pa.string()), 0
        for lines, counts, cells in self._cells(self._separator):
            starts = np.cumsum(counts) - counts
            firsts = cells.take(starts)
            is_head = matches(firsts, ":$").to_numpy(zero_copy_only=False) & (counts == 1)
            items = pa.concat_arrays([last_item, pc.utf8_rtrim(firsts.filter(is_head), ":")])
            last_item, rows = items[-1:], np.flatnonzero(~is_head)
            if not len(rows):
                continue
            item = items.take(np.cumsum(is_head)[rows])
            if item.null_count:
                raise self._bad(lines[rows[0]], "no line such as `544:` names this row's item")
            width = width or min(counts[rows[0]], 3)
            if len(uneven := rows[counts[rows] != width]):
                raise self._bad(
                    lines[uneven[0]],
                    f"{counts[uneven[0]]} cells where a row has {width}; write rows as "
                    "user,rating,date",
                )
            user, *others = (cells.take(starts[rows] + at) for at in range(width))
            yield lines[rows], [user, item, *others]


class MatrixTextSource(_LineSource):
    """A line per user and a cell per item. Ids count from 0, or stand in the margins."""

    def __init__(self, text: TextFile, spec: FileSpec) -> None:
        head = text.head()
        self.separator = self._separator = spec.separator or choose_separator(head, text.label)
        self._has_margins = spec.header
        super().__init__(text, spec)

    def _chunks(self) -> Iterator[Chunk]:
        lines = self._text.lines()
        rows = records(
            map(squeeze_spaces, lines) if self.separator == " " else lines, self._separator
        )
        items: list[str] = []
        try:
            for row in rows:
                cells = row.cells[: row.width] if self.separator == " " else row.cells
                if not items:
                    items = self._item_ids(row.line, cells)
                    if self._has_margins:
                        continue
                user = cells.pop(0) if self._has_margins else str(row.line - 1)
                if len(cells) != len(items):
                    raise self._bad(
                        row.line, f"{len(cells):,} cells for {len(items):,} items; mend the row"
                    )
                if rated := [at for at, cell in enumerate(cells) if not _NO_RATING.fullmatch(cell)]:
                    columns = (
                        [user] * len(rated),
                        *([c[at] for at in rated] for c in (items, cells)),
                    )
                    yield np.full(len(rated), row.line), [*map(pa.array, columns)]
        except BadQuote as error:
            raise self._bad(error.args[0], "a quote is not closed; mend the row") from None

    def _item_ids(self, line: int, cells: list[str]) -> list[str]:
        if self._has_margins:
            return cells[1:]
        is_numbering = cells[1:] in (
            [str(n + first) for n in range(len(cells) - 1)] for first in (0, 1)
        )
        has_words = any(_has_words(cell) and not _NO_RATING.fullmatch(cell) for cell in cells)
        if self._has_margins is None and (not cells[0] or has_words or is_numbering):
            raise self._bad(
                line,
                "this row may name the items; say `header = true` if it does and the first column "
                "names the users, or `header = false` if all cells are ratings",
            )
        return [str(at) for at in range(len(cells))]


def _first_list(head: list[str], header: bool | None, label: str) -> int:
    """The line on which the lists start."""
    filled = [(number, line) for number, line in enumerate(head, 1) if re.search(r"\w", line)]
    if header and filled:
        return filled[0][0] + 1
    numbers_below = not any(_has_words(line) for _, line in filled[max(len(filled) // 2, 1) :])
    if header is None and len(filled) > 1 and numbers_below and _has_words(filled[0][1]):
        raise InputError(
            f"{label}, line {filled[0][0]}: words above lists of numbers may be a title or a "
            "header; remove them, or say `header = true` or `header = false`"
        )
    return 1


def _has_words(line: str) -> bool:
    return bool(re.search(r"[^\W\d]{2}", line))


def _list_separator(head: list[str], label: str) -> str:
    top = "\n".join(line.strip() for line in head)
    found = [separator for separator in SEPARATORS if separator in top]
    found += [" "] * bool(re.search(r"\w +\w", top))
    if len(found) > 1:
        raise InputError(
            f"{label} has both {found[0]!r} and {found[1]!r} between its ids; name the "
            "`separator` (a tab always separates)"
        )
    return found[0] if found else " "
