"""One user's list. Its DataFrames are made on request, so the command line does without pandas."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from recbench.serving.catalog import Catalog, Id

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, np.ndarray]

_TOP_TAGS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Recommendations:
    """One user's list.

    Attributes
    ----------
    user : id or None
        None for a new user.
    unknown_items : list of str
        The items of a history that the model does not know. They were left out.
    notes : list of str
        What to keep in mind about this list.
    """

    user: Id | None
    item_columns: Columns
    tag_columns: Columns
    own_tag_columns: Columns
    unknown_items: list[str]
    notes: list[str]

    @cached_property
    def items(self) -> "pd.DataFrame":
        """item, name and score; the best first."""
        return as_frame(self.item_columns)

    @cached_property
    def tags(self) -> "pd.DataFrame":
        """tag and items: the most frequent tags in the list, and how many items carry each."""
        return as_frame(self.tag_columns)

    @cached_property
    def own_tags(self) -> "pd.DataFrame":
        """The same for the user's own items, or for the friends'."""
        return as_frame(self.own_tag_columns)

    @property
    def who(self) -> str:
        return "a new user" if self.user is None else f"user {self.user}"

    def __repr__(self) -> str:
        return "\n".join([f"Recommendations for {self.who}", str(self.items), *self.notes])


def item_columns(catalog: Catalog, items: np.ndarray, scores: np.ndarray) -> Columns:
    names = {"item": catalog.given_ids[items], "name": catalog.shown[items]}
    return names | {"score": scores.astype(np.float64)}


def tag_columns(catalog: Catalog, items: np.ndarray) -> Columns:
    counts = catalog.tag_counts(items)
    top = np.argsort(-counts, kind="stable")[: min(_TOP_TAGS, np.count_nonzero(counts))]
    names = np.empty(0, object) if catalog.tags is None else catalog.tags.shown[top]
    return {"tag": names, "items": counts[top]}


def as_frame(columns: Mapping[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)
