"""The output folder of a study of several data sets: an index, and an ordinary folder for each."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from recbench.common.errors import InputError
from recbench.common.text import csv_bytes
from recbench.saved.folder import WINDOWS_DEVICE
from recbench.saved.json_files import damaged, read_document, seal
from recbench.saved.output import SET_ASIDE, Output
from recbench.saved.results import MANIFEST_FILE, RUNS_FILE, SOURCES, Results, load_results

INDEX_FILE = "datasets.json"
_WHOLE_STUDY = (RUNS_FILE, "report.html", "tables/", "figures/")  # in either kind of folder
_RESERVED = {INDEX_FILE, MANIFEST_FILE, SET_ASIDE, "runs", "describe"}
_RESERVED |= {path.rstrip("/") for path in (*_WHOLE_STUDY, *SOURCES)}
_NAME = re.compile(r"\w([\w .+&()-]{0,58}[\w+)])?")


class JointManifest(BaseModel):
    name: str
    command: str
    datasets: list[str]


class JointResults(dict[str, Results]):
    """The results on each data set, by its name."""

    def __init__(self, path: Path, manifest: JointManifest) -> None:
        super().__init__(
            {name: load_results(part_folder(path, name)) for name in manifest.datasets}
        )
        self.path = path
        self.manifest = manifest

    def frame(self) -> pd.DataFrame:
        """What runs.csv holds."""
        return joint_frame({name: results.frame() for name, results in self.items()})


def check_dataset_name(name: str) -> str:
    """The name, if it can be a folder's on any system; else `ValueError`."""
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r:.80} cannot name a folder; use at most 60 letters and digits, with spaces"
            " or . - + & ( ) between them"
        )
    if name.casefold() in _RESERVED or WINDOWS_DEVICE.fullmatch(name.casefold()):
        raise ValueError(f"{name!r} is reserved in the output folder; choose another name")
    return name


def part_folder(out: Path, name: str) -> Path:
    """The folder of one data set. A study with only `[data]` has the name "", and `out` itself."""
    if name and (out / name).is_symlink():
        raise InputError(
            f"{out / name} is a link, which may lead out of {out}; move it or choose another --out"
        )
    return out / name


def is_joint(path: Path) -> bool:
    return (path / INDEX_FILE).exists() and not (path / MANIFEST_FILE).exists()


def read_index(path: Path, *, verify: bool = True) -> JointManifest:
    content = read_document(path / INDEX_FILE, verify=verify)
    try:
        manifest = JointManifest.model_validate(content)
        if not [check_dataset_name(name) for name in manifest.datasets]:
            raise ValueError
    except (ValidationError, ValueError):
        raise damaged(path / INDEX_FILE) from None
    return manifest


def open_results(path: Path) -> Results | JointResults:
    return JointResults(path, read_index(path)) if is_joint(path) else load_results(path)


def joint_frame(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The frames one under the other, with `dataset` as the first column."""
    columns: list[str] = []
    for frame in frames.values():  # a column that only some have stays beside its neighbours
        place = 0
        for column in frame.columns:
            if column not in columns:
                columns.insert(place, column)
            place = columns.index(column) + 1
    filled = {name: frame for name, frame in frames.items() if len(frame)} or frames
    whole = pd.concat([frame.assign(dataset=name) for name, frame in filled.items()])
    return whole.reindex(columns=["dataset", *columns]).reset_index(drop=True)


def write_joint_index(
    output: Output, manifest: JointManifest, runs: pd.DataFrame, **more: Any
) -> None:
    output.change({INDEX_FILE: seal(manifest.model_dump() | more), RUNS_FILE: csv_bytes(runs)})


def set_aside_single(output: Output) -> Path | None:
    """Before a joint study runs, move away any study of one data set that the folder holds."""
    if not (own := output.written(MANIFEST_FILE, "runs/")):
        return None
    sources = output.written(*SOURCES)  # which may be what is being run
    return output.put_aside([*own, *output.written(*_WHOLE_STUDY), *sources], copied=sources)


def set_aside_joint(output: Output) -> Path | None:
    """Move away a joint study's index and report, if any. Its data sets' own folders stay."""
    if not output.written(INDEX_FILE):
        return None
    return output.put_aside(output.written(INDEX_FILE, *_WHOLE_STUDY[1:]))
