"""The data sets that a study can ask for by name."""

from pathlib import Path

import numpy as np
import pandas as pd

from recbench.common.errors import InputError
from recbench.data.catalog.download import Archive, locate
from recbench.data.file_spec import FileSpec
from recbench.data.readers.columns import choose_columns
from recbench.data.readers.tables import Kind, Reader, read_columns
from recbench.data.spec import DataSpec, FoldSpec

LASTFM = Archive(
    "https://files.grouplens.org/datasets/hetrec2011/hetrec2011-lastfm-2k.zip",
    "6738f48195667ff03caaab4d32ca9a3133d8cc026b7c3cdaf6ce1010e913c59c",
    "hetrec2011-lastfm-2k",
    ("user_artists.dat", "user_friends.dat", "user_taggedartists.dat", "artists.dat", "tags.dat"),
)
ML_100K = Archive(
    "https://files.grouplens.org/datasets/movielens/ml-100k.zip",
    "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-100k",
    (
        *("u.data", "u.item", "u.user", "u.genre"),
        *(f"u{fold}.{part}" for fold in range(1, 6) for part in ("base", "test")),
    ),
)
_FIRST_GENRE_COLUMN = 5


def lastfm(spec: DataSpec, data_dir: Path | None) -> DataSpec:
    """HetRec 2011 Last.fm: log play counts, friends, and tags with who gave them and when.

    92,834 play counts, with the names of artists and tags. Made by Cantador, Brusilovsky and Kuflik
    from Last.fm. A local copy's folder is `hetrec2011-lastfm-2k`.
    """
    check_no_options(spec)
    folder = locate(LASTFM, data_dir)
    keys: dict = {
        "ratings": folder / "user_artists.dat",
        "transform": "log",
        "user_links": folder / "user_friends.dat",
        "item_names": {"path": folder / "artists.dat", "columns": ["id", "name"]},
    }
    if "item_tags" not in spec.model_fields_set:
        tags = _dated_tags(folder / "user_taggedartists.dat")
        keys["item_tags"] = {
            "path": tags,
            "columns": ["artistID", "tagID"],
            "by": "userID",
            "time": "date",
        }
        keys["tag_names"] = {"path": folder / "tags.dat", "encoding": "cp1252"}
    return spec.with_defaults(**keys)


def ml_100k(spec: DataSpec, data_dir: Path | None) -> tuple[DataSpec, list[FoldSpec]]:
    """MovieLens 100K: timed ratings, genres as tags, users' ages, and the folds u1 to u5.

    100,000 ratings, with the films' titles. Made by GroupLens Research.
    """
    check_no_options(spec)
    folder = locate(ML_100K, data_dir)

    def ratings(name: str) -> dict:
        return {"path": folder / name, "columns": [0, 1, 2, 3], "separator": "\t"}

    def listing(name: str) -> dict:
        return {"path": folder / name, "columns": [0, 1], "separator": "|", "encoding": "latin-1"}

    keys: dict = {
        "ratings": ratings("u.data"),
        "user_features": listing("u.user"),
        "item_names": listing("u.item"),
    }
    if "item_tags" not in spec.model_fields_set:
        keys["item_tags"] = _genres(listing("u.item"), listing("u.genre"))
    folds = [
        FoldSpec.parse({"train": ratings(f"u{n}.base"), "test": ratings(f"u{n}.test")}, "ml-100k")
        for n in range(1, 6)
    ]
    return spec.with_defaults(**keys), folds if spec.ratings is None else []


def toy(spec: DataSpec, data_dir: Path | None) -> DataSpec:
    """The textbook's 4 × 5 matrix, with users and items counted from 1."""
    check_no_options(spec)
    matrix = np.array([[5, 2, 0, 3, 1], [0, 2, 1, 4, 5], [1, 1, 0, 2, 4], [2, 2, 0, 5, 0]])
    user, item = matrix.nonzero()
    ratings = pd.DataFrame({"user": user + 1, "item": item + 1, "value": matrix[user, item]})
    ratings.attrs["origin"] = "built in"
    return spec.with_defaults(ratings=ratings)


def check_no_options(spec: DataSpec) -> None:
    if spec.options:
        raise InputError(f"[data]: {spec.name!r} takes no `options`; remove them")


def _dated_tags(path: Path) -> pd.DataFrame:
    """Last.fm spreads each tag's date over three columns."""
    kinds: dict[str, Kind] = {"userID": "id", "artistID": "id", "tagID": "id"}
    kinds |= {"year": "number", "month": "number", "day": "number"}
    reader, file = Reader(path.parent), FileSpec(path=path, columns=list(kinds))
    source = reader.open(file, "item_tags")
    columns = reader.read(source, file, choose_columns(source, file.columns, list(kinds)), kinds)
    parts = {part: columns.pop(part) for part in ("year", "month", "day")}
    frame = pd.DataFrame({name: ids.to_pandas() for name, ids in columns.items()})
    frame["date"] = pd.to_datetime(pd.DataFrame(parts), errors="coerce")
    frame.attrs["origin"] = path.name
    return frame


def _genres(items: dict, genres: dict) -> pd.DataFrame:
    """MovieLens has a column of 0 and 1 per genre."""
    listed = read_columns(genres, Path(), {"genre": "text", "number": "number"})
    flags: dict[str, Kind] = dict.fromkeys(listed["genre"], "number")
    positions = [0, *(_FIRST_GENRE_COLUMN + int(number) for number in listed["number"])]
    table = read_columns(items | {"columns": positions}, Path(), {"item": "id", **flags})
    cells = table.melt("item", var_name="genre")
    tags = cells.loc[cells["value"] == 1, ["item", "genre"]]
    tags.attrs["origin"] = "the genres in u.item"
    return tags
