"""The settings in which two studies differ."""

import json
from collections.abc import Iterator, Mapping
from math import isclose
from pathlib import PurePath
from typing import Any

from recbench.common.field_help import as_toml
from recbench.study.file.portable import Table, with_paths
from recbench.study.file.spec import StudySpec

_NO_SETTINGS = ("name", "plugins", "report", "runs")
_RECORDED = ("label", "latex", "published", "params")  # or of no weight for the scores
_DEFAULTS = {  # so that a default which one study spells out is no difference
    f"{table}.{key}".lstrip("."): field.default
    for table, kind in (
        ("", StudySpec),
        *((t, f.annotation) for t, f in StudySpec.model_fields.items()),
    )
    for key, field in getattr(kind, "model_fields", {}).items()
    if isinstance(field.default, str | int | float)
}


def study_differences(found: Table, expected: Table) -> Iterator[str]:
    """Files count by their names. Their content is in the hash of the data."""
    studies = [with_paths(study, lambda path: PurePath(path).name) for study in (found, expected)]
    yield from _differences(*(_DEFAULTS | _flat(study, _NO_SETTINGS) for study in studies))
    own, wanted = ({r.get("label") or r["model"]: r for r in s.get("runs", [])} for s in studies)
    for label in (label for label in own if label in wanted):
        lines = _differences(_flat(own[label], _RECORDED), _flat(wanted[label], _RECORDED))
        yield from (f"{label}: {line}" for line in lines)


def fit_differences(found: Mapping[str, str], expected: Mapping[str, str]) -> Iterator[str]:
    """Of two rows of runs.csv, which have the tuned and automatic values too."""
    for column in ("params", "solver_params"):
        own, wanted = (_flat(json.loads(row[column]), ()) for row in (found, expected))
        both = [key for key in own if key in wanted]  # a later release may have more
        lines = _differences({key: own[key] for key in both}, {key: wanted[key] for key in both})
        yield from (f"{found['label']}: {line}" for line in lines)


def _differences(found: Table, expected: Table) -> Iterator[str]:
    for key in found | expected:
        own, wanted = found.get(key), expected.get(key)
        are_floats = isinstance(own, float) and isinstance(wanted, float)
        if not (isclose(own, wanted, rel_tol=1e-4) if are_floats else own == wanted):  # type: ignore[arg-type]
            yield f"{key} is {_shown(own)}, expected {_shown(wanted)}"


def _shown(value: Any) -> str:
    return "unset" if value is None else as_toml(value)


def _flat(table: Table, left_out: tuple[str, ...]) -> Table:
    flat: Table = {}
    for key, value in table.items():
        if key not in left_out:
            inner = _flat(value, ()) if isinstance(value, dict) else {"": value}
            flat |= {f"{key}.{name}".rstrip("."): part for name, part in inner.items()}
    return flat
