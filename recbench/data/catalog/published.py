"""Named data sets that come with the one split on which papers report their scores."""

from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from recbench.common.errors import InputError
from recbench.data.catalog.download import GitFolder, locate
from recbench.data.catalog.named import check_no_options
from recbench.data.file_spec import FileSpec
from recbench.data.readers.tables import Reader
from recbench.data.spec import DataSpec, FoldSpec

GITHUB = "https://raw.githubusercontent.com"
_LIGHTGCN = f"{GITHUB}/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data"
_NCF = (
    f"{GITHUB}/hexiangnan/neural_collaborative_filtering/"
    "4aab159e81c44b062c091bdaed0ab54ac632371f/Data"
)
_MGCNN = f"{GITHUB}/fmonti/mgcnn/75843411c72c1a81c9c086d21cda4ec98f1d9226/Data"

PUBLISHED = {
    download.folder: download
    for download in (
        GitFolder(
            f"{_LIGHTGCN}/gowalla",
            "gowalla",
            {
                "train.txt": "a27782bd7a1d4d0744148dc0460ea94da74763f2",
                "test.txt": "9ed5af4b5d21511f33740b4e22e3852f45671800",
            },
        ),
        GitFolder(
            f"{_LIGHTGCN}/yelp2018",
            "yelp2018",
            {
                "train.txt": "cda12361055ba448ae4bd1070f6000c16dea8f22",
                "test.txt": "30dfbc3437b27b74cb2970b435a5ec93ad9f2468",
            },
        ),
        GitFolder(
            f"{_LIGHTGCN}/amazon-book",
            "amazon-book",
            {
                "train.txt": "6ef55159c5f1fd7f6d86eb9ff290d0cc2854ac99",
                "test.txt": "09e5da4e0bf46c751c4ba0f4375e414fd13512cd",
            },
        ),
        GitFolder(
            _NCF,
            "ml-1m-ncf",
            {
                "ml-1m.train.rating": "31ba384fd58dac8fbd09d2dfc6616431f3563ab5",
                "ml-1m.test.rating": "1b79e03c96710c3b0c35deb19155ef74f7965a02",
                "ml-1m.test.negative": "c82844fb99d021f94751a6f915a230a1e8b8da92",
            },
        ),
        GitFolder(
            f"{_MGCNN}/douban",
            "douban",
            {"training_test_dataset.mat": "6621666438f440b113b60fb97453b55077920abe"},
        ),
        GitFolder(
            f"{_MGCNN}/flixster",
            "flixster",
            {"training_test_dataset_10_NNs.mat": "080b61ae81308e376b99da30513b0617f6799b2e"},
        ),
        GitFolder(
            f"{_MGCNN}/yahoo_music",
            "yahoo-music",
            {"training_test_dataset_10_NNs.mat": "db92f230e89539c69ab5af0442b3aa014b9d5be1"},
        ),
    )
}

WithFolds = tuple[DataSpec, list[FoldSpec]]


def gowalla(spec: DataSpec, data_dir: Path | None) -> WithFolds:
    """Gowalla check-ins, in the split of NGCF and LightGCN.

    29,858 users and 40,981 items, with 810,128 training rows and 217,242 test rows. Collected by
    Stanford's SNAP group.
    """
    return _lists("gowalla", spec, data_dir)


def yelp2018(spec: DataSpec, data_dir: Path | None) -> WithFolds:
    """Yelp's businesses of 2018 and who reviewed them, in LightGCN's split.

    31,668 users and 38,048 items, with 1,237,259 training rows and 324,147 test rows. From Yelp.
    """
    return _lists("yelp2018", spec, data_dir)


def amazon_book(spec: DataSpec, data_dir: Path | None) -> WithFolds:
    """Amazon's books and who reviewed them, in the split of NGCF and LightGCN.

    52,643 users and 91,599 items. Collected by Julian McAuley's group.
    """
    return _lists("amazon-book", spec, data_dir)


