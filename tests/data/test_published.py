import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import h5py
import numpy as np
import pytest

from recbench.common.errors import InputError, RunError
from recbench.common.files import download_folder
from recbench.data.catalog.published import PUBLISHED
from recbench.study.file.source import find_study

LISTS = {"train.txt": b"0 5 6\n1 6\n2 7 5\n", "test.txt": b"0 7\n1 \n2\n"}


def split_of(data_dir, name, **split):
    study = find_study({"data": {"name": name}, "split": split})
    data = study.load(data_dir, 2**31, 1)
    return data, study.split_kind.make(data)[0]


@pytest.fixture
def served(write, tmp_path, monkeypatch):
    """A loopback server that stands in for the repository of amazon-book."""
    monkeypatch.setenv("RECBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("RECBENCH_DATA", raising=False)
    blob_ids = {}
    for name, content in LISTS.items():
        write(content, f"served/{name}")
        blob_ids[name] = hashlib.sha1(f"blob {len(content)}\0".encode() + content).hexdigest()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        local = replace(PUBLISHED["amazon-book"], url=url, files=blob_ids)
        monkeypatch.setitem(PUBLISHED, "amazon-book", local)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield tmp_path / "served"
        server.shutdown()


def test_a_download_is_checked_kept_and_split_as_published(served, triples):
    (served / "test.txt").write_bytes(b"0 9\n")
    with pytest.raises(RunError, match=r"checksum of test\.txt is wrong.*--data DIR"):
        split_of(None, "amazon-book")
    assert [path for path in download_folder().iterdir() if path.suffix != ".lock"] == []
    (served / "test.txt").write_bytes(LISTS["test.txt"])
    data, split = split_of(None, "amazon-book")
    assert (split.name, len(split.train)) == ("published", 5)
    assert triples(data, split.test) == [("0", "7", 1)]
    (served / "test.txt").unlink()
    assert split_of(None, "amazon-book", seeds=[3])[1].name == "seed3"


def test_a_data_folder_is_taken_as_it_is_but_only_under_its_name(write, tmp_path):
    for name, content in LISTS.items():
        write(content, f"yelp2018/{name}")
    for place in tmp_path, tmp_path / "yelp2018":
        assert len(split_of(place, "yelp2018")[0].rows) == 6
        with pytest.raises(InputError, match="holds no gowalla/"):
            split_of(place, "gowalla")


@pytest.mark.parametrize("time", ["", "\t978300000"])
def test_ncfs_training_file_with_or_without_times(time, write, tmp_path, triples):
    write(f"0\t0\t5{time}\n0\t1\t3{time}\n", "ml-1m-ncf/ml-1m.train.rating")
    write("1\t0\t4\t978300001\n0\t2\t4\t978300001\n", "ml-1m-ncf/ml-1m.test.rating")
    write("(0,2)\t1\t2\n(1,0)\t2\t1\n", "ml-1m-ncf/ml-1m.test.negative")
    data, split = split_of(tmp_path, "ml-1m-ncf")
    assert split.negatives.toarray().tolist() == [[0, 0, 1], [0, 1, 1]]
    assert triples(data, split.train) == [("0", "0", 5), ("0", "1", 3)]
    assert (data.rows.time is not None) == bool(time)


def test_matlab_matrices_are_transposed_and_graphs_become_links(tmp_path, triples):
    ratings = np.array([[5, 3, 0], [0, 4, 0]])
    tested = np.array([[0, 1, 0], [0, 0, 0]])
    matrices = {"M": ratings, "Otraining": (ratings > 0) - tested, "Otest": tested}
    matrices |= {"W_users": 1 - np.eye(2), "W_movies": np.eye(3)[::-1]}
    path = tmp_path / "flixster" / next(iter(PUBLISHED["flixster"].files))
    path.parent.mkdir()
    with h5py.File(path, "w") as file:
        file.update({name: matrix.T.astype(float) for name, matrix in matrices.items()})
    data, split = split_of(tmp_path, "flixster")
    assert triples(data, split.train) == [("0", "0", 5), ("1", "1", 4)]
    assert triples(data, split.test) == [("0", "1", 3)]
    assert data.users.links.toarray().tolist() == [[0, 1], [1, 0]]
    assert data.items.links.toarray().tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="cannot be read"):
        split_of(tmp_path, "flixster")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("gowalla", (29_858, 40_981, 810_128, 217_242)),
        ("yelp2018", (31_668, 38_048, 1_237_259, 324_147)),
        ("ml-1m-ncf", (6_040, 3_706, 994_169, 6_040)),
        ("douban", (2_999, 3_000, 123_202, 13_689)),
        ("flixster", (3_000, 3_000, 23_556, 2_617)),
        ("yahoo-music", (1_357, 3_000, 4_802, 533)),
    ],
)
def test_the_published_sizes(name, sizes, real_data):
    if not (real_data / name).is_dir():
        pytest.skip(f"RECBENCH_DATA holds no {name}/")
    data, split = split_of(real_data, name)
    assert (len(data.users), len(data.items), len(split.train), len(split.test)) == sizes
