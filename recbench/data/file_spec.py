"""The keys with which a study names one file."""

import io
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pandas as pd
import pyarrow as pa
from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    StrictBool,
    StrictInt,
    Tag,
    field_serializer,
    field_validator,
    model_validator,
)
from scipy import sparse

from recbench.common.parameters import Parameters

Column = str | int


def as_frame(table: Any) -> Any:
    """A pandas view of a table with the Arrow interface, such as Polars's; else `table` itself."""
    if isinstance(table, pd.DataFrame) or not hasattr(table, "__arrow_c_stream__"):
        return table
    table = pa.table(table)
    # pandas has few operations on string views, which Polars uses for all its text.
    fields = [f.with_type(_without_views(f.type)) for f in table.schema]
    table = table.cast(pa.schema(fields, table.schema.metadata))
    return table.to_pandas(types_mapper=pd.ArrowDtype)


def _without_views(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _without_views(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if kind.num_fields and not pa.types.is_map(kind):
        return pa.large_list(_without_views(kind.value_type))
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def _check_column(column: Any) -> Any:
    if isinstance(column, bool) or not isinstance(column, str | int):
        raise ValueError(f"a column is a header name or a position from 0, not {column!r}")
    return column


ColumnOrFalse = Annotated[
    StrictBool | StrictInt | str | None,
    BeforeValidator(lambda at: at if at is None or at is False else _check_column(at)),
]


class FileSpec(Parameters):
    """One table. A bare path, DataFrame or sparse matrix stands for `{path = ...}`."""

    path: Any
    """A file, relative to the study. `*`, `?` and `[` are plain characters. From Python it may also
    be a data frame or a SciPy sparse matrix. The extension gives the format:

    - `.jsonl`, `.ndjson`, `.json`: one object a line, where the keys of the first 200 are the
      header. A `.json` file may also be one object that gives each id a list.
    - `.xlsx`, `.xlsm`: one sheet. A formula counts as its saved result.
    - `.parquet`, `.parq`, `.pq`, or a folder of such parts. A subfolder such as `year=2024` is a
      column. Names that start with `_` or `.` are skipped.
    - `.mtx`, `.mm`: Matrix Market's coordinate form, with ids from 1.
    - `.npz`: as `scipy.sparse.save_npz` writes it, with ids from 0.
    - Any other: delimited text. Titles, comments and blank rows above the table are skipped. A
      quote in a quoted cell is doubled, or else has a backslash. In tab, `::` and `|` files that
      are valid in neither way, quotes are plain characters.

    In a sparse matrix of ratings, the rows are the users and every stored cell counts, zeros too.
    For links and tags, the non-zero cells count. Features and names need a table.
    """
    format: Literal["lists", "counted-lists", "netflix", "matrix"] | None = None
    """For text that is not one row a line.

    - "lists": an id and then its items, as in LightGCN's files. It also serves for tags and links.
      If a line is an item and then its users, add `columns = [1, 0]`.
    - "counted-lists": a count and then that many items, as in CiteULike's. The line's number, from
      0, is the id.
    - "netflix": an item and a colon, and then that item's rows of user, rating and date.
    - "matrix": a user's rating of each item, where 0, `NA` or an empty cell is none. Ids count from
      0, or with `header = true` stand in the first row and the first column.
    """
    columns: list[Column] | None = None
    """The columns to read, as header names or positions from 0: for ratings, in the order user,
    item, value, time. It is required when:

    - a ratings file has five or more columns and no header, or a links or tags file has over two;
    - the column that would be the user, the item or the value looks like something else, such as a
      time or a row number;
    - the header leaves a role unnamed, and the order does not settle it.
    """
    sheet: str | None = None
    """The sheet to read, in a workbook that has several."""
    separator: str | None = Field(default=None, min_length=1, max_length=4)
    """By default, whichever of tab, `::`, `;`, `,`, `|` and space splits the lines evenly."""
    encoding: str | None = None
    """Any of Python's codec names; UTF-8 by default."""
    header: bool | None = None
    """Whether the first row names the columns, where the file itself leaves doubt."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the numbers leave doubt."""
    time_format: str | None = None
    """A `strptime` format, where the dates leave doubt."""

    @model_validator(mode="before")
    @classmethod
    def _from_bare_source(cls, source: Any) -> Any:
        if isinstance(source, FileSpec):
            return {key: getattr(source, key) for key in source.model_fields_set}
        return (
            source
            if isinstance(source, Mapping) and not sparse.issparse(source)
            else {"path": source}
        )

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: Any) -> Any:
        if isinstance(path := as_frame(path), pd.DataFrame) or sparse.issparse(path):
            return path
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise ValueError(f"give a file name, a DataFrame or a sparse matrix, not {path!r:.60}")
        return os.fspath(path)

    @field_validator("columns", mode="before")
    @classmethod
    def _check_columns(cls, columns: Any) -> Any:
        for column in columns if isinstance(columns, list | tuple) else ():
            _check_column(column)
        return columns

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator == "\\t":  # a TOML literal string, '\t', holds two characters
            return "\t"
        if separator and (set(separator) & set('"\r\n\0') or len(separator.encode()) > 4):
            raise ValueError(f"{separator!r} cannot separate columns")
        return separator

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}; try 'cp1252' or 'utf-16'") from None
        return encoding

    @field_serializer("path", when_used="json")
    def _describe_path(self, path: Any) -> str:
        return path if isinstance(path, str) else f"<{type(path).__name__} of shape {path.shape}>"


class TimedFileSpec(FileSpec):
    """A table whose rows may have times."""

    time: ColumnOrFalse = None
    """The column of times, or false if there is none, whatever the header says.

    A column that only the header names is left out, with a note, if it cannot be read. For tags
    under a split by time, this key is required if another column may hold times.
    """


class RatingsSpec(TimedFileSpec):
    """Rows of user, item, value and time."""

    row_order: bool = False
    """The order of the rows stands for time."""

    @model_validator(mode="after")
    def _one_clock(self) -> Self:
        has_times = self.time is not None and self.time is not False
        if self.row_order and (has_times or len(self.columns or ()) > 3):
            raise ValueError("give a column of times or `row_order`, not both")
        return self


class TagsSpec(TimedFileSpec):
    """Rows of (user or item, tag)."""

    by: ColumnOrFalse = None
    """Of item tags: the column of users who gave them, so that the tags of held-out pairs can be
    dropped; or false if there is none.

    By default it is the one with a heading like `user` or `tagger`. The key is required if there
    are several, or if a column with another heading holds ids of users. A column that is always 1,
    or that counts something for each item, is not taken for one.
    """
    on: ColumnOrFalse = None
    """Of user tags: the column of items on which they were put, to the same end."""
    tag_separator: str | None = None
    """What divides several tags in one cell, as in `Action|Comedy`; "" keeps cells whole.

    Required if a tenth of the cells hold `|`, `,` or `;`. RecBole's `token_seq` columns are split
    at spaces by default.
    """


TagSources = Annotated[
    Annotated[TagsSpec, Tag("one")]
    | Annotated[list[TagsSpec], Field(min_length=1), Tag("several")],
    Discriminator(lambda sources: "several" if isinstance(sources, list | tuple) else "one"),
]


class LinksSpec(FileSpec):
    """Rows of (a, b): a borrows from b."""

    directed: bool | None = None
    """Needed if the file is not symmetric: true keeps it so, false adds each reverse link."""
