"""Keeps in an output folder all that running its study again takes, except the data."""

import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from recbench import registry
from recbench.common.credentials import without_secrets
from recbench.common.source_code import code_of
from recbench.saved.json_files import checksum, file_checksum
from recbench.saved.output import Output
from recbench.saved.predictor_classes import PLUGIN_PREFIX
from recbench.saved.results import PLUGINS_FOLDER, REQUIREMENTS_FILE, STUDY_FILE
from recbench.study.file.plugins import Plugin, distribution_of, library_version
from recbench.study.file.portable import (
    HEADER,
    Table,
    as_table,
    toml_text,
    with_paths,
)
from recbench.study.file.source import JointStudy, Study
from recbench.study.running.versions import LIBRARIES, versions_in_use

_NO_PACKAGES = ("recbench", "python", "blas")


class StudyCopy:
    """The study file, the plug-ins' source and the versions to install.

    The file is written from the settings, so it has none of the original's comments.
    """

    def __init__(self, study: Study | JointStudy, output: Output) -> None:
        self._output, self._folder, self._base = output, output.path.resolve(), study.base
        self._in_use = study.file
        table = as_table(study.table if isinstance(study, JointStudy) else study.spec)
        table = {"name": study.name} | with_paths(table, self._from_folder, name_frames=True)
        self.file: Path | None = None  # of the study, once it is written
        self._files: dict[str, bytes] = {}
        self._copied: list[str] = []  # those of the files that do not lie in the folder already
        self._imported: set[str] = set()
        if plugins := table.get("plugins"):
            table["plugins"] = self._add_plugins([study.base / path for path in plugins], table)
        self.table = without_secrets(table)
        text, lacking = toml_text(self.table)
        lacking += [f"the module {m}" for m in sorted(self._imported) if _is_own_code(m)]
        self._extensions: dict[str, list[str]] = {}  # by kind; one may have a built-in's name
        for kind, name, package in _extensions(study):
            self._extensions[kind] = sorted({name, *self._extensions.get(kind, ())})
            if not package.startswith(PLUGIN_PREFIX):
                self._imported.add(package)
                lacking += [f"the code of the {kind} {name!r}"] * _is_own_code(package)
        self.lacking = lacking = list(dict.fromkeys(lacking))
        note = textwrap.wrap(f"It lacks {'; '.join(lacking)}.", 96) if lacking else []
        self._text = HEADER + "".join(f"# {line}\n" for line in note) + f"\n{text}"
        output.check_free(name for name in self._copied if not self._holds(name))

    def write(self, versions: Mapping[str, str]) -> dict[str, Any]:
        """Write the files, and return what the folder's index says of them."""
        output = self._output
        gone = [name for name in output.written(PLUGINS_FOLDER) if name not in self._files]
        new = {name: self._files[name] for name in self._copied if not self._holds(name)}
        output.change(dict.fromkeys(gone) | new)
        hashes = {name: checksum(code) for name, code in self._files.items()}
        texts = {STUDY_FILE: self._text, REQUIREMENTS_FILE: _pins(versions, self._imported)}
        for name, text in texts.items():
            spare = name.replace(".", "-as-run.")  # for when the user has a file of that name
            is_in_use = self._folder / name == self._in_use
            is_placed = is_in_use or output.write_unless_edited(name, text)
            output.change({spare: None if is_placed else text})
            place = name if is_placed else spare
            hashes[place] = file_checksum(self._folder / place) or ""
        self.file = output.path / next(name for name in hashes if name.endswith(".toml"))
        return {"rerun": self.table, "sources": hashes, "extensions": self._extensions}

    def _holds(self, name: str) -> bool:
        return file_checksum(self._folder / name) == checksum(self._files[name])

    def _from_folder(self, path: str) -> str:
        if "://" in path:
            return path
        # The file's own name stays if it is a link, since the name tells its format.
        file = self._base / Path(path).expanduser()
        file = file.parent.resolve() / file.name
        if file.drive != self._folder.drive:
            return str(file)
        return Path(os.path.relpath(file, self._folder)).as_posix()

    def _add_plugins(self, paths: Sequence[Path], table: Table) -> list[str]:
        """Their paths in the folder. One that lies there already is not copied."""
        homes: dict[Path, PurePosixPath] = {}  # two plug-ins may each have a net.py beside them
        placed, words = [], set(re.findall(r"\w+", repr(table.get("runs"))))
        for plugin in map(Plugin.loaded_from, paths):
            file = Path(plugin.path)
            if is_inside := file.is_relative_to(self._folder):
                home = PurePosixPath(file.parent.relative_to(self._folder).as_posix())
            else:
                number = str(len(homes) + 1) if homes else ""
                home = homes.setdefault(file.parent, PurePosixPath(PLUGINS_FOLDER, number))
            files, imported = _files_in_use(plugin, words)
            self._files |= {str(home / path): code for path, code in files.items()}
            self._copied += [] if is_inside else [str(home / path) for path in files]
            self._imported |= imported
            placed.append(str(home / file.name))
        return placed