def ml_1m_ncf(spec: DataSpec, data_dir: Path | None) -> WithFolds:
    """MovieLens 1M in NCF's split, with each user's latest rating and 99 negatives held out.

    6,040 users and 3,706 items, with 994,169 training rows. Made by GroupLens Research. The ratings
    are kept; NCF's paper treats them as implicit feedback, which is `binarize = true`.
    """
    *paths, negatives = _paths("ml-1m-ncf", spec, data_dir)
    parts = []
    for path in paths:
        file = FileSpec(path=path, separator="\t")
        width = Reader(Path()).open(file, "ml-1m-ncf").width  # some copies have no times
        parts.append({"path": path, "separator": "\t", "columns": [0, 1, 2, 3][: max(width, 3)]})
    return _with_split(spec, parts[0], parts[1], negatives)


def douban(spec: DataSpec, data_dir: Path | None) -> WithFolds:
    """Douban film ratings with friendships, in the split of Monti, Bronstein and Bresson.

    2,999 users and 3,000 items, with 123,202 training and 13,689 test ratings from 1 to 5.
    """
    return _with_graphs("douban", spec, data_dir, user_links="W_users")


def flixster(spec: DataSpec, data_dir: Path | None) -> WithFolds:
    """Flixster ratings with user and film graphs, in the split of Monti, Bronstein and Bresson.

    3,000 users and 3,000 items, with 23,556 training and 2,617 test ratings from 0.5 to 5.
    """
    return _with_graphs("flixster", spec, data_dir, user_links="W_users", item_links="W_movies")


def yahoo_music(spec: DataSpec, data_dir: Path | None) -> WithFolds:
    """Yahoo! Music ratings with a track graph, in the split of Monti, Bronstein and Bresson.

    1,357 users and 3,000 items, with 4,802 training and 533 test ratings from 1 to 100.
    """
    return _with_graphs("yahoo-music", spec, data_dir, item_links="W_tracks")


def _paths(name: str, spec: DataSpec, data_dir: Path | None) -> list[Path]:
    check_no_options(spec)
    folder = locate(PUBLISHED[name], data_dir)
    return [folder / file for file in PUBLISHED[name].files]


def _with_split(
    spec: DataSpec, train: Any, test: Any, negatives: Any = None, **keys: Any
) -> WithFolds:
    files = {"train": train, "test": test, "negatives": negatives}
    fold = FoldSpec.parse({"name": "published", **files}, str(spec.name))
    return spec.with_defaults(**keys), [fold] if spec.ratings is None else []


def _lists(name: str, spec: DataSpec, data_dir: Path | None) -> WithFolds:
    files = [{"path": path, "format": "lists"} for path in _paths(name, spec, data_dir)]
    return _with_split(spec, *files)


def _with_graphs(name: str, spec: DataSpec, data_dir: Path | None, **graphs: str) -> WithFolds:
    (path,) = _paths(name, spec, data_dir)
    cells = _matlab_cells(path, ["M", "Otraining", "Otest", *graphs.values()])
    tables = {mask: cells["M"].merge(cells[mask][[0, 1]]) for mask in ("Otraining", "Otest")}
    tables |= {graph: cells[graph][[0, 1]] for graph in graphs.values()}
    for matrix, table in tables.items():
        table.attrs["origin"] = f"{matrix} in {path.name}"
    links = {key: tables[graph] for key, graph in graphs.items()}
    train, test = ({"path": tables[mask], "columns": [0, 1, 2]} for mask in ("Otraining", "Otest"))
    return _with_split(spec, train, test, include_unrated=True, **links)


def _matlab_cells(path: Path, names: list[str]) -> dict[str, pd.DataFrame]:
    """Row, column and value of each matrix's non-zeros. MATLAB 7.3 is HDF5, stored transposed."""
    import h5py  # slow to import, and few runs need it

    try:
        with h5py.File(path) as file:
            matrices = {name: sparse.coo_array(file[name][()]).T for name in names}
    except (OSError, KeyError) as error:
        raise InputError(f"{path} cannot be read ({error!s:.200}); copy it again") from None
    return {name: pd.DataFrame({0: m.row, 1: m.col, 2: m.data}) for name, m in matrices.items()}
