import hashlib
import io
import signal
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from recbench.common.errors import InputError, RunError
from recbench.common.files import download_folder
from recbench.data.catalog import named
from recbench.data.catalog.download import locate

# Made-up rows in Last.fm's layout.
FILES = {
    "user_artists.dat": b"userID\tartistID\tweight\r\n1\t5\t1\r\n2\t6\t100\r\n",
    "user_friends.dat": b"userID\tfriendID\r\n1\t2\r\n2\t1\r\n",
    "user_taggedartists.dat": (
        b"userID\tartistID\ttagID\tday\tmonth\tyear\r\n1\t5\t7\t2\t1\t1970\r\n"
    ),
    "artists.dat": 'id\tname\turl\r\n5\t"Odd" Bo\tx\r\n6\t東\tx\r\n'.encode(),
    "tags.dat": b"tagID\ttagValue\r\n7\t80\x92s\r\n",
}


def zipped(prefix=""):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in FILES.items():
            archive.writestr(zipfile.ZipInfo(prefix + name), content)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body[: self.server.cut])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A loopback server that stands in for Last.fm's host."""
    monkeypatch.setenv("RECBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.status, server.cut, server.requests = zipped(), 200, None, 0
        url = f"http://127.0.0.1:{server.server_port}/a.zip"
        checksum = hashlib.sha256(server.body).hexdigest()
        monkeypatch.setattr(named, "LASTFM", replace(named.LASTFM, url=url, sha256=checksum))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_downloads_once(server, load):
    load(name="lastfm")
    data = load(name="lastfm")
    assert server.requests == 1
    assert data.items.names.tolist() == ['"Odd" Bo', "東"]
    assert (data.items.tags.names.tolist(), data.items.tags.time.tolist()) == (["80’s"], [86400])
    np.testing.assert_allclose(data.rows.value, np.log([1, 100]))


def test_own_keys_override_the_named_ones(server, load):
    data = load(name="lastfm", transform="none", user_links=False, item_tags=False)
    assert (data.rows.value.tolist(), data.users.links, data.items.tags) == ([1, 100], None, None)
    assert load(name="lastfm", binarize=2).rows.raw.tolist() == [100]


def test_an_archive_with_a_top_folder_and_a_deleted_file(server):
    server.body = zipped(f"{named.LASTFM.folder}/")
    archive = replace(named.LASTFM, sha256=hashlib.sha256(server.body).hexdigest())
    (locate(archive, None) / "tags.dat").unlink()
    assert (locate(archive, None) / "tags.dat").read_bytes() == FILES["tags.dat"]


@pytest.mark.parametrize("fault", [{"cut": 100}, {"body": zipped("other/")}, {"status": 404}])
def test_a_failed_download_leaves_nothing(fault, server, load):
    vars(server).update(fault)
    with pytest.raises(RunError, match="--data DIR"):
        load(name="lastfm")
    assert [path for path in download_folder().iterdir() if path.suffix != ".lock"] == []
    vars(server).update(cut=None, body=zipped(), status=200)
    assert len(load(name="lastfm").rows) == 2


KILLED_IN_THE_LAST_FILE = """
import os, shutil, signal
from recbench.data.catalog.download import Archive, locate
copy = shutil.copyfileobj
def copy_or_die(source, target, *size):
    if str(target.name).endswith("tags.dat"):
        os.kill(os.getpid(), signal.SIGKILL)
    copy(source, target, *size)
shutil.copyfileobj = copy_or_die
locate({archive!r}, None)
"""


def test_a_kill_while_unpacking_leaves_nothing(server, load):
    script = KILLED_IN_THE_LAST_FILE.format(archive=named.LASTFM)
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert not (download_folder() / named.LASTFM.folder).exists()
    assert load(name="lastfm").items.tags.names.tolist() == ["80’s"]
    assert not list(download_folder().glob("*.partial"))


def test_a_data_folder_is_the_parent_or_the_folder(server, write, load, tmp_path):
    with pytest.raises(InputError, match="holds no hetrec2011-lastfm-2k/"):
        load(name="lastfm", data_dir=tmp_path)
    for name, content in FILES.items():
        write(content, f"{named.LASTFM.folder}/{name}")
    folder = tmp_path / named.LASTFM.folder
    digests = {load(name="lastfm", data_dir=place).digest for place in (tmp_path, folder)}
    assert len(digests) == 1
    (folder / "tags.dat").unlink()
    with pytest.raises(InputError, match=r"lacks tags\.dat"):
        load(name="lastfm", data_dir=tmp_path)
    assert server.requests == 0


def test_toy(load):
    rows, matrix = load(name="toy").rows, np.zeros((4, 5))
    matrix[rows.user, rows.item] = rows.value
    assert matrix.tolist() == [[5, 2, 0, 3, 1], [0, 2, 1, 4, 5], [1, 1, 0, 2, 4], [2, 2, 0, 5, 0]]
    assert len(rows) == np.count_nonzero(matrix)


def test_lastfm(real_data, load):
    data = load(name="lastfm", data_dir=real_data)
    assert (len(data.rows), len(data.users), len(data.items)) == (92_834, 1_892, 17_632)
    assert (data.rows.value == 0).sum() == 636
    assert data.users.links.nnz == 25_434
    assert len(data.items.tags.tag) == 186_479 - 1_538
    assert len(np.unique(data.items.tags.owner)) == 12_133
    assert data.items.names[data.items.ids == "1686"].tolist() == ['"Weird Al" Yankovic']
    assert (data.users.ids[0], data.items.names[0]) == ("2", "MALICE MIZER")


def test_lastfm_sample_is_dense_and_keeps_a_tail(real_data, load):
    data = load(name="lastfm", data_dir=real_data, subsample={"users": 150, "items": 400})
    assert (len(data.users), len(data.items), len(data.rows)) == (150, 400, 6_681)
    assert (np.bincount(data.rows.item) <= 2).sum() > 50
    assert (data.users.links.sum(axis=1) > 0).sum() > 120


@pytest.mark.slow
def test_ml_100k(real_data, load):
    data = load(name="ml-100k", data_dir=real_data)
    assert (len(data.rows), len(data.users), len(data.items)) == (100_000, 943, 1_682)
    assert [fold.name for fold in data.folds] == ["u1", "u2", "u3", "u4", "u5"]
    tested = np.concatenate([fold.test for fold in data.folds])
    assert np.array_equal(np.sort(tested), np.arange(100_000))
    assert {len(fold.train) for fold in data.folds} == {80_000}
    tags = data.items.tags
    assert tags.names[tags.tag[tags.owner == 0]].tolist() == ["Animation", "Children's", "Comedy"]
    assert (data.items.names[0], data.users.features[0].tolist()) == ("Toy Story (1995)", [24])
    assert data.rows.time.min() == 874_724_710
