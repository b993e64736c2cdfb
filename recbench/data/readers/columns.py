"""Which column plays which role: as `columns` says, else by header name, else by order."""

from collections.abc import Mapping, Sequence

from recbench.common.errors import InputError, unknown_name
from recbench.data.file_spec import Column
from recbench.data.readers.headings import folded, is_known, means, names_ids
from recbench.data.readers.source import Source

Positions = dict[str, int]


def position_of(source: Source, column: Column) -> int:
    if isinstance(column, int):
        if not 0 <= column < source.width:
            raise InputError(
                f"{source.label} has no column {column}; positions run from 0 to {source.width - 1}"
            )
        return column
    if source.header is None:
        raise InputError(
            f"{source.label} has no header that names {column!r}; give positions from 0, as in "
            "`columns = [0, 1]`, or say `header = true`"
        )
    found = [at for at, name in enumerate(source.header) if name == column.strip()]
    found = found or [at for at, name in enumerate(source.header) if folded(name) == folded(column)]
    if not found:
        raise InputError(f"{source.label}: {unknown_name('column', column, source.header)}")
    if len(found) > 1:
        raise InputError(f"{source.label} has {len(found)} columns {column!r}; give a position")
    return found[0]


def choose_columns(
    source: Source,
    columns: Sequence[Column] | None,
    roles: Sequence[str],
    optional: Sequence[str] = (),
    taken: Mapping[str, int] | None = None,
) -> Positions:
    """The position of each role that the table has. `taken` holds those already settled."""
    taken = dict(taken or {})
    roles = [role for role in roles if role not in taken]
    required = [role for role in roles if role not in optional]
    if columns is None:
        return _by_header(source, roles, required, taken) | taken
    if not len(required) <= len(columns) <= len(roles):
        wanted = ", ".join(f"{role} (optional)" if role in optional else role for role in roles)
        raise InputError(f"{source.label}: `columns` lists {len(columns)}, but takes {wanted}")
    positions = [position_of(source, column) for column in columns]
    chosen = dict(
        zip(required if len(columns) == len(required) else roles, positions, strict=False)
    )
    for role in roles[len(columns) :]:
        # A short list may skip an optional role: ["user", "item", "rank"] gives no score.
        last = list(chosen)[-1]
        if last in optional and source.header and folded(source.header[chosen[last]]) == role:
            chosen[role] = chosen.pop(last)
    chosen |= taken
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"{source.label}: one column is given two roles; name each once")
    return chosen


def pair_columns(
    source: Source, columns: Sequence[Column] | None, roles: Sequence[str], taken: Mapping[str, int]
) -> Positions:
    """The two columns of a links or tags table, which must be named if it has more."""
    if columns is None and source.width > 2:
        by = ", and who tagged with `by`" if roles[0] == "item" and "by" not in taken else ""
        raise ask_for_columns(
            source, f"it has {source.width} columns", f"[{', '.join(roles)}]", then=by
        )
    return choose_columns(source, columns, roles, taken=taken)


def ask_for_columns(source: Source, doubt: str, example: str, then: str = "") -> InputError:
    shown = source.header or source.sample[0]
    listed = ", ".join(f"{cell:.30}" for cell in shown[:12])
    return InputError(
        f"{source.label}: {doubt} ({'header' if source.header else 'first row'}: {listed}); "
        f"say which to read with `columns = {example}`, by name or by position from 0{then}"
    )


def describe_columns(source: Source, positions: Positions) -> str:
    """What was read as what, for the notes."""
    read = ", ".join(f"{role} = {source.heading(at)}" for role, at in positions.items())
    unused = [source.heading(at) for at in range(source.width) if at not in positions.values()]
    listed = ", ".join(unused[:6]) + (", ..." if len(unused) > 6 else "")
    return f"{source.form}; {read}" + (f"; not read: {listed}" if unused else "")


def _by_header(
    source: Source, roles: list[str], required: list[str], taken: Positions
) -> Positions:
    free = [at for at in range(source.width) if at not in taken.values()]
    if len(free) < len(required):
        raise InputError(
            f"{source.label} needs the columns {', '.join(required)}, but has only {len(free)}"
        )
    in_order = dict(zip(roles, free, strict=False))
    header = source.header
    if header is None:
        return in_order
    example = f"[{', '.join(roles)}]"

    chosen: Positions = {}
    for role in roles:
        names = (role, "id") if role == roles[0] and "name" in roles else (role,)
        if len(exact := [at for at in free if folded(header[at]) in names]) == 1:
            chosen[role] = exact[0]
    for role in [role for role in roles if role not in chosen]:
        named = [at for at in free if means(header[at], role) and at not in chosen.values()]
        if role == roles[0] and "name" in roles:  # of "artist" and "artistID", the id
            named = [at for at in named if names_ids(header[at])] or named
        if in_order.get(role) in named:
            chosen[role] = in_order[role]
        elif len(named) > 1 and role != "time":
            raise ask_for_columns(source, f"several columns could be the {role}", example)
        elif named:
            chosen[role] = named[0]

    # Order settles the other roles, unless the names show that it is not the usual one.
    numbered = len(free) > len(required) and (not header[0] or means(header[0], "index"))
    rest = [at for at in free if at not in chosen.values() and (at or not numbered)]
    usual = not numbered and all(
        at == in_order.get(role) for role, at in chosen.items() if role != "time"
    )
    for role in [role for role in roles if role not in chosen]:
        if role not in required:
            alternative = role != "value" and any(other not in required for other in chosen)
            if role == "time" or not rest or alternative:
                continue
        only_one_left = len(free) == len(roles) == 2 and len(rest) == 1
        at = rest[0] if only_one_left else in_order.get(role) if usual else None
        if at is None or at not in rest or not _may_be(header[at], role, roles):
            doubt = f"the header does not say which column is the {role}"
            raise ask_for_columns(source, doubt, example, then=_or_no_value(header, roles, chosen))
        chosen[role] = at
        rest.remove(at)
    return {role: chosen[role] for role in roles if role in chosen}


def _or_no_value(header: list[str], roles: list[str], chosen: Positions) -> str:
    """For ratings, the keys that read a log of events."""
    if roles[:3] != ["user", "item", "value"] or "value" in chosen:
        return ""
    names = {role: f'"{header[at]}"' for role, at in chosen.items()}
    keys = f"columns = [{names.get('user', 'user')}, {names.get('item', 'item')}]"
    keys += f", time = {names['time']}" if "time" in names else ""
    return f"; if the rows are events with no value, say `{keys}`"


def _may_be(heading: str, role: str, roles: list[str]) -> bool:
    """Whether a column can play `role`, though its name does not say so."""
    if role in ("value", "score", "prediction"):
        return means(heading, "value") or not (is_known(heading) or names_ids(heading))
    if role in ("source", "target"):  # both ends of a link are users, or both are items
        others = {"value", "time", "tag"}
    elif role == "name":  # "artist" or "movie" may well head the names
        others = {"user", "item", "time"} - {roles[0]}
    else:
        others = {"user", "item", "time", "value"}
    return not any(means(heading, other) for other in others)
