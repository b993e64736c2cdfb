"""The papers behind the built-in models and the named data sets, from `references.bib`."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

_DESCRIBES = re.compile(r"  (models|datasets) = \{(.*?)\},\n", re.DOTALL)


@dataclass(frozen=True)
class _Entry:
    key: str
    bibtex: str
    titles: dict[tuple[str, str], str]  # by what it describes: "models" or "datasets", and a name


@cache
def _entries() -> list[_Entry]:
    entries = []
    text = files("recbench.report.prose").joinpath("references.bib").read_text("utf-8")
    for entry in re.finditer(r"^@\w+\{(.*?),$.*?^\}\n", text, re.DOTALL | re.MULTILINE):
        titles = {}
        for kind, names in _DESCRIBES.findall(entry[0]):
            for name, _, title in (each.strip().partition(": ") for each in names.split(",")):
                titles[kind, name] = title
        entries.append(_Entry(entry[1], _DESCRIBES.sub("", entry[0]), titles))
    return entries


def keys_for(kind: str, name: str | None) -> list[str]:
    """What to cite for one of the "models" or "datasets"."""
    return [entry.key for entry in _entries() if (kind, name) in entry.titles]


def dataset_title(name: str) -> str:
    return next(filter(None, (entry.titles.get(("datasets", name)) for entry in _entries())), name)


def bibtex(keys: Collection[str]) -> str:
    return "\n".join(entry.bibtex for entry in _entries() if entry.key in keys)
