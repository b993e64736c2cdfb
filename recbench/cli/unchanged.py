"""Tells that a finished run has nothing left to do, without reading its data.

A run leaves a stamp of all that it could have read and of all that it wrote. In any doubt there
is no stamp, and the next run checks its fits in the usual way.
"""

import os
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import entry_points
from itertools import islice
from pathlib import Path
from typing import Any

import recbench
from recbench.common.files import atomic_write, download_folder
from recbench.common.limits import MAX_STUDY_BYTES
from recbench.saved.json_files import checksum, file_checksum
from recbench.study.file.shipped_studies import shipped_studies

_STAMP = Path(".recbench", "finished")
_MOST_FILES = 20_000


class Stamp:
    """Make it before the run, so that an input which changes meanwhile counts as changed."""

    def __init__(self, study: str, out: Path, data: Path | None, options: Any) -> None:
        self._out, self._inputs = out, None
        with suppress(OSError, ValueError, RuntimeError):
            self._inputs = repr((study, options, _state_of_inputs(study, data, out)))

    def is_current(self) -> bool:
        with suppress(OSError, ValueError):
            saved = iter((self._out / _STAMP).read_text().split())
            return all(part == next(saved, None) for part in self._hashes())
        return False

    def save(self) -> None:
        with suppress(OSError, ValueError), atomic_write(self._out / _STAMP) as file:
            file.write("\n".join(self._hashes()).encode())

    def _hashes(self) -> Iterator[str]:
        """The cheap one comes first, so that a changed study does not wait for the other."""
        if self._inputs is None:
            raise ValueError("the inputs are not known")
        states = [s for s in _states(self._out) if _STAMP.parent.name not in self._parts(s[0])]
        yield checksum(repr((self._inputs, states)).encode())
        # A failing disk changes no date, so the fits count by their content too.
        fits = [path for path, *_ in states if "runs" in self._parts(path)]
        yield checksum(repr([*map(file_checksum, fits)]).encode())

    def _parts(self, path: Path) -> tuple[str, ...]:
        return path.relative_to(self._out).parts


def _state_of_inputs(study: str, data: Path | None, out: Path) -> list[Any]:
    path = Path(study) if Path(study).is_file() else shipped_studies().get(study, Path(study))
    table = {}
    if path.suffix.lower() == ".toml":
        with path.open("rb") as file:
            table = tomllib.loads(file.read(MAX_STUDY_BYTES).decode())
    texts = list(_texts(table))
    has_extensions = any(group.startswith("recbench.") for group in entry_points().groups)
    if has_extensions or "plugins" in table or any("{" in text for text in texts):
        raise ValueError("other code, or a pattern such as {split}, decides what is read")
    # Any text may be a path. Those that are not cost only a look.
    places = [path, *(path.parent / Path(text).expanduser() for text in texts if text)]
    places += [Path(data or os.environ.get("RECBENCH_DATA") or download_folder()).expanduser()]
    # A name or a label may equal the output folder's, which is checked by itself.
    places = [place for place in places if place.resolve() != out.resolve()]
    code = sorted(Path(recbench.__file__).parent.rglob("*.py"))
    libraries = [sorted(Path(folder).glob("*.*-info")) for folder in sys.path]
    return [sys.version, libraries, *(_states(place.absolute()) for place in (*places, *code))]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _states(place: Path) -> list[tuple[Path, int, int, int, int]]:
    """Of a file, or of all below a folder. Unlike mtime, ctime cannot be set back."""
    walk = os.walk(place, followlinks=True)
    below = (Path(folder, name) for folder, _, names in walk for name in names)
    files = [place] if place.is_file() else sorted(islice(below, _MOST_FILES))
    if len(files) == _MOST_FILES or (place.exists() and not files):
        raise ValueError(f"{place} is a pipe, or holds no files or too many")
    found = ((file, file.stat()) for file in files)
    return [(file, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in found]
