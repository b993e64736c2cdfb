"""Tag rows put in order, and several sources of them joined."""

from collections.abc import Sequence

import numpy as np

from recbench.data.dataset import Tags


def distinct_tags(tags: Tags) -> Tags:
    """Each row once, in an order that does not depend on the file's."""
    columns = [c for c in (tags.owner, tags.tag, tags.by, tags.time) if c is not None]
    order = np.lexsort(columns[::-1])
    changes = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    return tags.take(order[np.concatenate([[True], changes])])


def joined_tags(sources: Sequence[Tags | None]) -> Tags | None:
    """With several sources, each id gets its source's number in front, so that ids stay apart."""
    numbered = {number: tags for number, tags in enumerate(sources, 1) if tags is not None}
    parts = list(numbered.values())
    if len(sources) == 1 or not parts:
        return parts[0] if parts else None
    starts = np.cumsum([0, *(len(tags.ids) for tags in parts[:-1])], dtype=np.int32)
    return Tags(
        owner=np.concatenate([tags.owner for tags in parts]),
        tag=np.concatenate([tags.tag + start for tags, start in zip(parts, starts, strict=True)]),
        ids=np.concatenate([f"{number}:" + tags.ids for number, tags in numbered.items()]),
        names=np.concatenate([tags.names for tags in parts]),
        by=_joined_column(parts, "by", np.int32(-1)),
        time=_joined_column(parts, "time", np.float64(-np.inf)),
    )


def _joined_column(parts: list[Tags], name: str, unknown: np.generic) -> np.ndarray | None:
    columns = [getattr(tags, name) for tags in parts]
    if all(column is None for column in columns):
        return None
    return np.concatenate(
        [
            np.full(len(tags.tag), unknown) if column is None else column
            for tags, column in zip(parts, columns, strict=True)
        ]
    )
