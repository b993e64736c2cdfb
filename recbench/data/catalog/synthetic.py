"""The data set named `synthetic`, in memory or as files."""

from pathlib import Path
from typing import Any, Self

import pandas as pd
import psutil
from pydantic import Field, model_validator

from recbench.common.errors import InputError, RunError
from recbench.common.files import atomic_write
from recbench.common.limits import MAX_SYNTH_SCALE
from recbench.common.parameters import Parameters
from recbench.data.catalog.generator import generate
from recbench.data.spec import DataSpec

_USERS, _ITEMS = 1892, 17632
_BYTES_PER_USER, _BYTES_PER_ITEM = 8000, 1600  # at the peak of generating and writing

_SOURCES: dict[str, dict[str, Any]] = {
    "ratings": {},
    "user_links": {},
    "item_tags": {"columns": ["artistID", "tagID"], "by": "userID"},
    "item_names": {},
    "tag_names": {},
}
_FILE_NAMES = ("plays.tsv", "friends.tsv", "tagged.tsv", "artists.tsv", "tags.tsv")
_STUDY = """\
[data]
ratings = "plays.tsv"
transform = "log"
user_links = "friends.tsv"
item_tags = { path = "tagged.tsv", columns = ["artistID", "tagID"], by = "userID" }
item_names = "artists.tsv"
tag_names = "tags.tsv"

[split]
kind = "random"
test = 0.2
seeds = [0]

[evaluate]
k = [10]

[[runs]]
model = "baseline"

[[runs]]
model = "ssvd"
solvers = ["als"]

[[runs]]
model = "ssvd-residual"
solvers = ["als"]
"""


class SyntheticOptions(Parameters):
    """The `options` of the data set named `synthetic`."""

    scale: float | None = Field(default=None, ge=0.002, le=MAX_SYNTH_SCALE)
    """Multiplies Last.fm's 1,892 users and 17,632 items; 1 by default."""
    users: int | None = Field(default=None, ge=2, le=_USERS * MAX_SYNTH_SCALE)
    """With `items`, instead of `scale`."""
    items: int | None = Field(default=None, ge=2, le=_ITEMS * MAX_SYNTH_SCALE)
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _one_way_to_size(self) -> Self:
        if (self.users is None) != (self.items is None) or (self.users and self.scale):
            raise ValueError("give either `scale`, or both `users` and `items`")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        scale = self.scale or 1
        return self.users or round(_USERS * scale), self.items or round(_ITEMS * scale)


def synthetic(spec: DataSpec, data_dir: Path | None) -> DataSpec:
    """Last.fm-shaped listening data, made offline. Options: scale, or users and items; seed.

    It has a long tail, communities of friends and of tags that help to predict its tastes, and
    untagged items. The ratings per user, the friends per user and the density of the tag cosines
    stay the same at every scale.
    """
    tables = _tables(SyntheticOptions.parse(spec.options, "[data] options"))
    for table in tables.values():
        table.attrs["origin"] = "generated"
    sources = {key: {"path": tables[key], **keys} for key, keys in _SOURCES.items()}
    return spec.with_defaults(transform="log", **sources)


def write_synthetic(folder: Path, scale: float, seed: int = 0) -> Path:
    """Write the tables and a study of them into `folder`, and return the study's path."""
    tables = _tables(SyntheticOptions.parse({"scale": scale, "seed": seed}, "synth"))
    folder = Path(folder)
    contents = {
        folder / name: tables[key].to_csv(sep="\t", index=False, lineterminator="\n").encode()
        for key, name in zip(_SOURCES, _FILE_NAMES, strict=True)
    }
    contents[folder / "study.toml"] = _STUDY.encode()
    try:
        _write_new(folder, contents)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"cannot write to {folder}: it is not a folder") from None
    except OSError as error:
        raise RunError(f"cannot write to {folder}: {error.strerror}") from None
    return folder / "study.toml"


def _write_new(folder: Path, contents: dict[Path, bytes]) -> None:
    present = [path for path in contents if path.exists() or path.is_symlink()]
    for path in present:
        if not path.is_file() or path.read_bytes() != contents[path]:
            raise InputError(f"{path} is already there with other content; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        if path not in present:
            # A file cut short would pass for data, and block the next attempt.
            with atomic_write(path) as file:
                file.write(content)


def _tables(options: SyntheticOptions) -> dict[str, pd.DataFrame]:
    n_users, n_items = options.shape
    needed = n_users * _BYTES_PER_USER + n_items * _BYTES_PER_ITEM
    if needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"making {n_users:,} users and {n_items:,} items takes about {needed / 2**30:.1f} GiB "
            f"of memory and {free / 2**30:.1f} GiB is free; choose a smaller scale"
        )
    return generate(n_users, n_items, options.seed)
