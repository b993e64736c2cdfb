"""The ids, names and tags of a fitted model's users or items."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse

from recbench.common.errors import InputError
from recbench.data.dataset import Side

Id = str | int
Ids = Iterable[Id] | Id

_LISTED = 10
_MOST_NAMES_TO_SUGGEST_FROM = 200_000


@dataclass(eq=False)
class Catalog:
    """Maps ids and names to row numbers, and back."""

    kind: str  # "user", "item" or "tag"
    ids: np.ndarray  # as text
    names: np.ndarray | None = None
    tags: "Catalog | None" = None
    tag_matrix: sparse.csr_array | None = None
    given: np.ndarray | None = None  # the ids as `recbench.fit` got them, where that differs

    @classmethod
    def of(cls, kind: str, side: Side, *, with_tags: bool) -> Self:
        if side.tags is None or not with_tags:
            return cls(kind, side.ids, side.names)
        tags = cls("tag", side.tags.ids, side.tags.names)
        return cls(kind, side.ids, side.names, tags, side.tag_matrix)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def given_ids(self) -> np.ndarray:
        return self.ids if self.given is None else self.given

    @property
    def shown(self) -> np.ndarray:
        """Names, or ids where there are none."""
        return self.given_ids if self.names is None else self.names

    def numbers(self, ids: Iterable[Id]) -> np.ndarray:
        """The number of each id; `InputError` if any is unknown."""
        wanted = list(map(_as_text, ids))
        if unknown := [text for text in dict.fromkeys(wanted) if text not in self._by_id]:
            more = f" (and {len(unknown) - 1} more)" if len(unknown) > 1 else ""
            raise InputError(f"unknown {self.kind} {unknown[0]!r:.80}{more}; {self._examples()}")
        return np.fromiter(map(self._by_id.__getitem__, wanted), np.int32, len(wanted))

    def matches(self, text: str) -> list[int]:
        """The numbers of those with this id, or else this name, or else it in any letter case.

        For tags the name goes first: people know them by name, and a tag may be named "1994".
        """
        by_id = [self._by_id[text]] if text in self._by_id else []
        if self.names is None or (by_id and self.kind != "tag"):
            return by_id
        alike = self._by_folded_name.get(text.casefold(), [])
        return [number for number in alike if self.names[number] == text] or by_id or alike

    def find(self, id_or_name: Id) -> int:
        if is_several(id_or_name):
            raise InputError(f"give one {self.kind} here, not a {type(id_or_name).__name__}")
        text = _as_text(id_or_name)
        found = self.matches(text)
        if len(found) == 0:
            raise InputError(f"unknown {self.kind} {text!r:.80}; {self._suggestion(text)}")
        if len(found) > 1:
            raise InputError(
                f"{len(found)} {self.kind}s are named {text!r};"
                f" give one of their ids: {_listed(self.ids[found], _LISTED)}"
            )
        return found[0]

    def chosen(self, ids_or_names: Ids | None) -> np.ndarray:
        """The numbers of those given, in their order; of all for None."""
        if ids_or_names is None:
            return np.arange(len(self), dtype=np.int32)
        return np.fromiter(map(self.find, self._as_list(ids_or_names)), np.int32)

    def known_among(self, ids_or_names: Ids) -> tuple[np.ndarray, list[str]]:
        """The numbers of those that are known, in their order, and the others. One must be."""
        several = self._as_list(ids_or_names)
        is_known = [is_several(one) or bool(self.matches(_as_text(one))) for one in several]
        if not any(is_known):
            self.find_all(several)  # raises the error that suits
        known = [one for one, keep in zip(several, is_known, strict=True) if keep]
        unknown = [_as_text(one) for one, keep in zip(several, is_known, strict=True) if not keep]
        return np.fromiter(map(self.find, known), np.int32), unknown

    def _as_list(self, given: Any) -> list[Id]:
        if isinstance(given, Mapping) or getattr(given, "ndim", 1) > 1:
            raise InputError(f"give a flat list of {self.kind}s, not this {type(given).__name__}")
        several = list(given) if is_several(given) else [given]
        # A caller's row may be somewhat shorter or longer than the model's list of ids.
        if len(several) >= max(3, len(self) // 2) and all(map(_is_zero_or_one, several)):
            raise InputError(
                f"this looks like a row of 0 and 1 with a place for each {self.kind}, but a list "
                "of ids is needed; give np.flatnonzero(row) if the ids are the places' numbers, "
                "or else ids[np.flatnonzero(row)]"
            )
        return several

    def find_all(self, ids_or_names: Ids | None) -> np.ndarray:
        """The distinct numbers of one or more, ascending."""
        numbers = self.chosen(ids_or_names)
        if not len(numbers):
            raise InputError(f"no {self.kind} is given; name at least one")
        return np.unique(numbers)

    def tags_of(self, number: int) -> np.ndarray:
        if self.tag_matrix is None:
            return np.empty(0, np.int32)
        start, stop = self.tag_matrix.indptr[number : number + 2]
        return self.tag_matrix.indices[start:stop]

    def tag_counts(self, numbers: np.ndarray) -> np.ndarray:
        """For each tag, how many of the given ones carry it."""
        if self.tag_matrix is None:
            return np.empty(0, np.int64)
        return np.bincount(self.tag_matrix[numbers].indices, minlength=self.tag_matrix.shape[1])

    def tag_names(self, tags: np.ndarray) -> list[str]:
        """The tags' names, the most widely used first."""
        if self.tags is None:
            return []
        return self.tags.shown[tags[np.argsort(-self._tag_use[tags], kind="stable")]].tolist()

    @cached_property
    def _tag_use(self) -> np.ndarray:
        return self.tag_counts(np.arange(len(self)))

    @cached_property
    def _by_id(self) -> dict[str, int]:
        numbers = dict(zip(self.ids.tolist(), range(len(self)), strict=True))
        if self.given is not None and self.given.dtype == object:  # such as with spaces around
            numbers |= zip(map(str, self.given), range(len(self)), strict=True)
        return numbers

    @cached_property
    def _by_folded_name(self) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for number, name in enumerate(self.shown.tolist()):
            numbers.setdefault(name.casefold(), []).append(number)
        return numbers

    def _suggestion(self, text: str) -> str:
        if self.names is not None and not text.isdigit():
            names = list(islice(self._by_folded_name, _MOST_NAMES_TO_SUGGEST_FROM))
            for nearest in get_close_matches(text.casefold(), names, n=1, cutoff=0.75):
                return f"did you mean {self.names[self._by_folded_name[nearest][0]]!r}?"
        return self._examples()

    def _examples(self) -> str:
        examples = _listed(self.shown if self.kind == "tag" else self.ids, 3)
        return f"this model knows {len(self):,} {self.kind}s: {examples}"


def is_several(value: Any) -> bool:
    is_one = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0
    return not is_one and isinstance(value, Iterable)


def _is_zero_or_one(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) and value in (0, 1)


def _as_text(id_: Any) -> str:
    """7.0 is the id 7, as in the data: a row of a DataFrame turns its ids into floats."""
    is_whole = isinstance(id_, float | np.floating) and float(id_).is_integer()
    return str(int(id_) if is_whole else id_)


def _listed(texts: np.ndarray, most: int) -> str:
    return ", ".join(repr(str(text)) for text in texts[:most]) + ", ..." * (len(texts) > most)
