"""Side data matched to the users and items of the ratings."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from recbench.common.errors import InputError
from recbench.data.dataset import Side, Tags
from recbench.data.ids import as_objects, examples, notes_on_odd_ids, positions_in, sorted_ids
from recbench.data.readers.side_tables import SideTable, read_features, read_links, read_names
from recbench.data.readers.tables import Reader
from recbench.data.readers.tags import OTHER_END, read_tags
from recbench.data.spec import DataSpec
from recbench.data.tags import distinct_tags, joined_tags


@dataclass
class SideData:
    """All side tables of a study. `rated` holds each role's ids before any filter."""

    spec: DataSpec
    rated: dict[str, pa.Array]
    tables: list[SideTable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def read(self, reader: Reader) -> None:
        for role in ("user", "item", "tag"):
            for table in self._read(reader, role):
                self.tables.append(table)
                self._check_matches(table, role)

    def unrated(self, role: str) -> list[pa.Array]:
        """The ids that only side data mentions."""
        lists = [ids for table in self._of(role) for ids in table.mentions]
        return [ids.filter(pc.invert(pc.is_in(ids, self.rated[role]))) for ids in lists]

    def side(self, role: str, ids: pa.Array, other_ids: pa.Array) -> Side:
        parts: dict = {}
        tag_sources = []
        for table in self._of(role):
            owner = positions_in(ids, table.owner)
            kind = table.key.removeprefix(f"{role}_")
            if kind == "links":
                parts[kind] = self._links(table, owner, ids)
            elif kind == "tags":
                tag_sources.append(self._tags(table, role, owner, other_ids))
            elif kind == "features":
                parts[kind] = self._features(table, owner, len(ids))
            else:
                parts[kind] = self._names(table, ids)
        return Side(as_objects(ids), tags=joined_tags(tag_sources), **parts)

    def time_doubt(self, times: np.ndarray | None, in_row_order: bool) -> str:
        """Why a cut through the ratings' times would not mean the same for the tags, or ""."""
        for table in self.tables:
            if table.time_doubt:
                return table.time_doubt
            if times is None or "time" not in table.columns:
                continue
            typical = [float(np.median(column)) for column in (table.columns["time"], times)]
            low, high = sorted(map(abs, typical))
            if in_row_order or high > max(1e8, 5 * low):
                return (
                    f"{table.source.label} and the ratings count time differently (about "
                    f"{typical[0]:g} and {typical[1]:g}); give both as dates or as epoch times"
                )
        return ""

    def _read(self, reader: Reader, role: str) -> Iterator[SideTable]:
        if links := getattr(self.spec, f"{role}_links", None):
            yield read_links(reader, links, role)
        for tags in self.spec.tag_files(role):
            yield read_tags(reader, tags, role, self.rated[OTHER_END[role][1]])
        if features := getattr(self.spec, f"{role}_features", None):
            yield read_features(reader, features, role)
        if names := getattr(self.spec, f"{role}_names", None):
            yield read_names(reader, names, role)

    def _of(self, role: str) -> list[SideTable]:
        return [table for table in self.tables if table.key.startswith(role)]

    def _check_matches(self, table: SideTable, role: str) -> None:
        if role == "tag":
            tagged = [t.columns["tag"].dictionary for t in self.tables if "tag" in t.columns]
            if not tagged:
                raise InputError("tag_names needs item_tags or user_tags; add one or leave it out")
            _check_some_known(table, table.owner.dictionary, sorted_ids(tagged), "tag", "tags")
            return
        ends = table.mentions
        for ids in [sorted_ids(ends)] if self.spec.include_unrated else ends:
            _check_some_known(table, ids, self.rated[role], role, "ratings")
        end, other = OTHER_END[role]
        if end in table.columns:
            ids, advice = table.columns[end].dictionary, f", or say `{end} = false`"
            _check_some_known(table, ids, self.rated[other], f"`{end}` {other}", "ratings", advice)

    def _note(self, table: SideTable, kept: np.ndarray, result: str) -> None:
        note = f"{table.note}; {len(kept):,} rows, {result}"
        if left_out := int((~kept).sum()):
            role = table.key.partition("_")[0]
            why = "that tag nothing here" if role == "tag" else "with no rating here"
            note += f"; {left_out:,} rows left out, about {role}s {why}"
        self.notes.append(note)

    def _links(self, table: SideTable, start: np.ndarray, ids: pa.Array) -> sparse.csr_array:
        end = positions_in(ids, table.columns["target"])
        known = (start >= 0) & (end >= 0)
        loops = known & (start == end)
        a, b = start[known & ~loops], end[known & ~loops]
        directed = getattr(self.spec, table.key).directed
        if not directed:
            a, b = np.concatenate([a, b]), np.concatenate([b, a])
        links = sparse.csr_array((np.ones(len(a), np.float32), (a, b)), shape=(len(ids), len(ids)))
        links.data[:] = 1
        result = f"{links.nnz:,} one-way links" if directed else f"{links.nnz // 2:,} mutual links"
        if loops.any():
            result += f"; {int(loops.sum()):,} self-links left out"
        self._note(table, known, result)
        return links

    def _tags(
        self, table: SideTable, role: str, owner: np.ndarray, other_ids: pa.Array
    ) -> Tags | None:
        kept = owner >= 0
        tag = table.columns["tag"]
        ids = sorted_ids([tag.dictionary.take(np.unique(tag.indices.to_numpy()[kept]))])
        self._note(table, kept, f"{len(ids):,} tags on {len(np.unique(owner[kept])):,} {role}s")
        if not kept.any():
            return None
        self.notes += notes_on_odd_ids(ids, "tag")
        named = self._of("tag")
        names = self._names(named[0], ids) if named else as_objects(ids)
        other = table.columns.get(OTHER_END[role][0])
        by = None if other is None else positions_in(other_ids, other)
        tag, time = positions_in(ids, tag), table.columns.get("time")
        return distinct_tags(Tags(owner, tag, as_objects(ids), names, by, time).take(kept))

    def _features(self, table: SideTable, owner: np.ndarray, size: int) -> np.ndarray | None:
        given, kept = table.columns["features"], owner >= 0
        features = np.full((size, given.shape[1]), np.nan)
        features[owner[kept]] = given[kept]
        covered = int((~np.isnan(features[:, 0])).sum())
        self._note(table, kept, f"features for {covered:,} of {size:,}")
        return features if covered else None

    def _names(self, table: SideTable, ids: pa.Array) -> np.ndarray:
        owner = positions_in(ids, table.owner)
        given = as_objects(table.columns["name"].dictionary_decode())
        usable = (owner >= 0) & (given != "")
        names = as_objects(ids)
        names[owner[usable]] = given[usable]
        self._note(
            table, owner >= 0, f"names for {len(np.unique(owner[usable])):,} of {len(ids):,}"
        )
        return names


def _check_some_known(
    table: SideTable, ids: pa.Array, known: pa.Array, what: str, where: str, advice: str = ""
) -> None:
    if not pc.is_in(ids, known).true_count:
        raise InputError(
            f"{table.key}: no {what} in {table.source.label} ({examples(ids)}) is in the {where} "
            f"({examples(known)}); ids are text, so check their spelling and the `columns`{advice}"
        )