def _files_in_use(plugin: Plugin, words: set[str]) -> tuple[dict[str, bytes], set[str]]:
    """Its files by path, and the other packages that they import.

    A plug-in that imports by a computed name holds all the modules beside it. Only those count
    that it has loaded or that the study names.
    """
    waiting = [
        name
        for name in plugin.files
        if f"{plugin.package}.{name}" in sys.modules or name.rpartition(".")[2] in words
    ]
    files, met = {}, set[str]()
    while waiting:
        if (name := waiting.pop()) and name not in met:
            met.add(name)
            waiting.append(parent := name.rpartition(".")[0])
            path, source = plugin.files.get(name, ("", b""))
            if source or Path(path).suffix:  # not a bare folder
                files[path] = source
                waiting += code_of(source).imports_in(name if "/__init__." in path else parent)
    others = met - plugin.files.keys() - sys.stdlib_module_names - {"recbench"}
    return files, set(filter(str.isidentifier, others))


def _is_own_code(module: str) -> bool:
    """Such as a notebook's, or a module on PYTHONPATH. No requirement can stand for it."""
    return (
        module in sys.modules and module not in LIBRARIES and library_version(module) == "unknown"
    )


def _extensions(study: Study | JointStudy) -> Iterator[tuple[str, str, str]]:
    """The kind, name and package of all that the study uses and that is not built in."""
    for part in study.parts.values() if isinstance(study, JointStudy) else [study]:
        spec = part.spec
        used: dict[registry.Registry, Iterable[Any]] = {
            registry.models: (run.model for run in spec.runs),
            registry.solvers: (s.get("name") for run in spec.runs for s in run.solvers or ()),
            registry.metrics: spec.evaluate.metrics,
            registry.datasets: [spec.data.name],
            registry.splits: [spec.split.get("kind")],
        }
        for entries, names in used.items():
            for name in (name for name in names if name in entries):
                if not entries.is_built_in(name):
                    yield entries.kind, name, entries.get(name).__module__.partition(".")[0]


def _pins(versions: Mapping[str, str], imported: Iterable[str]) -> str:
    """`versions` are a manifest's. Where its fits ran with several, the last is pinned."""
    latest = versions_in_use(()) | {n: text.rpartition("; ")[2] for n, text in versions.items()}
    pins = {}
    for module in {*latest, *imported} - set(_NO_PACKAGES):
        version = latest.get(module) or library_version(module)
        if version != "unknown":  # a local suffix, as in 2.1+cpu, names a build that no index has
            pins[module if module in LIBRARIES else distribution_of(module)] = version.partition(
                "+"
            )[0]
    return (
        f"# For Python {latest['python']}. Install recbench {latest['recbench']} from its "
        "repository too:\n# the package of that name on PyPI is another project.\n"
        + "".join(f"{name}=={version}\n" for name, version in sorted(pins.items()))
    )
