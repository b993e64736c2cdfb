"""Finds a study: a shipped name, a TOML file, a mapping, or bare ratings."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from scipy import sparse

from recbench.common.errors import InputError, unknown_name
from recbench.data.dataset import Dataset
from recbench.data.readers.parquet import is_parquet_folder
from recbench.data.readers.toml_file import read_toml
from recbench.data.splits.kinds import SplitKind
from recbench.study.file.joint import expand
from recbench.study.file.plugins import load_plugins
from recbench.study.file.portable import is_copy_in_output, with_moved_files
from recbench.study.file.shipped_studies import SHIPPED, shipped_studies
from recbench.study.file.spec import StudySpec
from recbench.study.file.study_data import load_data, split_kind_of


@dataclass(frozen=True, eq=False)
class Study:
    spec: StudySpec
    name: str
    argument: str  # what follows `recbench run` to repeat it
    base: Path  # the folder from which its paths are taken
    is_bare_data: bool = False
    file: Path | None = None  # the study file
    title: str = ""  # its name under [[datasets]]
    tables: dict | None = None  # keeps what `load` has parsed, for loading it in another way

    @cached_property
    def split_kind(self) -> SplitKind:
        return split_kind_of(self.spec, self.argument)

    def load(
        self,
        data_dir: str | Path | None,
        memory: int,
        workers: int,
        progress: Callable[[str], None] = lambda text: None,
    ) -> Dataset:
        data_dir = data_dir or os.environ.get("RECBENCH_DATA")
        try:
            return load_data(
                self.spec,
                self.split_kind,
                base=self.base,
                data_dir=Path(data_dir) if data_dir else None,
                memory=memory,
                workers=workers,
                progress=progress,
                tables=self.tables,
            )
        except InputError as error:
            suggests_a_key = re.search(r"`\w+`|\w = ", str(error))
            if not (self.is_bare_data and suggests_a_key and self.argument != "study.toml"):
                raise
            raise InputError(
                f"{error}. Such keys go in a study file, which needs no more than [data] and "
                f"ratings = {{ path = {json.dumps(self.argument, ensure_ascii=False)} }}"
            ) from None


@dataclass(frozen=True, eq=False)
class JointStudy:
    """A study with `[[datasets]]`."""

    name: str
    argument: str
    parts: dict[str, Study]  # by the name of the data set
    table: Mapping[str, Any]
    base: Path
    file: Path | None


def find_study(source: Any, dataset: str | None = None) -> Study:
    """A study of one data set. Of a joint study, the part that `dataset` names."""
    studies = studies_in(source, dataset)
    if len(studies) > 1:
        example = next(iter(studies))
        raise InputError(f"the study has several data sets; name one, as in dataset={example!r}")
    return next(iter(studies.values()))


def studies_in(source: Any, dataset: str | None = None) -> dict[str, Study]:
    """By data set, or only `dataset`'s. A study with `[data]` has one, under the name ""."""
    found = open_study(source)
    if not isinstance(found, JointStudy):
        if dataset is not None:
            raise InputError(f"the study has no [[datasets]] among which to choose {dataset!r}")
        return {"": found}
    if dataset is not None and dataset not in found.parts:
        raise unknown_name("data set", dataset, found.parts)
    return {name: study for name, study in found.parts.items() if dataset in (None, name)}


def open_study(source: Any, data: str | Path | None = None) -> Study | JointStudy:
    """`data` is where the files of an output folder's own study may have been moved to."""
    if isinstance(source, Study | JointStudy):
        return source
    if isinstance(source, Mapping) and not sparse.issparse(source):
        return _parsed(source, "study", "study.toml", Path.cwd())
    if not isinstance(source, str | os.PathLike):
        spec = StudySpec.parse({"data": {"ratings": source}}, "the ratings")
        return Study(spec, "ratings", "study.toml", Path.cwd(), is_bare_data=True)
    path, shipped = Path(source), shipped_studies()
    if source in shipped and not path.is_file():
        return _parsed(read_toml(shipped[str(source)]), str(source), str(source), SHIPPED)
    if path.is_dir() and not is_parquet_folder(path):
        raise InputError(f"{path} is a folder; name a study file or a ratings file in it")
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"{path} does not exist")
        raise unknown_name("study", str(source), shipped)
    path = path.resolve() if path.name in ("", "..") else path
    base = path.absolute().parent
    if path.suffix.lower() == ".toml":
        table = read_toml(path)
        if is_copy_in_output(path):
            table = with_moved_files(table, base, data)
        return _parsed(table, path.stem, path.name, base, path.resolve())
    spec = StudySpec.parse({"data": {"ratings": path.name}}, path.name)
    return Study(spec, path.name.partition(".")[0] or path.name, path.name, base, is_bare_data=True)


def _parsed(
    table: Mapping[str, Any], name: str, argument: str, base: Path, file: Path | None = None
) -> Study | JointStudy:
    if "datasets" not in table:
        spec = StudySpec.parse(table, argument)
        load_plugins([base / plugin for plugin in spec.plugins])
        return Study(spec, spec.name or name, argument, base, file=file)
    specs, name = expand(table, argument), table.get("name") or name
    load_plugins([base / plugin for plugin in next(iter(specs.values())).plugins])
    parts = {k: Study(spec, f"{name} {k}", argument, base, title=k) for k, spec in specs.items()}
    return JointStudy(name, argument, parts, table, base, file)
