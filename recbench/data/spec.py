"""The `[data]` table of a study, and its given folds."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import (
    Field,
    FiniteFloat,
    SerializerFunctionWrapHandler,
    StrictBool,
    field_validator,
    model_serializer,
    model_validator,
)

from recbench.common.parameters import Parameters
from recbench.data.file_spec import FileSpec, LinksSpec, RatingsSpec, TagSources, TagsSpec
from recbench.data.values import Duplicates, ValueRules

Overlap = Literal["error", "drop"]
SIDE_KEYS = (
    *("user_links", "item_links", "user_tags", "item_tags"),
    *("user_features", "item_features", "item_names", "tag_names"),
)


class FoldSpec(Parameters):
    """One split, given as files."""

    train: RatingsSpec
    """The rows to learn from."""
    test: RatingsSpec
    """The rows to test on."""
    validation: RatingsSpec | None = None
    """The rows on which tuning is scored. They are never trained on."""
    negatives: FileSpec | None = None
    """A file of the items among which each user's test items are ranked. Either all folds have one
    or none does.

    A line is a user and an item; or, with `format = "lists"`, a user and then the items; or as in
    NCF's files, with the test pair first. An item counts once. One that the user has a training or
    validation row for is left out and counted, and so is one that a filter removed. A test user
    with no negatives is an error, and so is an unknown id.
    """
    name: str | None = Field(default=None, pattern=r"^\w([\w.-]*\w)?$", max_length=100)
    """The split's name. By default it is the stem of the train file, with a number if two are
    alike.
    """

    @property
    def files(self) -> dict[str, RatingsSpec]:
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        return {part: file for part, file in parts.items() if file is not None}


class Core(Parameters):
    """The fewest ratings that a user and an item must have. One number stands for both."""

    users: int = Field(default=1, ge=1, strict=True)
    """The fewest items that a user must have."""
    items: int = Field(default=1, ge=1, strict=True)
    """The fewest users that an item must have."""

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, k: Any) -> Any:
        return k if isinstance(k, Mapping | Core) else {"users": k, "items": k}


class Subsample(Parameters):
    """The most users and items to keep.

    The users are those with most ratings of the `items` most-rated items. The items that they rated
    are ranked by how many of them did. Three quarters of the places go to the top of that ranking,
    and the rest are taken at even steps from the remainder, so that rare items stay in. Ties fall
    in id order.
    """

    users: int = Field(ge=1, strict=True)
    """How many users are kept."""
    items: int = Field(ge=1, strict=True)
    """How many items are kept."""


class DataSpec(Parameters):
    """Where the data comes from and how it is prepared."""

    name: str | None = None
    """A named data set, which fills in the keys that are not given here."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The named data set's own settings."""
    ratings: RatingsSpec | None = None
    """Rows of user, item, value and time. With no value they are implicit feedback."""
    values: dict[str, StrictBool | FiniteFloat] | None = Field(default=None, min_length=1)
    """A number for each word in the value column, as in `{ view = 1, buy = 5, remove = false }`.

    `false` leaves those events out, and a word that is not listed is an error. `duplicates` says
    how the numbers of one pair's events are merged.
    """
    transform: Literal["none", "log", "log1p"] = "none"
    """Applied to the values last. "log" needs values above 0, and "log1p" above -1."""
    zeros: Literal["value", "unrated"] | None = None
    """Whether 0 is a rating, or marks an interaction that has no rating. Required where over a
    quarter of the rows are 0 and there are four or more distinct values.

    An unrated row is a positive. It is not fitted as a rating, counts in no error, and passes
    `transform` and `binarize` unchanged. Beside a rating of the same pair it is dropped.
    """
    unrated: StrictBool | FiniteFloat | None = None
    """Another value that stands for no rating, such as -1, or false if there is none. Required
    where exactly one negative value lies below four or more positive ones.
    """
    missing_ids: Literal["drop", "keep"] | None = None
    """"drop" leaves out the ratings whose user or item is empty, `NA`, `N/A`, `NaN`, `NULL`, `None`
    or the like. "keep" takes such a word as an id.

    Required where one of them stands among three or more ids that are all integers, or has five or
    more rows and over twice as many as any other id.
    """
    duplicates: Duplicates = "error"
    """What becomes of a pair that stands on several rows.

    - "error": rows that agree are one rating, with the earliest time. Rows that differ stop the
      run.
    - "first", "last": the earliest or the latest row. The file's order decides among equal times,
      and where there are none.
    - "mean", "sum": of the values, with the latest time. With no values, "sum" counts the rows.
    """
    binarize: StrictBool | FiniteFloat = False
    """Make the data implicit feedback. A number first drops the rows whose value is below it."""
    k_core: Core | None = None
    """Drop users and items with fewer distinct pairs than this, until none is left to drop."""
    subsample: Subsample | None = None
    """Keep a small, dense part of the data, chosen without looking at values."""
    user_links: LinksSpec | None = None
    """Rows of (a, b), where user a borrows from user b: friends or trust. A link from an id to
    itself is counted and left out.
    """
    item_links: LinksSpec | None = None
    """The same for items, such as citations."""
    user_tags: TagSources | None = None
    """Rows of (user, tag), or a list of such files. Categories such as occupation go here."""
    item_tags: TagSources | None = None
    """Rows of (item, tag), or a list of such files. Categories such as genre go here.

    The tags of several files stay apart even where their ids are equal. An empty cell gives no tag.
    """
    user_features: FileSpec | None = None
    """Rows of a user and one or more numbers. A row has all its numbers or none."""
    item_features: FileSpec | None = None
    """The same for items."""
    item_names: FileSpec | None = None
    """Rows of (item, name), for display. Adding them refits no built-in model."""
    tag_names: FileSpec | None = None
    """Rows of (tag, name), for display."""
    include_unrated: bool = False
    """Keep the users and items that only side data mentions."""
    tag_rows: Literal["train", "all"] = "train"
    """With "all", held-out pairs' tag rows stay in training, which is a leak."""

    @model_validator(mode="before")
    @classmethod
    def _file_keys_in_their_place(cls, table: Any) -> Any:
        for key in table if isinstance(table, Mapping) else ():
            if key != "path" and key in RatingsSpec.model_fields:
                raise ValueError(
                    f'`{key}` belongs to a file, as in ratings = {{ path = "...", {key} = ... }}'
                )
        return table

    @field_validator(*SIDE_KEYS, mode="before")
    @classmethod
    def _false_is_none(cls, source: Any) -> Any:
        """TOML has no None, so `false` turns off a named data set's side data."""
        return None if source is False else source

    @model_serializer(mode="wrap")
    def _none_is_false(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        given = self.model_fields_set
        return dump(self) | {k: False for k in SIDE_KEYS if k in given and not getattr(self, k)}

    @field_validator("binarize", mode="before")
    @classmethod
    def _check_binarize(cls, binarize: Any) -> Any:
        if isinstance(binarize, str):
            raise ValueError(f"give true, or the lowest value to keep, not {binarize!r}")
        return binarize

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for word, value in (self.values or {}).items():
            if value is True:
                raise ValueError(f"in `values`, give {word!r} a number, or false to leave it out")
        if self.unrated is True:
            raise ValueError("`unrated` is the value that stands for no rating, or false")
        if self.unrated is not False and self.unrated == 0:
            raise ValueError('for 0, say `zeros = "unrated"` in place of `unrated`')
        if self.options and self.name is None:
            raise ValueError("`options` belongs to a named data set; add `name` or remove it")
        if self.binarize is not False and self.transform != "none":
            raise ValueError("`binarize` makes every value 1, so leave `transform` out")
        if any(tags.on is not None for tags in self.tag_files("item")):
            raise ValueError("`on` names the item that a user tagged: it is for `user_tags` only")
        if any(tags.by is not None for tags in self.tag_files("user")):
            raise ValueError("`by` names who tagged an item, so it belongs to `item_tags` only")
        return self

    @property
    def value_rules(self) -> ValueRules:
        """Before the values are seen, which may yet show that the data is implicit."""
        unrated = self.unrated or (0.0 if self.zeros == "unrated" else None)
        threshold = None if isinstance(self.binarize, bool) else self.binarize
        implicit = self.binarize is not False
        return ValueRules(self.duplicates, unrated, threshold, implicit, self.transform)

    def tag_files(self, role: str) -> list[TagsSpec]:
        sources = getattr(self, f"{role}_tags", None) or []
        return sources if isinstance(sources, list) else [sources]

    def with_defaults(self, **defaults: Any) -> "DataSpec":
        """This table, with `defaults` for the keys that it does not set itself."""
        own = {key: getattr(self, key) for key in self.model_fields_set}
        if self.binarize is not False:
            defaults.pop("transform", None)
        return DataSpec.parse(defaults | own, "[data]")
