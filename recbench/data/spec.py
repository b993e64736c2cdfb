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
    test: RatingsSpec
    validation: RatingsSpec | None = None
    negatives: FileSpec | None = None
    """Each test user's fixed candidates, beside the test items."""
    name: str | None = Field(default=None, pattern=r"^\w([\w.-]*\w)?$", max_length=100)
    """By default, the stem of the train file."""

    @property
    def files(self) -> dict[str, RatingsSpec]:
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        return {part: file for part, file in parts.items() if file is not None}


class Core(Parameters):
    """The fewest ratings that a user and an item must have. One number stands for both."""

    users: int = Field(default=1, ge=1, strict=True)
    items: int = Field(default=1, ge=1, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, k: Any) -> Any:
        return k if isinstance(k, Mapping | Core) else {"users": k, "items": k}


class Subsample(Parameters):
    """The most users and items to keep."""

    users: int = Field(ge=1, strict=True)
    items: int = Field(ge=1, strict=True)


class DataSpec(Parameters):
    """Where the data comes from and how it is prepared."""

    name: str | None = None
    """A named data set, which fills in the keys that are not given here."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The named data set's own settings."""
    ratings: RatingsSpec | None = None
    """Rows of user, item, value and time. With no value they are implicit feedback."""
    transform: Literal["none", "log", "log1p"] = "none"
    """Applied to the values last."""
    zeros: Literal["value", "unrated"] | None = None
    """Whether 0 is a rating or stands for none. Required where a quarter of the values are 0."""
    unrated: StrictBool | FiniteFloat | None = None
    """Another value that stands for no rating, such as -1; false if there is none."""
    missing_ids: Literal["drop", "keep"] | None = None
    """Whether ratings whose user or item is `NA` or the like are left out, or that is an id."""
    duplicates: Duplicates = "error"
    """What becomes of a pair with several values."""
    binarize: StrictBool | FiniteFloat = False
    """Make every value 1. A number first drops the rows whose value is below it."""
    k_core: Core | None = None
    """Drop users and items with fewer ratings than this, until none is left to drop."""
    subsample: Subsample | None = None
    """Keep a small, dense part of the data, chosen without looking at values."""
    user_links: LinksSpec | None = None
    item_links: LinksSpec | None = None
    user_tags: TagSources | None = None
    item_tags: TagSources | None = None
    user_features: FileSpec | None = None
    item_features: FileSpec | None = None
    item_names: FileSpec | None = None
    tag_names: FileSpec | None = None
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
